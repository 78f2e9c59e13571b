/*-------------------------------------------------------------------------
 *
 * term.c
 *	  The leaves of an expression: columns and values, and casts of them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

/* The size of a result's decimal may or may not count a sign and a point. */
#define UNNOTICED_DECIMAL_DIGITS 2

/* The digits of every integer that a double holds exactly */
#define DOUBLE_EXACT_DIGITS 15

TermKind
kind_of_type(Oid type)
{
	switch (type)
	{
		case BOOLOID:
			return KIND_BOOLEAN;
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
			return KIND_EXACT;
		case FLOAT4OID:
		case FLOAT8OID:
			return KIND_FLOAT;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case NAMEOID:
			return KIND_TEXT;
		case BYTEAOID:
		case UUIDOID:
			return KIND_BYTES;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return KIND_DATETIME;
		case TIMEOID:
		case INTERVALOID:
			return KIND_DURATION;
		default:
			return KIND_OPAQUE;
	}
}

/* Does each remote value arrive as it is, if it arrives at all? */
static bool
decodes_unchanged(const RemoteField *field, Oid type, int32 typmod)
{
	RemoteType	remote = field->type;

	switch (kind_of_type(type))
	{
		case KIND_BOOLEAN:
			return remote == REMOTE_INTEGER;
		case KIND_EXACT:
			if (remote != REMOTE_INTEGER && remote != REMOTE_YEAR && remote != REMOTE_DECIMAL)
				return false;
			return type == NUMERICOID ? type_keeps_fraction(field, type, typmod) :
				field->scale == 0;
		case KIND_FLOAT:
			/* MariaDB compares FLOAT(m,d) only to d digits. */
			return field->scale < 0 &&
				(remote == REMOTE_FLOAT || (remote == REMOTE_DOUBLE && type == FLOAT8OID));
		case KIND_TEXT:
			return remote == REMOTE_TEXT || remote == REMOTE_ENUM || remote == REMOTE_SET;
		case KIND_BYTES:
			return remote == REMOTE_BINARY && (type == BYTEAOID || field->size == UUID_LEN);
		case KIND_DATETIME:
			return remote_type_has_date(remote) && type_keeps_fraction(field, type, typmod);
		case KIND_DURATION:
			return remote == REMOTE_TIME && type_keeps_fraction(field, type, typmod);
		case KIND_OPAQUE:
			break;
	}
	return false;
}

static void
adjust_number(Term *term, const Deparser *deparser)
{
	const RemoteField *field = &term->column->field;

	term->scale = field->scale;
	term->whole_digits = remote_field_digits(field) - field->scale;
	term->is_integer = field->type != REMOTE_DECIMAL;
	term->is_unsigned = field->is_unsigned;

	/* An ALTER TABLE may have added that many. */
	if (field->type == REMOTE_DECIMAL)
		term->whole_digits += UNNOTICED_DECIMAL_DIGITS;

	/* Beside a YEAR, the number 24 would mean 2024. */
	if (field->type == REMOTE_YEAR)
	{
		term->sql = psprintf("CAST(%s AS SIGNED)", term->sql);
		term->is_unsigned = false;
		term->column = NULL;
	}

	/* A quotient in a view has more digits than it shows. */
	if (field->type == REMOTE_DECIMAL && deparser->description->row_key == NIL &&
		deparser->description->indexes == NIL)
	{
		term->sql = psprintf("ROUND(%s, %d)", term->sql, field->scale);
		term->column = NULL;
	}
}

Term *
column_term(Deparser *deparser, Var *var)
{
	int32		typmod = var->vartypmod;
	Oid			type = getBaseTypeAndTypmod(var->vartype, &typmod);
	const RemoteColumn *column;
	const char *name;
	Term	   *term;

	if (var->varattno <= 0)
		return NULL;
	column = find_remote_column(deparser->description,
								remote_column_name(deparser->table, var->varattno));
	if (!column || column->is_misdescribed)
		return NULL;

	name = remote_quote_name(column->name);
	term = make_term(decodes_unchanged(&column->field, type, typmod) ?
					 kind_of_type(type) : KIND_OPAQUE, type, name);
	term->column = column;
	term->column_sql = name;
	if (term->kind != KIND_OPAQUE || deparser->table->null_zero_dates)
		deparser->assumed = bms_add_member(deparser->assumed, var->varattno);

	if (remote_type_has_date(column->field.type) && deparser->table->null_zero_dates)
		term->sql = psprintf("IF(YEAR(%s) AND MONTH(%s) AND DAY(%s), %s, NULL)",
							 name, name, name, name);
	else if (term->kind == KIND_EXACT)
		adjust_number(term, deparser);
	else if (term->kind == KIND_BOOLEAN)
	{
		term->sql = psprintf("(%s <> 0)", name);
		term->column = NULL;
	}
	return term;
}

/* In some multibyte encodings two characters become the same in UTF-8. */
static bool
converts_one_to_one(const RemoteParam *param)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1 ||
		pg_is_ascii(param->data);
}

/* In an index of whole seconds, MariaDB would look such a time up as "-0". */
static bool
is_just_below_zero(const RemoteParam *duration)
{
	return strncmp(duration->data, "-00:00:00", strlen("-00:00:00")) == 0;
}

/* value is NULL while it is unknown. */
Term *
operand_term(Deparser *deparser, Oid type, Const *value)
{
	Term	   *term;

	type = getBaseType(type);
	term = make_term(kind_of_type(type), type, "NULL");
	term->is_operand = true;
	term->value = value;
	term->whole_digits = 1;
	term->is_integer = true;
	if (term->kind == KIND_OPAQUE)
		return NULL;
	if (value && value->constisnull)
		return term;

	if (value)
	{
		term->param = encode_value(value->constvalue, type);
		if (!term->param || (term->kind == KIND_TEXT && !converts_one_to_one(term->param)))
			return NULL;
		if (term->kind == KIND_DURATION && is_just_below_zero(term->param) &&
			!writes_for_tidb(deparser))
			return NULL;

		/* TiDB would look for -0 in another partition than 0. */
		if (term->kind == KIND_FLOAT && term->param->real == 0)
			term->param->real = 0;
	}
	if (value && term->kind == KIND_EXACT)
	{
		const char *digits = param_as_literal(term->param);

		digits += digits[0] == '-';
		term->whole_digits = strcspn(digits, ".");
		term->scale = Max(0, (int) strlen(digits) - term->whole_digits - 1);
		term->is_integer = term->param->type == REMOTE_INTEGER;
	}

	term->sql = add_param(deparser, term->param);
	if (term->kind == KIND_DURATION)
		term->sql = psprintf("CAST(%s AS TIME(6))", term->sql);
	return term;
}

Term *
value_term(Deparser *deparser, Oid type, Datum value)
{
	int16		length;
	bool		by_value;

	get_typlenbyval(type, &length, &by_value);
	return operand_term(deparser, type,
						makeConst(type, -1, InvalidOid, length, value, false, by_value));
}

static bool
is_widening(Oid from, Oid to)
{
	return (from == INT2OID && to == INT4OID) ||
		((from == INT2OID || from == INT4OID) && to == INT8OID) ||
		(kind_of_type(from) == KIND_EXACT && to == NUMERICOID) ||
		(from == FLOAT4OID && to == FLOAT8OID) ||
		(from == DATEOID && to == TIMESTAMPOID) ||
		(from == TIMEOID && to == INTERVALOID);
}

/* The term under a cast function, if that keeps its value */
Term *
cast_term(Term *term, Oid type)
{
	if (term->kind == KIND_OPAQUE)
		return NULL;
	if (term->type == BPCHAROID && (type == TEXTOID || type == VARCHAROID))
	{
		term->type = type;
		term->is_trimmed = true;
		return term;
	}
	if (term->kind == KIND_EXACT && type == FLOAT8OID && term->scale == 0 &&
		term->whole_digits <= DOUBLE_EXACT_DIGITS)
		return make_term(KIND_FLOAT, type, psprintf("CAST(%s AS DOUBLE)", term->sql));
	if (!is_widening(term->type, type))
		return NULL;
	term->type = type;
	return term;
}

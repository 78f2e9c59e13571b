/*-------------------------------------------------------------------------
 *
 * term.c
 *	  The leaves of an expression: columns and values.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "private.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

/* The size of a result's decimal may or may not count a sign and a point. */
#define UNNOTICED_DECIMAL_DIGITS 2

Term *
make_term(TermKind kind, Oid type, const char *sql)
{
	Term	   *term = palloc0(sizeof(Term));

	term->kind = kind;
	term->type = type;
	term->typmod = -1;
	term->sql = sql;
	return term;
}

Term *
make_condition(const char *format,...)
{
	StringInfoData sql;
	int			needed = 0;

	initStringInfo(&sql);
	appendStringInfoChar(&sql, '(');
	do
	{
		va_list		args;

		enlargeStringInfo(&sql, needed);
		va_start(args, format);
		needed = appendStringInfoVA(&sql, format, args);
		va_end(args);
	} while (needed > 0);
	appendStringInfoChar(&sql, ')');

	/* A long list makes many of these. */
	return make_term(KIND_BOOLEAN, BOOLOID, repalloc(sql.data, sql.len + 1));
}

/* A term that holds values of the same sort, but is computed otherwise */
Term *
term_with_sql(const Term *term, const char *sql)
{
	Term	   *copy = memcpy(palloc(sizeof(Term)), term, sizeof(Term));

	copy->sql = sql;
	copy->column = NULL;
	copy->index = NULL;
	copy->is_operand = false;
	copy->value = NULL;
	copy->param = NULL;
	copy->integer = NULL;
	return copy;
}

/*
 * The term, with a tripwire for the rows that meet the condition.  That may be
 * NULL only where the term is.
 */
static Term *
with_tripwire(Deparser *deparser, const Term *term, const char *misfit)
{
	deparser->may_fail = true;
	return term_with_sql(term, psprintf("IF(" VALUE_TRIPWIRE " DIV (1 - 2 * (%s)), %s, NULL)",
										misfit, typed_sql(term)));
}

/* The same, or NULL where the caller could not do without the statement */
Term *
guarded(Deparser *deparser, const Term *term, const char *misfit)
{
	return deparser->tripwires == TRIP_FREELY ? with_tripwire(deparser, term, misfit) : NULL;
}

/*
 * The term, fit to compute with.  Functions make NULL or nonsense of a zero date, and
 * question marks of invalid bytes.
 */
Term *
computable(Deparser *deparser, Term *term)
{
	const char *misfit = term->date_misfit ? fill_template(term->date_misfit, &term) : invalid_text_sql(deparser, term);

	if (!misfit)
		return term;
	if (deparser->tripwires == TRIP_NEVER)
		return NULL;
	term = with_tripwire(deparser, term, misfit);
	term->date_misfit = NULL;
	return term;
}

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

/*
 * A TIMESTAMP can be all zero.  The others can be zero in part, or a day such as 02-31.
 * TiDB evaluates all arms of a condition, so the slow sum is given NULL for most days.
 */
#define NO_SUCH_DAY "DAYOFMONTH($1) > 28 AND DATE_ADD(IF(DAYOFMONTH($1) > 28, $1, NULL), INTERVAL 0 DAY) IS NULL"

static const char *
date_misfit(const RemoteField *field, bool null_zero_dates)
{
	if (field->type == REMOTE_TIMESTAMP)
		return null_zero_dates ? NULL : "YEAR($1) = 0";
	return null_zero_dates ? NO_SUCH_DAY : "YEAR($1) * MONTH($1) * DAYOFMONTH($1) = 0 OR " NO_SUCH_DAY;
}

static void
adjust_number(Term *term, const TableDescription *description)
{
	const RemoteField *field = &term->column->field;

	term->scale = field->scale;
	term->whole_digits = remote_field_digits(field) - field->scale;
	term->is_integer = field->type != REMOTE_DECIMAL;
	term->is_unsigned = field->is_unsigned;
	term->shown_scale = term->type == NUMERICOID && term->typmod >= 0 ?
		numeric_typmod_scale(term->typmod) : field->scale;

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
	if (field->type == REMOTE_DECIMAL && description->row_key == NIL && description->indexes == NIL)
	{
		term->sql = psprintf("ROUND(%s, %d)", term->sql, field->scale);
		term->column = NULL;
	}
}

static Term *
table_column_term(Deparser *deparser, const Source *source, Var *var)
{
	int32		typmod = var->vartypmod;
	Oid			type = getBaseTypeAndTypmod(var->vartype, &typmod);
	bool		null_zero_dates = source->table->null_zero_dates;
	const RemoteColumn *column;
	const char *name;
	Term	   *term;

	if (var->varattno <= 0)
		return refuse(deparser, "a system column or a whole row");
	column = find_remote_column(source->description, remote_column_name(source->table, var->varattno));
	if (!column || column->is_misdescribed)
		return NULL;

	name = remote_quote_name(column->name);
	if (source->alias)
		name = psprintf("%s.%s", source->alias, name);
	term = make_term(decodes_unchanged(&column->field, type, typmod) ?
					 kind_of_type(type) : KIND_OPAQUE, type, name);
	term->typmod = typmod;
	term->relid = source->table->relid;
	term->attnum = var->varattno;
	term->column = column;
	term->column_sql = name;
	term->index = index_led_by(source->description, column);
	if (term->kind != KIND_OPAQUE || null_zero_dates || column->field.type == REMOTE_JSON)
	{
		if (deparser->statement)
			add_witness(deparser, source, column);
		else
			deparser->assumed = bms_add_member(deparser->assumed, var->varattno);
	}

	deparser->has_long_text |= column->field.type == REMOTE_JSON ||
		strcmp(column->declaration, "mediumtext") == 0 || strcmp(column->declaration, "longtext") == 0;

	if (remote_type_has_date(column->field.type))
	{
		term->scale = Max(column->field.scale, 0);
		term->date_misfit = date_misfit(&column->field, null_zero_dates);
		if (null_zero_dates)
			term->sql = psprintf("IF(YEAR(%s) AND MONTH(%s) AND DAY(%s), %s, NULL)",
								 name, name, name, name);
	}
	else if (term->kind == KIND_EXACT)
		adjust_number(term, source->description);
	else if (term->kind == KIND_BOOLEAN)
	{
		term->sql = psprintf("(%s <> 0)", name);
		term->column = NULL;
	}
	return term;
}

Term *
column_term(Deparser *deparser, Var *var)
{
	Source		scanned = {deparser->varno, NULL, deparser->table, deparser->description};
	Source	   *source = deparser->statement ? find_source(deparser, var) : &scanned;
	Term	   *term;

	if (source && source->is_nullable)
		deparser->statement->origins |= ORIGIN_NULLABLE;
	if (source && source->table)
		return table_column_term(deparser, source, var);
	if (!source || var->varattno <= 0 || var->varattno > list_length(source->columns))
		return NULL;
	term = list_nth(source->columns, var->varattno - 1);
	if (term)
		deparser->statement->origins |= term->origins;
	return term ? memcpy(palloc(sizeof(Term)), term, sizeof(Term)) : NULL;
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
		if (type == NUMERICOID)
			term->shown_scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, value->constvalue));
	}
	if (term->kind == KIND_DATETIME && type != DATEOID &&
		(!value || DatumGetTimestamp(value->constvalue) % USECS_PER_SEC != 0))
		term->scale = MAX_TIME_SCALE;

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

/* SQL of the term's own type, for where nothing beside it gives a value one */
const char *
typed_sql(const Term *term)
{
	if (term->kind == KIND_TEXT)
		return characters_sql(term->param ? term_with_sql(term, inline_sql(term)) : term);
	if (!term->param)
		return term->sql;
	if (term->kind == KIND_DATETIME)
		return psprintf(term->type == DATEOID ? "DATE %s" : "TIMESTAMP %s", inline_sql(term));
	if (term->kind == KIND_DURATION)
		return psprintf("CAST(%s AS TIME(6))", inline_sql(term));
	return inline_sql(term);
}

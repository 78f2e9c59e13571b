/*-------------------------------------------------------------------------
 *
 * cast.c
 *	  Casts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/lsyscache.h"

/* The digits of every integer that a double holds exactly */
#define DOUBLE_EXACT_DIGITS 15

/* The digits of text that is taken for a numeric, on each side of the point */
#define PARSED_WHOLE_DIGITS 20
#define PARSED_SCALE 8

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

static Term *
exact_to_float(const Term *term)
{
	bool		is_exact = term->scale == 0 && term->whole_digits <= DOUBLE_EXACT_DIGITS;
	Term	   *result;

	/* Only from text is a decimal sure to be rounded to the nearest double. */
	result = make_term(KIND_FLOAT, FLOAT8OID,
					   psprintf(is_exact ? "CAST(%s AS DOUBLE)" : "CAST(CAST(%s AS CHAR(100)) AS DOUBLE)",
								typed_sql(term)));
	result->integer = is_exact ? term : NULL;
	return result;
}

static Term *
to_integer(Deparser *deparser, const Term *term, Oid type)
{
	int64		max = type == INT2OID ? PG_INT16_MAX : type == INT4OID ? PG_INT32_MAX : PG_INT64_MAX;
	int			digits = strlen(psprintf(INT64_FORMAT, max));
	Term	   *result;

	if (term->integer)
		term = term->integer;
	if (term->kind == KIND_FLOAT)
	{
		/* Both round a float's half to even. */
		result = exact_term(type, psprintf("ROUND(%s)", typed_sql(term)), PG_INT16_MAX, 0);
		max = Min(max, INT64CONST(1) << 52);
	}
	else
		result = rounded(term, "ROUND", 0);

	if (result && result->whole_digits >= digits)
		result = guarded(deparser, result, psprintf("%s NOT BETWEEN -" INT64_FORMAT " AND " INT64_FORMAT,
													result->sql, max, max));
	if (!result)
		return NULL;
	result = exact_term(type, psprintf("CAST(%s AS SIGNED)", result->sql),
						Min(result->whole_digits, digits), 0);
	result->is_integer = true;
	return result;
}

static Term *
cast_datetime(Deparser *deparser, Term *term, Oid type)
{
	Term	   *local = local_time(deparser, term, session_timezone);

	if (!local || type == TIMESTAMPOID)
		return local;
	if (type == TIMESTAMPTZOID)
		return instant_of(deparser, local, session_timezone);
	if (type == DATEOID)
		return datetime_term(DATEOID, psprintf("DATE(%s)", typed_sql(local)), 0);
	return type != TIMEOID ? NULL :
		make_term(KIND_DURATION, TIMEOID, psprintf("CAST(%s AS TIME(6))", typed_sql(local)));
}

/* Only the plainest way to write a number is read remotely. */
static Term *
parse_number(Deparser *deparser, Term *term, Oid type, const char *or_misfit)
{
	int			digits = type == INT2OID ? 4 : type == INT4OID ? 9 : INT64_SAFE_DIGITS;
	bool		is_integer = type != NUMERICOID && type != FLOAT8OID;
	const char *text = typed_sql(term);
	Term	   *result;

	term = guarded(deparser, term,
				   is_integer ? psprintf("%s NOT REGEXP '^-?[0-9]{1,%d}$'", text, digits) :
				   psprintf("%s NOT REGEXP '^-?[0-9]{1,%d}([.][0-9]{1,%d})?$'%s", text, PARSED_WHOLE_DIGITS,
							type == FLOAT8OID ? MAX_DECIMAL_SCALE : PARSED_SCALE, or_misfit));
	if (!term)
		return NULL;
	if (is_integer)
		return exact_term(type, psprintf("CAST(%s AS SIGNED)", term->sql), digits, 0);
	if (type == FLOAT8OID)
		return make_term(KIND_FLOAT, type, psprintf("CAST(%s AS DOUBLE)", term->sql));

	result = exact_term(type, decimal_sql(term->sql, PARSED_WHOLE_DIGITS, PARSED_SCALE),
						PARSED_WHOLE_DIGITS, PARSED_SCALE);
	result->shown_scale_sql = psprintf("IF(LOCATE('.', %s), LENGTH(%s) - LOCATE('.', %s), 0)", text, text, text);
	return result;
}

/*
 * PostgreSQL prints a double with 15 digits, and reads that.  The server prints the
 * fewest that tell it from others, which is the same if they are no more.
 */
static Term *
float_to_numeric(Deparser *deparser, const Term *term)
{
	Term	   *text = make_term(KIND_TEXT, TEXTOID, psprintf("CAST(%s + 0e0 AS CHAR(400))", typed_sql(term)));

	return parse_number(deparser, text, NUMERICOID,
						psprintf(" OR LENGTH(REPLACE(%s, '.', '')) > %d", text->sql, DOUBLE_EXACT_DIGITS));
}

/* The term under a cast function */
Term *
cast_term(Deparser *deparser, Term *term, Oid type)
{
	TermKind	kind = kind_of_type(type);

	if (term->kind == KIND_OPAQUE)
		return NULL;
	if (term->kind == KIND_TEXT && term->type != NAMEOID && (type == TEXTOID || type == VARCHAROID))
	{
		if (term->type == BPCHAROID && deparser->statement && !(term = computable(deparser, term)))
			return NULL;
		term->is_trimmed |= term->type == BPCHAROID;
	}
	else if (term->kind == KIND_BOOLEAN && (type == TEXTOID || type == VARCHAROID) && writes_for_tidb(deparser))
		return make_term(KIND_TEXT, type, psprintf("ELT(%s + 1, 'false', 'true')", typed_sql(term)));
	else if (term->kind == KIND_EXACT && type == FLOAT8OID)
		return exact_to_float(term);
	else if (term->type != type && !is_widening(term->type, type))
	{
		if (!writes_for_tidb(deparser))
			return NULL;
		if (term->kind == KIND_BOOLEAN && type == INT4OID)
			return exact_term(type, typed_sql(term), 1, 0);
		if (term->integer && type == NUMERICOID)
			return rounded(cast_term(deparser, term_with_sql(term->integer, typed_sql(term->integer)), type),
						   "ROUND", 0);
		if (term->type == FLOAT8OID && type == NUMERICOID)
			return float_to_numeric(deparser, term);
		if ((term->kind & (KIND_EXACT | KIND_FLOAT)) && kind == KIND_EXACT && type != NUMERICOID)
			return to_integer(deparser, term, type);
		return term->kind == KIND_DATETIME ? cast_datetime(deparser, term, type) : NULL;
	}

	if (term->type != type)
		term->typmod = -1;
	term->type = type;
	return term;
}

static Term *
print_value(Deparser *deparser, Term *term, Oid type)
{
	if (term->kind == KIND_EXACT && !term->shown_scale_sql && term->shown_scale <= MAX_DECIMAL_SCALE &&
		term->whole_digits + term->shown_scale <= MAX_DECIMAL_DIGITS)
		return make_term(KIND_TEXT, type,
						 psprintf("CAST(%s AS CHAR(100))",
								  decimal_sql(typed_sql(term), term->whole_digits, term->shown_scale)));

	if (term->kind != KIND_DATETIME || term->type == TIMESTAMPTZOID || DateStyle != USE_ISO_DATES ||
		!(term = computable(deparser, term)))
		return NULL;
	return make_term(KIND_TEXT, type,
					 fill_template(term->type == DATEOID ? "DATE_FORMAT($1, '%Y-%m-%d')" :
								   "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT($1, '%Y-%m-%d %T.%f')))",
								   &term));
}

/* A cast by way of text */
Term *
write_io_cast(Deparser *deparser, CoerceViaIO *cast)
{
	Term	   *arg = writes_for_tidb(deparser) ? write_expr(deparser, cast->arg, false) : NULL;
	Oid			type = cast->resulttype;

	if (arg && (type == TEXTOID || type == VARCHAROID))
		return print_value(deparser, arg, type);
	if (arg && arg->kind == KIND_TEXT && (kind_of_type(type) == KIND_EXACT || type == FLOAT8OID))
		return parse_number(deparser, arg, type, "");
	return NULL;
}

Term *
write_numeric_typmod(Deparser *deparser, const Call *call)
{
	int32		typmod = call->args[1]->param ? (int32) call->args[1]->param->integer : -1;
	int			scale = numeric_typmod_scale(typmod);
	Term	   *result = typmod >= VARHDRSZ && scale >= 0 ? rounded(call->args[0], "ROUND", scale) : NULL;

	return result ? bounded(deparser, result, numeric_typmod_digits(typmod) - scale) : NULL;
}

/* Only an explicit cast cuts the text. */
Term *
write_varchar_typmod(Deparser *deparser, const Call *call)
{
	const RemoteParam *typmod = call->args[1]->param;
	const RemoteParam *is_explicit = call->args[2]->param;

	if (!typmod || typmod->integer < VARHDRSZ || !is_explicit || !is_explicit->integer)
		return NULL;
	return make_term(KIND_TEXT, VARCHAROID,
					 psprintf("LEFT(%s, %d)", typed_sql(call->args[0]), (int) typmod->integer - VARHDRSZ));
}

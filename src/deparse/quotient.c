/*-------------------------------------------------------------------------
 *
 * quotient.c
 *	  Division of numeric values, to the very digit that PostgreSQL gives.
 *
 * PostgreSQL rounds a quotient to at least 16 significant digits, as it estimates
 * them from the first base-10000 digit of each side.  The SQL does the same.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/fmgroids.h"

#define NUMERIC_BASE 10000
#define NUMERIC_BASE_DIGITS 4
#define MIN_SIGNIFICANT_DIGITS 16

/* The most decimals that can be rounded from TiDB's 30, which it truncates */
#define MAX_QUOTIENT_SCALE 28

/* Beyond these, TiDB would give up decimals to make room. */
#define MAX_QUOTIENT_WHOLE_DIGITS 27
#define MAX_DIVISOR_SCALE 9

/* The digits in base 10000 that so many decimal ones take */
static int
base_digits(int digits)
{
	return (digits + NUMERIC_BASE_DIGITS - 1) / NUMERIC_BASE_DIGITS;
}

static int
magnitude_of_literal(const char *literal)
{
	const char *first = literal + strspn(literal, "-0.");
	const char *point = literal + strcspn(literal, ".");
	int			exponent = point - first - (first < point);
	int			weight = exponent >= 0 ? exponent / NUMERIC_BASE_DIGITS : -base_digits(-exponent);
	int			digit = 0;

	if (*first == '\0')
		return 0;
	for (; exponent >= weight * NUMERIC_BASE_DIGITS; exponent--)
	{
		first += *first == '.';
		digit = digit * 10 + (*first ? *first++ - '0' : 0);
	}
	return weight * NUMERIC_BASE + digit;
}

/* A number's weight in base 10000, times 10000, plus its first digit in that base */
static char *
magnitude_sql(const Term *term)
{
	int			shift = base_digits(term->scale) * NUMERIC_BASE_DIGITS;
	const char *digits = psprintf("ABS(%s)", signed_sql(term, term->whole_digits));

	if (term->param)
		return psprintf("%d", magnitude_of_literal(inline_sql(term)));
	if (shift > 0)
		digits = decimal_sql(psprintf("%s * 1%0*d", digits, shift, 0), MAX_DECIMAL_DIGITS, 0);
	digits = psprintf("CAST(%s AS CHAR(%d))", digits, MAX_DECIMAL_DIGITS);
	digits = psprintf("((LENGTH(%s) - 1) DIV 4 * 10000 + CAST(LEFT(%s, (LENGTH(%s) - 1) MOD 4 + 1) AS SIGNED))",
					  digits, digits, digits);
	return shift == 0 ? unconstify(char *, digits) :
		psprintf("IF(%s = 0, 0, %s - %d)", typed_sql(term), digits, base_digits(shift) * NUMERIC_BASE);
}

/* Could the quotient have more decimals than TiDB can round to? */
static bool
may_need_more_decimals(const Term *dividend, const Term *divisor)
{
	int			most_shift = base_digits(dividend->scale) + base_digits(divisor->whole_digits);

	return dividend->shown_scale_sql || divisor->shown_scale_sql ||
		Max(dividend->shown_scale, divisor->shown_scale) > MAX_QUOTIENT_SCALE ||
		MIN_SIGNIFICANT_DIGITS + most_shift * NUMERIC_BASE_DIGITS > MAX_QUOTIENT_SCALE;
}

/* The divisor must already be safe from zero. */
Term *
write_quotient(Deparser *deparser, Term *dividend, Term *divisor)
{
	const char *scale;
	Term	   *result;

	if (!writes_for_tidb(deparser) || divisor->scale > MAX_DIVISOR_SCALE)
		return NULL;
	dividend = bounded(deparser, dividend, MAX_QUOTIENT_WHOLE_DIGITS - divisor->scale);
	divisor = bounded(deparser, divisor, MAX_QUOTIENT_WHOLE_DIGITS);
	if (!dividend || !divisor)
		return NULL;

	/* The weights' difference, less one unless the dividend's first digit is greater */
	scale = psprintf("GREATEST(%d - 4 * CAST(FLOOR((%s - %s - 1) / 1e4) AS SIGNED), %s, %s)",
					 MIN_SIGNIFICANT_DIGITS, magnitude_sql(dividend), magnitude_sql(divisor),
					 shown_scale_sql(dividend), shown_scale_sql(divisor));
	result = exact_term(NUMERICOID, scale, 2, 0);
	if (may_need_more_decimals(dividend, divisor))
		result = guarded(deparser, result, psprintf("%s > %d", scale, MAX_QUOTIENT_SCALE));
	if (!result)
		return NULL;

	result = exact_term(NUMERICOID,
						psprintf("ROUND(%s / %s, %s)",
								 decimal_sql(typed_sql(dividend), dividend->whole_digits, MAX_DECIMAL_SCALE),
								 typed_sql(divisor), result->sql),
						dividend->whole_digits + divisor->scale, MAX_QUOTIENT_SCALE);
	result->sql = decimal_sql(result->sql, result->whole_digits, result->scale);
	result->shown_scale_sql = scale;
	return result;
}

/* For a positive divisor, and a dividend of 18 whole digits at most */
static Term *
floored_quotient(const Term *dividend, int64 divisor)
{
	const char *sql = signed_sql(dividend, dividend->whole_digits);

	return exact_term(NUMERICOID,
					  psprintf("(%s DIV " INT64_FORMAT " - (%s MOD " INT64_FORMAT " < 0))",
							   sql, divisor, sql, divisor), dividend->whole_digits, 0);
}

/*
 * floor(x / n) is how dashboards make time buckets.  Rounding cannot carry the
 * quotient over to the next integer while x has no more than 16 digits.
 */
static Term *
write_bucket(Deparser *deparser, OpExpr *division)
{
	Term	   *dividend;
	Term	   *divisor;

	if (!IsA(division, OpExpr) || division->opfuncid != F_NUMERIC_DIV)
		return NULL;
	divisor = write_expr(deparser, lsecond(division->args), false);
	if (!divisor || !divisor->param || !divisor->is_integer || divisor->param->integer <= 0)
		return NULL;
	dividend = write_expr(deparser, linitial(division->args), false);
	if (dividend && dividend->kind == KIND_EXACT)
		dividend = bounded(deparser, dividend, MIN_SIGNIFICANT_DIGITS - dividend->scale);
	return dividend && dividend->kind == KIND_EXACT ? floored_quotient(dividend, divisor->param->integer) : NULL;
}

Term *
write_floor(Deparser *deparser, const Call *call)
{
	Term	   *bucket = write_bucket(deparser, linitial(call->exprs));

	if (bucket || !call->args[0] || call->args[0]->kind != KIND_EXACT)
		return bucket;
	return write_rounding(deparser, call);
}

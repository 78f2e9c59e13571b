/*-------------------------------------------------------------------------
 *
 * number.c
 *	  Arithmetic, and comparisons of numbers.
 *
 * Exact numbers carry a bound on their digits.  What might pass 64 bits is
 * computed in DECIMAL, and what might pass DECIMAL stays local, so TiDB neither
 * rounds a result nor fails on a row that PostgreSQL would not have computed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "private.h"

#define WORD_DIGITS 9

/* To fit a product into these, TiDB cuts the decimals of its factors. */
#define MAX_PRODUCT_WORDS 9

/* A term of signed numbers, in DECIMAL unless they are short integers */
Term *
exact_term(Oid type, const char *sql, int whole_digits, int scale)
{
	Term	   *term = make_term(KIND_EXACT, type, sql);

	term->whole_digits = whole_digits;
	term->scale = term->shown_scale = scale;
	term->is_integer = scale == 0 && whole_digits <= INT64_SAFE_DIGITS;
	return term;
}

/* The term, with a tripwire if it could have more digits before the point */
Term *
bounded(Deparser *deparser, Term *term, int whole_digits)
{
	const char *limit = psprintf("1%0*d", Max(whole_digits, 1), 0);

	if (term->whole_digits <= whole_digits)
		return term;
	term = whole_digits < 1 ? NULL :
		guarded(deparser, term, psprintf("%s NOT BETWEEN -%s + 1 AND %s - 1", typed_sql(term), limit, limit));
	if (term)
		term->whole_digits = whole_digits;
	return term;
}

const char *
shown_scale_sql(const Term *term)
{
	return term->shown_scale_sql ? term->shown_scale_sql : psprintf("%d", term->shown_scale);
}

const char *
decimal_sql(const char *sql, int whole_digits, int scale)
{
	return psprintf("CAST(%s AS DECIMAL(%d,%d))", sql, Max(whole_digits + scale, 1), scale);
}

/*
 * A value that the column cannot hold is not sent for an equality.  MariaDB would
 * round it to look it up in an index, and either server may put it in the
 * column's place in arithmetic that it overflows.
 */
Term *
write_exact_comparison(const Operation *operation)
{
	const Term *left = operation->left;
	const Term *right = operation->right;

	if (left->column && right->param &&
		(right->scale > left->scale || right->whole_digits > left->whole_digits))
	{
		if (strcmp(operation->op, "<=>") == 0)
			return make_condition("FALSE");
		if (strcmp(operation->op, "=") == 0)
			return make_condition("%s <> %s", left->sql, left->sql);
	}
	return write_plain_comparison(operation);
}

/* The term in a signed type that can hold a result of that many digits */
const char *
signed_sql(const Term *term, int whole_digits)
{
	const char *sql = inline_sql(term);

	if (term->is_integer && whole_digits <= INT64_SAFE_DIGITS)
		return term->is_unsigned ? psprintf("CAST(%s AS SIGNED)", sql) : sql;
	if (term->is_integer || term->is_unsigned)
		return decimal_sql(sql, term->whole_digits, term->scale);
	return sql;
}

/* TiDB keeps each side of the point in words of nine digits. */
static int
decimal_words(const Term *term)
{
	return (Max(term->whole_digits, 1) + WORD_DIGITS - 1) / WORD_DIGITS + (term->scale + WORD_DIGITS - 1) / WORD_DIGITS;
}

static Term *
exact_result(const Operation *operation, int whole_digits, int scale)
{
	const Term *left = operation->left;
	const Term *right = operation->right;
	int			widest = Max(whole_digits, Max(left->whole_digits, right->whole_digits));
	bool		is_product = operation->op[0] == '*';
	Term	   *result;

	if (scale > MAX_DECIMAL_SCALE || widest + scale > MAX_DECIMAL_DIGITS ||
		(is_product && decimal_words(left) + decimal_words(right) > MAX_PRODUCT_WORDS))
		return NULL;

	result = exact_term(operation->result_type,
						psprintf("(%s %s %s)", signed_sql(left, widest), operation->op,
								 signed_sql(right, widest)), whole_digits, scale);
	result->is_integer = left->is_integer && right->is_integer && widest <= INT64_SAFE_DIGITS;
	result->shown_scale = is_product ? left->shown_scale + right->shown_scale :
		Max(left->shown_scale, right->shown_scale);
	if (left->shown_scale_sql || right->shown_scale_sql)
		result->shown_scale_sql = psprintf(is_product ? "(%s + %s)" : "GREATEST(%s, %s)",
										   shown_scale_sql(left), shown_scale_sql(right));
	return result;
}

Term *
write_arithmetic(Deparser *deparser, const Operation *operation)
{
	const Term *left = operation->left;
	const Term *right = operation->right;

	if (operation->op[0] == '*')
		return exact_result(operation, left->whole_digits + right->whole_digits,
							left->scale + right->scale);
	return exact_result(operation, Max(left->whole_digits, right->whole_digits) + 1,
						Max(left->scale, right->scale));
}

/* TiDB makes NULL of a division by zero. */
static Term *
nonzero_divisor(Deparser *deparser, const Operation *operation)
{
	Term	   *divisor = operation->right;
	const RemoteParam *value = divisor->param;

	if (!divisor->is_operand)
		return guarded(deparser, divisor, psprintf("%s = 0 AND %s IS NOT NULL", divisor->sql,
												   typed_sql(operation->left)));
	if (value && (value->type == REMOTE_INTEGER ? value->integer == 0 :
				  value->type == REMOTE_DOUBLE && value->real == 0))
		return NULL;
	return divisor;
}

Term *
write_division(Deparser *deparser, const Operation *operation)
{
	Operation	checked = *operation;
	Term	   *left = operation->left;
	Term	   *result;

	checked.right = nonzero_divisor(deparser, operation);
	if (!checked.right)
		return NULL;
	if (strcmp(operation->op, "MOD") == 0)
	{
		result = exact_result(&checked, Min(left->whole_digits, checked.right->whole_digits),
							  Max(left->scale, checked.right->scale));

		/* MariaDB's remainder may be a minus zero, which it finds less than zero. */
		if (result && !result->is_integer && !writes_for_tidb(deparser))
			result->sql = psprintf("(%s + 0)", result->sql);
		return result;
	}
	if (operation->result_type == NUMERICOID)
		return write_quotient(deparser, left, checked.right);

	/* DIV yields 64 bits, even of decimals. */
	deparser->may_fail |= left->whole_digits > INT64_SAFE_DIGITS &&
		(!left->is_integer || !checked.right->param || checked.right->param->integer == -1);
	result = exact_result(&checked, left->whole_digits, 0);
	if (result)
		result->is_integer = true;
	return result;
}

/* Does it leave no value nearer to zero, as a factor or as a divisor? */
static bool
cannot_shrink(const Term *term, bool is_divisor)
{
	return term->is_operand && (!term->param || (is_divisor ? fabs(term->param->real) <= 1 :
												 fabs(term->param->real) >= 1));
}

/* TiDB computes only in double precision, and lets a result underflow to 0. */
Term *
write_float_arithmetic(Deparser *deparser, const Operation *operation)
{
	char		op = operation->op[0];
	Term	   *left = operation->left;
	Term	   *right = op == '/' ? nonzero_divisor(deparser, operation) : operation->right;
	Term	   *result;

	if (operation->result_type != FLOAT8OID || !right)
		return NULL;

	/* MariaDB would return a minus zero without its sign. */
	if (deparser->statement && !writes_for_tidb(deparser) && (op == '*' || op == '/'))
		return NULL;
	deparser->may_fail = true;
	result = make_term(KIND_FLOAT, FLOAT8OID, psprintf("(%s %c %s)", left->sql, op, right->sql));
	if (op == '+' || op == '-' || cannot_shrink(right, op == '/') ||
		(op == '*' && (cannot_shrink(left, false) || left->integer || right->integer)))
		return result;
	return guarded(deparser, result,
				   psprintf("%s = 0 AND %s <> 0 AND %s <> 0", result->sql, left->sql, right->sql));
}

/* abs() and unary minus */
Term *
write_absolute(Deparser *deparser, const Call *call)
{
	Term	   *arg = call->args[0];
	Term	   *wide = term_with_sql(arg, signed_sql(arg, arg->whole_digits));
	Term	   *result = term_with_sql(arg, fill_template(call->sql, &wide));

	result->is_integer &= arg->whole_digits <= INT64_SAFE_DIGITS;
	result->is_unsigned = false;
	return result;
}

/* ROUND, TRUNCATE, CEIL or FLOOR of an exact number */
Term *
rounded(const Term *term, const char *function, int scale)
{
	int			kept = Max(scale, 0);
	int			whole_digits = term->whole_digits + 1;
	Term	   *result;

	if (whole_digits + term->scale > MAX_DECIMAL_DIGITS || abs(scale) > MAX_DECIMAL_SCALE)
		return NULL;
	if (scale >= term->scale)
		result = term_with_sql(term, typed_sql(term));
	else
	{
		/* The type that TiDB infers for the result is only as wide as the argument's. */
		const char *arg = decimal_sql(typed_sql(term), whole_digits, term->scale);
		bool		takes_scale = function[0] == 'R' || function[0] == 'T';

		result = exact_term(NUMERICOID,
							decimal_sql(takes_scale ? psprintf("%s(%s, %d)", function, arg, scale) :
										psprintf("%s(%s)", function, arg), whole_digits, kept),
							whole_digits, kept);
		result->is_integer = false;
	}
	result->shown_scale = kept;
	result->shown_scale_sql = NULL;
	return result;
}

/* The rule's SQL is the function's name. */
Term *
write_rounding(Deparser *deparser, const Call *call)
{
	const Term *scale = call->args[1];

	if (scale && scale->param && (scale->param->integer < -MAX_DECIMAL_SCALE ||
								  scale->param->integer > MAX_DECIMAL_SCALE))
		return NULL;
	return rounded(call->args[0], call->sql, scale && scale->param ? (int) scale->param->integer : 0);
}

Term *
write_square_root(Deparser *deparser, const Call *call)
{
	return guarded(deparser, make_term(KIND_FLOAT, FLOAT8OID, fill_template(call->sql, call->args)),
				   fill_template("$1 < 0", call->args));
}

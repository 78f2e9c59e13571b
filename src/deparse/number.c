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

#define INT64_SAFE_DIGITS 18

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
static const char *
widened(const Term *term, int whole_digits)
{
	const char *sql = inline_sql(term);

	if (term->is_integer && whole_digits <= INT64_SAFE_DIGITS)
		return term->is_unsigned ? psprintf("CAST(%s AS SIGNED)", sql) : sql;
	if (term->is_integer || term->is_unsigned)
		return psprintf("CAST(%s AS DECIMAL(%d,%d))", sql,
						term->whole_digits + term->scale, term->scale);
	return sql;
}

static Term *
exact_result(const Operation *operation, int whole_digits, int scale)
{
	const Term *left = operation->left;
	const Term *right = operation->right;
	int			widest = Max(whole_digits, Max(left->whole_digits, right->whole_digits));
	Term	   *result;

	if (scale > MAX_DECIMAL_SCALE || widest + scale > MAX_DECIMAL_DIGITS)
		return NULL;

	result = make_term(KIND_EXACT, operation->result_type,
					   psprintf("(%s %s %s)", widened(left, widest), operation->op,
								widened(right, widest)));
	result->whole_digits = whole_digits;
	result->scale = scale;
	result->is_integer = left->is_integer && right->is_integer && widest <= INT64_SAFE_DIGITS;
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

/* TiDB makes NULL of a division by zero, so the divisor must be an operand. */
Term *
write_division(Deparser *deparser, const Operation *operation)
{
	const Term *left = operation->left;
	const Term *divisor = operation->right;
	Term	   *result;

	if (!divisor->is_operand ||
		(divisor->param && divisor->is_integer && divisor->param->integer == 0))
		return NULL;
	if (strcmp(operation->op, "MOD") == 0)
		return exact_result(operation, Min(left->whole_digits, divisor->whole_digits),
							Max(left->scale, divisor->scale));

	/* A numeric quotient has digits of PostgreSQL's choosing. */
	if (operation->result_type == NUMERICOID)
		return NULL;
	result = exact_result(operation, left->whole_digits, 0);
	if (result)
		result->is_integer = true;
	return result;
}

static bool
cannot_shrink(const Term *factor)
{
	return factor->is_operand && (!factor->param || fabs(factor->param->real) >= 1);
}

/* TiDB computes only in double precision, and lets a product underflow to 0. */
Term *
write_float_arithmetic(Deparser *deparser, const Operation *operation)
{
	if (operation->result_type != FLOAT8OID ||
		(operation->op[0] == '*' &&
		 !cannot_shrink(operation->left) && !cannot_shrink(operation->right)))
		return NULL;
	return make_term(KIND_FLOAT, FLOAT8OID,
					 psprintf("(%s %s %s)", operation->left->sql, operation->op,
							  operation->right->sql));
}

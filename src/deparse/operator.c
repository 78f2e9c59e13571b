/*-------------------------------------------------------------------------
 *
 * operator.c
 *	  The operators that are pushed, and how each is written.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/array.h"

/* For ANY and ALL with an operator that has no list form */
#define MAX_EXPANDED_ELEMENTS 1000

typedef Term *(*OperatorWriter) (Deparser *deparser, const Operation *operation);

typedef struct OperatorRule
{
	const char *name;
	int			kinds;			/* both sides must be of the same one */
	OperatorWriter write;
	const char *op;				/* in remote SQL */
	const char *commutator;
} OperatorRule;

static Term *write_comparison(Deparser *deparser, const Operation *operation);
static Term *write_null_safe_equality(Deparser *deparser, const Operation *operation);

/* "<=>" stands for IS NOT DISTINCT FROM. */
static const OperatorRule operator_rules[] = {
	{"=", ~KIND_OPAQUE, write_comparison, "=", "="},
	{"<>", ~KIND_OPAQUE, write_comparison, "<>", "<>"},
	{"<", ~KIND_OPAQUE, write_comparison, "<", ">"},
	{"<=", ~KIND_OPAQUE, write_comparison, "<=", ">="},
	{">", ~KIND_OPAQUE, write_comparison, ">", "<"},
	{">=", ~KIND_OPAQUE, write_comparison, ">=", "<="},
	{"<=>", ~KIND_OPAQUE, write_null_safe_equality, "<=>", "<=>"},
	{"~~", KIND_TEXT, write_like, "LIKE"},
	{"!~~", KIND_TEXT, write_like, "NOT LIKE"},
	{"+", KIND_EXACT, write_arithmetic, "+"},
	{"-", KIND_EXACT, write_arithmetic, "-"},
	{"*", KIND_EXACT, write_arithmetic, "*"},
	{"/", KIND_EXACT, write_division, "DIV"},
	{"%", KIND_EXACT, write_division, "MOD"},
	{"+", KIND_FLOAT, write_float_arithmetic, "+"},
	{"-", KIND_FLOAT, write_float_arithmetic, "-"},
	{"*", KIND_FLOAT, write_float_arithmetic, "*"},
	{"/", KIND_FLOAT, write_float_arithmetic, "/"},
};

/*
 * Write "left op right".  A date column that hides its zero dates is out of an
 * index's reach, so the same test of the bare column goes beside it.
 */
static Term *
write_test(const Operation *operation, const char *right)
{
	const Term *left = operation->left;

	if (left->column && left->sql != left->column_sql && operation->in_filter)
		return make_condition("%s %s %s AND %s %s %s", left->column_sql, operation->op,
							  right, left->sql, operation->op, right);
	return make_condition("%s %s %s", left->sql, operation->op, right);
}

Term *
write_plain_comparison(const Operation *operation)
{
	return write_test(operation, operation->right->sql);
}

static Term *
write_comparison(Deparser *deparser, const Operation *operation)
{
	if (operation->left->kind == KIND_TEXT)
		return write_text_comparison(deparser, operation);
	if (operation->left->kind == KIND_DATETIME)
		return write_datetime_comparison(deparser, operation);
	if (operation->left->kind == KIND_EXACT)
		return write_exact_comparison(operation);
	return write_plain_comparison(operation);
}

/* Tableau joins on it, and TiDB would try every pair of rows.  It can hash a looser test. */
static Term *
write_null_safe_equality(Deparser *deparser, const Operation *operation)
{
	Operation	plain = *operation;
	const Term *left = operation->left;
	const char *filler = left->kind == KIND_DATETIME ? "TIMESTAMP '2000-01-01 00:00:00'" :
		left->kind & (KIND_TEXT | KIND_BYTES) ? "x''" : "0";
	const char *keys[2];
	Term	   *same;

	plain.in_filter = false;
	same = write_comparison(deparser, &plain);
	if (!same || !operation->in_filter || !deparser->statement || operation->right->is_operand ||
		left->kind == KIND_DURATION || (left->type == TIMESTAMPTZOID) != (operation->right->type == TIMESTAMPTZOID) ||
		!(keys[0] = key_sql(deparser, left, operation->collation)) ||
		!(keys[1] = key_sql(deparser, operation->right, operation->collation)))
		return same;
	return make_condition("IFNULL(%s, %s) = IFNULL(%s, %s) AND %s", keys[0], filler, keys[1], filler, same->sql);
}

Term *
write_operator(Deparser *deparser, const char *name, Operation operation)
{
	Term	   *left = operation.left;
	Term	   *right = operation.right;

	for (size_t i = 0; i < lengthof(operator_rules); i++)
	{
		const OperatorRule *rule = &operator_rules[i];

		if (left->kind != right->kind || !(rule->kinds & left->kind) ||
			strcmp(rule->name, name) != 0)
			continue;

		if ((term_is_null(left) || term_is_null(right)) && strcmp(name, "<=>") == 0)
			return make_condition("%s <=> %s", left->sql, right->sql);
		if (term_is_null(left) || term_is_null(right))
			return operand_term(deparser, operation.result_type,
								term_is_null(left) ? left->value : right->value);

		operation.op = rule->op;
		if (left->is_operand && rule->commutator)
		{
			operation.op = rule->commutator;
			operation.left = right;
			operation.right = left;
		}
		return rule->write(deparser, &operation);
	}
	return NULL;
}

static char *
join_terms(List *terms, const char *separator)
{
	List	   *pieces = NIL;
	ListCell   *cell;

	foreach(cell, terms)
		pieces = lappend(pieces, unconstify(char *, ((Term *) lfirst(cell))->sql));
	return join_sql(pieces, separator);
}

char *
term_list(List *terms)
{
	return psprintf("(%s)", join_terms(terms, ", "));
}

/* Terms for the array's elements, but for its NULLs.  Return false on failure. */
static bool
read_elements(Deparser *deparser, Oid type, Const *array, List **terms, bool *has_null)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(array->constvalue), 0, NULL);
	Datum		value;
	bool		isnull;

	while (array_iterate(iterator, &value, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		*has_null |= isnull;
		if (isnull)
			continue;
		*terms = lappend(*terms, value_term(deparser, type, value));
		if (!llast(*terms))
			return false;
	}
	return true;
}

static Term *
write_each_element(Deparser *deparser, const char *name, bool any,
				   Operation operation, List *elements)
{
	List	   *tests = NIL;
	ListCell   *cell;

	if (list_length(elements) > MAX_EXPANDED_ELEMENTS)
		return NULL;
	foreach(cell, elements)
	{
		operation.right = lfirst(cell);
		tests = lappend(tests, write_operator(deparser, name, operation));
		if (!llast(tests))
			return NULL;
	}
	if (list_length(tests) == 1)
		return linitial(tests);
	return make_condition("%s", tests == NIL ? (any ? "FALSE" : "TRUE") :
						  join_terms(tests, any ? " OR " : " AND "));
}

/* For a list with a fifth of an index's values, TiDB would be quicker to read the table. */
bool
is_worth_looking_up(const Term *column, int length)
{
	return column->index && (length <= HUGE_LIST || column->index->distinct == 0 || length < column->index->distinct / 5);
}

/*
 * TiDB hashes a list.  Its storage nodes would each be sent a copy, and unistore
 * goes through it for every row.  BIT_COUNT, which they lack, keeps a long one
 * from them and changes no truth value.
 */
Term *
test_of_list(const Deparser *deparser, Term *test, int length)
{
	return length > LONG_LIST && writes_for_tidb(deparser) ?
		make_condition("BIT_COUNT%s", test->sql) : test;
}

static Term *
write_list(Deparser *deparser, Operation operation, bool any, List *elements)
{
	const Term *left = operation.left;
	Term	   *test;

	operation.op = any ? "IN" : "NOT IN";
	if (left->kind == KIND_TEXT)
		return write_text_list(deparser, &operation, elements);

	/* Given a number below the column's least, MariaDB's NOT IN skips that too. */
	if (!any && left->kind == KIND_EXACT && !writes_for_tidb(deparser))
		return make_condition("(%s IN %s) = 0", left->sql, term_list(elements));
	test = write_test(&operation, term_list(elements));
	return any && is_worth_looking_up(left, list_length(elements)) ? test :
		test_of_list(deparser, test, list_length(elements));
}

/* "left op ANY (array)", or ALL.  array is NULL while it is unknown. */
Term *
write_array_operator(Deparser *deparser, const char *name, bool any,
					 Operation operation, Oid element_type, Const *array)
{
	const Term *left = operation.left;
	List	   *elements = NIL;
	bool		has_null = false;
	Term	   *result;

	if (left->kind == KIND_OPAQUE || left->kind != kind_of_type(element_type))
		return NULL;
	if (array && array->constisnull)
		return operand_term(deparser, BOOLOID, array);
	if (!array)
	{
		elements = list_make2(operand_term(deparser, element_type, NULL),
							  operand_term(deparser, element_type, NULL));
		((Term *) llast(elements))->sql = "...";
	}
	else if (!read_elements(deparser, element_type, array, &elements, &has_null))
		return NULL;

	if (list_length(elements) > 1 && strcmp(name, any ? "=" : "<>") == 0 &&
		(left->type == TIMESTAMPTZOID) == (element_type == TIMESTAMPTZOID))
		result = write_list(deparser, operation, any, elements);
	else
		result = write_each_element(deparser, name, any, operation,
									array ? elements : list_truncate(elements, 1));

	if (!result || !has_null || (any && operation.in_filter))
		return result;
	return make_condition("%s %s NULL", result->sql, any ? "OR" : "AND");
}

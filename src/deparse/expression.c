/*-------------------------------------------------------------------------
 *
 * expression.c
 *	  The walk over an expression tree.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/lsyscache.h"

/* With its values, a filter must fit in the smallest usual max_allowed_packet. */
#define MAX_FILTER_BYTES (8 * 1024 * 1024)

Term *
make_term(TermKind kind, Oid type, const char *sql)
{
	Term	   *term = palloc0(sizeof(Term));

	term->kind = kind;
	term->type = type;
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

bool
is_operand(Expr *expr, Index varno)
{
	Bitmapset  *columns = NULL;

	if (IsA(expr, Const) || IsA(expr, Param))
		return true;
	pull_varattnos((Node *) expr, varno, &columns);
	return bms_is_empty(columns) && !contain_volatile_functions((Node *) expr) &&
		!contain_subplans((Node *) expr);
}

Const *
operand_value(Deparser *deparser, Expr *operand)
{
	if (IsA(operand, Const))
		return (Const *) operand;
	return deparser->read_operand ?
		deparser->read_operand(operand, deparser->reader_arg) : NULL;
}

/* Only PostgreSQL's own operators have a meaning that we can know. */
static char *
builtin_operator_name(Oid operator)
{
	return operator < FirstGenbkiObjectId ? get_opname(operator) : NULL;
}

static Term *
write_op_expr(Deparser *deparser, OpExpr *expr, const char *name, bool in_filter)
{
	Operation	operation = {.result_type = expr->opresulttype,
	.collation = expr->inputcollid,.in_filter = in_filter};

	if (!name)
		return NULL;
	if (list_length(expr->args) == 2)
		operation.left = write_expr(deparser, linitial(expr->args), false);
	else if (strcmp(name, "-") == 0)
		operation.left = expr->opresulttype == FLOAT8OID ?
			value_term(deparser, FLOAT8OID, Float8GetDatum(0)) :
			value_term(deparser, INT4OID, Int32GetDatum(0));
	if (operation.left)
		operation.right = write_expr(deparser, llast(expr->args), false);
	return operation.right ? write_operator(deparser, name, operation) : NULL;
}

static Term *
write_distinct_expr(Deparser *deparser, DistinctExpr *expr)
{
	Term	   *same = builtin_operator_name(expr->opno) ?
		write_op_expr(deparser, expr, "<=>", false) : NULL;

	return same ? make_condition("NOT %s", same->sql) : NULL;
}

static Term *
write_array_expr(Deparser *deparser, ScalarArrayOpExpr *expr, bool in_filter)
{
	const char *name = builtin_operator_name(expr->opno);
	Expr	   *array = lsecond(expr->args);
	Operation	operation = {.result_type = BOOLOID,
	.collation = expr->inputcollid,.in_filter = in_filter};
	Oid			left_type;
	Oid			element_type;

	if (!name || !is_operand(array, deparser->varno))
		return NULL;
	operation.left = write_expr(deparser, linitial(expr->args), false);
	if (!operation.left)
		return NULL;
	op_input_types(expr->opno, &left_type, &element_type);
	return write_array_operator(deparser, name, expr->useOr, operation, element_type,
								operand_value(deparser, array));
}

static Term *
write_bool_expr(Deparser *deparser, BoolExpr *expr, bool in_filter)
{
	bool		is_or = expr->boolop == OR_EXPR;
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	foreach(cell, expr->args)
	{
		Term	   *arg = write_expr(deparser, lfirst(cell),
									 in_filter && expr->boolop != NOT_EXPR);

		if (!arg || arg->kind != KIND_BOOLEAN)
			return NULL;
		if (expr->boolop == NOT_EXPR)
			return make_condition("NOT %s", arg->sql);

		/*
		 * An operand that decides the result may guard the rest from an
		 * error, as in "$1 = '' OR id = $1::int".
		 */
		if (arg->param && (arg->param->integer != 0) == is_or)
			return make_condition(is_or ? "TRUE" : "FALSE");
		if (!arg->param)
			appendStringInfo(&sql, "%s%s", sql.len == 0 ? "" : is_or ? " OR " : " AND ",
							 arg->sql);
	}
	return make_condition("%s", sql.len > 0 ? sql.data : is_or ? "FALSE" : "TRUE");
}

static Term *
write_null_test(Deparser *deparser, NullTest *test)
{
	Term	   *arg = test->argisrow ? NULL : write_expr(deparser, test->arg, false);

	if (!arg)
		return NULL;
	if (test->nulltesttype == IS_NOT_NULL)
		return make_condition("%s IS NOT NULL", arg->sql);

	/* In MariaDB a zero date in a NOT NULL column IS NULL. */
	return make_condition(writes_for_tidb(deparser) ? "%s IS NULL" : "%s <=> NULL", arg->sql);
}

static Term *
write_boolean_test(Deparser *deparser, BooleanTest *test)
{
	static const char *const tests[] = {
		[IS_TRUE] = "IS TRUE",
		[IS_NOT_TRUE] = "IS NOT TRUE",
		[IS_FALSE] = "IS FALSE",
		[IS_NOT_FALSE] = "IS NOT FALSE",
		[IS_UNKNOWN] = "IS NULL",
		[IS_NOT_UNKNOWN] = "IS NOT NULL",
	};
	Term	   *arg = write_expr(deparser, test->arg, false);

	if (!arg || arg->kind != KIND_BOOLEAN)
		return NULL;
	return make_condition("%s %s", arg->sql, tests[test->booltesttype]);
}

static Term *
write_relabel(Deparser *deparser, RelabelType *relabel)
{
	Term	   *arg = write_expr(deparser, relabel->arg, false);
	Oid			type = getBaseType(relabel->resulttype);

	if (!arg || arg->kind == KIND_OPAQUE)
		return arg;
	if (arg->kind != kind_of_type(type))
		return NULL;
	arg->type = type;
	return arg;
}

static Term *
write_function(Deparser *deparser, FuncExpr *call)
{
	Term	   *arg;

	if (call->funcid >= FirstGenbkiObjectId || list_length(call->args) != 1 ||
		(call->funcformat != COERCE_EXPLICIT_CAST && call->funcformat != COERCE_IMPLICIT_CAST))
		return NULL;
	arg = write_expr(deparser, linitial(call->args), false);
	return arg ? cast_term(arg, call->funcresulttype) : NULL;
}

Term *
write_expr(Deparser *deparser, Expr *expr, bool in_filter)
{
	check_stack_depth();
	if (is_operand(expr, deparser->varno))
		return operand_term(deparser, exprType((Node *) expr), operand_value(deparser, expr));

	switch (nodeTag(expr))
	{
		case T_Var:
			return column_term(deparser, (Var *) expr);
		case T_RelabelType:
			return write_relabel(deparser, (RelabelType *) expr);
		case T_FuncExpr:
			return write_function(deparser, (FuncExpr *) expr);
		case T_OpExpr:
			return write_op_expr(deparser, (OpExpr *) expr,
								 builtin_operator_name(((OpExpr *) expr)->opno), in_filter);
		case T_DistinctExpr:
			return write_distinct_expr(deparser, (DistinctExpr *) expr);
		case T_ScalarArrayOpExpr:
			return write_array_expr(deparser, (ScalarArrayOpExpr *) expr, in_filter);
		case T_BoolExpr:
			return write_bool_expr(deparser, (BoolExpr *) expr, in_filter);
		case T_NullTest:
			return write_null_test(deparser, (NullTest *) expr);
		case T_BooleanTest:
			return write_boolean_test(deparser, (BooleanTest *) expr);
		default:
			return NULL;
	}
}

/* An upper bound: text filters use each value up to three times. */
static Size
filter_bytes(const char *sql, List *params)
{
	Size		bytes = strlen(sql);
	ListCell   *cell;

	foreach(cell, params)
		if (lfirst(cell))
			bytes += 3 * (Size) ((RemoteParam *) lfirst(cell))->length + sizeof(int64);
	return bytes;
}

/* TiDB's shortcut for key lookups does not look inside parentheses. */
const char *
as_conjunct(const Term *term)
{
	if (term->sql[0] != '(' || strstr(term->sql, " OR "))
		return term->sql;
	return pnstrdup(term->sql + 1, strlen(term->sql) - 2);
}

/* SQL that holds for just the rows that the clause does, or NULL */
char *
deparse_filter(Deparser *deparser, Expr *clause)
{
	int			nparams = list_length(deparser->params);
	Bitmapset  *assumed = bms_copy(deparser->assumed);
	Term	   *term = write_expr(deparser, clause, true);

	if (term && term->kind == KIND_BOOLEAN &&
		filter_bytes(term->sql, deparser->params) <= MAX_FILTER_BYTES)
		return unconstify(char *, as_conjunct(term));

	deparser->params = list_truncate(deparser->params, nparams);
	deparser->assumed = assumed;
	return NULL;
}

/* The conjunction of those clauses that can be written, or NULL if none can */
char *
deparse_filters(Deparser *deparser, List *clauses, bool *all_written)
{
	StringInfoData sql;
	ListCell   *cell;

	*all_written = true;
	initStringInfo(&sql);
	foreach(cell, clauses)
	{
		char	   *filter = deparse_filter(deparser, lfirst(cell));

		if (filter)
			appendStringInfo(&sql, "%s%s", sql.len > 0 ? " AND " : "", filter);
		else
			*all_written = false;
	}
	return sql.len > 0 ? sql.data : NULL;
}

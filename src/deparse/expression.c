/*-------------------------------------------------------------------------
 *
 * expression.c
 *	  The walk over an expression tree.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

/* TiDB takes seconds to plan more, as a few conversions of time zones can make. */
#define MAX_CALL_BYTES 100000

static bool
varies_by_row(Node *node, void *arg)
{
	if (!node)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		IsA(node, GroupingFunc) || IsA(node, WindowFunc))
		return true;
	return expression_tree_walker(node, varies_by_row, arg);
}

/* Columns of other relations than varno are operands, unless it is 0. */
bool
is_operand(Expr *expr, Index varno)
{
	Bitmapset  *columns = NULL;

	if (IsA(expr, Const) || IsA(expr, Param))
		return true;
	if (varno != 0)
		pull_varattnos((Node *) expr, varno, &columns);
	else if (varies_by_row((Node *) expr, NULL))
		return false;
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

/* A function's own writer may yet make sense of an argument that fails here. */
static void
write_arguments(Deparser *deparser, Call *call)
{
	const char *obstacle = NULL;

	for (int i = 0; i < Min(list_length(call->exprs), (int) lengthof(call->args)); i++)
	{
		call->args[i] = write_expr(deparser, list_nth(call->exprs, i), false);
		if (!obstacle)
			obstacle = deparser->obstacle;
	}
	deparser->obstacle = obstacle;
}

static Term *
write_op_expr(Deparser *deparser, OpExpr *expr, const char *name, bool in_filter)
{
	Operation	operation = {.result_type = expr->opresulttype,
	.collation = expr->inputcollid,.in_filter = in_filter};
	Call		call = {.exprs = expr->args,.result_type = expr->opresulttype,
	.collation = expr->inputcollid};
	Term	   *result = NULL;

	if (!name)
		return NULL;
	write_arguments(deparser, &call);
	operation.left = call.args[0];
	operation.right = call.args[1];
	if (operation.left && operation.right)
		result = write_operator(deparser, name, operation);
	return result || !IsA(expr, OpExpr) ? result : write_call(deparser, get_opcode(expr->opno), &call);
}

static Term *
write_not_distinct(Deparser *deparser, DistinctExpr *expr, bool in_filter)
{
	return builtin_operator_name(expr->opno) ? write_op_expr(deparser, expr, "<=>", in_filter) : NULL;
}

static Term *
write_distinct_expr(Deparser *deparser, DistinctExpr *expr)
{
	Term	   *same = write_not_distinct(deparser, expr, false);

	return same ? make_condition("NOT %s", same->sql) : NULL;
}

/* The planner writes a clause several times, so it leaves a long list for the executor to try. */
static Const *
array_value(Deparser *deparser, Expr *array, bool is_list)
{
	Const	   *value = operand_value(deparser, array);
	ArrayType  *elements;

	if (!value || value->constisnull || !deparser->is_trial || !is_list)
		return value;
	elements = DatumGetArrayTypeP(value->constvalue);
	return ArrayGetNItems(ARR_NDIM(elements), ARR_DIMS(elements)) > HUGE_LIST ? NULL : value;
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
								array_value(deparser, array, strcmp(name, expr->useOr ? "=" : "<>") == 0));
}

static Term *
write_bool_expr(Deparser *deparser, BoolExpr *expr, bool in_filter)
{
	bool		is_or = expr->boolop == OR_EXPR;
	StringInfoData sql;
	ListCell   *cell;

	if (expr->boolop == NOT_EXPR && IsA(linitial(expr->args), DistinctExpr))
		return write_not_distinct(deparser, linitial(expr->args), in_filter);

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

	/* character(n) would take its length from the value. */
	if (type == BPCHAROID && arg->type != BPCHAROID)
		arg->typmod = -1;
	arg->type = type;
	return arg;
}

static Term *
write_function(Deparser *deparser, FuncExpr *expr)
{
	Call		call = {.exprs = expr->args,.result_type = expr->funcresulttype,
	.collation = expr->inputcollid};

	if (expr->funcid >= FirstGenbkiObjectId)
		return write_hash(deparser, expr);
	write_arguments(deparser, &call);
	if (list_length(expr->args) == 1 &&
		(expr->funcformat == COERCE_EXPLICIT_CAST || expr->funcformat == COERCE_IMPLICIT_CAST))
		return call.args[0] ? cast_term(deparser, call.args[0], expr->funcresulttype) : NULL;
	return write_call(deparser, expr->funcid, &call);
}

/* A day is sent as 24 hours, and a minus zero without its sign. */
static bool
comes_back_otherwise(Oid type, Datum value)
{
	double		real;

	if (kind_of_type(type) != KIND_FLOAT)
		return type == INTERVALOID && DatumGetIntervalP(value)->day != 0;
	real = type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);
	return real == 0 && signbit(real);
}

static Term *
write_operand(Deparser *deparser, Expr *operand)
{
	Term	   *term = operand_term(deparser, exprType((Node *) operand), operand_value(deparser, operand));

	/* A scan only compares it. */
	return term && term->param && deparser->statement && comes_back_otherwise(term->type, term->value->constvalue) ?
		NULL : term;
}

static Term *
write_node(Deparser *deparser, Expr *expr, bool in_filter)
{
	if (is_operand(expr, deparser->varno))
		return write_operand(deparser, expr);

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
		case T_CoerceViaIO:
			return write_io_cast(deparser, (CoerceViaIO *) expr);
		case T_CaseExpr:
			return write_case(deparser, (CaseExpr *) expr);
		case T_CoalesceExpr:
			return write_coalesce(deparser, (CoalesceExpr *) expr);
		case T_NullIfExpr:
			return write_nullif(deparser, (NullIfExpr *) expr);
		case T_MinMaxExpr:
			return write_min_max(deparser, (MinMaxExpr *) expr);
		case T_Aggref:
			return write_aggregate(deparser, (Aggref *) expr);
		case T_WindowFunc:
			return write_window_function(deparser, (WindowFunc *) expr);
		case T_SubLink:
			return write_sublink(deparser, (SubLink *) expr);
		default:
			return NULL;
	}
}

/* HAVING can name only the columns that are grouped by as they are. */
static Term *
write_key_in_having(Deparser *deparser, Select *select, Expr *key)
{
	Term	   *term;

	select->in_having = false;
	term = write_node(deparser, key, false);
	select->in_having = true;
	if (!term || term->is_operand)
		return term;
	if (term->kind == KIND_TEXT)
		term = make_term(KIND_TEXT, term->type, characters_sql(term));
	term = term_with_sql(term, psprintf("MIN(%s)", term->sql));
	if (term->shown_scale_sql)
		term->shown_scale_sql = psprintf("MIN(%s)", term->shown_scale_sql);
	return term;
}

/* The caller may change the term.  On failure, deparser->obstacle is set. */
Term *
write_expr(Deparser *deparser, Expr *expr, bool in_filter)
{
	Statement  *statement = deparser->statement;
	Select	   *select = statement ? statement->select : NULL;
	int			other_origins = statement ? statement->origins : 0;
	Term	   *term;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	deparser->obstacle = NULL;
	if (statement)
		statement->origins = 0;
	if (select && select->in_having && is_key_of(select->query->groupClause, select->query, expr))
		term = write_key_in_having(deparser, select, expr);
	else
		term = write_node(deparser, expr, in_filter);
	if (statement && term)
		term->origins = IsA(expr, WindowFunc) ? 0 : statement->origins;
	if (statement)
		statement->origins = other_origins | (term ? term->origins : 0);

	/* SQL that repeats its arguments grows exponentially with their nesting. */
	if (term && strlen(term->sql) > MAX_SQL_BYTES)
		return refuse(deparser, "SQL of more than 8 MB");
	if (term && term->kind != KIND_BOOLEAN && (IsA(expr, FuncExpr) || IsA(expr, OpExpr)) &&
		strlen(term->sql) > MAX_CALL_BYTES)
		return refuse(deparser, "functions nested too deeply");
	if (term)
		deparser->obstacle = NULL;
	else if (!deparser->obstacle)
		deparser->obstacle = describe_expr(expr);
	return term;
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
	if (term->sql[0] != '(' || strstr(term->sql, " OR ") || strncmp(term->sql, "(SELECT ", 8) == 0)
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
		filter_bytes(term->sql, deparser->params) <= MAX_SQL_BYTES)
		return unconstify(char *, as_conjunct(term));

	deparser->params = list_truncate(deparser->params, nparams);
	deparser->assumed = assumed;
	return NULL;
}

/* The conjunction of those clauses that can be written, or NULL if none can */
char *
deparse_filters(Deparser *deparser, List *clauses, bool *all_written)
{
	List	   *filters = NIL;
	ListCell   *cell;

	*all_written = true;
	foreach(cell, clauses)
	{
		char	   *filter = deparse_filter(deparser, lfirst(cell));

		if (filter)
			filters = lappend(filters, filter);
		else
			*all_written = false;
	}
	return filters != NIL ? join_sql(filters, " AND ") : NULL;
}

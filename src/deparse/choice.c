/*-------------------------------------------------------------------------
 *
 * choice.c
 *	  Expressions that choose among values: CASE and its kin.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/lsyscache.h"

/* Each further argument doubles the SQL of GREATEST. */
#define MAX_COMPARED_VALUES 4

static const char *
unified_sql(Deparser *deparser, Term *term, const Term *common)
{
	if (term_is_null(term))
		return "NULL";
	if (!(term = computable(deparser, term)))
		return NULL;
	switch (common->kind)
	{
		case KIND_BOOLEAN:
			return typed_sql(term);
		case KIND_EXACT:
			return common->is_integer ? signed_sql(term, common->whole_digits) :
				decimal_sql(typed_sql(term), common->whole_digits, common->scale);
		case KIND_FLOAT:
			return psprintf("CAST(%s AS DOUBLE)", typed_sql(term));
		case KIND_TEXT:
			return term->type == BPCHAROID ? NULL : unlimited_text_sql(deparser, term);
		case KIND_DATETIME:
			return psprintf("CAST(%s AS DATETIME(6))", typed_sql(term));
		case KIND_DURATION:
			return psprintf("CAST(%s AS TIME(6))", typed_sql(term));
		case KIND_BYTES:
		case KIND_OPAQUE:
			break;
	}
	return NULL;
}

/*
 * A term that can stand for any of these, and SQL for each in one remote type.
 * The caller must fill in its SQL, and its shown_scale_sql if that is not NULL.
 */
Term *
unify_terms(Deparser *deparser, List *terms, Oid type, List **sqls)
{
	Term	   *common = make_term(kind_of_type(getBaseType(type)), getBaseType(type), NULL);
	bool		is_first = true;
	ListCell   *cell;

	common->is_integer = true;
	foreach(cell, terms)
	{
		Term	   *term = lfirst(cell);

		if (term->kind != common->kind)
			return NULL;
		if (term_is_null(term))
			continue;
		if (term->shown_scale_sql || (!is_first && term->shown_scale != common->shown_scale))
			common->shown_scale_sql = "";
		common->shown_scale = term->shown_scale;
		common->whole_digits = Max(common->whole_digits, term->whole_digits);
		common->scale = Max(common->scale, term->scale);
		common->is_integer &= term->is_integer && term->whole_digits <= INT64_SAFE_DIGITS;
		is_first = false;
	}
	if (common->whole_digits + common->scale > MAX_DECIMAL_DIGITS)
		return NULL;

	foreach(cell, terms)
	{
		*sqls = lappend(*sqls, unconstify(char *, unified_sql(deparser, lfirst(cell), common)));
		if (!llast(*sqls))
			return NULL;
	}
	return common;
}

/* There is one value more than there are tests. */
static char *
case_sql(List *tests, List *values)
{
	StringInfoData sql;
	ListCell   *test;
	ListCell   *value;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "(CASE");
	forboth(test, tests, value, values)
		appendStringInfo(&sql, " WHEN %s THEN %s", ((Term *) lfirst(test))->sql, (char *) lfirst(value));
	appendStringInfo(&sql, " ELSE %s END)", (char *) llast(values));
	return sql.data;
}

/* With a function's name, that function of the values makes the same choice. */
static Term *
choose(Deparser *deparser, List *tests, List *values, Oid type, const char *function)
{
	List	   *sqls = NIL;
	List	   *scales = NIL;
	Term	   *result;
	ListCell   *cell;

	/* As a bare number it could be read as a position in the select list. */
	if (tests == NIL)
		return linitial(values);
	result = unify_terms(deparser, values, type, &sqls);
	if (!result)
		return NULL;
	result->sql = function ? psprintf("%s(%s)", function, join_sql(sqls, ", ")) : case_sql(tests, sqls);
	if (result->shown_scale_sql)
	{
		foreach(cell, values)
			scales = lappend(scales, unconstify(char *, shown_scale_sql(lfirst(cell))));
		result->shown_scale_sql = case_sql(tests, scales);
	}
	return result;
}

/*
 * A part that PostgreSQL computes only for some rows.  TiKV computes it for all, and a
 * scan cannot recover from a failure.
 */
static Term *
write_branch(Deparser *deparser, Expr *expr)
{
	bool		others_may_fail = deparser->may_fail;
	Term	   *term;

	deparser->may_fail = false;
	term = write_expr(deparser, expr, false);
	if (deparser->may_fail && deparser->tripwires == TRIP_NEVER)
		term = NULL;
	deparser->may_fail |= others_may_fail;
	return term;
}

/* A CASE or an array's cast further in has a placeholder of its own. */
static Node *
fill_placeholder(Node *node, void *value)
{
	if (!node || IsA(node, CaseExpr) || IsA(node, ArrayCoerceExpr))
		return node;
	return IsA(node, CaseTestExpr) ? value : expression_tree_mutator(node, fill_placeholder, value);
}

/* A branch that operands rule out is not written, since its own may raise errors. */
Term *
write_case(Deparser *deparser, CaseExpr *expr)
{
	Expr	   *otherwise = expr->defresult;
	List	   *tests = NIL;
	List	   *values = NIL;
	ListCell   *cell;

	foreach(cell, expr->args)
	{
		CaseWhen   *when = lfirst(cell);
		Term	   *test = write_branch(deparser, expr->arg ?
										(Expr *) fill_placeholder((Node *) when->expr, expr->arg) : when->expr);

		if (!test || test->kind != KIND_BOOLEAN)
			return NULL;
		if (test->param && test->param->integer)
		{
			otherwise = when->result;
			break;
		}
		if (test->value)
			continue;
		tests = lappend(tests, test);
		values = lappend(values, write_branch(deparser, when->result));
		if (!llast(values))
			return NULL;
	}
	values = lappend(values, write_branch(deparser, otherwise));
	return llast(values) ? choose(deparser, tests, values, expr->casetype, NULL) : NULL;
}

Term *
write_coalesce(Deparser *deparser, CoalesceExpr *expr)
{
	List	   *tests = NIL;
	List	   *values = NIL;
	ListCell   *cell;

	foreach(cell, expr->args)
	{
		Term	   *value = write_branch(deparser, lfirst(cell));

		if (!value)
			return NULL;
		values = lappend(values, value);
		if (value->param || !lnext(expr->args, cell))
			break;
		tests = lappend(tests, make_condition("%s IS NOT NULL", value->sql));
	}
	return choose(deparser, tests, values, expr->coalescetype, "COALESCE");
}

static Term *
compare(Deparser *deparser, Term *left, const char *op, Term *right, Oid collation)
{
	return write_operator(deparser, op, (Operation) {NULL, left, right, BOOLOID, collation});
}

Term *
write_nullif(Deparser *deparser, NullIfExpr *expr)
{
	Term	   *value = write_expr(deparser, linitial(expr->args), false);
	Term	   *other = value ? write_expr(deparser, lsecond(expr->args), false) : NULL;
	Term	   *same = other && expr->opno < FirstGenbkiObjectId ?
		compare(deparser, value, "=", other, expr->inputcollid) : NULL;

	if (!same)
		return NULL;
	return choose(deparser, list_make1(same),
				  list_make2(operand_term(deparser, value->type, makeNullConst(value->type, -1, InvalidOid)), value),
				  value->type, NULL);
}

/* PostgreSQL passes over NULLs, and keeps the first of equal values. */
Term *
write_min_max(Deparser *deparser, MinMaxExpr *expr)
{
	Term	   *best = NULL;
	ListCell   *cell;

	if (list_length(expr->args) > MAX_COMPARED_VALUES)
		return NULL;
	foreach(cell, expr->args)
	{
		Term	   *next = write_expr(deparser, lfirst(cell), false);
		Term	   *is_better;

		if (next && best)
		{
			is_better = compare(deparser, next, expr->op == IS_GREATEST ? ">" : "<", best, expr->inputcollid);
			next = !is_better ? NULL :
				choose(deparser, list_make1(make_condition("%s IS NULL OR %s", typed_sql(best), is_better->sql)),
					   list_make2(next, best), expr->minmaxtype, NULL);
		}
		if (!next)
			return NULL;
		best = next;
	}
	return best;
}

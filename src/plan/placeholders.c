/*-------------------------------------------------------------------------
 *
 * placeholders.c
 *	  Expressions that an outer join makes NULL.
 *
 * A subquery's output such as a constant is NULL in the rows that an outer join adds,
 * though computing it there would give a value.  A column that the join compares tells
 * those rows from the matched ones.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/lsyscache.h"

typedef struct NullableSide
{
	Relids		relids;
	Var		   *marker;			/* NULL just where the side is missing; or none is known */
} NullableSide;

static Var *
find_marker(List *clauses, Relids relids)
{
	ListCell   *clause;
	ListCell   *arg;

	foreach(clause, clauses)
	{
		OpExpr	   *test = lfirst(clause);

		foreach(arg, IsA(test, OpExpr) && op_strict(test->opno) ? test->args : NIL)
		{
			Var		   *var = (Var *) (IsA(lfirst(arg), RelabelType) ? ((RelabelType *) lfirst(arg))->arg : lfirst(arg));

			if (IsA(var, Var) && bms_is_member(var->varno, relids))
				return var;
		}
	}
	return NULL;
}

/* Call it once the join's own clauses have been converted. */
void
add_nullable_side(RemoteRel *remote, Relids relids, List *join_clauses)
{
	NullableSide *side = palloc(sizeof(NullableSide));

	*side = (NullableSide) {relids, find_marker(join_clauses, relids)};
	remote->nullable_sides = lappend(list_copy(remote->nullable_sides), side);
}

static Expr *
where_present(Var *marker, Expr *value)
{
	NullTest   *test = makeNode(NullTest);
	CaseWhen   *arm = makeNode(CaseWhen);
	CaseExpr   *choice = makeNode(CaseExpr);

	test->arg = (Expr *) marker;
	test->nulltesttype = IS_NOT_NULL;
	arm->expr = (Expr *) test;
	arm->result = value;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(arm);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) value), choice->casecollid);
	return (Expr *) choice;
}

/* The placeholder's value in the relation, or NULL.  Higher joins make the marker NULL too. */
Expr *
placeholder_value(PlannerInfo *root, const RemoteRel *remote, PlaceHolderVar *placeholder)
{
	Relids		computed_at = NULL;
	ListCell   *cell;

	foreach(cell, root->placeholder_list)
		if (lfirst_node(PlaceHolderInfo, cell)->phid == placeholder->phid)
			computed_at = lfirst_node(PlaceHolderInfo, cell)->ph_eval_at;
	if (!computed_at)
		return NULL;

	foreach(cell, remote->nullable_sides)
	{
		NullableSide *side = lfirst(cell);

		if (bms_is_subset(computed_at, side->relids))
			return side->marker ? where_present(side->marker, placeholder->phexpr) : NULL;
	}
	return placeholder->phexpr;
}

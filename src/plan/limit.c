/*-------------------------------------------------------------------------
 *
 * limit.c
 *	  Whether a scan may stop at its query's LIMIT.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"

/* The sort key for a plain column in its type's own order, or NIL */
static List *
make_sort_key(PlannerInfo *root, RelOptInfo *rel, SortGroupClause *clause)
{
	Node	   *key = get_sortgroupclause_expr(clause, root->parse->targetList);
	Var		   *var = (Var *) (IsA(key, RelabelType) ? (Node *) ((RelabelType *) key)->arg : key);
	bool		descending;

	if (!IsA(var, Var) || var->varno != rel->relid || var->varlevelsup != 0 ||
		!read_sort_direction(clause, var->vartype, &descending))
		return NIL;
	var = copyObjectImpl(var);
	var->varcollid = exprCollation(key);
	return list_make3(var, makeBoolean(descending), makeBoolean(clause->nulls_first));
}

/*
 * Are the query's rows among the scan's first, once sorted by the keys?  That
 * holds for each child of an Append as well.
 */
bool
limit_applies_to_scan(PlannerInfo *root, RelOptInfo *rel, List **sort_keys)
{
	TidbRel    *info = rel->fdw_private;
	Deparser	deparser = {info->table, info->description, rel->relid};
	Query	   *query = root->parse;
	ListCell   *cell;

	if (!pushdown_enabled || !query->limitCount || query->limitOption != LIMIT_OPTION_COUNT ||
		bms_membership(root->all_baserels) != BMS_SINGLETON || info->local != NIL ||
		query->groupClause || query->groupingSets || query->distinctClause || query->hasAggs ||
		query->hasWindowFuncs || query->hasTargetSRFs || root->hasHavingQual ||
		!is_operand((Expr *) query->limitCount, rel->relid) ||
		(query->limitOffset && !is_operand((Expr *) query->limitOffset, rel->relid)))
		return false;

	foreach(cell, query->sortClause)
	{
		*sort_keys = lappend(*sort_keys, make_sort_key(root, rel, lfirst(cell)));
		if (llast(*sort_keys) == NIL)
			return false;
	}
	return deparse_order(&deparser, *sort_keys) != NULL;
}

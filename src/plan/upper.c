/*-------------------------------------------------------------------------
 *
 * upper.c
 *	  Pushing what follows the joins: grouping, windows, sorting, limits and INSERT.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "private.h"
#include "rewrite/rewriteManip.h"
#include "scan.h"

static bool
has_float_aggregate(Node *node, void *arg)
{
	if (node && IsA(node, Aggref) && (exprType(node) == FLOAT4OID || exprType(node) == FLOAT8OID))
		return true;
	return expression_tree_walker(node, has_float_aggregate, arg);
}

/* An input that is estimated at a row or two may be far larger, so a near tie goes to the server. */
static Cost
grouping_cost(double rows)
{
	return cpu_operator_cost * rows - 0.02 * cpu_tuple_cost * ROUND_TRIP_TUPLES;
}

static Cost
sort_cost(double rows, double wanted)
{
	return cpu_operator_cost * rows * log2(fmax(wanted > 0 ? fmin(rows, wanted) : rows, 2));
}

/* Add the step to the query.  Return the obstacle if it is of a kind that never goes. */
static const char *
add_step(PlannerInfo *root, UpperRelationKind stage, RemoteRel *remote, double rows)
{
	Query	   *local = root->parse;
	Query	   *query = remote->query;

	if (stage == UPPERREL_GROUP_AGG)
	{
		if (local->groupingSets)
			return "GROUPING SETS, ROLLUP or CUBE";
		query->hasAggs = local->hasAggs;
		query->groupClause = local->groupClause;
		query->havingQual = remote_expr(root, remote, local->havingQual);
		remote->is_repeatable &= !has_float_aggregate((Node *) list_make2(query->targetList, query->havingQual), NULL);
		remote->has_inner_order = false;
		remote->cost += grouping_cost(rows);
	}
	else if (stage == UPPERREL_WINDOW)
	{
		query->hasWindowFuncs = true;
		query->windowClause = local->windowClause;
		remote->is_repeatable = false;
		remote->lacks_run_conditions = run_conditions(root, 1) != NIL;
		remote->cost += sort_cost(rows, 0);
		return remote->has_inner_order ? "the order of a subquery" : NULL;
	}
	else if (stage == UPPERREL_DISTINCT)
	{
		query->distinctClause = local->distinctClause;
		remote->has_inner_order = false;
		remote->cost += grouping_cost(rows);
		return local->hasDistinctOn ? "DISTINCT ON" : NULL;
	}
	else if (stage == UPPERREL_ORDERED)
	{
		query->sortClause = local->sortClause;
		remote->has_inner_order = false;
		remote->cost += sort_cost(rows, root->limit_tuples);
	}
	else if (limit_needed(local))
	{
		query->limitCount = remote_expr(root, remote, local->limitCount);
		query->limitOffset = remote_expr(root, remote, local->limitOffset);
		query->limitOption = local->limitOption;
		remote->is_repeatable = false;
		return remote->has_inner_order ? "the order of a subquery" : NULL;
	}
	return NULL;
}

/* The server would drop a subquery's order, on which generated keys may depend. */
static Query *
with_order_on_top(Query *query)
{
	Node	   *from = linitial(query->jointree->fromlist);
	int			varno = IsA(from, RangeTblRef) ? ((RangeTblRef *) from)->rtindex : 0;
	RangeTblEntry *entry = varno > 0 ? rt_fetch(varno, query->rtable) : NULL;
	Query	   *inner = entry && entry->rtekind == RTE_SUBQUERY ? copyObjectImpl(entry->subquery) : NULL;
	List	   *targets;
	ListCell   *cell;

	if (!inner || inner->sortClause == NIL || inner->distinctClause != NIL || query->jointree->quals)
		return NULL;
	targets = (List *) ReplaceVarsFromTargets((Node *) query->targetList, varno, entry, inner->targetList);
	foreach(cell, inner->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = true;
	inner->targetList = list_concat(targets, inner->targetList);
	return inner;
}

/*
 * Put a node under the INSERT that its writer can take the query from.  That must
 * be all that the statement reads, so that it is read at one time.
 */
static void
offer_to_writer(PlannerInfo *root, RelOptInfo *rel)
{
	RemoteRel  *remote = nested_query(root);
	Query	   *local = root->parse;
	RangeTblEntry *target = rt_fetch(local->resultRelation, local->rtable);
	List	   *outputs = NIL;
	ListCell   *cell;

	if (!remote || root->parent_root || local->hasModifyingCTE || local->returningList != NIL ||
		target->relkind != RELKIND_FOREIGN_TABLE || GetForeignServerIdByRelId(target->relid) !=
		GetForeignServerIdByRelId(remote->table->relid) || !remote_dialect(remote->table->session)->is_tidb ||
		needs_other_nodes((Node *) remote->query, NULL) ||
		(remote->has_inner_order && !(remote->query = with_order_on_top(remote->query))))
		return;

	for (int i = 0; i < list_length(root->processed_tlist); i++)
		outputs = lappend(outputs, list_nth_node(TargetEntry, remote->query->targetList, i)->expr);
	foreach(cell, rel->pathlist)
	{
		ModifyTablePath *insert = lfirst(cell);

		insert->subpath = make_whole_path(root, rel, remote, insert->subpath, outputs, true);
	}
}

/* Does the last step do anything that an earlier path does not? */
static bool
has_final_work(PlannerInfo *root, const TidbRel *input)
{
	return (limit_needed(root->parse) && !input->is_limited) || contain_subplans((Node *) root->processed_tlist);
}

void
push_upper_step(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output)
{
	static const char *const steps[] = {
		[UPPERREL_GROUP_AGG] = "grouping",
		[UPPERREL_WINDOW] = "window functions",
		[UPPERREL_DISTINCT] = "DISTINCT",
		[UPPERREL_ORDERED] = "ORDER BY",
		[UPPERREL_FINAL] = "LIMIT or outputs",
	};
	TidbRel    *info = tidb_rel(input);
	bool		is_insert = root->parse->commandType == CMD_INSERT;
	bool		wants_path;
	const char *obstacle;
	RemoteRel  *remote;

	if (!info || !steps[stage] || IS_OTHER_REL(input))
		return;

	/* A scan of a few rows is sent sooner, since the server keeps its plan. */
	wants_path = stage == UPPERREL_FINAL ? has_final_work(root, info) && !is_insert :
		!(stage == UPPERREL_ORDERED && info->is_limited);
	if (info->table && unique_lookup_rows(root, input, info->pushed) <= 1)
		wants_path = false;
	if ((!wants_path && !root->parent_root && !is_insert) || !(remote = remote_rel(root, input)))
		return;

	remote = copy_remote_rel(remote);
	if (remote->query->targetList == NIL)
		remote->query->targetList = (List *) remote_expr(root, remote, (Node *) root->processed_tlist);
	obstacle = root->parse->hasTargetSRFs ? "a set-returning function" :
		remote->filter != NIL ? "a local filter" : add_step(root, stage, remote, ((Path *) linitial(input->pathlist))->rows);
	if (remote->query->limitCount)
		limit_remote_cost(remote, output);
	if (!obstacle && wants_path && !remote->lacks_run_conditions && !remote->has_inner_order)
		obstacle = add_whole_path(root, output, remote, remote->query->sortClause != NIL ? root->sort_pathkeys : NIL);

	if (obstacle && wants_path)
		note_obstacle(input, steps[stage], obstacle);
	if (obstacle)
		return;
	set_remote_rel(output, remote);
	tidb_rel(output)->input = wants_path ? NULL : input;
	if (is_insert && stage == UPPERREL_FINAL)
		offer_to_writer(root, output);
}

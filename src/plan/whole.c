/*-------------------------------------------------------------------------
 *
 * whole.c
 *	  The path and the plan that have the server compute a relation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "scan.h"

/* So that of two plans that cost the same, the one that pushes more is chosen */
#define ROUND_TRIP_DISCOUNT 0.9

static Plan *
make_whole_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses, List *local_plans)
{
	CustomScan *plan = makeNode(CustomScan);
	Plan	   *local = linitial(local_plans);
	RemoteRel  *remote = linitial(path->custom_private);
	List	   *shown = NIL;
	ListCell   *cell;

	/* After a lookup the other tables are mostly reached by index, and the query must stay one round trip. */
	bool		may_cut = is_worth_cutting(remote->has_lookup ? remote->cost : remote->read_cost);

	foreach(cell, local->targetlist)
	{
		TargetEntry *target = lfirst(cell);

		shown = lappend(shown, makeTargetEntry((Expr *) makeVarFromTargetEntry(OUTER_VAR, target),
											   target->resno, NULL, false));
	}
	foreach(cell, ((Path *) linitial(path->custom_paths))->pathtarget->exprs)
		plan->custom_scan_tlist = lappend(plan->custom_scan_tlist,
										  makeTargetEntry(copyObjectImpl(lfirst(cell)), foreach_current_index(cell) + 1,
														  NULL, false));

	plan->scan.plan.targetlist = tlist;
	outerPlan(plan) = local;
	plan->flags = path->flags;
	plan->methods = &whole_query_methods;
	plan->custom_private = list_make5(remote->query, remote->users, lsecond(path->custom_private), remote->filter, shown);
	plan->custom_private = list_concat(plan->custom_private, list_make3(lthird(path->custom_private), obstacle_node(rel),
																		makeBoolean(may_cut)));
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {"TiDB Query", make_whole_plan};

/* The outputs are the remote form of the local path's. */
Path *
make_whole_path(PlannerInfo *root, RelOptInfo *rel, RemoteRel *remote, Path *local, List *outputs, bool feeds_insert)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *local;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.parallel_aware = path->path.parallel_safe = false;
	path->path.parallel_workers = 0;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(local);
	path->custom_private = list_make3(remote, outputs, makeBoolean(feeds_insert));
	path->methods = &path_methods;
	return &path->path;
}

/* NULL if the cheapest path is already one of these */
static Path *
cheapest_local_path(RelOptInfo *rel)
{
	ListCell   *cell;

	foreach(cell, rel->pathlist)
	{
		CustomPath *path = lfirst(cell);

		if (!path->path.param_info)
			return IsA(path, CustomPath) && path->methods == &path_methods && path->path.parent == rel ? NULL : &path->path;
	}
	return NULL;
}

/* The server can use any index or shortcut that the local plan does, with no round trips. */
void
limit_remote_cost(RemoteRel *remote, RelOptInfo *rel)
{
	constexpr double share = 0.3;
	Path	   *local = cheapest_local_path(rel);

	if (local)
		remote->cost = Min(remote->cost,
						   remote->repeated_cost + share * Max(local->total_cost - cpu_tuple_cost * ROUND_TRIP_TUPLES, 0));
}

/* A set operation's paths have columns of their own, and may end in a flag. */
static List *
set_operation_outputs(const RemoteRel *remote, const PathTarget *target)
{
	List	   *outputs = NIL;

	for (int i = 0; i < list_length(target->exprs); i++)
		outputs = lappend(outputs, i < list_length(remote->query->targetList) ?
						  list_nth_node(TargetEntry, remote->query->targetList, i)->expr :
						  (Expr *) makeNullConst(INT4OID, -1, InvalidOid));
	return outputs;
}

/* Offer a path, unless it costs more than the local one.  Return any other obstacle. */
const char *
add_whole_path(PlannerInfo *root, RelOptInfo *rel, RemoteRel *remote, List *pathkeys)
{
	Path	   *local = cheapest_local_path(rel);
	RemoteRel  *own = copy_remote_rel(remote);
	List	   *outputs;
	const char *obstacle;
	double		rows;
	Path	   *path;

	if (!local)
		return NULL;
	outputs = own->query->setOperations ? set_operation_outputs(own, local->pathtarget) :
		(List *) remote_expr(root, own, (Node *) local->pathtarget->exprs);
	obstacle = remote->has_outputs ? NULL : remote_obstacle(root, own, outputs);
	if (obstacle)
		return obstacle;
	remote->has_outputs = true;

	rows = local->rows / Max(clauselist_selectivity(root, remote->filter, 0, JOIN_INNER, NULL), 1e-6);
	path = make_whole_path(root, rel, own, local, outputs, false);
	path->pathkeys = pathkeys;
	path->startup_cost = ROUND_TRIP_DISCOUNT * cpu_tuple_cost * ROUND_TRIP_TUPLES + remote->cost;
	path->total_cost = path->startup_cost +
		single_query_cost(remote->table, rows, list_length(outputs), local->pathtarget->width);

	/* add_path() would free the local path. */
	if (path->total_cost < local->total_cost)
	{
		rel->pathlist = list_delete_ptr(rel->pathlist, local);
		add_path(rel, path);
	}
	return NULL;
}

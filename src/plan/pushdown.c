/*-------------------------------------------------------------------------
 *
 * pushdown.c
 *	  The planner hooks that push more than scans, and joins in particular.
 *
 * The wrapper's own callbacks are not called for subqueries or set operations.  These
 * hooks are, and even for a session's first query: the planner loads this library when
 * it first looks at a foreign table, before it makes any path.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "private.h"
#include "utils/guc.h"

bool		pushdown_enabled = true;

static set_rel_pathlist_hook_type next_rel_hook;
static set_join_pathlist_hook_type next_join_hook;
static create_upper_paths_hook_type next_upper_hook;

/* Rows that are locked or changed must be told apart, and row security hides some. */
static bool
may_push(const PlannerInfo *root)
{
	return pushdown_enabled && root->rowMarks == NIL && root->qual_security_level == 0 && !root->hasRecursion &&
		(root->parse->commandType == CMD_SELECT || root->parse->commandType == CMD_INSERT);
}

static void
push_base_rel(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	TidbRel    *info = tidb_rel(rel);
	RemoteRel  *remote = NULL;
	List	   *clauses = NIL;
	const char *obstacle;
	ListCell   *cell;

	if (info)
	{
		remote = info->local != NIL ? remote_rel(root, rel) : NULL;
		if (remote && list_length(remote->filter) < list_length(info->local))
			(void) add_whole_path(root, rel, remote, NIL);
		return;
	}

	/* The children of an Append have been given its clauses. */
	if (entry->inh)
		remote = remote_append(root, rel);
	else if (entry->rtekind == RTE_SUBQUERY || entry->rtekind == RTE_CTE)
		remote = remote_subquery(root, rel, entry);
	if (!remote)
		return;
	foreach(cell, entry->inh ? NIL : rel->baserestrictinfo)
		clauses = lappend(clauses, lfirst_node(RestrictInfo, cell)->clause);
	obstacle = add_remote_clauses(root, remote, clauses);
	if (!remote->query && rel->subroot)
		note_obstacle(fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL), "the outer query", obstacle);
	if (!remote->query)
		return;

	set_remote_rel(rel, remote);
	if (obstacle)
		note_obstacle(rel, "filter", obstacle);
	if (remote->query->jointree->quals && !remote->has_inner_order && entry->rtekind == RTE_SUBQUERY)
		(void) add_whole_path(root, rel, remote, NIL);
}

static void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index varno, RangeTblEntry *entry)
{
	if (next_rel_hook)
		next_rel_hook(root, rel, varno, entry);
	if (may_push(root) && !IS_DUMMY_REL(rel) && bms_is_empty(rel->lateral_relids))
		push_base_rel(root, rel, entry);
}

/* Each has blanks where the other has entries. */
static List *
merge_range_tables(List *a, List *b)
{
	List	   *merged = list_copy(list_length(a) > list_length(b) ? a : b);
	ListCell   *cell;

	foreach(cell, list_length(a) > list_length(b) ? b : a)
		if (lfirst_node(RangeTblEntry, cell)->rtekind != RTE_RESULT)
			lfirst(list_nth_cell(merged, foreach_current_index(cell))) = lfirst(cell);
	return merged;
}

/*
 * Of "a = b AND b = c" the planner may have made "a = c".  TiDB derives no equalities and
 * joins only along those that it is given, so it gets the user's own where one will do.
 */
static Expr *
clause_as_written(const RestrictInfo *restriction, Relids inner_relids, Relids relids)
{
	ListCell   *cell;

	foreach(cell, restriction->parent_ec ? restriction->parent_ec->ec_sources : NIL)
	{
		RestrictInfo *source = lfirst(cell);
		bool		left_is_inner = bms_is_subset(source->left_relids, inner_relids);

		if (source->can_join && bms_is_subset(source->clause_relids, relids) &&
			(left_is_inner || bms_is_subset(source->right_relids, inner_relids)) &&
			!bms_overlap(left_is_inner ? source->right_relids : source->left_relids, inner_relids))
			return source->clause;
	}
	return restriction->clause;
}

/* Return why the join cannot be pushed, leaving remote->query NULL, or why a clause cannot. */
static const char *
join_remotely(PlannerInfo *root, RemoteRel *remote, const RemoteRel *inner, Relids inner_relids, Relids relids,
			  JoinType type, List *restrictions)
{
	Query	   *query = remote->query;
	JoinExpr   *join = makeNode(JoinExpr);
	List	   *own = NIL;
	List	   *later = NIL;
	ListCell   *cell;

	remote->query = NULL;
	if (type == JOIN_FULL)
		return "FULL JOIN";
	if (type != JOIN_INNER && inner->filter != NIL)
		return "a local filter";
	if (!absorb_remote_rel(remote, inner))
		return OTHER_CONNECTION;

	foreach(cell, restrictions)
	{
		RestrictInfo *restriction = lfirst(cell);

		if (type == JOIN_INNER)
			later = lappend(later, clause_as_written(restriction, inner_relids, relids));
		else if (IS_OUTER_JOIN(type) && RINFO_IS_PUSHED_DOWN(restriction, relids))
			later = lappend(later, restriction->clause);
		else
			own = lappend(own, restriction->clause);
	}
	join->jointype = type;
	join->larg = (Node *) query->jointree;
	join->rarg = (Node *) inner->query->jointree;
	remote->nullable_sides = list_concat_copy(remote->nullable_sides, inner->nullable_sides);
	join->quals = remote_expr(root, remote, (Node *) own);
	if (IS_OUTER_JOIN(type))
		add_nullable_side(remote, inner_relids, type == JOIN_LEFT ? own : NIL);
	query->jointree = makeFromExpr(list_make1(join), NULL);
	query->rtable = merge_range_tables(query->rtable, inner->query->rtable);
	remote->query = query;
	remote->filter = list_concat_copy(remote->filter, inner->filter);
	remote->has_inner_order = false;
	return add_remote_clauses(root, remote, later);
}

/* The server chooses its own order of joins, so the first way to make a relation will do. */
static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner, JoinType type,
			   JoinPathExtraData *extra)
{
	RemoteRel  *remote;
	RemoteRel  *derived;
	const char *obstacle;

	if (next_join_hook)
		next_join_hook(root, join, outer, inner, type, extra);

	/* A later way may have found a better local plan, to compete with and fall back on. */
	if (tidb_rel(join) && (remote = remote_rel(root, join)) != NULL && remote->has_outputs)
	{
		limit_remote_cost(remote, join);
		(void) add_whole_path(root, join, remote, NIL);
	}
	if (!tidb_rel(outer) || !tidb_rel(inner) || tidb_rel(join) || !may_push(root) || IS_OTHER_REL(join) ||
		(type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_SEMI && type != JOIN_ANTI) ||
		!remote_rel(root, outer) || !remote_rel(root, inner))
		return;

	remote = copy_remote_rel(remote_rel(root, outer));
	obstacle = join_remotely(root, remote, remote_rel(root, inner), inner->relids, join->relids, type,
							 extra->restrictlist);

	/* The nullable side's conditions go into ON, where TiDB allows no subquery. */
	if (!remote->query && type == JOIN_LEFT && (derived = as_derived_table(inner, remote_rel(root, inner))) != NULL)
	{
		remote = copy_remote_rel(remote_rel(root, outer));
		obstacle = join_remotely(root, remote, derived, inner->relids, join->relids, type, extra->restrictlist);
	}
	if (!remote->query)
	{
		note_obstacle(outer, "join", obstacle);
		note_obstacle(inner, "join", obstacle);
		return;
	}

	remote->cost += cpu_operator_cost * (outer->rows + inner->rows + join->rows);
	limit_remote_cost(remote, join);
	set_remote_rel(join, remote);
	if (obstacle)
		note_obstacle(join, "filter", obstacle);
	if (tidb_rel(outer)->obstacle && remote_rel(root, outer)->filter != NIL)
		tidb_rel(join)->obstacle = tidb_rel(outer)->obstacle;
	if (tidb_rel(inner)->obstacle && remote_rel(root, inner)->filter != NIL)
		tidb_rel(join)->obstacle = tidb_rel(inner)->obstacle;

	obstacle = add_whole_path(root, join, remote, NIL);
	note_obstacle(outer, "join", obstacle ? obstacle : "its estimated cost");
	note_obstacle(inner, "join", obstacle ? obstacle : "its estimated cost");
}

static bool
is_last_set_operation(const RelOptInfo *rel, const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	if (IsA(node, RangeTblRef))
		return bms_is_member(((const RangeTblRef *) node)->rtindex, rel->relids);
	return is_last_set_operation(rel, operation->larg) && is_last_set_operation(rel, operation->rarg);
}

static void
push_set_operation(PlannerInfo *root, RelOptInfo *rel)
{
	const char *obstacle = NULL;
	RemoteRel  *remote = is_last_set_operation(rel, root->parse->setOperations) ?
		remote_set_operation(root, &obstacle) : NULL;

	if (remote)
	{
		limit_remote_cost(remote, rel);
		obstacle = remote->has_inner_order ? "the order of a subquery" : add_whole_path(root, rel, remote, NIL);
		if (!obstacle)
			set_remote_rel(rel, remote);
	}
	for (int varno = 1; obstacle && varno < root->simple_rel_array_size; varno++)
	{
		PlannerInfo *branch = root->simple_rel_array[varno] ? root->simple_rel_array[varno]->subroot : NULL;

		if (branch)
			note_obstacle(fetch_upper_rel(branch, UPPERREL_FINAL, NULL), "set operation", obstacle);
	}
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
	if (next_upper_hook)
		next_upper_hook(root, stage, input, output, extra);
	if (may_push(root) && stage == UPPERREL_SETOP)
		push_set_operation(root, output);
	else if (may_push(root))
		push_upper_step(root, stage, input, output);
}

void
pushdown_init(void)
{
	DefineCustomBoolVariable("tidb_fdw.pushdown", "Enables plans that have the remote server do more than read columns.",
							 NULL, &pushdown_enabled, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	next_rel_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_rel_paths;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
}

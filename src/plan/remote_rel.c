/*-------------------------------------------------------------------------
 *
 * remote_rel.c
 *	  What the planner knows of a relation that the server can compute.
 *
 * Each has a Query, which is built up from those of its inputs as the planner goes on.
 * Whether a step can be added is found by writing the SQL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "private.h"
#include "utils/memutils.h"

/* A relation's fdw_private is ours if it has our routines. */
TidbRel *
tidb_rel(RelOptInfo *rel)
{
	return rel->fdwroutine && rel->fdwroutine->GetForeignRelSize == tidbGetForeignRelSize ? rel->fdw_private : NULL;
}

void
set_remote_rel(RelOptInfo *rel, RemoteRel *remote)
{
	static FdwRoutine mark = {T_FdwRoutine,.GetForeignRelSize = tidbGetForeignRelSize};

	if (!tidb_rel(rel))
	{
		rel->fdwroutine = rel->fdwroutine ? rel->fdwroutine : &mark;
		rel->fdw_private = palloc0(sizeof(TidbRel));
	}
	tidb_rel(rel)->remote = remote;
}

/* Its Query can be changed field by field. */
RemoteRel *
copy_remote_rel(const RemoteRel *remote)
{
	RemoteRel  *copy = memcpy(palloc(sizeof(RemoteRel)), remote, sizeof(RemoteRel));

	copy->query = memcpy(palloc(sizeof(Query)), remote->query, sizeof(Query));
	copy->has_outputs = false;
	return copy;
}

/* Take in what holds of a part.  Return false if it is on another connection. */
bool
absorb_remote_rel(RemoteRel *remote, const RemoteRel *part)
{
	if (remote->table && remote->table->session != part->table->session)
		return false;
	remote->is_repeatable = (!remote->table || remote->is_repeatable) && part->is_repeatable;
	remote->table = part->table;
	remote->users = list_union_oid(remote->users, part->users);
	remote->cost += part->cost;
	remote->read_cost += part->read_cost;
	remote->repeated_cost += part->repeated_cost;
	remote->has_lookup |= part->has_lookup;
	return true;
}

/* A query of just that range table entry.  The entries before it are blanks. */
Query *
query_of_entry(Index varno, RangeTblEntry *entry)
{
	Query	   *query = makeNode(Query);
	RangeTblEntry *blank = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);

	blank->rtekind = RTE_RESULT;
	while ((Index) list_length(query->rtable) < varno - 1)
		query->rtable = lappend(query->rtable, blank);
	query->rtable = lappend(query->rtable, entry);
	query->commandType = CMD_SELECT;
	reference->rtindex = varno;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	return query;
}

/* Why the server cannot give these outputs of it, or NULL if it can */
const char *
remote_obstacle(PlannerInfo *root, const RemoteRel *remote, List *outputs)
{
	QueryRequest request = {remote->query, remote->table, linitial_oid(remote->users), estimate_operand, root,.is_trial = true};
	MemoryContext trial = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw trial", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(trial);
	const char *obstacle = deparse_query(&request, list_make2(outputs, remote->filter)).obstacle;

	MemoryContextSwitchTo(old);
	obstacle = obstacle ? pstrdup(obstacle) : NULL;
	MemoryContextDelete(trial);
	return obstacle;
}

static const char *
try_clauses(PlannerInfo *root, RemoteRel *remote, List *clauses)
{
	RemoteRel  *trial = copy_remote_rel(remote);
	FromExpr   *from = remote->query->jointree;
	List	   *added = (List *) remote_expr(root, trial, (Node *) clauses);
	const char *obstacle;

	trial->query->jointree = makeFromExpr(from->fromlist, (Node *) list_concat_copy((List *) from->quals, added));
	obstacle = remote_obstacle(root, trial, NIL);
	if (!obstacle)
		*remote = *trial;
	return obstacle;
}

/*
 * Put each clause in the query's WHERE, or else in its filter.  Return the obstacle
 * for one that can go in neither, leaving remote->query NULL, or for the filter.
 */
const char *
add_remote_clauses(PlannerInfo *root, RemoteRel *remote, List *clauses)
{
	const char *first = try_clauses(root, remote, clauses);
	const char *obstacle = first ? try_clauses(root, remote, NIL) : NULL;
	ListCell   *cell;

	foreach(cell, first && !obstacle ? clauses : NIL)
	{
		const char *own = try_clauses(root, remote, list_make1(lfirst(cell)));

		/* Above a join, it would run for other rows than it should. */
		if (own && (contain_subplans(lfirst(cell)) || contain_volatile_functions(lfirst(cell))))
			obstacle = own;
		else if (own)
			remote->filter = lappend(list_copy(remote->filter), lfirst(cell));
	}
	if (obstacle)
		remote->query = NULL;
	return obstacle ? obstacle : first;
}

/* A whole query can fall back on a local plan, so it can take more clauses than a scan. */
static RemoteRel *
remote_table(PlannerInfo *root, RelOptInfo *rel, TidbRel *info)
{
	RemoteRel  *remote = palloc0(sizeof(RemoteRel));
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	double		rows = scan_read_rows(root, rel);
	List	   *others = NIL;
	ListCell   *cell;

	entry->rtekind = RTE_RELATION;
	entry->relid = info->table->relid;
	*remote = (RemoteRel) {query_of_entry(rel->relid, entry), info->table, list_make1_oid(rel->userid),
	.cost = cpu_tuple_cost * rows,.read_cost = cpu_tuple_cost * rows,
	.has_lookup = rows < rel->tuples || rel->tuples <= 1,.is_repeatable = true};
	remote->query->jointree->quals = (Node *) extract_actual_clauses(info->pushed, false);

	foreach(cell, info->local)
		others = lappend(others, lfirst_node(RestrictInfo, cell)->clause);
	if (others != NIL && !add_remote_clauses(root, remote, others))
		info->obstacle = NULL;
	return remote;
}

/* The remote form of a relation, or NULL.  A table's is made only when it is needed. */
RemoteRel *
remote_rel(PlannerInfo *root, RelOptInfo *rel)
{
	TidbRel    *info = tidb_rel(rel);

	if (!info || IS_DUMMY_REL(rel) || !bms_is_empty(rel->lateral_relids))
		return NULL;
	if (info->table && !info->remote)
	{
		/* The genetic optimizer frees what is made for each of its tries. */
		MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(info));

		info->remote = remote_table(root, rel, info);
		MemoryContextSwitchTo(old);
	}
	return info->remote && info->remote->query ? info->remote : NULL;
}

/* EXPLAIN shows the first. */
void
note_obstacle(RelOptInfo *rel, const char *step, const char *obstacle)
{
	TidbRel    *info = tidb_rel(rel);

	if (info && !info->obstacle)
		info->obstacle = MemoryContextStrdup(GetMemoryChunkContext(info), psprintf("%s, because of %s", step, obstacle));
	if (info && info->input)
		note_obstacle(info->input, step, obstacle);
}

Node *
obstacle_node(RelOptInfo *rel)
{
	TidbRel    *info = tidb_rel(rel);

	return (Node *) makeString(pstrdup(info && info->obstacle ? info->obstacle : ""));
}

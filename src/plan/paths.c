/*-------------------------------------------------------------------------
 *
 * paths.c
 *	  The ways to scan a foreign table, their costs, and the plan for one.
 *
 * Only the partial path is parallel-safe.  PostgreSQL gives no shared memory to
 * any other, so a worker that ran one could not learn the leader's snapshot.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "private.h"
#include "scan.h"

/*
 * What one connection takes to carry a result, in multiples of cpu_tuple_cost.
 * Nearly all of it is TiDB encoding the rows, which it does on one core.
 */
#define ROW_TUPLES 10
#define COLUMN_TUPLES 1.5
#define BYTE_TUPLES 0.02

/* An outer side is often estimated at one row, and then a key join is the safer. */
#define LOOKUP_RISK 1.2

/* Taking the snapshot and ranges, and logging workers in, in parallel_setup_costs */
#define PARALLEL_SETUPS 3

/* How many workers a scan of min_parallel_table_scan_size can keep busy */
#define WORKERS_PER_MIN_SIZE 4

/* Streams share TiDB's work but not PostgreSQL's, so they gain about this much at most. */
#define STREAM_GAIN 2.0

/* Fewer rows are one query however small min_parallel_table_scan_size is. */
#define MIN_STREAMED_ROWS 1000

/* The columns that the scan's targets and local clauses need */
static List *
needed_attnums(RelOptInfo *rel, List *local_clauses)
{
	TidbRel    *info = rel->fdw_private;
	Relation	relation = table_open(info->table->relid, NoLock);
	Bitmapset  *used = NULL;
	List	   *attnums;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) local_clauses, rel->relid, &used);
	attnums = scan_attnums(relation, used);
	table_close(relation, NoLock);
	return attnums;
}

/*
 * For one row.  Processes share its encoding.  They do not share TiDB's reading,
 * which it spreads out itself, nor the bytes, which still pass through one Gather.
 */
static Cost
transfer_cost(int ncolumns, int width, double processes)
{
	return cpu_tuple_cost * ((ROW_TUPLES + COLUMN_TUPLES * ncolumns) / processes + BYTE_TUPLES * width);
}

static double
result_pages(double rows, int width)
{
	return rows * (width + MAXIMUM_ALIGNOF) / BLCKSZ;
}

static bool
is_worth_streams(const TidbTable *table, double rows, int width)
{
	return rows >= MIN_STREAMED_ROWS && result_pages(rows, width) >= min_parallel_table_scan_size &&
		remote_allows_workers(table->session);
}

/* For all rows of a result that cannot be split, where a scan's could be */
Cost
single_query_cost(const TidbTable *table, double rows, int ncolumns, int width)
{
	double		gain = is_worth_streams(table, rows, width) ? fmin(sqrt(table->streams), STREAM_GAIN) : 1;

	return rows * transfer_cost(ncolumns, width, 1 / gain);
}

/* Does a LIMIT or an EXISTS want only the first few rows that the scan happens to give? */
static bool
stops_early(PlannerInfo *root)
{
	Query	   *query = root->parse;

	return root->tuple_fraction >= 1 && root->tuple_fraction <= MAX_SMALL_LIMIT && !query->hasAggs &&
		!query->hasWindowFuncs && query->groupClause == NIL && query->distinctClause == NIL &&
		query->sortClause == NIL && bms_membership(root->all_baserels) == BMS_SINGLETON;
}

static bool
only_reads(PlannerInfo *root, RelOptInfo *rel)
{
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);

	return (!mark || mark->strength == LCS_NONE) && !bms_is_member(rel->relid, root->all_result_relids);
}

/* The size of a scan that is to be read in ranges over several streams, else 0 */
static int
streamed_megabytes(PlannerInfo *root, RelOptInfo *rel, ForeignPath *path)
{
	TidbRel    *info = rel->fdw_private;
	int			width = rel->reltarget->width;

	if (path->path.param_info || path->fdw_private != NIL || info->uses_index || info->description->row_key == NIL ||
		(info->is_limited && !path->path.parallel_aware) || stops_early(root) || !only_reads(root, rel) ||
		!is_worth_streams(info->table, info->fetched_rows, width))
		return 0;
	return (int) fmin(ceil(result_pages(info->fetched_rows, width) * BLCKSZ / (1024 * 1024)), PG_INT32_MAX);
}

/* A scan has one socket to offer an Append, so one with several streams runs in its turn. */
bool
tidbIsForeignPathAsyncCapable(ForeignPath *path)
{
	RelOptInfo *rel = path->path.parent;
	TidbRel    *info = rel->fdw_private;

	return info->may_be_async && path->fdw_private == NIL && !path->path.parallel_aware &&
		(path->path.param_info || !info->is_streamed) && remote_allows_workers(info->table->session);
}

void
cost_scan(PlannerInfo *root, RelOptInfo *rel, Path *path, double read_rows,
		  double fetched_rows, double processes)
{
	TidbRel    *info = rel->fdw_private;
	int			ncolumns = list_length(rel->reltarget->exprs) + list_length(info->local);
	QualCost	local;
	Cost		per_row;

	cost_qual_eval(&local, info->local, root);
	per_row = transfer_cost(ncolumns, rel->reltarget->width, processes) + local.per_tuple / processes;

	path->startup_cost = cpu_tuple_cost * ROUND_TRIP_TUPLES + local.startup +
		rel->reltarget->cost.startup;
	if (path->parallel_aware)
		path->startup_cost += PARALLEL_SETUPS * parallel_setup_cost;
	path->total_cost = path->startup_cost + cpu_tuple_cost * read_rows +
		per_row * fetched_rows + rel->reltarget->cost.per_tuple * path->rows;
	path->parallel_safe = path->parallel_aware;
}

bool
tidbIsForeignScanParallelSafe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	return true;
}

static void
add_partial_scan(PlannerInfo *root, RelOptInfo *rel, double read_rows)
{
	TidbRel    *info = rel->fdw_private;
	double		pages = result_pages(info->fetched_rows, rel->reltarget->width);
	double		workers = floor(WORKERS_PER_MIN_SIZE * pages / min_parallel_table_scan_size);
	double		processes;
	Path	   *path;

	/* A small child must not keep a large Append from going parallel. */
	if (rel->reloptkind != RELOPT_BASEREL)
		workers = fmax(workers, 1);
	else if (info->uses_index || info->description->row_key == NIL)
		return;
	workers = fmin(workers, max_parallel_workers_per_gather);
	if (workers < 1 || !remote_allows_workers(info->table->session))
		return;

	/* PostgreSQL's own rule for the leader's share */
	processes = workers + (parallel_leader_participation ? fmax(1 - 0.3 * workers, 0) : 0);

	path = (Path *) make_base_path(root, rel, NULL);
	path->parallel_aware = true;
	path->parallel_workers = workers;
	path->rows = clamp_row_est(rel->rows / processes);
	cost_scan(root, rel, path, read_rows, info->fetched_rows, processes);
	add_partial_path(rel, path);
}

/* Match one column at a time, as the caller requires. */
typedef struct ColumnSearch
{
	const RemoteColumn *current;
	List	   *done;
} ColumnSearch;

static bool
member_is_next_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
							  EquivalenceMember *member, void *arg)
{
	ColumnSearch *search = arg;
	const RemoteColumn *column = remote_column_of(rel, member->em_expr);

	if (!search->current && column && !list_member_ptr(search->done, column))
		search->current = column;
	return column && column == search->current;
}

/* The join clauses that the scan could be given */
static List *
movable_join_clauses(PlannerInfo *root, RelOptInfo *rel)
{
	ColumnSearch search = {NULL, NIL};
	List	   *clauses = list_copy(rel->joininfo);
	List	   *movable = NIL;
	ListCell   *cell;

	while (rel->has_eclass_joins)
	{
		search.current = NULL;
		clauses = list_concat(clauses,
							  generate_implied_equalities_for_column(root, rel,
																	 member_is_next_column,
																	 &search, rel->lateral_referencers));
		if (!search.current)
			break;
		search.done = lappend(search.done, unconstify(RemoteColumn *, search.current));
	}

	foreach(cell, clauses)
		if (join_clause_is_movable_to(lfirst(cell), rel) && can_push(rel, lfirst(cell)))
			movable = lappend(movable, lfirst(cell));
	return movable;
}

/* Add a scan for each outer row, if an index can serve it. */
static void
add_lookup(PlannerInfo *root, RelOptInfo *rel, Relids outer)
{
	TidbRel    *info = rel->fdw_private;
	Path	   *path = (Path *) make_base_path(root, rel, outer);
	List	   *pushed = list_copy(info->pushed);
	double		rows;
	ListCell   *cell;

	foreach(cell, path->param_info->ppi_clauses)
		if (can_push(rel, lfirst(cell)))
			pushed = lappend(pushed, lfirst(cell));
	rows = index_lookup_rows(root, rel, pushed);
	if (rows >= info->fetched_rows)
		return;

	/* All paths with the same parameters must agree on their rows. */
	path->param_info->ppi_rows = clamp_row_est(fmin(rows, path->param_info->ppi_rows));
	path->rows = path->param_info->ppi_rows;
	cost_scan(root, rel, path, rows, rows, 1);
	path->startup_cost *= LOOKUP_RISK;
	path->total_cost *= LOOKUP_RISK;
	add_path(rel, path);
}

static void
add_lookups(PlannerInfo *root, RelOptInfo *rel)
{
	List	   *tried = NIL;
	ListCell   *cell;

	foreach(cell, movable_join_clauses(root, rel))
	{
		Relids		outer = bms_union(lfirst_node(RestrictInfo, cell)->clause_relids,
									  rel->lateral_relids);
		ParamPathInfo *parameters;

		outer = bms_del_member(outer, rel->relid);
		parameters = get_baserel_parampathinfo(root, rel, outer);
		if (!parameters || list_member_ptr(tried, parameters))
			continue;
		tried = lappend(tried, parameters);
		add_lookup(root, rel, outer);
	}
}

/* The rows that the server reads to apply the pushed clauses */
double
scan_read_rows(PlannerInfo *root, RelOptInfo *rel)
{
	TidbRel    *info = rel->fdw_private;

	return info->uses_index ? info->fetched_rows :
		fmin(rel->tuples, index_lookup_rows(root, rel, info->pushed));
}

void
tidbGetForeignPaths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	TidbRel    *info = rel->fdw_private;
	Path	   *path = (Path *) make_base_path(root, rel, rel->lateral_relids);
	double		read_rows = scan_read_rows(root, rel);

	path->rows = path->param_info ? path->param_info->ppi_rows : rel->rows;
	cost_scan(root, rel, path, read_rows, info->fetched_rows, 1);
	info->is_streamed = streamed_megabytes(root, rel, (ForeignPath *) path) > 0;
	info->may_be_async = root->rowMarks == NIL && only_reads(root, rel) && !stops_early(root);
	add_path(rel, path);

	if (rel->consider_parallel && bms_is_empty(rel->lateral_relids) &&
		!(info->is_limited && root->limit_tuples <= MAX_SMALL_LIMIT))
		add_partial_scan(root, rel, read_rows);
	add_lookups(root, rel);
}

/* TiDB has no shared row locks, so every strength takes the exclusive one. */
static char *
lock_clause(PlannerInfo *root, RelOptInfo *rel)
{
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);

	if (!mark || mark->strength == LCS_NONE)
		return "";
	if (((TidbRel *) rel->fdw_private)->table->is_query)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot lock the rows of a foreign table that has the option \"query\""),
				errhint("Name the other tables with FOR UPDATE OF."));
	if (mark->waitPolicy == LockWaitSkip)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("SKIP LOCKED is not supported on tidb_fdw foreign tables"),
				errhint("Use NOWAIT."));
	return mark->waitPolicy == LockWaitError ? "FOR UPDATE NOWAIT" : "FOR UPDATE";
}

ForeignScan *
tidbGetForeignPlan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
				   List *tlist, List *scan_clauses, Plan *outer_plan)
{
	TidbRel    *info = rel->fdw_private;
	List	   *pushed = NIL;
	List	   *local = NIL;
	List	   *limit = NIL;
	List	   *private;
	List	   *keys = path->fdw_private;	/* see make_keyed_scan() */
	ListCell   *cell;

	foreach(cell, scan_clauses)
	{
		RestrictInfo *restriction = lfirst(cell);

		if (restriction->pseudoconstant)
			continue;
		if (list_member_ptr(info->pushed, restriction) ||
			(!list_member_ptr(info->local, restriction) && can_push(rel, restriction)))
			pushed = lappend(pushed, restriction->clause);
		else
			local = lappend(local, restriction->clause);
	}

	if (info->is_limited && !path->path.parallel_aware)
		limit = list_make1(copyObjectImpl(root->parse->limitCount));
	if (limit != NIL && root->parse->limitOffset)
		limit = lappend(limit, copyObjectImpl(root->parse->limitOffset));

	private = list_make5(needed_attnums(rel, local), makeString(lock_clause(root, rel)),
						 limit != NIL ? info->sort_keys : NIL, obstacle_node(rel),
						 makeInteger(streamed_megabytes(root, rel, path)));
	return make_foreignscan(tlist, local, rel->relid, keys != NIL ? linitial(keys) : limit,
							lappend(private, keys != NIL ? lsecond(keys) : NIL), NIL, pushed, outer_plan);
}

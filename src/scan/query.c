/*-------------------------------------------------------------------------
 *
 * query.c
 *	  A scan's remote query and ranges, given the values of its operands.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/sysattr.h"
#include "common/int.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/rel.h"

/* Above this many rows, the right remote plan is worth the time to find it. */
#define PLAN_ANEW_ROWS 1000

/* A filter with no more is short enough to be written twice. */
#define FEW_VALUES 100

/* What TiDB itself calls expensive, where its statistics let it tell */
#define BIG_SCAN_ROWS 10000

/* The attnums in a set that pull_varattnos() has made */
List *
scan_attnums(Relation relation, const Bitmapset *used)
{
	TupleDesc	desc = RelationGetDescr(relation);
	bool		whole_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, used);
	List	   *attnums = NIL;

	for (int attnum = 1; attnum <= desc->natts; attnum++)
		if (attribute_is_stored(TupleDescAttr(desc, attnum - 1)) &&
			(whole_row || bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used)))
			attnums = lappend_int(attnums, attnum);
	return attnums;
}

/* The columns that the plan needs, and those of the clauses that it pushes */
List *
scan_read_attnums(ForeignScanState *node)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	Bitmapset  *used = NULL;

	pull_varattnos((Node *) plan->fdw_recheck_quals, plan->scan.scanrelid, &used);
	return list_union_int(list_nth(plan->fdw_private, SCAN_PRIVATE_ATTNUMS),
						  scan_attnums(node->ss.ss_currentRelation, used));
}

static Deparser
make_deparser(TidbScan *scan, const TableDescription *description)
{
	return (Deparser) {scan->table, description, scan->plan->scan.scanrelid,
	scan->stream ? evaluate_operand : NULL, &scan->operands};
}

/* For writing SQL with the values that the scan's operands now have */
Deparser
scan_deparser(ForeignScanState *node, const TableDescription *description)
{
	return make_deparser(node->fdw_state, description);
}

static const char *
lock_clause(const TidbScan *scan)
{
	char	   *clause = strVal(list_nth(scan->plan->fdw_private, SCAN_PRIVATE_LOCK));

	if (scan->target && scan->target->lock_rows)
		return "FOR UPDATE";
	return clause[0] ? clause : NULL;
}

/* LIMIT plus OFFSET, or -1.  What is wrong with them is the Limit node's to say. */
static int64
rows_wanted(TidbScan *scan)
{
	int64		total = 0;
	ListCell   *cell;

	if (scan->keys)
		return -1;
	foreach(cell, scan->plan->fdw_exprs)
	{
		Const	   *count = lfirst(cell);

		if (!IsA(count, Const))
			count = scan->stream ? evaluate_operand(lfirst(cell), &scan->operands) : NULL;
		if (!count || count->constisnull || DatumGetInt64(count->constvalue) < 0 ||
			pg_add_s64_overflow(total, DatumGetInt64(count->constvalue), &total))
			return -1;
	}
	return scan->plan->fdw_exprs != NIL ? total : -1;
}

/* Add a join's batch of keys to the filter.  If it cannot be written, none are sent. */
static char *
add_keys(TidbScan *scan, Deparser *deparser, char *filter)
{
	Expr	   *condition = keys_condition(scan->keys, scan->stream != NULL);
	char	   *keys = condition ? deparse_filter(deparser, condition) : NULL;

	if (condition && !keys && scan->stream)
		scan->key_filter = keys_give_up(scan->keys);
	return both_conditions(filter, keys);
}

/* Set scan->query.  With no description, the cached one is used. */
void
write_scan_query(TidbScan *scan, const TableDescription *description)
{
	List	   *clauses = scan->plan->fdw_recheck_quals;
	List	   *sort_keys = list_nth(scan->plan->fdw_private, SCAN_PRIVATE_SORT_KEYS);
	MemoryContext old;
	Deparser	deparser;
	char	   *filter;
	char	   *order = NULL;
	int64		limit;
	bool		all_written;

	/* A worker has no cache, and must see the table as the leader does. */
	if (!description && (clauses != NIL || sort_keys != NIL || scan->keys))
		description = IsParallelWorker() ?
			describe_table_at(scan->table, remote_stream_snapshot(scan->stream)) :
			describe_table(scan->table, false);

	scan->query = NULL;
	MemoryContextReset(scan->query_context);
	old = MemoryContextSwitchTo(scan->query_context);

	deparser = make_deparser(scan, description);
	filter = deparse_filters(&deparser, clauses, &all_written);
	if (scan->keys)
		filter = add_keys(scan, &deparser, filter);
	scan->recheck = !all_written;
	scan->attnums = scan->recheck ? scan_read_attnums(scan->node) :
		list_nth(scan->plan->fdw_private, SCAN_PRIVATE_ATTNUMS);

	/* The plan still sorts and limits, so these can be left out. */
	limit = scan->recheck ? -1 : rows_wanted(scan);
	if (sort_keys != NIL && limit >= 0 && limit <= MAX_SMALL_LIMIT)
		order = deparse_order(&deparser, sort_keys);
	if (order && !lock_clause(scan) && list_length(deparser.params) <= FEW_VALUES)
		filter = deparse_limited_filter(&deparser, sort_keys, filter, limit);

	scan->query = deparse_scan(&deparser, scan->attnums,
							   scan->target ? scan->target->key_outputs : NIL, filter);
	scan->query->lock = lock_clause(scan);
	scan->query->order = order;
	scan->query->limit = sort_keys == NIL || order ? limit : -1;
	scan->query->plan_anew = scan->plan->scan.plan.plan_rows > PLAN_ANEW_ROWS;
	scan->query->is_big = scan->plan->scan.plan.plan_rows > BIG_SCAN_ROWS &&
		(scan->query->limit < 0 || scan->query->limit > BIG_SCAN_ROWS);
	MemoryContextSwitchTo(old);
}

static bool
mentions_only(TidbScan *scan, const TableDescription *description, Expr *clause,
			  const RemoteColumn *column)
{
	Bitmapset  *used = NULL;
	int			attnum;

	pull_varattnos((Node *) clause, scan->plan->scan.scanrelid, &used);
	if (!bms_get_singleton_member(used, &attnum))
		return false;
	attnum += FirstLowInvalidHeapAttributeNumber;
	return attnum > 0 &&
		find_remote_column(description, remote_column_name(scan->table, attnum)) == column;
}

/* What the scan asks of the row key's first column, or NULL */
static char *
key_condition(TidbScan *scan, const TableDescription *description)
{
	Deparser	deparser = make_deparser(scan, description);
	List	   *clauses = NIL;
	char	   *condition;
	bool		all_written;
	ListCell   *cell;

	if (description->row_key == NIL)
		return NULL;

	foreach(cell, scan->plan->fdw_recheck_quals)
		if (mentions_only(scan, description, lfirst(cell), linitial(description->row_key)))
			clauses = lappend(clauses, lfirst(cell));

	condition = deparse_filters(&deparser, clauses, &all_written);
	if (!condition || list_member_ptr(deparser.params, NULL))
		return NULL;
	return sql_with_literals(condition, deparser.params);
}

/* Set scan->splits. */
void
split_scan(TidbScan *scan, RemoteSnapshot *snapshot, int processes)
{
	TableDescription *description = survey_table(scan->table, snapshot);
	MemoryContext old;

	if (!scan->splits_context)
		scan->splits_context = AllocSetContextCreate(scan->node->ss.ps.state->es_query_cxt, "tidb_fdw ranges",
													 ALLOCSET_DEFAULT_SIZES);
	scan->splits = (TableSplits) {};
	MemoryContextReset(scan->splits_context);
	old = MemoryContextSwitchTo(scan->splits_context);
	scan->splits = split_table(scan->table, description, snapshot, key_condition(scan, description),
							   readers_to_split_for(scan, processes));
	MemoryContextSwitchTo(old);
}

RemoteQuery
range_query(TidbScan *scan, const char *range)
{
	ScanQuery	query = *scan->query;
	RemoteQuery result;

	if (!scan->is_split)
		return scan_query_for_range(&query, scan->table, SPLIT_NONE, range);
	query.order = scan->splits.order;
	query.row_bytes = scan->counters.rows > 0 ? (int) (scan->counters.bytes / scan->counters.rows) :
		scan->plan->scan.plan.plan_width;
	result = scan_query_for_range(&query, scan->table, scan->splits.source, range);
	result.has_unique_order = scan->splits.order_is_unique;
	return result;
}

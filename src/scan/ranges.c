/*-------------------------------------------------------------------------
 *
 * ranges.c
 *	  Whether a scan is cut into ranges, and handing them out to its streams and workers.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "private.h"

/* A longer list would cost more to send and plan for each range than is saved. */
#define MAX_VALUES_TO_SPLIT 5000

/* A stream gets several ranges, and each must be worth its two round trips. */
#define MEGABYTES_PER_STREAM 16

static int
planned_megabytes(const TidbScan *scan)
{
	return intVal(list_nth(scan->plan->fdw_private, SCAN_PRIVATE_MEGABYTES));
}

/* For all of the scan's processes together; 0 if it is to be one query */
int
planned_streams(const TidbScan *scan)
{
	return planned_megabytes(scan) > 0 ? scan->table->streams : 0;
}

int
readers_to_split_for(const TidbScan *scan, int processes)
{
	return Max(processes, Min(planned_streams(scan), planned_megabytes(scan) / MEGABYTES_PER_STREAM + 1));
}

/* Take the snapshot, and set scan->splits for that many processes. */
void
divide_scan(TidbScan *scan, int processes)
{
	scan->leader_only = !remote_stream_export(scan->stream, &scan->tso);
	if (!scan->query)
		write_scan_query(scan, NULL);
	if (scan->leader_only || list_length(scan->query->params) > MAX_VALUES_TO_SPLIT)
		scan->splits = (TableSplits) {SPLIT_NONE};
	else if (scan->splits.ranges == NIL || !bms_is_empty(scan->plan->scan.plan.extParam))
		split_scan(scan, remote_stream_snapshot(scan->stream), processes);
}

/* With no snapshot, a later range could meet the rows that the statement has committed. */
static bool
may_meet_own_writes(const TidbScan *scan)
{
	EState	   *estate = scan->node->ss.ps.state;
	ListCell   *cell;

	foreach(cell, scan->tso == 0 ? estate->es_plannedstmt->resultRelations : NIL)
		if (exec_rt_fetch(lfirst_int(cell), estate)->relkind != RELKIND_RELATION)
			return true;
	return false;
}

/* Call before a pass reads anything. */
void
begin_ranges(TidbScan *scan)
{
	scan->next_range = 0;
	scan->is_split = scan->shared != NULL;
	if (scan->shared || planned_streams(scan) == 0 || scan->ends_early || scan->target || scan->is_overtaken)
		return;
	monitor_start(scan->monitor);
	divide_scan(scan, 1);
	scan->is_split = scan->splits.source != SPLIT_NONE && !may_meet_own_writes(scan);
	if (scan->is_split)
		monitor_expect_ranges(scan->monitor, list_length(scan->splits.ranges));
	else
		scan->splits = (TableSplits) {SPLIT_NONE};
}

bool
ranges_remain(TidbScan *scan)
{
	if (scan->shared)
		return shared_ranges_remain(scan);
	return scan->next_range < (scan->is_split ? list_length(scan->splits.ranges) : 1);
}

/* With no shared state this process reads everything, even in a parallel plan. */
const char *
claim_range(TidbScan *scan)
{
	scan->counters.retries += remote_stream_take_retries(scan->stream);
	if (scan->shared)
		return claim_shared_range(scan);
	if (!ranges_remain(scan))
		return NULL;
	scan->next_range++;
	return scan->is_split ? list_nth(scan->splits.ranges, scan->next_range - 1) : "";
}

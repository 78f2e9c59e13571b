/*-------------------------------------------------------------------------
 *
 * parallel.c
 *	  Sharing a scan's snapshot and ranges with parallel workers.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "private.h"
#include "storage/shmem.h"
#include "storage/spin.h"

/* A longer list would cost more to send and plan for each range than workers save. */
#define MAX_VALUES_TO_SPLIT 5000

struct SharedScan
{
	uint64		tso;
	SplitSource source;
	uint64		monitor;

	slock_t		mutex;			/* protects the next two */
	Size		next_range;		/* offset in ranges */
	ScanCounters counters;

	Size		ranges_size;
	char		ranges[FLEXIBLE_ARRAY_MEMBER];	/* one string after another */
};

static void
move_counters(ScanCounters *to, ScanCounters *from)
{
	to->ranges += from->ranges;
	to->rows += from->rows;
	to->bytes += from->bytes;
	*from = (ScanCounters) {0};
}

/* Report the work done so far, and take the next range, if one is left. */
const char *
claim_shared_range(TidbScan *scan)
{
	SharedScan *shared = scan->shared;
	const char *range = NULL;

	SpinLockAcquire(&shared->mutex);
	move_counters(&shared->counters, &scan->counters);
	if (shared->next_range < shared->ranges_size)
	{
		range = shared->ranges + shared->next_range;
		shared->next_range += strlen(range) + 1;
	}
	SpinLockRelease(&shared->mutex);
	return range;
}

/* The size depends on the ranges, so this is where the leader gets them. */
Size
tidbEstimateDSMForeignScan(ForeignScanState *node, ParallelContext *pcxt)
{
	TidbScan   *scan = node->fdw_state;
	RemoteSnapshot *snapshot = remote_stream_snapshot(scan->stream);
	Size		size = offsetof(SharedScan, ranges);
	ListCell   *cell;

	scan->leader_only = !remote_stream_export(scan->stream, &scan->tso);
	if (!scan->query)
		write_scan_query(scan, NULL);
	if (scan->leader_only || list_length(scan->query->params) > MAX_VALUES_TO_SPLIT)
		scan->splits = (TableSplits) {SPLIT_NONE, list_make1("")};
	else if (scan->splits.ranges == NIL)
		scan->splits = split_scan(scan, snapshot, pcxt->nworkers + 1);

	foreach(cell, scan->splits.ranges)
		size = add_size(size, strlen(lfirst(cell)) + 1);
	return size;
}

void
tidbInitializeDSMForeignScan(ForeignScanState *node, ParallelContext *pcxt, void *coordinate)
{
	TidbScan   *scan = node->fdw_state;
	SharedScan *shared = coordinate;
	ListCell   *cell;

	*shared = (SharedScan) {.tso = scan->tso,.source = scan->splits.source};
	SpinLockInit(&shared->mutex);
	foreach(cell, scan->splits.ranges)
	{
		Size		size = strlen(lfirst(cell)) + 1;

		memcpy(shared->ranges + shared->ranges_size, lfirst(cell), size);
		shared->ranges_size += size;
	}
	tidbReInitializeDSMForeignScan(node, pcxt, shared);
}

void
tidbReInitializeDSMForeignScan(ForeignScanState *node, ParallelContext *pcxt, void *coordinate)
{
	TidbScan   *scan = node->fdw_state;

	scan->shared = coordinate;
	scan->shared->next_range = 0;
	scan->shared->monitor = monitor_share(scan->monitor);
	monitor_expect_ranges(scan->monitor, list_length(scan->splits.ranges));

	/* A worker that returned no rows would mark a Parallel Append's child done. */
	if (scan->leader_only)
		ReinitializeParallelWorkers(pcxt, 0);
}

void
tidbInitializeWorkerForeignScan(ForeignScanState *node, shm_toc *toc, void *coordinate)
{
	TidbScan   *scan = node->fdw_state;

	scan->shared = coordinate;
	scan->splits.source = scan->shared->source;
	monitor_join(scan->monitor, scan->shared->monitor);
	remote_stream_import(scan->stream, scan->shared->tso);
}

/* The shared memory is about to go: the leader takes back the counters. */
void
tidbShutdownForeignScan(ForeignScanState *node)
{
	TidbScan   *scan = node->fdw_state;
	SharedScan *shared = scan->shared;

	if (!shared)
		return;

	SpinLockAcquire(&shared->mutex);
	if (IsParallelWorker())
		move_counters(&shared->counters, &scan->counters);
	else
		move_counters(&scan->counters, &shared->counters);
	SpinLockRelease(&shared->mutex);
	scan->shared = NULL;
	scan->started = true;
}

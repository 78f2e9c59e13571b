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

struct SharedScan
{
	uint64		tso;
	SplitSource source;
	bool		order_is_unique;
	uint64		monitor;
	int			processes;		/* as planned */

	slock_t		mutex;			/* protects the next two */
	Size		next_range;		/* offset in ranges */
	ScanCounters counters;

	Size		ranges_size;
	char		ranges[FLEXIBLE_ARRAY_MEMBER];	/* one string after another,
												 * and then their order */
};

static void
move_counters(ScanCounters *to, ScanCounters *from)
{
	to->ranges += from->ranges;
	to->rows += from->rows;
	to->bytes += from->bytes;
	to->retries += from->retries;
	*from = (ScanCounters) {};
}

static Size
next_range_offset(SharedScan *shared)
{
	Size		offset;

	SpinLockAcquire(&shared->mutex);
	offset = shared->next_range;
	SpinLockRelease(&shared->mutex);
	return offset;
}

bool
shared_ranges_remain(TidbScan *scan)
{
	return next_range_offset(scan->shared) < scan->shared->ranges_size;
}

/* A process that has taken a range goes on until none is left. */
static bool
nobody_reads(void *shared)
{
	return next_range_offset(shared) == 0;
}

/* Return false in a worker that gets no connection, and can leave the ranges to others. */
bool
join_shared_scan(TidbScan *scan)
{
	if (!scan->shared || !IsParallelWorker())
		return true;
	return shared_ranges_remain(scan) && remote_connect_worker(scan->table->session, nobody_reads, scan->shared);
}

/* This process's part of the scan's streams.  The leader takes those of absent workers. */
int
share_of_streams(const TidbScan *scan, int streams)
{
	int			each;

	if (!scan->shared)
		return streams;
	each = Max(streams / scan->shared->processes, 1);
	return scan->workers ? streams - each * scan->workers->nworkers_launched : each;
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

static List *
ranges_to_share(const TidbScan *scan)
{
	return scan->splits.ranges != NIL ? scan->splits.ranges : list_make1("");
}

static const char *
order_to_share(const TidbScan *scan)
{
	return scan->splits.order ? scan->splits.order : "";
}

/* The size depends on the ranges, so this is where the leader gets them. */
Size
tidbEstimateDSMForeignScan(ForeignScanState *node, ParallelContext *pcxt)
{
	TidbScan   *scan = node->fdw_state;
	Size		size = offsetof(SharedScan, ranges);
	ListCell   *cell;

	divide_scan(scan, pcxt->nworkers + 1);
	foreach(cell, ranges_to_share(scan))
		size = add_size(size, strlen(lfirst(cell)) + 1);
	return add_size(size, strlen(order_to_share(scan)) + 1);
}

void
tidbInitializeDSMForeignScan(ForeignScanState *node, ParallelContext *pcxt, void *coordinate)
{
	TidbScan   *scan = node->fdw_state;
	SharedScan *shared = coordinate;
	ListCell   *cell;

	*shared = (SharedScan) {.tso = scan->tso,.source = scan->splits.source,
	.order_is_unique = scan->splits.order_is_unique,.processes = pcxt->nworkers + 1};
	SpinLockInit(&shared->mutex);
	foreach(cell, ranges_to_share(scan))
	{
		Size		size = strlen(lfirst(cell)) + 1;

		memcpy(shared->ranges + shared->ranges_size, lfirst(cell), size);
		shared->ranges_size += size;
	}
	memcpy(shared->ranges + shared->ranges_size, order_to_share(scan), strlen(order_to_share(scan)) + 1);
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
	scan->workers = pcxt;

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
	scan->splits.order_is_unique = scan->shared->order_is_unique;
	monitor_join(scan->monitor, scan->shared->monitor);
	if (scan->shared->ranges[scan->shared->ranges_size] != '\0')
		scan->splits.order = pstrdup(scan->shared->ranges + scan->shared->ranges_size);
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
	scan->next_range = PG_INT32_MAX;
}

/*-------------------------------------------------------------------------
 *
 * monitor.h
 *	  Showing work to other backends, and holding it to a rate.
 *
 * A Monitor stands for one scan, write or job.  Counting rows may sleep, and so may
 * raise an interrupt.  Nothing else here does either, once a Monitor exists.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_MONITOR_H
#define TIDB_FDW_MONITOR_H

#include "utils/palloc.h"

/* Each has the statement's whole rate, so that a copy's rows do not count twice. */
typedef enum Direction
{
	DIRECTION_READ,
	DIRECTION_WRITE,
} Direction;

typedef enum WaitKind
{
	WAIT_CONNECT,
	WAIT_RECEIVE,
	WAIT_SEND,
	WAIT_COMMIT,
	WAIT_RETRY,
	WAIT_THROTTLE,
} WaitKind;

/* Its fields are the module's own. */
typedef struct Monitor
{
	uint64		rows;			/* not yet reported */
	uint64		bytes;
	uint64		step;			/* rows from one report to the next */
	int			rate;			/* at the last one */

	Direction	direction;
	const char *operation;
	Oid			relid;
	double		expected_rows;
	uint64		id;				/* of its entry in the view, or 0 */
	bool		is_guest;		/* in its leader's entry */
	MemoryContextCallback on_free;
} Monitor;

/* progress.c */
extern Monitor *monitor_create(const char *operation, Direction direction, Oid relid, double expected_rows);
extern void monitor_start(Monitor *monitor);
extern void monitor_finish(Monitor *monitor);
extern uint64 monitor_share(Monitor *monitor);
extern void monitor_join(Monitor *monitor, uint64 id);
extern void monitor_expect_ranges(Monitor *monitor, int count);
extern void monitor_count_range(Monitor *monitor);
extern void monitor_count_rows(Monitor *monitor, uint64 rows, uint64 bytes);
extern void monitor_count_retry(Monitor *monitor);
extern void monitor_set_committed(Monitor *monitor, uint64 rows);

static inline void
monitor_count_row(Monitor *monitor, uint64 bytes)
{
	monitor->bytes += bytes;
	if (unlikely(++monitor->rows >= monitor->step))
		monitor_count_rows(monitor, 0, 0);
}

/* The most rows to send at once, if the rate is to be even: a tenth of a second's */
static inline int
monitor_batch_rows(const Monitor *monitor)
{
	return monitor->rate > 0 ? Max(monitor->rate / 10, 1) : PG_INT32_MAX;
}

/* throttle.c */
extern bool monitor_is_throttled(const Monitor *monitor);
extern void monitor_init(void);

/* waits.c */
extern void monitor_name_waits(void);
extern uint32 monitor_wait_event(WaitKind kind);

#endif							/* TIDB_FDW_MONITOR_H */

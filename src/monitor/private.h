/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What backends share about their work.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_MONITOR_PRIVATE_H
#define TIDB_FDW_MONITOR_PRIVATE_H

#include "datatype/timestamp.h"
#include "monitor.h"
#include "storage/proc.h"
#include "storage/spin.h"

/* For each backend.  Further work is throttled, but not shown. */
#define MAX_ENTRIES 32

#define NO_OVERRIDE (-1)

/* A row of tidb_fdw_progress */
typedef struct Entry
{
	uint64		id;				/* 0 if free; else its place, modulo MAX_ENTRIES */
	char		operation[16];
	Oid			relid;
	bool		is_finished;
	TimestampTz started_at;
	double		expected_rows;	/* or 0 */
	uint64		ranges_total;	/* or 0 */
	uint64		ranges_done;
	uint64		rows;
	uint64		bytes;
	uint64		retries;
	int64		committed;		/* or -1 */
} Entry;

/* Whoever raises spent waits until allowed, which grows with time, has caught up. */
typedef struct Budget
{
	double		spent;
	double		allowed;
	TimestampTz updated_at;
} Budget;

/* One backend's, and its parallel workers' */
typedef struct Slot
{
	slock_t		mutex;			/* protects all the rest */
	int			pid;
	Oid			database;
	Oid			role;

	int			setting;		/* its tidb_fdw.max_rows_per_second */
	int			override;		/* by tidb_fdw_throttle() */
	TimestampTz overridden_at;
	Budget		budgets[DIRECTION_WRITE + 1];

	Entry		entries[MAX_ENTRIES];
} Slot;

#define slot_rate(slot) ((slot)->override != NO_OVERRIDE ? (slot)->override : (slot)->setting)

/* slots.c */
extern Slot *my_slot;
extern Slot *attach_slots(void);
extern Slot *slot_of(const PGPROC *proc);

/* throttle.c */
extern int	throttle_begin(bool is_alone);
extern double throttle_spend(Monitor *monitor, uint64 rows);
extern void throttle_wait(Monitor *monitor, double ticket);

#endif							/* TIDB_FDW_MONITOR_PRIVATE_H */

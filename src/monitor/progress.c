/*-------------------------------------------------------------------------
 *
 * progress.c
 *	  Keeping a Monitor's entry up to date.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"
#include "utils/timestamp.h"

/* Steps start at one row and double, so that short work is seen too. */
#define MAX_STEP 1024
#define THROTTLED_STEPS_PER_SECOND 100

static int	nmonitors;

/* Lock the slot.  Counts for work that is not shown go to an entry that nobody reads. */
static Entry *
lock_entry(const Monitor *monitor)
{
	static Entry unseen;
	Entry	   *entry = &my_slot->entries[monitor->id % MAX_ENTRIES];

	SpinLockAcquire(&my_slot->mutex);
	return monitor->id != 0 && entry->id == monitor->id ? entry : &unseen;
}

static void
unlock_entry(void)
{
	SpinLockRelease(&my_slot->mutex);
}

/* Return what throttle_wait() needs. */
static double
report_rows(Monitor *monitor)
{
	uint64		rows = monitor->rows;
	Entry	   *entry = lock_entry(monitor);

	entry->rows += rows;
	entry->bytes += monitor->bytes;
	unlock_entry();
	monitor->rows = monitor->bytes = 0;
	return throttle_spend(monitor, rows);
}

static void
free_monitor(void *arg)
{
	Monitor    *monitor = arg;

	nmonitors--;
	if (!my_slot)
		return;
	if (monitor->rows > 0)
		(void) report_rows(monitor);
	if (monitor->id != 0 && !monitor->is_guest)
	{
		lock_entry(monitor)->id = 0;
		unlock_entry();
	}
}

/*
 * It ends with the current memory context, and so on an error too.  The operation
 * must be a constant.  relid and expected_rows may be 0.
 */
Monitor *
monitor_create(const char *operation, Direction direction, Oid relid, double expected_rows)
{
	Monitor    *monitor = palloc(sizeof(Monitor));

	attach_slots();
	*monitor = (Monitor)
	{
		.step = 1, .rate = throttle_begin(nmonitors == 0), .direction = direction, .operation = operation,
			.relid = relid, .expected_rows = expected_rows, .on_free = {free_monitor, monitor}
	};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &monitor->on_free);
	nmonitors++;
	return monitor;
}

/* A free place, else that of the oldest finished work, else -1 */
static int
choose_place(void)
{
	const Entry *entries = my_slot->entries;
	int			place = -1;

	for (int i = 0; i < MAX_ENTRIES; i++)
	{
		if (entries[i].id == 0)
			return i;
		if (entries[i].is_finished && (place < 0 || entries[i].id < entries[place].id))
			place = i;
	}
	return place;
}

static void
add_entry(Monitor *monitor)
{
	static uint64 serial;
	Entry		entry = {.relid = monitor->relid, .started_at = GetCurrentTimestamp(),
	.expected_rows = monitor->expected_rows, .committed = -1};
	Oid			role = GetSessionUserId();
	int			place;

	strlcpy(entry.operation, monitor->operation, sizeof(entry.operation));
	SpinLockAcquire(&my_slot->mutex);
	my_slot->pid = MyProcPid;
	my_slot->database = MyDatabaseId;
	my_slot->role = role;
	if ((place = choose_place()) >= 0)
	{
		monitor->id = entry.id = ++serial * MAX_ENTRIES + place;
		my_slot->entries[place] = entry;
	}
	SpinLockRelease(&my_slot->mutex);
}

/* Show the work as running, for the first time or again.  A worker has no entries of its own. */
void
monitor_start(Monitor *monitor)
{
	Entry	   *entry = lock_entry(monitor);
	bool		is_shown = monitor->id != 0 && entry->id == monitor->id;

	entry->is_finished = false;
	unlock_entry();
	if (!is_shown && (!MyProc->lockGroupLeader || MyProc->lockGroupLeader == MyProc))
		add_entry(monitor);
}

/* This process has no more to do.  Others may still be at their last ranges. */
void
monitor_finish(Monitor *monitor)
{
	Entry	   *entry;

	if (monitor->rows > 0)
		(void) report_rows(monitor);
	entry = lock_entry(monitor);
	entry->is_finished = entry->ranges_done >= entry->ranges_total;
	unlock_entry();
}

/* Start, and return what a parallel worker must pass to monitor_join(). */
uint64
monitor_share(Monitor *monitor)
{
	monitor_start(monitor);
	return monitor->id;
}

void
monitor_join(Monitor *monitor, uint64 id)
{
	monitor->id = id;
	monitor->is_guest = true;
}

/* Start, with that many ranges from now on. */
void
monitor_expect_ranges(Monitor *monitor, int count)
{
	Entry	   *entry;

	monitor_start(monitor);
	entry = lock_entry(monitor);
	entry->ranges_total = entry->ranges_done + count;
	unlock_entry();
}

/* A range is done. */
void
monitor_count_range(Monitor *monitor)
{
	if (monitor->rows > 0)
		(void) report_rows(monitor);
	lock_entry(monitor)->ranges_done++;
	unlock_entry();
}

/* Count the rows, and sleep until the statement's rate allows them. */
void
monitor_count_rows(Monitor *monitor, uint64 rows, uint64 bytes)
{
	monitor->rows += rows;
	monitor->bytes += bytes;
	throttle_wait(monitor, report_rows(monitor));

	monitor->step = Min(2 * monitor->step, MAX_STEP);
	if (monitor->rate > 0)
		monitor->step = Min(monitor->step, (uint64) monitor->rate / THROTTLED_STEPS_PER_SECOND + 1);
}

void
monitor_count_retry(Monitor *monitor)
{
	lock_entry(monitor)->retries++;
	unlock_entry();
}

void
monitor_set_committed(Monitor *monitor, uint64 rows)
{
	lock_entry(monitor)->committed = rows;
	unlock_entry();
}

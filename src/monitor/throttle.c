/*-------------------------------------------------------------------------
 *
 * throttle.c
 *	  Holding a statement, with its workers, to a number of rows a second.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "private.h"
#include "storage/latch.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

/* Time in which no rows moved is made up for, but only this much of it. */
#define MAX_CREDIT_SECONDS 0.1

/* A sleeper looks this often for a new rate. */
#define MAX_SLEEP_MS 100

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_throttle);

static int	max_rows_per_second;

void
monitor_init(void)
{
	DefineCustomIntVariable("tidb_fdw.max_rows_per_second",
							"Limits the rows that a statement reads from, or writes to, foreign tables.",
							"Its parallel workers share the limit. 0 turns it off.",
							&max_rows_per_second, 0, 0, PG_INT32_MAX, PGC_USERSET, 0,
							NULL, NULL, NULL);
}

/* Had the work better be done in steps?  What is only explained has no monitor. */
bool
monitor_is_throttled(const Monitor *monitor)
{
	return (monitor ? monitor->rate : max_rows_per_second) > 0;
}

/* With the slot locked.  A function can change the setting in mid-statement. */
static int
current_rate(void)
{
	if (!IsParallelWorker())
		my_slot->setting = max_rows_per_second;
	return slot_rate(my_slot);
}

/*
 * Return the rate for new work.  A client's statement is one with all that it
 * calls, and goes on while a Monitor lives, as a cursor's does between fetches.
 */
int
throttle_begin(bool is_alone)
{
	static TimestampTz last_statement;
	TimestampTz statement = GetCurrentStatementStartTimestamp();
	int			rate;

	SpinLockAcquire(&my_slot->mutex);
	if (is_alone && statement != last_statement && !IsParallelWorker())
	{
		if (my_slot->overridden_at < statement)
			my_slot->override = NO_OVERRIDE;
		my_slot->budgets[DIRECTION_READ] = my_slot->budgets[DIRECTION_WRITE] = (Budget) {.updated_at = statement};
	}
	rate = current_rate();
	SpinLockRelease(&my_slot->mutex);
	last_statement = statement;
	return rate;
}

/* With the slot locked */
static void
refill(Budget *budget, int rate, TimestampTz now)
{
	double		seconds = (double) Max(now - budget->updated_at, 0) / USECS_PER_SEC;

	budget->allowed = rate == 0 ? budget->spent :
		Min(budget->allowed + seconds * rate, budget->spent + MAX_CREDIT_SECONDS * rate);
	budget->updated_at = now;
}

/* Charge the rows to the statement.  Return the allowance to wait for, or 0. */
double
throttle_spend(Monitor *monitor, uint64 rows)
{
	Budget	   *budget = &my_slot->budgets[monitor->direction];
	TimestampTz now = monitor->rate > 0 ? GetCurrentTimestamp() : 0;
	double		ticket = 0;
	int			rate;

	SpinLockAcquire(&my_slot->mutex);
	rate = current_rate();

	/* Rows gathered at a far higher rate would take for ever to pay for. */
	if (rate > 0 && rate == monitor->rate)
	{
		refill(budget, rate, now);
		budget->spent += rows;
		ticket = budget->spent > budget->allowed ? budget->spent : 0;
	}
	SpinLockRelease(&my_slot->mutex);
	monitor->rate = rate;
	return ticket;
}

void
throttle_wait(Monitor *monitor, double ticket)
{
	Budget	   *budget = &my_slot->budgets[monitor->direction];

	while (ticket > 0)
	{
		TimestampTz now = GetCurrentTimestamp();
		double		owed;

		SpinLockAcquire(&my_slot->mutex);
		monitor->rate = current_rate();
		refill(budget, monitor->rate, now);
		owed = ticket - budget->allowed;
		SpinLockRelease(&my_slot->mutex);
		if (owed <= 0 || monitor->rate == 0)
			break;

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (long) Min(ceil(1000 * owed / monitor->rate), MAX_SLEEP_MS),
						 monitor_wait_event(WAIT_THROTTLE));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* The rules of pg_cancel_backend() */
static void
check_may_throttle(Oid role)
{
	const char *detail = NULL;

	if (superuser())
		return;
	if (!OidIsValid(role) || superuser_arg(role))
		detail = "Only superusers may throttle the statements of superusers.";
	else if (!has_privs_of_role(GetUserId(), role) && !has_privs_of_role(GetUserId(), ROLE_PG_SIGNAL_BACKEND))
		detail = "That takes the privileges of the role that runs it, or of \"pg_signal_backend\".";
	if (detail)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to throttle statement"),
				errdetail_internal("%s", detail));
}

Datum
tidb_fdw_throttle(PG_FUNCTION_ARGS)
{
	int			pid = PG_GETARG_INT32(0);
	int			rate = PG_GETARG_INT32(1);

	/* Taken first, so that a process that takes this one's place starts later. */
	TimestampTz now = GetCurrentTimestamp();
	PGPROC	   *proc = BackendPidGetProc(pid);
	Slot	   *slot;

	if (rate < 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("rows_per_second must not be negative"),
				errhint("0 lifts the limit."));
	if (!proc)
	{
		ereport(WARNING, errmsg("PID %d is not a PostgreSQL backend process", pid));
		PG_RETURN_BOOL(false);
	}
	slot = slot_of(proc);
	check_may_throttle(proc->roleId);

	SpinLockAcquire(&slot->mutex);
	slot->override = rate;
	slot->overridden_at = now;
	SpinLockRelease(&slot->mutex);
	PG_RETURN_BOOL(true);
}

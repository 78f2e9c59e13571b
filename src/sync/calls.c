/*-------------------------------------------------------------------------
 *
 * calls.c
 *	  tidb_fdw_sync(), and the calls that wait for a job and cancel one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "private.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* Each look at the view locks all of the lock table. */
#define MIN_PAUSE_MS 10
#define MAX_PAUSE_MS 200

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_sync);
PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_job_wait);
PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_job_cancel);

enum
{
	ARG_SOURCE,
	ARG_TARGET,
	ARG_KEY,
	ARG_OVERWRITE,
	ARG_BACKGROUND,
	ARG_ATOMIC,
	ARG_RECHECK,
	ARG_WATERMARK,
	ARG_LAG,
	ARG_MAX_ERRORS,
	ARG_RANGE_ROWS,
};

static char *
text_arg(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : TextDatumGetCString(DirectFunctionCall1(btrim1, PG_GETARG_DATUM(position)));
}

static Job *
read_arguments(FunctionCallInfo fcinfo)
{
	Job		   *job = palloc(sizeof(Job));
	Interval	no_lag = {};

	for (int i = 0; i < PG_NARGS(); i++)
		if (PG_ARGISNULL(i) && i != ARG_KEY && i != ARG_WATERMARK)
			ereport(ERROR,
					errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("only the arguments \"key\" and \"watermark\" can be null"));
	if (PG_GETARG_INT32(ARG_MAX_ERRORS) < 0 || PG_GETARG_INT32(ARG_RANGE_ROWS) < 1 ||
		DatumGetBool(DirectFunctionCall2(interval_lt, PG_GETARG_DATUM(ARG_LAG), IntervalPGetDatum(&no_lag))))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"max_errors\" and \"lag\" must not be negative, and \"range_rows\" must be positive"));
	if (PG_ARGISNULL(ARG_WATERMARK) &&
		DatumGetBool(DirectFunctionCall2(interval_ne, PG_GETARG_DATUM(ARG_LAG), IntervalPGetDatum(&no_lag))))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("\"lag\" needs a \"watermark\""));

	*job = (Job) {0, get_func_namespace(fcinfo->flinfo->fn_oid), PG_GETARG_OID(ARG_SOURCE), PG_GETARG_OID(ARG_TARGET),
		text_arg(fcinfo, ARG_KEY), PG_GETARG_BOOL(ARG_OVERWRITE), PG_GETARG_BOOL(ARG_ATOMIC), PG_GETARG_BOOL(ARG_RECHECK),
		text_arg(fcinfo, ARG_WATERMARK), DatumGetCString(DirectFunctionCall1(interval_out, PG_GETARG_DATUM(ARG_LAG))),
	PG_GETARG_INT32(ARG_MAX_ERRORS), PG_GETARG_INT32(ARG_RANGE_ROWS)};
	return job;
}

/* A run that commits as it goes needs a lock that outlasts its transactions. */
static LOCKTAG
lock_target(const Job *job, bool for_session)
{
	LOCKTAG		lock = target_lock(job->schema, job->target);

	/* A worker may be waiting for this very transaction to end. */
	if ((lock_is_mine(&lock) && LockHasWaiters(&lock, ExclusiveLock, false)) ||
		LockAcquire(&lock, ExclusiveLock, for_session, true) == LOCKACQUIRE_NOT_AVAIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("\"%s\" is already being synchronized", get_rel_name(job->target)),
				errhint("See tidb_fdw_jobs, and wait with tidb_fdw_job_wait()."));
	return lock;
}

Datum
tidb_fdw_sync(PG_FUNCTION_ARGS)
{
	bool		can_commit = fcinfo->context && IsA(fcinfo->context, CallContext) &&
		!castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
	bool		in_background;
	Job		   *job;
	LOCKTAG		lock;

	SPI_connect_ext(can_commit ? SPI_OPT_NONATOMIC : 0);
	job = read_arguments(fcinfo);
	in_background = PG_GETARG_BOOL(ARG_BACKGROUND);
	if (!can_commit && !in_background && !job->atomic)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("tidb_fdw_sync cannot commit inside a transaction block or a function"),
				errhint("Call it on its own, or with atomic => true or background => true."));
	check_job(job);
	lock = lock_target(job, can_commit && !in_background);

	PG_TRY();
	{
		store_job(job);
		if (in_background)
		{
			start_worker(job);
			ereport(NOTICE, errmsg("job " INT64_FORMAT " runs in the background", job->id), errhidecontext(true));
		}
		else
			run_job(job, can_commit);
	}
	PG_FINALLY();
	{
		if (can_commit && !in_background && lock_is_mine(&lock))
			LockRelease(&lock, ExclusiveLock, true);
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}

/* Read the job's row of the view as it is now, and return the pid that still holds its lock, or 0. */
static int
read_job(FunctionCallInfo fcinfo)
{
	const char *schema = quote_identifier(get_namespace_name(get_func_namespace(fcinfo->flinfo->fn_oid)));
	char	   *sql = psprintf("SELECT j.pid, j, j.target::pg_catalog.oid, j.state FROM %s.tidb_fdw_jobs j"
							   " WHERE id OPERATOR(pg_catalog.=) " INT64_FORMAT, schema, PG_GETARG_INT64(0));
	uint64		count;

	PushActiveSnapshot(GetLatestSnapshot());
	count = run_sql(sql, NULL, true);
	PopActiveSnapshot();
	if (count == 0)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("job " INT64_FORMAT " does not exist", PG_GETARG_INT64(0)),
				errhint("tidb_fdw_jobs lists your jobs."));
	return result_text(0, 1) ? pg_strtoint32(result_text(0, 1)) : 0;
}

/* Of the row that was last read.  A run's process lets go of the lock a moment after its outcome. */
static bool
is_running(void)
{
	return strcmp(result_text(0, 4), "running") == 0;
}

Datum
tidb_fdw_job_wait(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = DT_NOEND;
	long		pause_ms = MIN_PAUSE_MS;
	MemoryContext context;
	bool		isnull;
	Datum		row;
	int			pid;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (!PG_ARGISNULL(1))
		deadline = DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval,
														   TimestampTzGetDatum(GetCurrentTimestamp()), PG_GETARG_DATUM(1)));
	SPI_connect();
	context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw wait", ALLOCSET_SMALL_SIZES);
	MemoryContextSwitchTo(context);
	while ((pid = read_job(fcinfo)) != 0 && GetCurrentTimestamp() < deadline)
	{
		LOCKTAG		lock = target_lock(get_func_namespace(fcinfo->flinfo->fn_oid), atooid(result_text(0, 3)));

		if (lock_is_mine(&lock) && !is_running())
			break;
		if (lock_is_mine(&lock))
			ereport(ERROR,
					errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
					errmsg("cannot wait for a job in the transaction that has started it"),
					errhint("The job begins at COMMIT."));
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, pause_ms, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(context);
		pause_ms = Min(pause_ms + 1, MAX_PAUSE_MS);
	}

	/* The run may have ended between that snapshot and the look at its lock. */
	if (pid == 0)
		(void) read_job(fcinfo);
	row = SPI_datumTransfer(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 2, &isnull), false, -1);
	SPI_finish();
	return row;
}

/* Return false if it is not running. */
Datum
tidb_fdw_job_cancel(PG_FUNCTION_ARGS)
{
	int			pid;

	SPI_connect();
	pid = read_job(fcinfo);

	/* Its process may have gone on to another's job on the same target. */
	if (!is_running())
		pid = 0;
	SPI_finish();
	PG_RETURN_BOOL(pid != 0 && kill(pid, SIGINT) == 0);
}

/*-------------------------------------------------------------------------
 *
 * worker.c
 *	  Running a job in a background worker.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "private.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#define POLL_MS 2

/* In bgw_extra */
typedef struct Assignment
{
	Oid			database;
	Oid			login;
	Oid			owner;
	Oid			schema;
	int64		job;
	LOCKTAG		lock;
} Assignment;

/* An owner who cannot log in is reached as the caller has reached it, with SET ROLE. */
static Oid
login_role(void)
{
	HeapTuple	tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
	bool		can_login = ((Form_pg_authid) GETSTRUCT(tuple))->rolcanlogin;

	ReleaseSysCache(tuple);
	if (InSecurityRestrictedOperation() || (!can_login && InLocalUserIdChange()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot start a background job as role \"%s\" from here", GetUserNameFromId(GetUserId(), false)));
	return can_login ? GetUserId() : GetSessionUserId();
}

/*
 * The caller holds the target's lock until its transaction ends.  The worker queues
 * for it, so it starts only then, and no other run can come between.
 */
void
start_worker(const Job *job)
{
	Assignment	assignment = {MyDatabaseId, login_role(), GetUserId(), job->schema, job->id,
	target_lock(job->schema, job->target)};
	BackgroundWorker worker = {
		.bgw_type = "tidb_fdw sync",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "tidb_fdw",
		.bgw_function_name = "tidb_fdw_sync_main",
		.bgw_notify_pid = MyProcPid,
	};
	BackgroundWorkerHandle *handle;
	pid_t		pid = 0;

	if (get_rel_persistence(job->source) == RELPERSISTENCE_TEMP || get_rel_persistence(job->target) == RELPERSISTENCE_TEMP)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a background job cannot use a temporary table"));
	snprintf(worker.bgw_name, BGW_MAXLEN, "tidb_fdw sync of job " INT64_FORMAT, job->id);
	memcpy(worker.bgw_extra, &assignment, sizeof(assignment));
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("no background worker is free"),
				errhint("Raise max_worker_processes, or wait for other jobs to end."));

	while (WaitForBackgroundWorkerStartup(handle, &pid) == BGWH_STARTED)
	{
		if (LockHasWaiters(&assignment.lock, ExclusiveLock, false))
		{
			update_job(job, psprintf("pid = %d", (int) pid));
			return;
		}
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("background worker could not connect as role \"%s\"", GetUserNameFromId(assignment.login, false)),
			errhint("The role must be allowed to log in to this database."));
}

void
tidb_fdw_sync_main(Datum arg)
{
	Assignment	assignment;
	Job		   *job;

	memcpy(&assignment, MyBgworkerEntry->bgw_extra, sizeof(assignment));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(assignment.database, assignment.login, 0);

	/* Until the run can record one */
	HOLD_CANCEL_INTERRUPTS();

	/* A role's own settings are meant for its clients' statements. */
	SetConfigOption("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("default_transaction_read_only", "off", PGC_USERSET, PGC_S_SESSION);
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	(void) LockAcquire(&assignment.lock, ExclusiveLock, true, false);

	/* Even if it has logged in as the owner, whose settings may name another role */
	SetConfigOption("role", GetUserNameFromId(assignment.owner, false), PGC_USERSET, PGC_S_SESSION);
	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);

	/* If the caller has rolled back, there is no such job for this process. */
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	PushActiveSnapshot(GetTransactionSnapshot());
	job = load_job(assignment.schema, assignment.job);
	PopActiveSnapshot();
	if (job)
		run_job(job, true);
	SPI_finish();
	CommitTransactionCommand();
}

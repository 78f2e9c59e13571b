/*-------------------------------------------------------------------------
 *
 * cleanup.c
 *	  Releasing what is held remotely as statements and transactions end.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "private.h"
#include "storage/ipc.h"

static void
at_resource_release(ResourceReleasePhase phase, bool is_commit,
					bool is_top_level, void *arg)
{
	ResourceOwner owner = CurrentResourceOwner;

	if (phase != RESOURCE_RELEASE_BEFORE_LOCKS)
		return;

	/* Waiting takes a resource, which an owner being released would refuse. */
	CurrentResourceOwner = NULL;
	streams_release(owner);
	snapshots_release_kept_for(owner);
	CurrentResourceOwner = owner;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id,
					  SubTransactionId parent, void *arg)
{
	/* The connection cannot roll back while a doomed result is on it. */
	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		deferred_interrupt = NULL;
		streams_release(CurTransactionResourceOwner);
	}
	if (event == SUBXACT_EVENT_ABORT_SUB || event == SUBXACT_EVENT_COMMIT_SUB)
		transactions_end_level(GetCurrentTransactionNestLevel(),
							   event == SUBXACT_EVENT_COMMIT_SUB);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		transactions_commit();
	else if (event == XACT_EVENT_PRE_PREPARE)
		transactions_refuse_prepare();
	else if (event != XACT_EVENT_PARALLEL_PRE_COMMIT)
	{
		/* Its memory ends with the transaction. */
		deferred_interrupt = NULL;

		if (event == XACT_EVENT_ABORT)
			transactions_warn_of_commits();
		streams_release(NULL);
		snapshots_release_all();
		transactions_end_level(1, false);
		pool_end_transaction();
	}
}

static void
at_exit(int code, Datum arg)
{
	pool_close_all();
}

void
remote_init(void)
{
	login_init();
	pool_init();
	past_init();
	retry_init();
	RegisterResourceReleaseCallback(at_resource_release, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	RegisterXactCallback(at_transaction_end, NULL);
}

/* Stop remote queries when this process ends.  Call before the first one. */
void
cleanup_at_exit(void)
{
	static bool registered = false;

	/* A postmaster that preloads the library passes on no exit callbacks. */
	if (!registered)
		on_shmem_exit(at_exit, 0);
	registered = true;
}

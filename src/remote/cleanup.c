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
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		return;

	/* Its memory ends with the transaction. */
	deferred_interrupt = NULL;

	streams_release(NULL);
	snapshots_release_all();
	pool_retire_outdated();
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
	RegisterResourceReleaseCallback(at_resource_release, NULL);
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

/*-------------------------------------------------------------------------
 *
 * snapshot.c
 *	  One point in remote time for each PostgreSQL snapshot.
 *
 * Streams share a remote snapshot exactly when local tables would: within a
 * statement and the STABLE functions that it calls, or from REPEATABLE READ up
 * within the transaction.
 *
 * A snapshot is taken only when a query needs it.  On TiDB it is a timestamp that
 * any connection can read at.  Elsewhere, and on a TiDB that refuses
 * tidb_snapshot, it is a transaction, and all its reads use that connection.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "private.h"
#include "storage/ipc.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* An executor registers its snapshot twice: as QueryDesc and as EState. */
#define REGISTRATIONS_PER_EXECUTOR 2

static dlist_head snapshots = DLIST_STATIC_INIT(snapshots);

static void
release_snapshot(RemoteSnapshot *snapshot)
{
	dlist_iter	iter;

	/* It holds back garbage collection, so it cannot wait for the next query. */
	dlist_foreach(iter, &snapshot->session->conns)
	{
		RemoteConn *conn = dlist_container(RemoteConn, node, iter.cur);

		if (conn->snapshot != snapshot)
			continue;
		conn->snapshot = NULL;
		if (!proc_exit_inprogress)
			conn_send(conn, snapshot->in_transaction ? "ROLLBACK" :
					  "SET tidb_snapshot = ''");
	}

	if (snapshot->keeper)
		UnregisterSnapshotFromOwner(snapshot->local, TopTransactionResourceOwner);
	snapshot->session->nsnapshots--;
	dlist_delete(&snapshot->node);
	pfree(snapshot);
}

/* Can no statement come to read at this snapshot any more? */
static bool
snapshot_is_unused(const RemoteSnapshot *snapshot)
{
	return snapshot->nstreams == 0 && snapshot->local &&
		(!snapshot->keeper || snapshot->local->regd_count == 1);
}

static void
release_unused_snapshots(void)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &snapshots)
	{
		RemoteSnapshot *snapshot = dlist_container(RemoteSnapshot, node, iter.cur);

		if (snapshot_is_unused(snapshot))
			release_snapshot(snapshot);
	}
}

/* Count one more stream of the snapshot that goes with the local one. */
RemoteSnapshot *
snapshot_join(RemoteSession *session, Snapshot local)
{
	RemoteSnapshot *snapshot;
	dlist_iter	iter;

	release_unused_snapshots();
	if (IsolationUsesXactSnapshot())
		local = NULL;

	dlist_foreach(iter, &snapshots)
	{
		snapshot = dlist_container(RemoteSnapshot, node, iter.cur);
		if (snapshot->session == session && snapshot->local == local)
		{
			snapshot->nstreams++;
			return snapshot;
		}
	}

	snapshot = MemoryContextAllocZero(TopMemoryContext, sizeof(RemoteSnapshot));
	snapshot->session = session;
	snapshot->local = local;
	snapshot->nstreams = 1;

	/*
	 * A function that has borrowed its caller's snapshot may be called again.
	 * Registering the snapshot keeps its address from being reused meanwhile.
	 */
	if (local && ActivePortal &&
		local->regd_count >= 2 * REGISTRATIONS_PER_EXECUTOR)
	{
		RegisterSnapshotOnOwner(local, TopTransactionResourceOwner);
		snapshot->keeper = ActivePortal->resowner ? ActivePortal->resowner :
			TopTransactionResourceOwner;
	}
	session->nsnapshots++;
	dlist_push_head(&snapshots, &snapshot->node);
	return snapshot;
}

void
snapshot_leave(RemoteSnapshot *snapshot)
{
	snapshot->nstreams--;
	release_unused_snapshots();
}

void
snapshots_release_kept_for(ResourceOwner owner)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &snapshots)
	{
		RemoteSnapshot *snapshot = dlist_container(RemoteSnapshot, node, iter.cur);

		if (snapshot->keeper == owner && snapshot->nstreams == 0)
			release_snapshot(snapshot);
	}
}

void
snapshots_release_all(void)
{
	while (!dlist_is_empty(&snapshots))
		release_snapshot(dlist_head_element(RemoteSnapshot, node, &snapshots));
}

static bool
set_tidb_snapshot(RemoteConn *conn, uint64 tso)
{
	char		sql[64];

	if (tso == 0)
		return conn_query(conn, "SET tidb_snapshot = ''", NULL);
	snprintf(sql, sizeof(sql), "SET tidb_snapshot = '" UINT64_FORMAT "'", tso);
	return conn_query(conn, sql, NULL);
}

/* Make the connection read at the snapshot, or in the present if it is NULL. */
bool
conn_use_snapshot(RemoteConn *conn, RemoteSnapshot *snapshot)
{
	if (conn->snapshot == snapshot)
		return true;
	if (!set_tidb_snapshot(conn, snapshot ? snapshot->tso : 0))
	{
		/* Nobody knows what it reads at now. */
		conn_close(conn);
		return false;
	}
	conn->snapshot = snapshot;
	return true;
}

/* Set the connection to TiDB's current timestamp.  Return that, or 0. */
static uint64
take_timestamp(RemoteConn *conn)
{
	RemoteResult *status;
	uint64		tso;

	if (!conn_query(conn, "SHOW MASTER STATUS", &status) || status->rows == NIL)
		return 0;
	tso = strtou64(remote_result_value(status, linitial(status->rows), "Position"),
				   NULL, 10);
	return tso != 0 && set_tidb_snapshot(conn, tso) ? tso : 0;
}

static bool
take_snapshot(RemoteConn *conn, void *arg)
{
	RemoteSnapshot *snapshot = arg;

	if (conn->session->dialect.is_tidb)
		snapshot->tso = take_timestamp(conn);
	if (snapshot->tso == 0)
	{
		if (!conn->mysql || deferred_interrupt ||
			!conn_query(conn, "START TRANSACTION WITH CONSISTENT SNAPSHOT", NULL))
		{
			if (deferred_interrupt)
				conn_close(conn);
			return false;
		}
		snapshot->in_transaction = true;
		snapshot->holder = conn;
	}
	conn->snapshot = snapshot;
	return true;
}

/*
 * Return what a query must read at: the snapshot, taken by now, or NULL if the
 * present will do.
 */
RemoteSnapshot *
snapshot_for_query(RemoteSnapshot *snapshot, bool only_query)
{
	RemoteSession *session = snapshot->session;
	RemoteError error;

	if (snapshot->tso != 0 || snapshot->in_transaction)
		return snapshot;
	if (!session->options.use_snapshots)
		return NULL;

	if (IsParallelWorker())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot read from server \"%s\" in a parallel worker outside a parallel scan",
					   session->options.server_name),
				errhint("Mark functions that read foreign tables PARALLEL RESTRICTED."));

	if (only_query && snapshot->nstreams == 1 && snapshot->local &&
		!snapshot->keeper)
		return NULL;

	if (!pool_run(session, NULL, take_snapshot, snapshot, &error))
		raise_remote_error(session, &error);
	raise_deferred_interrupt();
	return snapshot;
}

/*
 * Take the snapshot, and give what workers need to join it.  Return false if
 * they cannot.
 */
bool
remote_snapshot_export(RemoteSnapshot *snapshot, uint64 *tso)
{
	snapshot_for_query(snapshot, false);
	*tso = snapshot->tso;
	return !snapshot->in_transaction;
}

void
remote_snapshot_import(RemoteSnapshot *snapshot, uint64 tso)
{
	snapshot->tso = tso;
}

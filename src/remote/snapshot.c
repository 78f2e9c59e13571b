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
 * Under tidb_fdw.as_of the timestamp is given, and lasts out the transaction.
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
			conn_send(conn, "SET tidb_snapshot = ''");
	}
	if (snapshot->transaction && snapshot->transaction->level == 0)
		transaction_end(snapshot->transaction);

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

static RemoteSnapshot *
make_snapshot(RemoteSession *session, Snapshot local)
{
	RemoteSnapshot *snapshot = MemoryContextAllocZero(TopMemoryContext, sizeof(RemoteSnapshot));

	snapshot->session = session;
	snapshot->local = local;
	session->nsnapshots++;
	dlist_push_tail(&snapshots, &snapshot->node);
	return snapshot;
}

/* The snapshot that tidb_fdw.as_of names, valid until the transaction ends, or NULL */
RemoteSnapshot *
remote_past_snapshot(RemoteSession *session)
{
	uint64		tso = past_timestamp();
	RemoteSnapshot *snapshot;
	dlist_iter	iter;

	if (tso == 0)
		return NULL;

	dlist_foreach(iter, &snapshots)
	{
		snapshot = dlist_container(RemoteSnapshot, node, iter.cur);
		if (snapshot->session == session && snapshot->is_past && snapshot->tso == tso)
			return snapshot;
	}

	snapshot = make_snapshot(session, NULL);
	snapshot->tso = tso;
	snapshot->is_past = true;
	snapshot->is_accepted = IsParallelWorker();
	return snapshot;
}

/* 0 for a snapshot of the present, or for none */
uint64
remote_past_timestamp(const RemoteSnapshot *snapshot)
{
	return snapshot && snapshot->is_past ? snapshot->tso : 0;
}

/*
 * Keep the snapshot when its streams have closed, for a function that its statement
 * may call again.  Registering the local one keeps its address from being reused.
 */
void
remote_keep_snapshot(RemoteSnapshot *snapshot)
{
	if (!snapshot->local || snapshot->keeper)
		return;
	RegisterSnapshotOnOwner(snapshot->local, TopTransactionResourceOwner);
	snapshot->keeper = ActivePortal && ActivePortal->resowner ? ActivePortal->resowner :
		TopTransactionResourceOwner;
}

/* Count one more stream of the snapshot that goes with the local one. */
RemoteSnapshot *
snapshot_join(RemoteSession *session, Snapshot local)
{
	RemoteSnapshot *snapshot = remote_past_snapshot(session);
	dlist_iter	iter;

	release_unused_snapshots();
	if (snapshot)
	{
		snapshot->nstreams++;
		return snapshot;
	}
	if (IsolationUsesXactSnapshot())
		local = NULL;

	dlist_foreach(iter, &snapshots)
	{
		snapshot = dlist_container(RemoteSnapshot, node, iter.cur);
		if (snapshot->session == session && snapshot->local == local && !snapshot->is_past)
		{
			snapshot->nstreams++;
			return snapshot;
		}
	}

	snapshot = make_snapshot(session, local);
	snapshot->nstreams = 1;

	/* Has a function borrowed its caller's snapshot? */
	if (local && ActivePortal && local->regd_count >= 2 * REGISTRATIONS_PER_EXECUTOR)
		remote_keep_snapshot(snapshot);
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

/* Set *tso to the column of the query's first row, if it has one. */
bool
conn_read_timestamp(RemoteConn *conn, const char *sql, const char *column, uint64 *tso)
{
	RemoteResult *result;

	if (!conn_query(conn, sql, &result))
		return false;
	if (result->rows != NIL)
		*tso = strtou64(remote_result_value(result, linitial(result->rows), column), NULL, 10);
	return true;
}

/* Two round trips more, for where the short way is forbidden */
static bool
read_timestamp_of_transaction(RemoteConn *conn, uint64 *tso)
{
	if (!conn->mysql || deferred_interrupt || !conn_query(conn, "BEGIN", NULL))
		return false;
	if (conn_read_timestamp(conn, START_TIMESTAMP_QUERY, "ts", tso) && conn_query(conn, "ROLLBACK", NULL))
		return true;
	conn_close(conn);
	return false;
}

/* Set the connection to TiDB's current timestamp, as the snapshot's. */
static bool
take_timestamp(RemoteConn *conn, void *arg)
{
	RemoteSnapshot *snapshot = arg;
	uint64		tso = 0;

	if (!conn_read_timestamp(conn, "SHOW MASTER STATUS", "Position", &tso) &&
		!read_timestamp_of_transaction(conn, &tso))
		return false;
	if (tso == 0)
		return conn_fail_with(conn, ER_UNKNOWN_ERROR, "the server gave no timestamp");
	if (!set_tidb_snapshot(conn, tso))
		return false;

	snapshot->tso = tso;
	conn->snapshot = snapshot;
	conn->session->dialect.shares_snapshots = true;
	return true;
}

static void
try_to_take_timestamp(RemoteSnapshot *snapshot)
{
	RemoteSession *session = snapshot->session;
	RemoteError error;

	if (remote_dialect(session)->is_tidb &&
		!pool_persist(session, (Route) {}, take_timestamp, snapshot, &error) &&
		error_is_disconnect(&error))
		remote_raise(session, &error, NULL);
	raise_deferred_interrupt();
}

/* TiDB refuses tidb_snapshot until it has recorded a garbage collection. */
bool
session_shares_snapshots(RemoteSession *session)
{
	if (!session->dialect.shares_snapshots)
	{
		RemoteSnapshot *trial = make_snapshot(session, NULL);

		PG_TRY();
		{
			try_to_take_timestamp(trial);
		}
		PG_FINALLY();
		{
			release_snapshot(trial);
		}
		PG_END_TRY();
	}
	return session->dialect.shares_snapshots;
}

static void
take_snapshot(RemoteSnapshot *snapshot)
{
	RemoteSession *session = snapshot->session;

	/* Any writes to come must read this snapshot too. */
	if (!snapshot->local && (!XactReadOnly || session->transaction))
	{
		RemoteTransaction *transaction = transaction_of_session(session);

		if (session_shares_snapshots(session))
			snapshot->tso = transaction->start_tso;
		if (snapshot->tso == 0)
			snapshot->transaction = transaction;
		return;
	}

	try_to_take_timestamp(snapshot);
	if (snapshot->tso == 0)
		snapshot->transaction = transaction_begin(session, BEGIN_SNAPSHOT, 0);
}

static bool
go_back(RemoteConn *conn, void *arg)
{
	RemoteSnapshot *snapshot = arg;

	if (!set_tidb_snapshot(conn, snapshot->tso))
		return false;
	conn->snapshot = snapshot;
	return true;
}

static void
accept_past(RemoteSnapshot *snapshot)
{
	RemoteSession *session = snapshot->session;
	RemoteError error;

	if (!remote_dialect(session)->is_tidb)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("server \"%s\" cannot read the past", session->options.server_name),
				errdetail("tidb_fdw.as_of is set, and only TiDB supports it."));
	snapshot->is_accepted = pool_persist(session, (Route) {}, go_back, snapshot, &error) != NULL;
	raise_deferred_interrupt();
	if (!snapshot->is_accepted)
		raise_past_refused(session, &error);
}

/*
 * Where to read at the snapshot, which is taken if need be.  For only_query, see
 * remote_stream_start().
 */
Route
snapshot_route(RemoteSnapshot *snapshot, bool only_query)
{
	RemoteSession *session = snapshot->session;

	if (snapshot->is_past && !snapshot->is_accepted)
		accept_past(snapshot);
	if (!snapshot->is_past && !session->options.use_snapshots)
		return (Route) {};

	if (snapshot->tso == 0 && !snapshot->transaction)
	{
		if (IsParallelWorker())
			ereport(ERROR,
					errcode(ERRCODE_INVALID_TRANSACTION_STATE),
					errmsg("cannot read from server \"%s\" in a parallel worker outside a parallel scan",
						   session->options.server_name),
					errhint("Mark functions that read foreign tables PARALLEL RESTRICTED."));
		if (only_query && snapshot->nstreams == 1 && snapshot->local && !snapshot->keeper)
			return (Route) {};
		take_snapshot(snapshot);
	}
	return (Route) {snapshot->transaction, snapshot->transaction ? NULL : snapshot};
}

/*-------------------------------------------------------------------------
 *
 * stream.c
 *	  A statement's streams: which snapshot and transaction each reads in.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/memutils.h"

typedef struct WrittenTable
{
	CommandId	command;		/* the last that wrote it */
	char		name[FLEXIBLE_ARRAY_MEMBER];
} WrittenTable;

static dlist_head open_streams = DLIST_STATIC_INIT(open_streams);

static RemoteStream *
make_stream(Snapshot local_snapshot, ResourceOwner owner)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw stream", ALLOCSET_SMALL_SIZES);
	RemoteStream *stream = MemoryContextAllocZero(context, sizeof(RemoteStream));

	stream->context = context;
	stream->query_context = AllocSetContextCreate(context, "tidb_fdw result", ALLOCSET_SMALL_SIZES);
	stream->owner = owner;
	stream->local = local_snapshot;
	return stream;
}

static RemoteStream *
register_stream(RemoteStream *stream, RemoteSnapshot *snapshot)
{
	stream->snapshot = snapshot;

	/* An abort frees the executor's memory before it releases resources. */
	MemoryContextSetParent(stream->context, TopMemoryContext);
	dlist_push_head(&open_streams, &stream->node);
	return stream;
}

/*
 * Open a stream for the statement that runs under the local snapshot.  It is
 * closed with the current resource owner at the latest.
 */
RemoteStream *
remote_stream_open(RemoteSession *session, Snapshot local_snapshot)
{
	RemoteStream *stream = make_stream(local_snapshot, CurrentResourceOwner);

	transactions_settle_before(session, local_snapshot->curcid);
	return register_stream(stream, snapshot_join(session, local_snapshot));
}

/* A further stream for the same scan, for which remote_stream_export() must have been true */
RemoteStream *
remote_stream_open_helper(RemoteStream *first)
{
	RemoteStream *stream = make_stream(first->local, first->owner);

	stream->is_helper = true;
	stream->monitor = first->monitor;
	first->snapshot->nstreams++;
	return register_stream(stream, first->snapshot);
}

/* Can the stream have a connection now, for a scan with that many?  Only a helper may not. */
bool
remote_stream_reserve(RemoteStream *stream, int streams)
{
	return !stream->is_helper || pool_reserve(stream->snapshot, stream->snapshot->tso != 0, streams);
}

RemoteSnapshot *
remote_stream_snapshot(RemoteStream *stream)
{
	return stream->snapshot;
}

/* Have its retries shown. */
void
remote_stream_report_to(RemoteStream *stream, Monitor *monitor)
{
	stream->monitor = monitor;
}

/* Does a write of an earlier statement lie in the session's transaction? */
static bool
must_see_writes(const RemoteStream *stream)
{
	RemoteTransaction *transaction = stream->snapshot->session->transaction;

	return transaction && transaction->first_write < stream->local->curcid;
}

Route
stream_route(RemoteStream *stream, bool only_query)
{
	RemoteSession *session = stream->snapshot->session;
	Route		route = {session->transaction};

	if (stream->transaction)
		return (Route) {stream->transaction};
	if (stream->locks_rows)
		return (Route) {transaction_for_locks(session, stream->local->curcid)};
	if (stream->snapshot->is_past)
		return snapshot_route(stream->snapshot, only_query);
	check_not_committed_apart(session, stream->local->curcid);
	if (!must_see_writes(stream))
		return snapshot_route(stream->snapshot, only_query);

	/* TiDB lays a transaction's writes over any snapshot that it is set to. */
	if (!IsolationUsesXactSnapshot() && session->dialect.shares_snapshots)
		route.snapshot = snapshot_route(stream->snapshot, only_query).snapshot;
	return route;
}

/*
 * Take the stream's snapshot, and give what workers need to join it.  Return
 * false if they cannot see what it must.
 */
bool
remote_stream_export(RemoteStream *stream, uint64 *tso)
{
	Route		route = stream_route(stream, false);

	*tso = stream->snapshot->tso;
	return route.transaction == NULL;
}

void
remote_stream_import(RemoteStream *stream, uint64 tso)
{
	stream->snapshot->tso = tso;
}

/* Say, ahead of its first query, whether it may come to read the transaction's latest rows. */
void
remote_stream_expect_locks(RemoteStream *stream, bool is_expected)
{
	stream->expects_locks = is_expected;
}

/* Its queries will take locks, so they belong in the session's transaction. */
void
remote_stream_lock_rows(RemoteStream *stream)
{
	if (stream->snapshot->is_past)
		raise_not_in_the_past("lock remote rows");
	check_may_lock_rows(stream->snapshot->session, stream->local->curcid);
	stream->locks_rows = true;
}

void
remote_stream_read_in(RemoteStream *stream, RemoteTransaction *transaction)
{
	stream->transaction = transaction;
}

static bool
reads_in_transaction(const RemoteStream *stream)
{
	if (stream->snapshot->is_past)
		return false;
	return stream->locks_rows || stream->expects_locks || must_see_writes(stream) ||
		(IsolationUsesXactSnapshot() && !session_shares_snapshots(stream->snapshot->session));
}

/* Would the statement's scans meet the rows that it writes itself? */
bool
remote_statement_reads_writes(RemoteSession *session, Snapshot local_snapshot)
{
	dlist_iter	iter;

	dlist_foreach(iter, &open_streams)
	{
		RemoteStream *stream = dlist_container(RemoteStream, node, iter.cur);

		if (stream->snapshot->session == session && stream->local == local_snapshot &&
			reads_in_transaction(stream))
			return true;
	}
	return false;
}

/* A query, which is in parentheses, may read any table. */
static bool
may_read(const RemoteStream *stream, const char *table)
{
	ListCell   *cell;

	foreach(cell, stream->tables)
		if (((char *) lfirst(cell))[0] == '(' || remote_same_name(lfirst(cell), table))
			return true;
	return false;
}

/*
 * Have the reader told of writes to the tables.  Return false if there has already been one that
 * it must not see, as for a STABLE function that a writing statement calls.
 */
bool
remote_stream_watch(RemoteStream *stream, List *tables, WriteCallback callback, void *reader)
{
	RemoteTransaction *transaction = stream->snapshot->session->transaction;
	ListCell   *cell;

	stream->tables = tables;
	stream->before_write = callback;
	stream->reader = reader;

	foreach(cell, transaction && reads_in_transaction(stream) ? transaction->written : NIL)
	{
		WrittenTable *table = lfirst(cell);

		if (table->command >= stream->local->curcid && may_read(stream, table->name))
			return false;
	}
	return true;
}

/* Record a write of that command's, for the streams that are yet to open. */
void
remote_note_write(RemoteTransaction *transaction, const char *table, CommandId command)
{
	WrittenTable *written;
	MemoryContext old;
	ListCell   *cell;

	foreach(cell, transaction->written)
	{
		written = lfirst(cell);
		if (strcmp(written->name, table) == 0)
		{
			written->command = Max(written->command, command);
			return;
		}
	}
	old = MemoryContextSwitchTo(TopMemoryContext);
	written = palloc(offsetof(WrittenTable, name) + strlen(table) + 1);
	written->command = command;
	memcpy(written->name, table, strlen(table) + 1);
	transaction->written = lappend(transaction->written, written);
	MemoryContextSwitchTo(old);
}

/* Locks taken now go straight to the transaction, since its writer is in the middle of a batch. */
static void
warn_reader(RemoteStream *stream, RemoteTransaction *transaction, const void *writer)
{
	RemoteTransaction *chosen = stream->transaction;

	if (stream->expects_locks)
		stream->transaction = transaction;
	stream->before_write(stream->reader, writer);
	stream->transaction = chosen;
}

/*
 * Call before each write, with nothing in flight.  A snapshot taken now hides a
 * chunk, but nothing hides a transaction's writes from the queries that run in it.
 */
void
remote_announce_write(RemoteTransaction *transaction, const char *table, const void *writer)
{
	RemoteSession *session = transaction->session;
	dlist_iter	iter;

	dlist_foreach(iter, &open_streams)
	{
		RemoteStream *stream = dlist_container(RemoteStream, node, iter.cur);

		if (stream->snapshot->session != session || stream->tables == NIL || stream->is_done_asking)
			continue;
		if (transaction != session->transaction)
			(void) snapshot_route(stream->snapshot, false);
		else if (may_read(stream, table) && reads_in_transaction(stream))
			warn_reader(stream, transaction, writer);
	}
}

static void
release_stream(RemoteStream *stream)
{
	dlist_delete(&stream->node);
	snapshot_leave(stream->snapshot);
	MemoryContextDelete(stream->context);
}

void
remote_stream_close(RemoteStream *stream)
{
	remote_stream_stop(stream);
	release_stream(stream);
}

static bool
belongs_to(const RemoteStream *stream, ResourceOwner owner)
{
	ResourceOwner ancestor = stream->owner;

	while (ancestor && ancestor != owner)
		ancestor = ResourceOwnerGetParent(ancestor);
	return ancestor == owner;
}

/*
 * Close the streams that an error left to this owner, or all if it is NULL.
 * The owner closes their spill files itself.
 */
void
streams_release(ResourceOwner owner)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &open_streams)
	{
		RemoteStream *stream = dlist_container(RemoteStream, node, iter.cur);

		if (!belongs_to(stream, owner))
			continue;
		HOLD_INTERRUPTS();
		stream_abandon_result(stream);
		release_stream(stream);
		RESUME_INTERRUPTS();
	}
}

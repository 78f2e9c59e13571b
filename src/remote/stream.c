/*-------------------------------------------------------------------------
 *
 * stream.c
 *	  Reading the results of a statement's queries as they arrive.
 *
 * A connection carries one result at a time.  When another query must have it,
 * the rest of the result is spilled to a tuplestore, unknown to its reader.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "private.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

static dlist_head open_streams = DLIST_STATIC_INIT(open_streams);

/*
 * Open a stream for the statement that runs under the local snapshot.  It is
 * closed with the current resource owner at the latest.
 */
RemoteStream *
remote_stream_open(RemoteSession *session, Snapshot local_snapshot)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "tidb_fdw stream",
												  ALLOCSET_SMALL_SIZES);
	RemoteStream *stream = MemoryContextAllocZero(context, sizeof(RemoteStream));

	stream->context = context;
	stream->owner = CurrentResourceOwner;
	stream->local = local_snapshot;
	transactions_settle_before(session, local_snapshot->curcid);
	stream->snapshot = snapshot_join(session, local_snapshot);

	/* An abort frees the executor's memory before it releases resources. */
	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&open_streams, &stream->node);
	return stream;
}

RemoteSnapshot *
remote_stream_snapshot(RemoteStream *stream)
{
	return stream->snapshot;
}

/* Does a write of an earlier statement lie in the session's transaction? */
static bool
must_see_writes(const RemoteStream *stream)
{
	RemoteTransaction *transaction = stream->snapshot->session->transaction;

	return transaction && transaction->first_write < stream->local->curcid;
}

static Route
stream_route(RemoteStream *stream, bool only_query)
{
	RemoteSession *session = stream->snapshot->session;
	Route		route = {session->transaction};

	if (stream->transaction)
		return (Route) {stream->transaction};
	if (stream->locks_rows)
		return (Route) {remote_transaction(session)};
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
	return stream->locks_rows || must_see_writes(stream) ||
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

void
remote_stream_watch(RemoteStream *stream, List *tables, WriteCallback callback, void *reader)
{
	stream->tables = tables;
	stream->before_write = callback;
	stream->reader = reader;
}

/* A query, which is in parentheses, may read any table. */
static bool
may_read(const RemoteStream *stream, const char *table)
{
	ListCell   *cell;

	foreach(cell, stream->tables)
		if (((char *) lfirst(cell))[0] == '(' || strcmp(lfirst(cell), table) == 0)
			return true;
	return false;
}

/*
 * Call before each write, with nothing in flight.  A snapshot taken now hides a
 * chunk, but nothing hides a transaction's writes from the queries that run in it.
 */
void
remote_announce_write(RemoteTransaction *transaction, const char *table)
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
			stream->before_write(stream->reader);
	}
}

static void
detach_conn(RemoteStream *stream)
{
	stream->error = stream->conn->error;
	stream->conn->stream = NULL;
	stream->conn = NULL;
}

static bool
execute_query(RemoteConn *conn, void *arg)
{
	return conn_execute(conn, arg);
}

/*
 * Start a query.  If it fails return false; the caller can try another, or
 * call remote_stream_raise().
 *
 * only_query promises that this stream will run no other.  If the statement
 * has no other stream either, the query then needs no snapshot but its own.
 */
bool
remote_stream_start(RemoteStream *stream, const RemoteQuery *query,
					bool only_query)
{
	RemoteSession *session = stream->snapshot->session;
	RemoteQuery sent = *query;
	MemoryContext old;
	Route		route;

	/* A prepared statement is found by its text, which does not tell the database. */
	sent.reusable &= !query->database;

	remote_stream_stop(stream);
	route = stream_route(stream, only_query);
	route.database = query->database;
	stream->has_user_sql = query->database != NULL;
	stream->conn = pool_run(session, route, execute_query, &sent, &stream->error);
	stream->is_done_asking = only_query;
	if (stream->conn)
		stream->conn->stream = stream;
	raise_deferred_interrupt();
	if (!stream->conn)
		return false;

	old = MemoryContextSwitchTo(stream->context);
	stream->fields = conn_describe_result(stream->conn, &stream->nfields);
	MemoryContextSwitchTo(old);
	if (stream->nfields != query->ncolumns && query->ncolumns != ANY_COLUMNS)
		ereport(ERROR,
				errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("server \"%s\" returned %d columns where %d were expected",
					   session->options.server_name, stream->nfields, query->ncolumns));
	return true;
}

/* Did the query fail over the columns that it names, or their types? */
bool
remote_stream_was_refused(RemoteStream *stream)
{
	switch (stream->error.code)
	{
		case ER_BAD_FIELD_ERROR:
		case ER_COLLATION_CHARSET_MISMATCH:
		case ER_CANT_AGGREGATE_2COLLATIONS:
		case ER_CANT_AGGREGATE_3COLLATIONS:
		case ER_CANT_AGGREGATE_NCOLLATIONS:
		case ER_NOT_SUPPORTED_YET:
		case ER_DATA_OUT_OF_RANGE:
		case ER_TRUNCATED_WRONG_VALUE:
		case ER_WRONG_VALUE:
		case ER_UNKNOWN_ERROR:
			return true;
		default:
			return false;
	}
}

void
remote_stream_raise(RemoteStream *stream)
{
	remote_raise(stream->snapshot->session, &stream->error,
				 stream->has_user_sql ? user_sql_hint(&stream->error) : NULL);
}

const RemoteField *
remote_stream_fields(RemoteStream *stream)
{
	return stream->fields;
}

int
remote_stream_width(RemoteStream *stream)
{
	return stream->nfields;
}

static bool
next_spilled_row(RemoteStream *stream, RemoteRow *row)
{
	MemoryContext old = MemoryContextSwitchTo(stream->context);
	bool		found;
	bool		isnull;
	bytea	   *packet;

	/* A copy, since the store may go to disk while this row is in use. */
	found = tuplestore_gettupleslot(stream->spill, true, true, stream->spill_slot);
	MemoryContextSwitchTo(old);
	if (!found)
		return false;

	packet = DatumGetByteaPP(slot_getattr(stream->spill_slot, 1, &isnull));
	row->data = (uint8 *) VARDATA_ANY(packet);
	row->end = row->data + VARSIZE_ANY_EXHDR(packet);
	return true;
}

/*
 * Get the next row, or return false at the end.  The row is valid until the
 * next call of any function of this module.
 */
bool
remote_stream_next(RemoteStream *stream, RemoteRow *row)
{
	if (stream->spill && next_spilled_row(stream, row))
		return true;

	if (stream->conn)
	{
		bool		found = conn_read_row(stream->conn, row);

		if (!found)
			detach_conn(stream);
		if (unlikely(deferred_interrupt != NULL))
			raise_deferred_interrupt();
		if (found)
			return true;
	}
	if (stream->error.code != 0)
		remote_stream_raise(stream);
	return false;
}

static void
begin_spill(RemoteStream *stream)
{
	MemoryContext old = MemoryContextSwitchTo(stream->context);
	ResourceOwner owner = CurrentResourceOwner;

	if (!stream->spill_slot)
	{
		TupleDesc	desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "packet", BYTEAOID, -1, 0);
		stream->spill_slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	}

	/* The file must outlive the statement that happens to cause the spill. */
	CurrentResourceOwner = stream->owner;
	stream->spill = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(old);
}

/* Free the stream's connection by storing the rows that are still to come. */
void
stream_spill(RemoteStream *stream)
{
	RemoteConn *conn = stream->conn;
	RemoteRow	row;

	if (!stream->spill)
		begin_spill(stream);

	PG_TRY();
	{
		while (conn_read_row(conn, &row))
		{
			text	   *packet = cstring_to_text_with_len((const char *) row.data,
														  row.end - row.data);
			Datum		value = PointerGetDatum(packet);
			bool		isnull = false;

			raise_deferred_interrupt();
			CHECK_FOR_INTERRUPTS();
			tuplestore_putvalues(stream->spill,
								 stream->spill_slot->tts_tupleDescriptor,
								 &value, &isnull);
			pfree(packet);
		}
	}
	PG_CATCH();
	{
		/* A row is lost, and this stream's reader may survive the error. */
		HOLD_INTERRUPTS();
		conn_discard_rows(conn);
		RESUME_INTERRUPTS();
		conn_fail_with(conn, ER_QUERY_INTERRUPTED,
					   "query was interrupted by the failure of another statement");
		detach_conn(stream);
		PG_RE_THROW();
	}
	PG_END_TRY();
	detach_conn(stream);
	raise_deferred_interrupt();
}

/* Receive the whole result now.  Return false if it ends in a failure. */
bool
remote_stream_store(RemoteStream *stream)
{
	if (stream->conn)
		stream_spill(stream);
	return stream->error.code == 0;
}

/* The server's words for why the query failed.  If no other could do better, raise them. */
const char *
remote_stream_failure(RemoteStream *stream)
{
	if (error_is_final(&stream->error))
		remote_stream_raise(stream);
	return remote_to_message(stream->error.message);
}

/* End the stream's result in an error, as its transaction is no more. */
void
stream_break(RemoteStream *stream)
{
	conn_fail_with(stream->conn, CR_SERVER_LOST, "its remote transaction was rolled back");
	detach_conn(stream);
}

static void
abandon_result(RemoteStream *stream)
{
	if (!stream->conn)
		return;

	/* A FATAL error may have left libmariadb in the middle of a call. */
	if (!proc_exit_inprogress && stream->conn->mysql)
		conn_discard_rows(stream->conn);
	detach_conn(stream);
}

/* Abandon the current query, if there is one. */
void
remote_stream_stop(RemoteStream *stream)
{
	abandon_result(stream);
	raise_deferred_interrupt();
	stream->error.code = 0;
	if (stream->fields)
		pfree(stream->fields);
	stream->fields = NULL;
	if (stream->spill)
	{
		ExecClearTuple(stream->spill_slot);
		tuplestore_end(stream->spill);
		stream->spill = NULL;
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
		abandon_result(stream);
		release_stream(stream);
		RESUME_INTERRUPTS();
	}
}

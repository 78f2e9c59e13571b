/*-------------------------------------------------------------------------
 *
 * result.c
 *	  Running a stream's query, and carrying on with it after a fault.
 *
 * A query that breaks off is run again at the same snapshot, and as many rows are passed
 * over as its reader has had.  If those are the same rows, the reader ends up with exactly
 * the second result.  A checksum tells, so a query need not have an order.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "private.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

/* Of each row, where the snapshot and the order already vouch for the rest */
#define SPOT_CHECK_BYTES 32

void
stream_detach(RemoteStream *stream)
{
	stream->error = stream->conn->error;
	stream->conn->stream = NULL;
	stream->conn = NULL;
}

/* The server has ended the result, well or badly. */
static void
end_result(RemoteStream *stream)
{
	conn_examine_failure(stream->conn);
	stream_detach(stream);
}

static bool
execute_query(RemoteConn *conn, void *query)
{
	return conn_execute(conn, query);
}

static bool
send_query(RemoteConn *conn, void *query)
{
	return conn_send_execute(conn, query);
}

static void
run_query(RemoteStream *stream, ConnAction action)
{
	stream->conn = pool_try(stream->snapshot->session, stream->route, action, &stream->query, &stream->error);
	if (stream->conn)
	{
		stream->conn->stream = stream;
		stream->error = (RemoteError) {};
	}
	raise_deferred_interrupt();
}

static void
keep_query(RemoteStream *stream, const RemoteQuery *query)
{
	MemoryContext old = MemoryContextSwitchTo(stream->query_context);
	ListCell   *cell;

	stream->query = *query;
	stream->query.sql = pstrdup(query->sql);
	stream->query.database = query->database ? pstrdup(query->database) : NULL;
	stream->query.params = NIL;
	foreach(cell, query->params)
	{
		const RemoteParam *param = lfirst(cell);
		RemoteParam *copy = palloc(sizeof(RemoteParam) + param->length);

		*copy = *param;
		if (param->data)
			copy->data = memcpy(copy + 1, param->data, param->length);
		stream->query.params = lappend(stream->query.params, copy);
	}
	MemoryContextSwitchTo(old);

	/* A prepared statement is found by its text, which does not tell the database. */
	stream->query.reusable &= !query->database;
}

static void
begin_query(RemoteStream *stream, const RemoteQuery *query, bool only_query, ConnAction action)
{
	remote_stream_stop(stream);
	keep_query(stream, query);
	stream->route = stream_route(stream, only_query);
	stream->route.database = stream->query.database;
	stream->may_replay = stream->route.snapshot || !stream->snapshot->session->options.use_snapshots;
	run_query(stream, action);
	stream->is_done_asking = only_query;
}

static void
raise_not_repeated(RemoteStream *stream, const char *difference)
{
	ereport(ERROR,
			errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("could not resume reading from server \"%s\"", stream->snapshot->session->options.server_name),
			errdetail("A query broke off after " UINT64_FORMAT " rows, and gave other %s when it was run again.",
					  stream->delivered.count, difference),
			errhint("Run the statement again."));
}

static bool
has_same_fields(const RemoteStream *stream, const RemoteField *fields, int nfields)
{
	if (nfields != stream->nfields)
		return false;
	for (const RemoteField *a = fields, *b = stream->fields; a < fields + nfields; a++, b++)
		if (a->type != b->type || a->is_unsigned != b->is_unsigned || a->size != b->size ||
			a->scale != b->scale || a->not_null != b->not_null)
			return false;
	return true;
}

/* Wait for the result to begin, unless it has.  If it fails, the stream has no connection. */
void
stream_read_header(RemoteStream *stream)
{
	MemoryContext old;
	int			expected = stream->query.ncolumns;

	if (stream->fields || !stream->conn)
		return;
	if (!conn_finish_execute(stream->conn))
		end_result(stream);
	raise_deferred_interrupt();
	if (!stream->conn)
		return;

	old = MemoryContextSwitchTo(stream->query_context);
	stream->fields = conn_describe_result(stream->conn, &stream->nfields);
	MemoryContextSwitchTo(old);
	if (stream->nfields != expected && expected != ANY_COLUMNS)
		ereport(ERROR,
				errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("server \"%s\" returned %d columns where %d were expected",
					   stream->snapshot->session->options.server_name, stream->nfields, expected));
}

/* Squared, since a CRC is linear, and sums of them could cancel out */
static inline void
tally_row(const RemoteStream *stream, RowTally *tally, const RemoteRow *row)
{
	Size		length = row->end - row->data;
	pg_crc32c	crc;

	if (stream->query.has_unique_order && stream->route.snapshot)
		length = Min(length, SPOT_CHECK_BYTES);
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, row->data, length);
	tally->checksum += (uint64) crc * crc;
	tally->count++;
}

/* Bring a repeated result to where its reader is, unless it fails too. */
static void
pass_over_delivered(RemoteStream *stream)
{
	RowTally	passed = {};
	RemoteRow	row;
	int			nfields;
	RemoteField *fields = conn_describe_result(stream->conn, &nfields);

	if (!has_same_fields(stream, fields, nfields))
		raise_not_repeated(stream, "columns");
	while (stream->conn && passed.count < stream->delivered.count)
	{
		if (conn_read_row(stream->conn, &row))
			tally_row(stream, &passed, &row);
		else
			end_result(stream);
		remote_check_interrupts();
	}
	if (stream->error.code == 0 &&
		(passed.count != stream->delivered.count || passed.checksum != stream->delivered.checksum))
		raise_not_repeated(stream, "rows");
}

/*
 * A transaction goes with its connection, and users' SQL may have effects.  A query that
 * was its own snapshot can take a new one only if nothing shows that it has.
 */
static bool
may_repeat(const RemoteStream *stream)
{
	if (stream->route.transaction || stream->query.database)
		return false;
	return stream->route.snapshot ||
		(stream->snapshot->session->committed_at == InvalidCommandId &&
		 (stream->may_replay || stream->delivered.count == 0));
}

static void
count_retry(RemoteStream *stream)
{
	stream->retries++;
	if (stream->monitor)
		monitor_count_retry(stream->monitor);
}

/* After a failure, get the rest of the result under way again.  Return false if it cannot be. */
static bool
resume(RemoteStream *stream)
{
	if (stream->delivered.count > stream->failed_after)
		stream->retry = (Retry) {};
	stream->failed_after = stream->delivered.count;

	while (may_repeat(stream) &&
		   retry_after(&stream->retry, &stream->error, stream->route.snapshot || stream->fields))
	{
		if (!stream->error.login_host)
			count_retry(stream);
		stream_forget_spill(stream);
		run_query(stream, execute_query);
		if (stream->conn && stream->fields)
			pass_over_delivered(stream);
		stream_read_header(stream);
		if (stream->conn)
			return true;
	}
	return false;
}

/* Wait for a query that was sent to begin.  Return as remote_stream_start() does. */
bool
remote_stream_await(RemoteStream *stream)
{
	stream_read_header(stream);
	return stream->fields || resume(stream);
}

/*
 * Start a query.  If it fails return false; the caller can try another, or
 * call remote_stream_raise().
 *
 * only_query promises that this stream will run no other.  If the statement
 * has no other stream either, the query then needs no snapshot but its own.
 */
bool
remote_stream_start(RemoteStream *stream, const RemoteQuery *query, bool only_query)
{
	begin_query(stream, query, only_query, execute_query);
	return remote_stream_await(stream);
}

/* The same without waiting for the server's work.  remote_stream_await() must follow. */
void
remote_stream_send(RemoteStream *stream, const RemoteQuery *query, bool only_query)
{
	begin_query(stream, query, only_query, send_query);
}

/* How often its queries have been run again since the last call */
uint64
remote_stream_take_retries(RemoteStream *stream)
{
	uint64		retries = stream->retries;

	stream->retries = 0;
	return retries;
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
				 stream->query.database ? user_sql_hint(&stream->error) : NULL);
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

static inline bool
next_arriving_row(RemoteStream *stream, RemoteRow *row)
{
	bool		found = conn_read_row(stream->conn, row);

	if (!found)
		end_result(stream);
	if (unlikely(deferred_interrupt != NULL))
		raise_deferred_interrupt();
	return found;
}

/*
 * Get the next row, or return false at the end.  The row is valid until the
 * next call of any function of this module.
 */
bool
remote_stream_next(RemoteStream *stream, RemoteRow *row)
{
	while (!(stream->spill && stream_next_spilled_row(stream, row)) &&
		   !(stream->conn && next_arriving_row(stream, row)))
	{
		if (stream->error.code == 0)
			return false;
		if (!resume(stream))
			remote_stream_raise(stream);
	}

	if (stream->may_replay)
		tally_row(stream, &stream->delivered, row);
	else
		stream->delivered.count++;
	return true;
}

/* Receive the whole result now.  Return false if it ends in a failure. */
bool
remote_stream_store(RemoteStream *stream)
{
	do
	{
		if (stream->conn)
			stream_spill(stream);
	} while (stream->error.code != 0 && resume(stream));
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
	stream_detach(stream);
}

void
stream_abandon_result(RemoteStream *stream)
{
	if (!stream->conn)
		return;

	/* A FATAL error may have left libmariadb in the middle of a call. */
	if (!proc_exit_inprogress && stream->conn->mysql)
		conn_discard_rows(stream->conn);
	stream_detach(stream);
}

/* Abandon the current query, if there is one. */
void
remote_stream_stop(RemoteStream *stream)
{
	stream_abandon_result(stream);
	raise_deferred_interrupt();
	stream_forget_spill(stream);
	MemoryContextReset(stream->query_context);
	stream->error.code = 0;
	stream->fields = NULL;
	stream->delivered = (RowTally) {};
	stream->retry = (Retry) {};
	stream->failed_after = 0;
}

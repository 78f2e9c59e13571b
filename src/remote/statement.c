/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  Prepared statements: their cache, parameters and results.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "private.h"
#include "utils/timestamp.h"

/* For each connection.  The server keeps a plan for each, too. */
#define MAX_STATEMENTS 64

#define EOF_PACKET_MARKER 0xFE
#define BINARY_CHARSET 63
#define UNFIXED_DECIMALS 31

typedef struct CachedStatement
{
	dlist_node	node;
	MYSQL_STMT *stmt;
	uint32		hash;
	char		sql[FLEXIBLE_ARRAY_MEMBER];
} CachedStatement;

static void
forget_statement(RemoteConn *conn, CachedStatement *cached)
{
	dlist_delete(&cached->node);
	conn->nstatements--;
	mysql_stmt_close(cached->stmt);
	pfree(cached);
}

/* Free the statements of a connection that has been closed. */
void
conn_forget_statements(RemoteConn *conn)
{
	if (conn->stmt && !conn->keep_stmt)
		mysql_stmt_close(conn->stmt);
	conn->stmt = NULL;
	while (conn->nstatements > 0)
		forget_statement(conn, dlist_head_element(CachedStatement, node,
												  &conn->statements));
}

static void
end_statement(RemoteConn *conn)
{
	if (conn->stmt && !conn->keep_stmt)
		mysql_stmt_close(conn->stmt);
	conn->stmt = NULL;
	conn_end_query(conn);
}

static bool
fail_statement(RemoteConn *conn)
{
	conn_fail(conn, conn->stmt);
	end_statement(conn);
	return false;
}

static bool
prepare_labelled(MYSQL_STMT *stmt, const char *sql)
{
	char	   *text = labelled_sql(sql);
	bool		ok = mysql_stmt_prepare(stmt, text, strlen(text)) == 0;

	pfree(text);
	return ok;
}

/* Set conn->stmt to the prepared form of the query. */
static bool
prepare_statement(RemoteConn *conn, const RemoteQuery *query)
{
	Size		length = strlen(query->sql);
	uint32		hash = hash_bytes((const unsigned char *) query->sql, length);
	CachedStatement *cached;
	dlist_iter	iter;

	dlist_foreach(iter, &conn->statements)
	{
		cached = dlist_container(CachedStatement, node, iter.cur);
		if (cached->hash == hash && strcmp(cached->sql, query->sql) == 0)
		{
			dlist_move_head(&conn->statements, &cached->node);
			conn->stmt = cached->stmt;
			conn->keep_stmt = true;
			return true;
		}
	}

	conn->keep_stmt = false;
	conn->stmt = mysql_stmt_init(conn->mysql);
	if (!conn->stmt || !prepare_labelled(conn->stmt, query->sql))
		return false;
	if (!query->reusable)
		return true;

	cached = MemoryContextAllocExtended(conn->session->context,
										offsetof(CachedStatement, sql) + length + 1,
										MCXT_ALLOC_NO_OOM);
	if (!cached)
		return true;
	if (conn->nstatements == MAX_STATEMENTS)
		forget_statement(conn, dlist_tail_element(CachedStatement, node,
												  &conn->statements));
	cached->stmt = conn->stmt;
	cached->hash = hash;
	memcpy(cached->sql, query->sql, length + 1);
	dlist_push_head(&conn->statements, &cached->node);
	conn->nstatements++;
	conn->keep_stmt = true;
	return true;
}

static MYSQL_BIND *
make_binds(List *params)
{
	MYSQL_BIND *binds = palloc0(list_length(params) * sizeof(MYSQL_BIND));
	ListCell   *cell;

	foreach(cell, params)
	{
		RemoteParam *param = lfirst(cell);
		MYSQL_BIND *bind = &binds[foreach_current_index(cell)];

		bind->buffer = unconstify(char *, param->data);
		bind->buffer_length = param->length;
		switch (param->type)
		{
			case REMOTE_INTEGER:
				bind->buffer_type = MYSQL_TYPE_LONGLONG;
				bind->buffer = &param->integer;
				break;
			case REMOTE_DOUBLE:
				bind->buffer_type = MYSQL_TYPE_DOUBLE;
				bind->buffer = &param->real;
				break;
			case REMOTE_DECIMAL:
				bind->buffer_type = MYSQL_TYPE_NEWDECIMAL;
				break;
			case REMOTE_BINARY:
				bind->buffer_type = MYSQL_TYPE_BLOB;
				break;
			default:
				bind->buffer_type = MYSQL_TYPE_STRING;
				break;
		}
	}
	return binds;
}

static bool
prepare_and_bind(RemoteConn *conn, const RemoteQuery *query)
{
	MYSQL_BIND *binds = make_binds(query->params);

	active_conn = conn;
	conn->running = true;
	conn->error.code = 0;
	if (!prepare_statement(conn, query))
		return fail_statement(conn);
	if (deferred_interrupt)
	{
		end_statement(conn);
		return conn_fail_with(conn, ER_QUERY_INTERRUPTED, "query was interrupted");
	}
	if (mysql_stmt_param_count(conn->stmt) != list_length(query->params))
		return conn_fail_with(conn, CR_MALFORMED_PACKET,
							  "the server expects other parameters");

	/* libmariadb reads the columns anew only for a statement that has none. */
	if (query->has_star)
		conn->stmt->field_count = 0;
	if (query->params != NIL && mysql_stmt_bind_param(conn->stmt, binds) != 0)
		return fail_statement(conn);
	return true;
}

static bool
take_header(RemoteConn *conn, int status)
{
	conn->is_executing = false;
	if (status != 0)
		return fail_statement(conn);
	if (mysql_stmt_field_count(conn->stmt) == 0)
		return conn_fail_with(conn, CR_MALFORMED_PACKET,
							  "the server sent no result");

	/* The rows are ours to read.  Keep the library from doing so too. */
	conn->stmt->state = MYSQL_STMT_FETCH_DONE;
	conn->mysql->status = MYSQL_STATUS_READY;
	return true;
}

/* Start a query, and wait until its rows can be read with conn_read_row(). */
bool
conn_execute(RemoteConn *conn, const RemoteQuery *query)
{
	return prepare_and_bind(conn, query) && take_header(conn, mysql_stmt_execute(conn->stmt));
}

/* Start a query without waiting for it.  conn_finish_execute() must follow. */
bool
conn_send_execute(RemoteConn *conn, const RemoteQuery *query)
{
	int			status;

	if (!conn_allow_suspending(conn) || !prepare_and_bind(conn, query))
		return false;
	conn->suspended = mysql_stmt_execute_start(&status, conn->stmt);
	while (conn->suspended & MYSQL_WAIT_WRITE)
		conn->suspended = mysql_stmt_execute_cont(&status, conn->stmt, conn_await_suspended(conn));
	conn->is_executing = conn->suspended != 0;
	return conn->is_executing || take_header(conn, status);
}

bool
conn_finish_execute(RemoteConn *conn)
{
	int			status = 0;

	if (!conn->is_executing)
		return true;
	while (conn->suspended)
		conn->suspended = mysql_stmt_execute_cont(&status, conn->stmt, conn_await_suspended(conn));
	return take_header(conn, status);
}

/* Take the packet that ends the rows. */
void
conn_end_rows(RemoteConn *conn, unsigned long length)
{
	if (length == packet_error)
		conn_fail(conn, NULL);
	else if (conn->mysql->net.read_pos[0] != EOF_PACKET_MARKER)
		conn_fail_with(conn, CR_MALFORMED_PACKET, "the server sent a malformed row");
	else if (conn->killed)
		conn_fail_with(conn, ER_QUERY_INTERRUPTED, "query was interrupted");
	end_statement(conn);
}

/*
 * Get rid of the rows that are still to come.  Reading them is cheaper than a
 * KILL, which needs a login, until it has taken as long as one.
 */
void
conn_discard_rows(RemoteConn *conn)
{
	RemoteRow	row;

	if (!conn->killed)
		conn->kill_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
													conn->login_ms);
	if (!conn_finish_execute(conn))
		return;
	while (conn_read_row(conn, &row))
	{
		if (!conn_check_deadlines(conn))
		{
			conn_close(conn);
			return;
		}
	}
}

static RemoteField
describe_field(const MYSQL_FIELD *source)
{
	RemoteField field = {
		.is_unsigned = (source->flags & UNSIGNED_FLAG) != 0,
		.size = Min(source->length, PG_INT32_MAX),
		.scale = source->decimals < UNFIXED_DECIMALS ? (int) source->decimals : -1,
	};

	switch (source->type)
	{
		case MYSQL_TYPE_TINY:
			return (RemoteField) {REMOTE_INTEGER, field.is_unsigned, 1, 0};
		case MYSQL_TYPE_SHORT:
			return (RemoteField) {REMOTE_INTEGER, field.is_unsigned, 2, 0};
		case MYSQL_TYPE_INT24:
		case MYSQL_TYPE_LONG:
			return (RemoteField) {REMOTE_INTEGER, field.is_unsigned, 4, 0};
		case MYSQL_TYPE_LONGLONG:
			return (RemoteField) {REMOTE_INTEGER, field.is_unsigned, 8, 0};
		case MYSQL_TYPE_YEAR:
			return (RemoteField) {REMOTE_YEAR, true, 2, 0};
		case MYSQL_TYPE_DECIMAL:
		case MYSQL_TYPE_NEWDECIMAL:
			field.type = REMOTE_DECIMAL;
			break;
		case MYSQL_TYPE_FLOAT:
			field.type = REMOTE_FLOAT;
			break;
		case MYSQL_TYPE_DOUBLE:
			field.type = REMOTE_DOUBLE;
			break;
		case MYSQL_TYPE_DATE:
			field.type = REMOTE_DATE;
			break;
		case MYSQL_TYPE_DATETIME:
			field.type = REMOTE_DATETIME;
			break;
		case MYSQL_TYPE_TIMESTAMP:
			field.type = REMOTE_TIMESTAMP;
			break;
		case MYSQL_TYPE_TIME:
			field.type = REMOTE_TIME;
			break;
		case MYSQL_TYPE_BIT:
			field.type = REMOTE_BIT;
			break;
		case MYSQL_TYPE_JSON:
			field.type = REMOTE_JSON;
			break;
		default:
			if (source->flags & ENUM_FLAG)
				field.type = REMOTE_ENUM;
			else if (source->flags & SET_FLAG)
				field.type = REMOTE_SET;
			else if (source->charsetnr == BINARY_CHARSET)
				field.type = REMOTE_BINARY;
			else
				field.type = REMOTE_TEXT;
			break;
	}
	return field;
}

/* The types of the result that conn_execute() started */
RemoteField *
conn_describe_result(RemoteConn *conn, int *nfields)
{
	MYSQL_FIELD *source = mariadb_stmt_fetch_fields(conn->stmt);
	RemoteField *fields;

	*nfields = mysql_stmt_field_count(conn->stmt);
	fields = palloc(*nfields * sizeof(RemoteField));
	for (int i = 0; i < *nfields; i++)
	{
		fields[i] = describe_field(&source[i]);
		fields[i].not_null = (source[i].flags & NOT_NULL_FLAG) != 0;
	}
	return fields;
}

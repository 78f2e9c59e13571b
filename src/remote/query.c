/*-------------------------------------------------------------------------
 *
 * query.c
 *	  Commands and small queries in the text protocol.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

typedef struct TextQuery
{
	const char *sql;
	RemoteResult *result;
} TextQuery;

static RemoteResult *
copy_result(MYSQL_RES *source)
{
	RemoteResult *result = palloc0(sizeof(RemoteResult));
	MYSQL_ROW	values;

	if (!source)
		return result;

	result->ncolumns = mysql_num_fields(source);
	result->names = palloc(result->ncolumns * sizeof(char *));
	for (int i = 0; i < result->ncolumns; i++)
		result->names[i] = pstrdup(mysql_fetch_field_direct(source, i)->name);

	while ((values = mysql_fetch_row(source)) != NULL)
	{
		char	  **row = palloc(result->ncolumns * sizeof(char *));

		for (int i = 0; i < result->ncolumns; i++)
			row[i] = values[i] ? pstrdup(values[i]) : NULL;
		result->rows = lappend(result->rows, row);
	}
	return result;
}

/* Run the SQL and wait for it.  Pass no result if none is wanted. */
bool
conn_query(RemoteConn *conn, const char *sql, RemoteResult **result)
{
	MYSQL_RES  *source = NULL;
	bool		ok;

	active_conn = conn;
	conn->running = conn->id != 0;
	ok = mysql_real_query(conn->mysql, sql, strlen(sql)) == 0;
	if (ok && mysql_field_count(conn->mysql) > 0)
		ok = (source = mysql_store_result(conn->mysql)) != NULL;
	if (!ok)
		conn_fail(conn, NULL);
	conn_end_query(conn);

	PG_TRY();
	{
		if (ok && result)
			*result = copy_result(source);
	}
	PG_FINALLY();
	{
		mysql_free_result(source);
	}
	PG_END_TRY();
	return ok;
}

/*
 * Send a command, and leave its reply to the connection's next user.  If it
 * fails the connection is closed, then or now.
 */
void
conn_send(RemoteConn *conn, const char *sql)
{
	Assert(!conn->owes_reply);
	active_conn = conn;
	conn_limit_wait(conn);
	conn->owes_reply = mysql_send_query(conn->mysql, sql, strlen(sql)) == 0;
	conn_end_query(conn);
	if (!conn->owes_reply)
		conn_close(conn);
}

bool
conn_collect_reply(RemoteConn *conn)
{
	if (!conn->owes_reply)
		return true;

	active_conn = conn;
	conn->owes_reply = false;
	if (mysql_read_query_result(conn->mysql) == 0)
		return true;
	conn_fail(conn, NULL);
	conn_close(conn);
	return false;
}

static bool
run_text_query(RemoteConn *conn, void *arg)
{
	TextQuery  *query = arg;

	return conn_query(conn, query->sql, &query->result);
}

static RemoteResult *
query_at(RemoteSession *session, RemoteSnapshot *snapshot, const char *sql,
		 RemoteError *error)
{
	TextQuery	query = {sql, NULL};

	pool_run(session, snapshot ? snapshot_for_query(snapshot, false) : NULL,
			 run_text_query, &query, error);
	raise_deferred_interrupt();
	return query.result;
}

/* Run a query at the snapshot, or in the present if there is none. */
RemoteResult *
remote_query(RemoteSession *session, RemoteSnapshot *snapshot, const char *sql)
{
	RemoteError error;
	RemoteResult *result = query_at(session, snapshot, sql, &error);

	if (!result)
		raise_remote_error(session, &error);
	return result;
}

/* The same, but return NULL if the server refuses the query. */
RemoteResult *
remote_try_query(RemoteSession *session, RemoteSnapshot *snapshot,
				 const char *sql)
{
	RemoteError error;
	RemoteResult *result = query_at(session, snapshot, sql, &error);

	if (!result && error_is_disconnect(&error))
		raise_remote_error(session, &error);
	return result;
}

/* A row's value by column name; empty if it is NULL or there is no such column */
char *
remote_result_value(const RemoteResult *result, char **row, const char *name)
{
	for (int i = 0; i < result->ncolumns; i++)
		if (row[i] && pg_strcasecmp(result->names[i], name) == 0)
			return row[i];
	return "";
}

/*-------------------------------------------------------------------------
 *
 * query.c
 *	  Commands and small queries in the text protocol.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "private.h"

typedef struct TextQuery
{
	const char *sql;
	RemoteResult *result;
} TextQuery;

typedef struct Pipeline
{
	List	   *sqls;
	RemoteResult **results;
} Pipeline;

char		remote_no_value[] = "";

static uint64
signature_of(const MYSQL_FIELD *fields, int count)
{
	uint64		signature = 0;

	for (const MYSQL_FIELD *field = fields; field < fields + count; field++)
	{
		uint64		traits[] = {field->type, field->length, field->decimals, field->flags,
		hash_bytes((unsigned char *) field->name, strlen(field->name))};

		signature = hash_bytes_extended((unsigned char *) traits, sizeof(traits), signature);
	}
	return signature;
}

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
	result->signature = signature_of(mysql_fetch_fields(source), result->ncolumns);

	while ((values = mysql_fetch_row(source)) != NULL)
	{
		char	  **row = palloc(result->ncolumns * sizeof(char *));

		for (int i = 0; i < result->ncolumns; i++)
			row[i] = values[i] ? pstrdup(values[i]) : NULL;
		result->rows = lappend(result->rows, row);
	}
	return result;
}

static bool
send_query(RemoteConn *conn, const char *sql)
{
	active_conn = conn;
	conn->running = conn->id != 0;
	if (mysql_send_query(conn->mysql, sql, strlen(sql)) == 0)
		return true;
	conn_fail(conn, NULL);
	conn_end_query(conn);
	return false;
}

static bool
receive_result(RemoteConn *conn, RemoteResult **result)
{
	MYSQL_RES  *source = NULL;
	bool		ok;

	conn->running = conn->id != 0;
	ok = mysql_read_query_result(conn->mysql) == 0;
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

/* Run the SQL and wait for it.  Pass no result if none is wanted. */
bool
conn_query(RemoteConn *conn, const char *sql, RemoteResult **result)
{
	return send_query(conn, sql) && receive_result(conn, result);
}

/*
 * Send a command, and leave its reply to the connection's next user.  If it
 * fails the connection is closed, then or now.
 */
void
conn_send(RemoteConn *conn, const char *sql)
{
	active_conn = conn;
	conn_limit_wait(conn);
	conn->owes_reply = conn_collect_reply(conn) &&
		mysql_send_query(conn->mysql, sql, strlen(sql)) == 0;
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
	char	   *text = labelled_sql(query->sql);
	bool		ok = conn_query(conn, text, &query->result);

	pfree(text);
	return ok;
}

static bool
send_all(RemoteConn *conn, List *sqls)
{
	ListCell   *cell;

	foreach(cell, sqls)
		if (!send_query(conn, labelled_sql(lfirst(cell))))
			return false;
	return true;
}

/*
 * Fails only if the connection is lost.  Nothing is sent through a proxy, which may hang up on
 * a query that comes early, nor in a transaction, which must outlive an interrupt.
 */
static bool
run_pipeline(RemoteConn *conn, void *arg)
{
	Pipeline   *pipeline = arg;
	volatile int answered = 0;

	if (!conn->is_direct || conn->transaction)
		return true;

	PG_TRY();
	{
		if (send_all(conn, pipeline->sqls))
			for (; answered < list_length(pipeline->sqls) && conn->mysql && !deferred_interrupt; answered++)
				(void) receive_result(conn, &pipeline->results[answered]);
	}
	PG_FINALLY();
	{
		/* Its next user would take the other answers for its own. */
		if (answered < list_length(pipeline->sqls))
			conn_close(conn);
	}
	PG_END_TRY();
	return conn->mysql != NULL;
}

/* Prepared, the query takes TiDB half as long. */
static bool
run_header_query(RemoteConn *conn, void *arg)
{
	TextQuery  *query = arg;
	RemoteQuery prepared = {.sql = query->sql, .reusable = true, .has_star = true};
	RemoteResult *header;

	if (!conn->locks_when_prepared)
		return run_text_query(conn, query);

	header = palloc0(sizeof(RemoteResult));
	if (!conn_execute(conn, &prepared))
		return false;
	header->signature = signature_of(mariadb_stmt_fetch_fields(conn->stmt),
									 mysql_stmt_field_count(conn->stmt));
	conn_discard_rows(conn);
	query->result = conn->error.code == 0 ? header : NULL;
	return query->result != NULL;
}

static RemoteResult *
query_on(RemoteSession *session, Route route, ConnAction run, const char *sql, bool must_succeed)
{
	TextQuery	query = {sql, NULL};
	RemoteError error;

	pool_persist(session, route, run, &query, &error);
	raise_deferred_interrupt();
	if (!query.result && (must_succeed || error_is_disconnect(&error)))
		remote_raise(session, &error, NULL);
	return query.result;
}

Route
route_at(RemoteSnapshot *snapshot)
{
	return snapshot ? snapshot_route(snapshot, false) : (Route) {};
}

/* Run a query at the snapshot, or in the present if there is none. */
RemoteResult *
remote_query(RemoteSession *session, RemoteSnapshot *snapshot, const char *sql)
{
	return query_on(session, route_at(snapshot), run_text_query, sql, true);
}

/* The same, but return NULL if the server refuses the query. */
RemoteResult *
remote_try_query(RemoteSession *session, RemoteSnapshot *snapshot,
				 const char *sql)
{
	return query_on(session, route_at(snapshot), run_text_query, sql, false);
}

/* Either of these, for SQL that may need a default database */
RemoteResult *
remote_query_using(RemoteSession *session, RemoteSnapshot *snapshot, const char *database,
				   const char *sql, bool must_succeed)
{
	Route		route = route_at(snapshot);

	route.database = database;
	return query_on(session, route, run_text_query, sql, must_succeed);
}

RemoteResult *
remote_query_in(RemoteTransaction *transaction, const char *sql)
{
	return query_on(transaction->session, (Route) {transaction}, run_text_query, sql, true);
}

RemoteResult *
remote_try_query_in(RemoteTransaction *transaction, const char *sql)
{
	return query_on(transaction->session, (Route) {transaction}, run_text_query, sql, false);
}

/* For a query that has no rows, and is run often.  Only the result's signature is set. */
RemoteResult *
remote_try_header_in(RemoteTransaction *transaction, const char *sql)
{
	return query_on(transaction->session, (Route) {transaction}, run_header_query, sql, false);
}

/*
 * Try some short queries in one round trip.  A result is NULL if its query has failed or
 * could not be sent that way, and the caller should then ask it on its own.
 */
RemoteResult **
remote_pipeline(RemoteSession *session, RemoteSnapshot *snapshot, List *sqls)
{
	Pipeline	pipeline = {sqls, palloc0(list_length(sqls) * sizeof(RemoteResult *))};
	RemoteError error;
	bool		ok = pool_persist(session, route_at(snapshot), run_pipeline, &pipeline, &error) != NULL;

	raise_deferred_interrupt();
	if (!ok)
		remote_raise(session, &error, NULL);
	return pipeline.results;
}

/* A row's value by column name; remote_no_value if it is NULL or missing */
char *
remote_result_value(const RemoteResult *result, char **row, const char *name)
{
	for (int i = 0; i < result->ncolumns; i++)
		if (row[i] && pg_strcasecmp(result->names[i], name) == 0)
			return row[i];
	return remote_no_value;
}

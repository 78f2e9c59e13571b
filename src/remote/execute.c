/*-------------------------------------------------------------------------
 *
 * execute.c
 *	  Running a user's statement on a connection that is then thrown away.
 *
 * The server takes that connection for a stranger.  So it cannot see the deadlock
 * when the statement waits for a transaction of this backend.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"

/* How long to wait for a lock that may be our own */
#define OWN_LOCK_SECONDS "3"

static bool
has_keyword(List *tokens, const char *choices)
{
	for (int i = 0; i < list_length(tokens); i++)
		if (token_is(tokens, i, choices))
			return true;
	return false;
}

/* Does it change a table that exists?  TiDB then awaits all its users, with no limit. */
static bool
waits_for_transactions(List *tokens)
{
	if (!token_is(tokens, 0, "CREATE"))
		return token_is(tokens, 0, "ALTER DROP RENAME TRUNCATE FLASHBACK LOCK");
	return token_is(tokens, 1, "OR INDEX UNIQUE FULLTEXT SPATIAL VECTOR COLUMNAR") ||
		has_keyword(tokens, "REFERENCES");
}

static void
check_statement(List *tokens, bool holds_locks)
{
	for (int i = 0; token_is(tokens, 0, "LOAD") && i < list_length(tokens); i++)
		if (token_is(tokens, i, "LOCAL") && token_is(tokens, i + 1, "INFILE"))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("remote SQL cannot read local files"),
					errhint("Use COPY with a foreign table."));

	if (holds_locks && waits_for_transactions(tokens))
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot change remote tables' definitions while this transaction holds remote locks"),
				errdetail("The statement could wait for ever for this transaction to end."),
				errhint("Commit first."));
}

/* TiDB may retry this statement after a conflict, as it does for any other client. */
static bool
prepare_conn(RemoteConn *conn, const char *database, bool holds_locks)
{
	return (!conn->session->dialect.is_tidb || conn_query(conn, "SET tidb_retry_limit = DEFAULT", NULL)) &&
		(!holds_locks || conn_query(conn, "SET innodb_lock_wait_timeout = " OWN_LOCK_SECONDS
									", lock_wait_timeout = " OWN_LOCK_SECONDS, NULL)) &&
		(!database[0] || conn_query(conn, psprintf("USE %s", remote_quote_name(database)), NULL));
}

/* Add up the rows that it changes, and drop any that it returns. */
static bool
run_statement(RemoteConn *conn, const char *sql, uint64 *affected)
{
	bool		ok;

	active_conn = conn;
	conn->running = true;
	ok = mysql_real_query(conn->mysql, sql, strlen(sql)) == 0;
	while (ok)
	{
		if (mysql_field_count(conn->mysql) == 0)
			*affected += mysql_affected_rows(conn->mysql);
		else
		{
			MYSQL_RES  *rows = mysql_use_result(conn->mysql);

			while (rows && mysql_fetch_row(rows))
				if (INTERRUPTS_PENDING_CONDITION())
					(void) wait_for_socket(mysql_get_socket(conn->mysql), false, 0);
			ok = rows && mysql_errno(conn->mysql) == 0;
			mysql_free_result(rows);
		}
		if (!ok || !mysql_more_results(conn->mysql))
			break;
		ok = mysql_next_result(conn->mysql) == 0;
	}
	if (!ok)
		conn_fail(conn, NULL);
	conn_end_query(conn);
	return ok;
}

static void
warn_of_doubt(void *arg)
{
	append_error_detail("The statement may or may not have taken effect.");
}

/* For a statement that has been sent, and has failed or been interrupted */
[[noreturn]] static void
raise_failure(RemoteConn *conn, bool holds_locks)
{
	ErrorContextCallback context = {error_context_stack, warn_of_doubt};

	if (deferred_interrupt || !conn->mysql)
		error_context_stack = &context;
	raise_deferred_interrupt();
	remote_raise(conn->session, &conn->error,
				 holds_locks && conn->error.code == ER_LOCK_WAIT_TIMEOUT ?
				 "The lock may be this transaction's own. Commit first." : user_sql_hint(&conn->error));
}

static uint64
execute_on(RemoteConn *conn, const char *database, const char *sql, List *tokens, bool holds_locks)
{
	/* TiDB's autocommit is optimistic, and pays no heed to the lock timeout. */
	bool		begins = holds_locks && conn->session->dialect.is_tidb &&
		token_is(tokens, 0, "INSERT REPLACE UPDATE DELETE WITH");
	uint64		affected = 0;

	if (!prepare_conn(conn, database, holds_locks) ||
		(begins && !conn_query(conn, "BEGIN PESSIMISTIC", NULL)))
		remote_raise(conn->session, &conn->error, NULL);
	raise_deferred_interrupt();

	if (!run_statement(conn, labelled_sql(sql), &affected) || deferred_interrupt ||
		(begins && !conn_query(conn, "COMMIT", NULL)) || deferred_interrupt)
		raise_failure(conn, holds_locks);

	/* Its caller would take the next calls for part of that transaction. */
	if (conn->mysql->server_status & SERVER_STATUS_IN_TRANS)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("remote SQL cannot leave a transaction open"),
				errdetail("Each call has a connection of its own, and commits at once."));
	return affected;
}

/* Return the number of rows affected.  The database may be empty. */
uint64
remote_execute_alone(RemoteSession *session, const char *database, const char *sql)
{
	List	   *tokens = sql_tokens(sql);
	bool		holds_locks = pool_may_hold_locks();
	RemoteConn *conn;
	volatile uint64 affected = 0;

	/* Dumps wrap whole statements in comments that the server runs. */
	while (list_length(tokens) > 1 && ((SqlToken *) linitial(tokens))->kind == TOKEN_CODE_OPENING)
		tokens = list_delete_first(tokens);
	check_statement(tokens, holds_locks);

	conn = pool_connect(session);
	PG_TRY();
	{
		affected = execute_on(conn, database, sql, tokens, holds_locks);
	}
	PG_FINALLY();
	{
		conn_close(conn);
	}
	PG_END_TRY();
	return affected;
}

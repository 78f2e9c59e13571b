/*-------------------------------------------------------------------------
 *
 * setup.c
 *	  Learning which server a connection has reached, and pinning its settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/*
 * Every inherited setting that could change a result is pinned.  The caches of
 * correlated subqueries are off, since they would answer for 'A' what they found for 'a'.
 */
#define LAX_SQL_MODE "NO_AUTO_VALUE_ON_ZERO"
#define SQL_MODE "STRICT_ALL_TABLES," LAX_SQL_MODE
#define SESSION_SETTINGS \
	"SET NAMES utf8mb4 COLLATE utf8mb4_bin, autocommit = 1," \
	" time_zone = '+00:00', sql_select_limit = 18446744073709551615"
#define MYSQL_SETTINGS \
	", sql_mode = '" SQL_MODE "', max_execution_time = 0," \
	" transaction_isolation = 'REPEATABLE-READ'"
#define MARIADB_SETTINGS \
	", sql_mode = '" SQL_MODE ",SIMULTANEOUS_ASSIGNMENT'," \
	" max_statement_time = 0, tx_isolation = 'REPEATABLE-READ'," \
	" optimizer_switch = 'subquery_cache=off'"
#define NON_TIDB_SETTINGS \
	", sql_auto_is_null = 0, sql_safe_updates = 0, net_write_timeout = 86400"

/*
 * Only pessimistic transactions obey READ-COMMITTED.  Duplicates must be found
 * by the statement and not by COMMIT, and nothing may be retried behind our back.
 * Reordering can move an inner join into the nullable side of an outer one.
 */
#define TIDB_SETTINGS \
	", sql_mode = '" SQL_MODE "', max_execution_time = 0," \
	" transaction_isolation = 'READ-COMMITTED'," \
	" tidb_ignore_prepared_cache_close_stmt = OFF, tidb_mem_quota_apply_cache = 0," \
	" windowing_use_high_precision = ON, tidb_enable_outer_join_reorder = OFF," \
	" tidb_constraint_check_in_place = ON," \
	" tidb_constraint_check_in_place_pessimistic = ON, tidb_retry_limit = 0," \
	" allow_auto_random_explicit_insert = ON"

#define TIDB_RELEASE "-TiDB-v"

typedef enum ServerKind
{
	SERVER_MYSQL,
	SERVER_TIDB,
	SERVER_MARIADB,
} ServerKind;

/* Of a version that has been replaced we know nothing. */
static bool
tidb_is_at_least(const char *version, int least_major, int least_minor)
{
	const char *release = strstr(version, TIDB_RELEASE);
	char	   *end;
	long		major;

	if (!release)
		return false;
	major = strtol(release + strlen(TIDB_RELEASE), &end, 10);
	return major > least_major ||
		(major == least_major && *end == '.' && strtol(end + 1, NULL, 10) >= least_minor);
}

static void
note_identity(RemoteConn *conn, uint64 id, ServerKind kind, const char *version)
{
	RemoteDialect *dialect = &conn->session->dialect;

	/* A proxy that reads the protocol greets with an id of its own. */
	conn->id = id;
	conn->is_direct = (uint32) id == mysql_thread_id(conn->mysql);
	conn->locks_when_prepared = kind == SERVER_TIDB && tidb_is_at_least(version, 8, 1);

	dialect->is_tidb = kind == SERVER_TIDB;
	dialect->assigns_in_turn = kind == SERVER_MYSQL;
	dialect->quotes_defaults = kind == SERVER_MARIADB;
	dialect->lacks_load_data |= kind == SERVER_TIDB && !tidb_is_at_least(version, 7, 6);
	conn->session->knows_dialect = true;
}

/* One round trip will do for a TiDB that is what its greeting says.  If it is not, the SET fails. */
static bool
set_up_as_greeted(RemoteConn *conn)
{
	const char *version = mysql_get_server_info(conn->mysql);
	uint64		id = mysql_thread_id(conn->mysql);

	if (conn->session->needs_asking || !strstr(version, TIDB_RELEASE))
		return false;
	if (!conn_query(conn, psprintf("%s%s, autocommit = IF(VERSION() = %s AND CONNECTION_ID() = " UINT64_FORMAT ", 1, 2)",
								   SESSION_SETTINGS TIDB_SETTINGS, conn_make_mark(conn),
								   remote_quote_bytes(version, strlen(version)), id), NULL))
	{
		conn->session->needs_asking = conn->mysql != NULL;
		return false;
	}
	note_identity(conn, id, SERVER_TIDB, version);
	return true;
}

/* Proxies and operators replace the greeting.  Each server runs only its own kind of comment. */
static bool
set_up_by_asking(RemoteConn *conn, TimestampTz give_up_at)
{
	RemoteResult *result;
	char	  **row;
	ServerKind	kind;

	conn->give_up_at = give_up_at;
	if (!conn_query(conn, "SELECT CONNECTION_ID(), 0 /*T! + 1 */ /*M! + 2 */, VERSION(), "
					SERVER_NAME_SQL, &result))
		return false;
	row = result->rows != NIL ? linitial(result->rows) : NULL;
	if (!row || result->ncolumns < 3 || !row[0] || !row[1] || !row[2])
		return conn_fail_with(conn, CR_MALFORMED_PACKET,
							  "the server did not identify itself");
	kind = strcmp(row[1], "1") == 0 ? SERVER_TIDB : strcmp(row[1], "2") == 0 ? SERVER_MARIADB : SERVER_MYSQL;
	note_identity(conn, strtou64(row[0], NULL, 10), kind, row[2]);
	strlcpy(conn->mark, result->ncolumns > 3 && row[3] ? row[3] : "", sizeof(conn->mark));

	conn->give_up_at = give_up_at;
	if (kind == SERVER_TIDB)
		return conn_assign(conn, psprintf("%s%s", SESSION_SETTINGS TIDB_SETTINGS, conn_make_mark(conn)));
	return conn_assign(conn, kind == SERVER_MARIADB ? SESSION_SETTINGS MARIADB_SETTINGS NON_TIDB_SETTINGS :
					   SESSION_SETTINGS MYSQL_SETTINGS NON_TIDB_SETTINGS);
}

/* Learn who is at the other end, and make its behaviour predictable. */
bool
conn_set_up(RemoteConn *conn)
{
	TimestampTz give_up_at = conn->give_up_at;
	bool		ok = set_up_as_greeted(conn);

	if (!ok && conn->mysql && !deferred_interrupt)
		ok = set_up_by_asking(conn, give_up_at);
	return ok && conn_give_way(conn, give_up_at);
}

static bool
relax_mode(RemoteConn *conn, void *arg)
{
	conn->is_lax = conn->may_be_lax = true;
	return conn_query(conn, "SET sql_mode = '" LAX_SQL_MODE "'", NULL);
}

/* Until remote_end_lax(), which must follow even an error, bad values only draw warnings. */
void
remote_begin_lax(RemoteTransaction *transaction)
{
	RemoteError error;

	if (!pool_run(transaction->session, (Route) {transaction}, relax_mode, NULL, &error))
		remote_raise(transaction->session, &error, NULL);
	raise_deferred_interrupt();
}

/* This raises no error.  The connection's next user does the work. */
void
remote_end_lax(RemoteTransaction *transaction)
{
	if (transaction->conn)
		transaction->conn->may_be_lax = false;
}

bool
conn_restore_mode(RemoteConn *conn)
{
	if (conn->is_lax && !conn->may_be_lax)
		conn->is_lax = !conn_query(conn, "SET sql_mode = '" SQL_MODE "'", NULL);
	return !conn->is_lax || conn->may_be_lax;
}

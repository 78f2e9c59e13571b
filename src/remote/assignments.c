/*-------------------------------------------------------------------------
 *
 * assignments.c
 *	  Making a connection's settings on a server that forbids some of them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* No result depends on these: they tune, label, limit, or move an error up from COMMIT. */
static bool
is_dispensable(const char *assignment)
{
	static const char *const prefixes[] = {
		"allow_auto_random_explicit_insert", "max_execution_time", "net_write_timeout",
		"tidb_constraint_check_in_place", "tidb_ignore_prepared_cache_close_stmt", "tidb_retry_limit",
		"tidb_session_alias",
	};

	for (size_t i = 0; i < lengthof(prefixes); i++)
		if (strncmp(assignment, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

/* Run a SET of many variables.  One refusal undoes it all, so then each is set on its own. */
bool
conn_assign(RemoteConn *conn, const char *settings)
{
	TimestampTz give_up_at = conn->give_up_at;
	const char *start = settings + strlen("SET ");
	bool		in_quotes = false;

	if (conn_query(conn, settings, NULL))
		return true;

	for (const char *end = start; conn->mysql && !deferred_interrupt; end++)
	{
		in_quotes ^= *end == '\'';
		if (*end != '\0' && (*end != ',' || in_quotes))
			continue;

		start += strspn(start, " ");
		conn->give_up_at = give_up_at;
		if (!conn_query(conn, psprintf("SET %.*s", (int) (end - start), start), NULL) && !is_dispensable(start))
			return false;
		if (*end == '\0')
			return conn->mysql != NULL;
		start = end + 1;
	}
	return false;
}

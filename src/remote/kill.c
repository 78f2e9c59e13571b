/*-------------------------------------------------------------------------
 *
 * kill.c
 *	  Stopping a connection's query from another, and nobody else's.
 *
 * A connection's id is not enough.  Behind a load balancer the same number may be a
 * stranger's on another node, and TiProxy moves a session to a new id.  So on TiDB each
 * connection carries a random alias, and is looked up by that.  Elsewhere its mark is the
 * server's own name, which the second connection must have reached too.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/builtins.h"

#define ALIAS_PREFIX "tidb_fdw_"

/* Return an assignment, with its comma, that gives a TiDB connection a new mark. */
const char *
conn_make_mark(RemoteConn *conn)
{
	char		bits[16];
	char		digits[2 * sizeof(bits) + 1] = "";

	conn->mark[0] = '\0';
	if (!pg_strong_random(bits, sizeof(bits)))
		return "";
	hex_encode(bits, sizeof(bits), digits);
	snprintf(conn->mark, sizeof(conn->mark), ALIAS_PREFIX "%s", digits);
	return psprintf(", tidb_session_alias = '%s'", conn->mark);
}

/* The first value of the answer, or NULL.  All of it must come by the connection's deadline. */
static char *
ask(RemoteConn *killer, const char *sql)
{
	TimestampTz deadline = killer->give_up_at;
	RemoteResult *result;
	bool		ok = killer->mysql && conn_query(killer, sql, &result);

	killer->give_up_at = deadline;
	return ok && result->rows != NIL ? ((char **) linitial(result->rows))[0] : NULL;
}

static bool
send_kill(RemoteConn *killer, const char *scope, uint64 id)
{
	char		sql[64];

	snprintf(sql, sizeof(sql), "KILL %sQUERY " UINT64_FORMAT, scope, id);
	return id != 0 && conn_query(killer, sql, NULL);
}

/* Its id, or 0 if it is idle: killing an idle transaction can crash TiDB 8.5.3. */
static char *
find_by_alias(RemoteConn *killer, const char *table, const char *alias, const char *condition)
{
	char		sql[CONN_MARK_SIZE + 256];

	snprintf(sql, sizeof(sql),
			 "SELECT IF(command = 'Sleep', 0, id) FROM information_schema.%s WHERE session_alias = '%s'%s",
			 table, alias, condition);
	return ask(killer, sql);
}

/* Return false unless the server has taken a KILL for the victim. */
bool
conn_stop_other(RemoteConn *killer, const RemoteConn *victim)
{
	char	   *found;

	if (victim->mark[0] == '\0')
		return false;
	if (!victim->session->dialect.is_tidb)
	{
		found = ask(killer, "SELECT " SERVER_NAME_SQL);
		return found && strcmp(found, victim->mark) == 0 && send_kill(killer, "", victim->id);
	}

	if ((found = find_by_alias(killer, "processlist", victim->mark, "")) != NULL)
		return send_kill(killer, "TIDB ", strtou64(found, NULL, 10));

	/* Without global kill, this node would take the id for one of its own. */
	found = find_by_alias(killer, "cluster_processlist", victim->mark,
						  " AND id NOT IN (SELECT id FROM information_schema.processlist)");
	return found && send_kill(killer, "", strtou64(found, NULL, 10));
}

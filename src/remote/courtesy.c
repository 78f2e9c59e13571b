/*-------------------------------------------------------------------------
 *
 * courtesy.c
 *	  What keeps our queries apart from the server's other clients'.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "private.h"
#include "storage/proc.h"

/*
 * The SQL, after a comment that names this backend.  It comes first because logs cut
 * long statements short, and never changes, so that the server's caches still match.
 */
char *
labelled_sql(const char *sql)
{
	const PGPROC *leader = MyProc->lockGroupLeader;
	char	   *label = leader && leader != MyProc ?
		psprintf("/* tidb_fdw pid=%d worker=%d */ ", leader->pid, MyProcPid) :
		psprintf("/* tidb_fdw pid=%d */ ", MyProcPid);
	Size		start = strlen(label);
	Size		size = strlen(sql) + 1;

	label = repalloc(label, start + size);
	memcpy(label + start, sql, size);
	return label;
}

/* An interrupt must not leave the connection half set up. */
static void
warn_of_refusal(const RemoteConn *conn, const char *option)
{
	HOLD_INTERRUPTS();
	ereport(WARNING,
			errcode(ERRCODE_WARNING),
			errmsg("option \"%s\" of server \"%s\" has no effect", option, conn->session->options.server_name),
			conn->session->dialect.is_tidb ?
			errdetail("The server refused it: %s", remote_to_message(conn->error.message)) :
			errdetail("The server is not TiDB."),
			errhint("Drop the option, or have the remote user allowed to use it."));
	RESUME_INTERRUPTS();
}

/* A refusal costs only the option.  Workers leave it to their leader to say so. */
static bool
try_option(RemoteConn *conn, const char *option, const char *sql, TimestampTz give_up_at, bool *has_warned)
{
	if (conn->session->dialect.is_tidb)
	{
		conn->give_up_at = give_up_at;
		if (conn_query(conn, sql, NULL))
			return true;
		if (!conn->mysql || deferred_interrupt || conn->error.code == ER_UNKNOWN_RESOURCE_GROUP)
			return false;
	}
	if (!*has_warned && !IsParallelWorker())
		warn_of_refusal(conn, option);
	*has_warned = true;
	conn->error.code = 0;
	return true;
}

/* Apply the options resource_group and replica_read. */
bool
conn_give_way(RemoteConn *conn, TimestampTz give_up_at)
{
	RemoteSession *session = conn->session;
	const char *group = session->options.resource_group;
	const char *replicas = session->options.replica_read;

	if (group &&
		!try_option(conn, "resource_group", psprintf("SET RESOURCE GROUP %s", remote_quote_name(group)),
					give_up_at, &session->lacks_resource_group))
		return false;
	return !replicas ||
		try_option(conn, "replica_read",
				   psprintf("SET tidb_replica_read = %s", remote_quote_text(replicas, strlen(replicas))),
				   give_up_at, &session->lacks_replica_read);
}

/*-------------------------------------------------------------------------
 *
 * nodes.c
 *	  Choosing among the hosts of a server, and connecting to one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "private.h"
#include "utils/timestamp.h"

/* For so long, a host that has failed is the last resort. */
#define SHUN_MS 30000

/* A connection that only adds speed does not wait longer for a host while there are others. */
#define SPREAD_TIMEOUT_MS 1000

void
conn_shun_host(RemoteConn *conn)
{
	conn->host->failed_at = GetCurrentTimestamp();
}

static bool
is_shunned(const RemoteHost *host)
{
	return host->failed_at != 0 && !TimestampDifferenceExceeds(host->failed_at, GetCurrentTimestamp(), SHUN_MS);
}

static int
count_connections(RemoteSession *session, const RemoteHost *host)
{
	int			count = 0;
	dlist_iter	iter;

	dlist_foreach(iter, &session->conns)
	{
		RemoteConn *conn = dlist_container(RemoteConn, node, iter.cur);

		count += conn->mysql && conn->host == host;
	}
	return count;
}

/* The position of the best host not yet tried.  Each worker counts from another. */
static int
choose_host(RemoteSession *session, const Bitmapset *tried, bool spread)
{
	List	   *hosts = session->options.hosts;
	int			first = IsParallelWorker() ? ParallelWorkerNumber + 1 : session->next_host;
	int			best = -1;
	int			least = PG_INT32_MAX;

	for (int i = 0; i < list_length(hosts); i++)
	{
		int			position = (first + i) % list_length(hosts);
		RemoteHost *host = list_nth(hosts, position);
		int			burden = is_shunned(host) ? PG_INT32_MAX - 1 : spread ? count_connections(session, host) : 0;

		if (!bms_is_member(position, tried) && burden < least)
		{
			best = position;
			least = burden;
		}
	}
	return best;
}

static bool
try_host(RemoteConn *conn, int64 timeout_ms)
{
	TimestampTz deadline = timeout_ms > 0 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms) : 0;

	conn->id = 0;
	conn->give_up_at = deadline;
	if (conn_login(conn) && conn_set_up(conn) && !deferred_interrupt)
		return true;

	conn_close(conn);
	raise_deferred_interrupt();
	conn_shun_host(conn);

	/* Unlike a connection that broke, this is not worth a quick second try. */
	if (conn->error.code == CR_SERVER_LOST && deadline && GetCurrentTimestamp() >= deadline)
		conn->error.code = CR_CONN_HOST_ERROR;
	return false;
}

/*
 * Connect to the first host that answers, starting with the last that did, or to spread
 * with the one that has the fewest connections.  If none does, return NULL and the error.
 */
RemoteConn *
session_connect(RemoteSession *session, bool spread, RemoteError *error)
{
	const RemoteOptions *options = &session->options;
	int64		timeout_ms = options->connect_timeout * INT64CONST(1000);
	RemoteConn *conn = MemoryContextAllocZero(session->context, sizeof(RemoteConn));
	Bitmapset  *tried = NULL;
	int			position;

	conn->session = session;
	dlist_init(&conn->statements);
	dlist_push_tail(&session->conns, &conn->node);

	while ((position = choose_host(session, tried, spread)) >= 0)
	{
		bool		is_last;

		tried = bms_add_member(tried, position);
		is_last = bms_num_members(tried) == list_length(options->hosts);
		conn->host = list_nth(options->hosts, position);
		if (try_host(conn, spread && !is_last ? SPREAD_TIMEOUT_MS : timeout_ms))
		{
			conn->host->failed_at = 0;
			if (!spread)
				session->next_host = position;
			return conn;
		}
	}
	*error = conn->error;
	error->login_host = conn->host;
	return NULL;
}

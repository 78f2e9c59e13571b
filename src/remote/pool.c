/*-------------------------------------------------------------------------
 *
 * pool.c
 *	  The connections of each user mapping, and the choice among them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/* After a helper has got no connection, none asks for so long. */
#define REFUSAL_MS 5000

#define IDLE_DEATH_MS 1000

static List *sessions;

static void
invalidate_sessions(Datum arg, int cacheid, uint32 hash)
{
	ListCell   *cell;

	foreach(cell, sessions)
	{
		RemoteSession *session = lfirst(cell);

		if (hash == 0 || hash == (cacheid == FOREIGNSERVEROID ?
								  session->server_hash : session->mapping_hash))
			session->outdated = true;
	}
}

void
pool_init(void)
{
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, invalidate_sessions, 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, invalidate_sessions, 0);
}

List *
pool_sessions(void)
{
	return sessions;
}

static void
close_session(RemoteSession *session)
{
	dlist_iter	iter;

	dlist_foreach(iter, &session->conns)
	{
		RemoteConn *conn = dlist_container(RemoteConn, node, iter.cur);

		if (conn->running && !conn->killed && !conn->committing)
			conn_kill_query(conn);
		conn_close(conn);
	}
}

void
pool_close_all(void)
{
	ListCell   *cell;

	foreach(cell, sessions)
		close_session(lfirst(cell));
}

/* Only between transactions can nobody be pointing at a session. */
void
pool_end_transaction(void)
{
	ListCell   *cell;

	foreach(cell, sessions)
	{
		RemoteSession *session = lfirst(cell);

		session->committed_at = session->last_committer = InvalidCommandId;
		if (!session->outdated)
			continue;
		sessions = foreach_delete_current(sessions, cell);
		close_session(session);
		MemoryContextDelete(session->context);
	}
}

static RemoteSession *
make_session(UserMapping *mapping, RemoteOptionsReader read_options)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "tidb_fdw session",
												  ALLOCSET_SMALL_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	RemoteSession *session = palloc0(sizeof(RemoteSession));

	session->mapping = mapping->umid;
	session->context = context;
	session->committed_at = session->last_committer = InvalidCommandId;
	session->server_hash = GetSysCacheHashValue1(FOREIGNSERVEROID,
												 ObjectIdGetDatum(mapping->serverid));
	session->mapping_hash = GetSysCacheHashValue1(USERMAPPINGOID,
												  ObjectIdGetDatum(mapping->umid));
	dlist_init(&session->conns);
	cleanup_at_exit();
	monitor_name_waits();
	read_options(mapping, &session->options);

	MemoryContextSwitchTo(TopMemoryContext);
	sessions = lappend(sessions, session);
	MemoryContextSetParent(context, TopMemoryContext);
	MemoryContextSwitchTo(old);
	return session;
}

/* Keep other roles from borrowing the identity of PostgreSQL's own process. */
static void
check_credentials(const RemoteOptions *options, Oid userid)
{
	ListCell   *cell;

	if (!options->password_required || superuser_arg(userid))
		return;

	if (options->password[0] == '\0')
		ereport(ERROR,
				errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("password is required for server \"%s\"",
					   options->server_name),
				errdetail("Non-superusers must provide a password in the user mapping."),
				errhint("A superuser can lift this with the mapping's option \"password_required\"."));

	foreach(cell, options->hosts)
		if (remote_host_is_socket((RemoteHost *) lfirst(cell)))
			ereport(ERROR,
					errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
					errmsg("only superusers can reach server \"%s\" through a socket",
						   options->server_name),
					errdetail("The server could accept the operating system's user in place of the password."),
					errhint("A superuser can lift this with the mapping's option \"password_required\"."));
}

/* The mapping's session, valid until the transaction ends.  Does not connect. */
RemoteSession *
remote_session(UserMapping *mapping, RemoteOptionsReader read_options)
{
	RemoteSession *found = NULL;
	ListCell   *cell;

	/* New options must wait for what was begun under the old ones. */
	foreach(cell, sessions)
	{
		RemoteSession *session = lfirst(cell);

		if (session->mapping == mapping->umid &&
			(!session->outdated || session->nsnapshots > 0 || session->transaction))
			found = session;
	}
	if (!found)
		found = make_session(mapping, read_options);

	check_credentials(&found->options, mapping->userid);
	return found;
}

/* A new connection, whatever their number */
RemoteConn *
pool_connect(RemoteSession *session)
{
	Retry		retry = {};
	RemoteError error;
	RemoteConn *conn;

	while (!(conn = session_connect(session, false, &error)))
		if (!retry_after(&retry, &error, false))
			remote_raise(session, &error, NULL);
	return conn;
}

/*
 * What it takes to make a connection ready for a snapshot, cheapest first.  An
 * idle connection at another snapshot may be all that protects it from garbage
 * collection, so it is left alone while new ones can be had.
 */
typedef enum Readiness
{
	READY,
	NEEDS_SNAPSHOT,
	NEEDS_LOGIN,
	NEEDS_OTHER_SNAPSHOT,
	NEEDS_SPILL,
	UNUSABLE,
} Readiness;

static Readiness
readiness(const RemoteConn *conn, const RemoteSnapshot *snapshot)
{
	if (conn->transaction)
		return UNUSABLE;
	if (conn->stream)
		return NEEDS_SPILL;
	if (conn->snapshot == snapshot)
		return READY;
	return conn->snapshot ? NEEDS_OTHER_SNAPSHOT : NEEDS_SNAPSHOT;
}

typedef struct Survey
{
	RemoteConn *best;			/* for the snapshot; NULL if none is usable */
	Readiness	readiness;
	int			helpers;		/* connections that these are reading */
	int			others;
} Survey;

static Survey
survey_conns(RemoteSession *session, RemoteSnapshot *snapshot)
{
	Survey		survey = {NULL, UNUSABLE};
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &session->conns)
	{
		RemoteConn *conn = dlist_container(RemoteConn, node, iter.cur);

		if (!conn->mysql)
		{
			dlist_delete(&conn->node);
			pfree(conn);
			continue;
		}
		if (conn->stream && conn->stream->is_helper)
			survey.helpers++;
		else
			survey.others++;
		if (readiness(conn, snapshot) < survey.readiness)
		{
			survey.best = conn;
			survey.readiness = readiness(conn, snapshot);
		}
	}
	return survey;
}

/* The best connection for the snapshot, which may be new or still busy; or NULL and the error */
static RemoteConn *
choose_conn(RemoteSession *session, RemoteSnapshot *snapshot, bool *is_new, RemoteError *error)
{
	Survey		survey = survey_conns(session, snapshot);
	RemoteConn *conn;

	if (survey.best && (survey.readiness < NEEDS_LOGIN || survey.others >= MAX_CONNECTIONS))
		return survey.best;
	conn = session_connect(session, false, error);
	*is_new = conn != NULL;
	return conn || !error_is_crowding(error) ? conn : survey.best;
}

/* Have a connection idle for one more helper of a scan with that many streams, if it may have one. */
bool
pool_reserve(RemoteSnapshot *snapshot, bool at_snapshot, int streams)
{
	RemoteSession *session = snapshot->session;
	Survey		survey = survey_conns(session, at_snapshot ? snapshot : NULL);
	int			most_helpers = Max(MAX_CONNECTIONS, streams - 1);
	RemoteError error;

	if (survey.helpers >= most_helpers)
		return false;
	if (survey.readiness < NEEDS_LOGIN)
		return true;
	if (survey.helpers + survey.others >= MAX_CONNECTIONS + most_helpers ||
		(session->refused_at && !TimestampDifferenceExceeds(session->refused_at, GetCurrentTimestamp(), REFUSAL_MS)))
		return false;
	if (session_connect(session, true, &error))
		return true;
	session->refused_at = GetCurrentTimestamp();
	return false;
}

/*
 * Give a parallel worker a connection.  While none can be had it keeps trying, but returns
 * false as soon as the scan can do without it.
 */
bool
remote_connect_worker(RemoteSession *session, bool (*is_needed) (void *arg), void *arg)
{
	Retry		retry = {};
	RemoteError error;

	while (!survey_conns(session, NULL).best && !session_connect(session, true, &error))
	{
		if (!is_needed(arg))
			return false;
		if (!retry_after(&retry, &error, true))
			remote_raise(session, &error, NULL);
	}
	return true;
}

static RemoteConn *
claim_transaction_conn(RemoteTransaction *transaction)
{
	if (transaction->command_level != 0)
		transaction_settle(transaction);
	if (!transaction->conn)
		raise_transaction_lost(transaction->session);
	return transaction->conn;
}

/*
 * Run the action on a connection for the route.  Return the connection, or NULL
 * and the error.  The caller must then raise any deferred interrupt.
 */
RemoteConn *
pool_try(RemoteSession *session, Route route, ConnAction action, void *arg,
		 RemoteError *error)
{
	for (;;)
	{
		bool		is_new = false;
		RemoteConn *conn = route.transaction ? claim_transaction_conn(route.transaction) :
			choose_conn(session, route.snapshot, &is_new, error);
		bool		may_retry = !is_new && !route.transaction;
		TimestampTz start;

		if (!conn)
			return NULL;
		if (conn->stream)
		{
			stream_spill(conn->stream);
			continue;
		}

		start = conn->started_at = GetCurrentTimestamp();
		if (conn_collect_reply(conn) && conn_use_snapshot(conn, route.snapshot) &&
			conn_finish_rollback(conn) && conn_restore_mode(conn) && !deferred_interrupt &&
			(route.database ? conn_run_in_database(conn, route.database, action, arg) :
			 action(conn, arg)))
			return conn;

		/* A connection that died while idle fails at once: take another. */
		may_retry &= !conn->mysql && !deferred_interrupt &&
			!TimestampDifferenceExceeds(start, GetCurrentTimestamp(), IDLE_DEATH_MS + conn->login_ms);
		conn_examine_failure(conn);
		*error = conn->error;
		if (!may_retry)
			return NULL;
	}
}

/* The same, but raise the error if no connection can be had. */
RemoteConn *
pool_run(RemoteSession *session, Route route, ConnAction action, void *arg,
		 RemoteError *error)
{
	RemoteConn *conn = pool_try(session, route, action, arg, error);

	if (!conn && error->login_host)
		remote_raise(session, error, NULL);
	return conn;
}

/* As pool_run(), and outlast faults.  The action must do no harm if repeated. */
RemoteConn *
pool_persist(RemoteSession *session, Route route, ConnAction action, void *arg,
			 RemoteError *error)
{
	Retry		retry = {};
	RemoteConn *conn;

	while (!(conn = pool_try(session, route, action, arg, error)) && !route.transaction &&
		   retry_after(&retry, error, route.snapshot != NULL))
		continue;
	if (!conn && error->login_host)
		remote_raise(session, error, NULL);
	return conn;
}

static bool
may_hold_locks(const RemoteConn *conn)
{
	const RemoteSession *session = conn->session;

	if (!conn->transaction)
		return conn->stream && !session->dialect.is_tidb;

	/* Where snapshots are shared, a transaction that has not written is unused. */
	return conn->transaction != session->transaction || remote_has_writes(session) ||
		!session->dialect.shares_snapshots;
}

/* On rows or on tables, and in any session: two servers may be one cluster. */
bool
pool_may_hold_locks(void)
{
	ListCell   *cell;
	dlist_iter	iter;

	foreach(cell, sessions)
		dlist_foreach(iter, &((RemoteSession *) lfirst(cell))->conns)
			if (may_hold_locks(dlist_container(RemoteConn, node, iter.cur)))
				return true;
	return false;
}

RemoteDialect *
remote_dialect(RemoteSession *session)
{
	if (!session->knows_dialect)
		pool_connect(session);
	return &session->dialect;
}

/* Can parallel workers be expected to read what the leader reads? */
bool
remote_allows_workers(RemoteSession *session)
{
	return !session->options.use_snapshots || remote_dialect(session)->is_tidb;
}

/* Are its snapshots TiDB's timestamps, at which the definitions of tables stand still too? */
bool
remote_uses_timestamps(RemoteSession *session)
{
	return session->options.use_snapshots && remote_dialect(session)->is_tidb;
}

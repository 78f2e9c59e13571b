/*-------------------------------------------------------------------------
 *
 * transaction.c
 *	  Remote transactions, and their savepoints.
 *
 * A session has at most one that commits and rolls back with PostgreSQL's.  Others
 * stand apart: they hold a snapshot, or a chunk of a load.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "private.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

/* A statement that may have rows buffered for the transaction, or in flight */
typedef struct Writer
{
	SettleCallback settle;
	void	   *arg;
	CommandId	command;
	int			level;
} Writer;

static dlist_head transactions = DLIST_STATIC_INIT(transactions);

/* TiDB's optimistic transactions read their first snapshot, and so do their writes. */
static const char *const tidb_begins[][3] = {
	[BEGIN_SNAPSHOT] = {"BEGIN OPTIMISTIC"},
	[BEGIN_LOCKING] = {"BEGIN PESSIMISTIC"},
	[BEGIN_LOCKING_ONE_SNAPSHOT] = {"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
	"BEGIN PESSIMISTIC"},
};

static bool
run_begin(RemoteConn *conn, void *arg)
{
	BeginKind	kind = *(BeginKind *) arg;

	if (!conn->session->dialect.is_tidb)
		return conn_query(conn, kind == BEGIN_SNAPSHOT ?
						  "START TRANSACTION WITH CONSISTENT SNAPSHOT" : "START TRANSACTION", NULL);
	for (const char *const *sql = tidb_begins[kind]; *sql; sql++)
		if (!conn_query(conn, *sql, NULL))
			return false;
	return true;
}

/* A server that will not tell the timestamp leaves it 0. */
static bool
run_repeatable_begin(RemoteConn *conn, void *tso)
{
	BeginKind	kind = BEGIN_SNAPSHOT;

	return run_begin(conn, &kind) &&
		(!conn->session->dialect.is_tidb || conn_read_timestamp(conn, START_TIMESTAMP_QUERY, "ts", tso) ||
		 conn->mysql != NULL);
}

static RemoteTransaction *
begin_with(RemoteSession *session, ConnAction begin, void *arg, int level)
{
	RemoteError error;
	RemoteTransaction *transaction;
	RemoteConn *conn = pool_persist(session, (Route) {}, begin, arg, &error);

	if (!conn)
		remote_raise(session, &error, NULL);
	if (deferred_interrupt)
		conn_close(conn);
	raise_deferred_interrupt();

	transaction = MemoryContextAllocZero(TopMemoryContext, sizeof(RemoteTransaction));
	transaction->session = session;
	transaction->conn = conn;
	transaction->level = level;
	transaction->first_write = InvalidCommandId;
	conn->transaction = transaction;
	dlist_push_tail(&transactions, &transaction->node);
	return transaction;
}

RemoteTransaction *
transaction_begin(RemoteSession *session, BeginKind kind, int level)
{
	return begin_with(session, run_begin, &kind, level);
}

/* Roll the transaction back, unless it has committed, and free it. */
void
transaction_end(RemoteTransaction *transaction)
{
	HOLD_INTERRUPTS();
	if (transaction->conn && transaction->conn->stream)
		stream_break(transaction->conn->stream);
	if (transaction->conn && transaction->command_level != 0)
		conn_limit_wait(transaction->conn);
	transaction_abandon_command(transaction);
	if (transaction->conn)
	{
		transaction->conn->transaction = NULL;
		if (!proc_exit_inprogress)
			conn_send(transaction->conn, "ROLLBACK");
	}
	RESUME_INTERRUPTS();

	if (transaction->session->transaction == transaction)
		transaction->session->transaction = NULL;
	dlist_delete(&transaction->node);
	list_free(transaction->savepoints);
	list_free_deep(transaction->writers);
	list_free_deep(transaction->written);
	pfree(transaction);
}

static void
begin_repeatable_read(RemoteSession *session)
{
	uint64		tso = 0;

	/* The snapshot outlives any savepoint. */
	session->transaction = begin_with(session, run_repeatable_begin, &tso, 1);
	session->transaction->start_tso = tso;
}

/* The transaction that ends with PostgreSQL's, begun if need be */
RemoteTransaction *
transaction_of_session(RemoteSession *session)
{
	if (session->transaction)
		return session->transaction;

	/* A snapshot taken from here on shows what earlier statements committed. */
	if (session->committed_at < GetCurrentCommandId(false))
		session->committed_at = InvalidCommandId;

	/* Without tidb_snapshot, only its first snapshot can serve several queries. */
	if (IsolationUsesXactSnapshot())
		begin_repeatable_read(session);
	else
		session->transaction =
			transaction_begin(session,
							  session_shares_snapshots(session) ? BEGIN_LOCKING :
							  BEGIN_LOCKING_ONE_SNAPSHOT, GetCurrentTransactionNestLevel());
	return session->transaction;
}

/* Locks count as writes. */
bool
remote_has_writes(const RemoteSession *session)
{
	return session->transaction && session->transaction->first_write != InvalidCommandId;
}

/*
 * Must an UPDATE lock the rows that it reads?  An optimistic transaction finds
 * at COMMIT whether they have changed.
 */
bool
remote_needs_row_locks(RemoteSession *session)
{
	return !IsolationUsesXactSnapshot() || !remote_dialect(session)->is_tidb;
}

/* The session's transaction, made ready at the current nesting level, and with what the reader must see */
RemoteTransaction *
transaction_for_locks(RemoteSession *session, CommandId reader)
{
	int			level = GetCurrentTransactionNestLevel();
	CommandId	command = GetCurrentCommandId(true);
	RemoteTransaction *transaction;
	MemoryContext old;

	check_not_committed_apart(session, command);
	transaction = transaction_of_session(session);
	transactions_settle_before(session, reader);

	if (level > (transaction->savepoints != NIL ? llast_int(transaction->savepoints) :
				 transaction->level))
	{
		/* A rollback to it must not take the rows of an outer statement along. */
		transactions_settle_before(session, command);
		remote_execute(transaction,
					   psprintf("SAVEPOINT s%d", list_length(transaction->savepoints) + 1));
		old = MemoryContextSwitchTo(TopMemoryContext);
		transaction->savepoints = lappend_int(transaction->savepoints, level);
		MemoryContextSwitchTo(old);
	}
	transaction->first_write = Min(transaction->first_write, command);
	return transaction;
}

/* The same, for a write */
RemoteTransaction *
remote_transaction(RemoteSession *session)
{
	return transaction_for_locks(session, GetCurrentCommandId(true));
}

void
remote_add_writer(RemoteTransaction *transaction, CommandId command, SettleCallback settle, void *arg)
{
	MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);
	Writer	   *writer = palloc(sizeof(Writer));

	*writer = (Writer) {settle, arg, command, GetCurrentTransactionNestLevel()};
	transaction->writers = lappend(transaction->writers, writer);
	MemoryContextSwitchTo(old);
}

/* Forget the writer with that argument, and all from that level on. */
static void
remove_writers(RemoteTransaction *transaction, void *arg, int level)
{
	ListCell   *cell;

	foreach(cell, transaction->writers)
	{
		Writer	   *writer = lfirst(cell);

		if (writer->arg == arg || writer->level >= level)
		{
			transaction->writers = foreach_delete_current(transaction->writers, cell);
			pfree(writer);
		}
	}
}

void
remote_remove_writer(RemoteTransaction *transaction, void *arg)
{
	remove_writers(transaction, arg, INT_MAX);
}

/* Have the command in flight awaited by whoever sent it. */
void
transaction_settle(RemoteTransaction *transaction)
{
	ListCell   *cell;

	foreach(cell, transaction->writers)
		((Writer *) lfirst(cell))->settle(((Writer *) lfirst(cell))->arg, false);
	if (transaction->command_level != 0)
		elog(ERROR, "a remote command is still in flight");
}

/* Have all rows written that a local table would show to the command. */
void
transactions_settle_before(RemoteSession *session, CommandId command)
{
	List	   *due = NIL;
	dlist_iter	iter;
	ListCell   *cell;

	/* Copies, since a writer that commits its chunk ends that transaction. */
	dlist_foreach(iter, &transactions)
	{
		RemoteTransaction *transaction = dlist_container(RemoteTransaction, node, iter.cur);

		foreach(cell, transaction->writers)
			if (transaction->session == session && ((Writer *) lfirst(cell))->command < command)
				due = lappend(due, memcpy(palloc(sizeof(Writer)), lfirst(cell), sizeof(Writer)));
	}
	foreach(cell, due)
		((Writer *) lfirst(cell))->settle(((Writer *) lfirst(cell))->arg, true);
	list_free_deep(due);
}

/* Do the ROLLBACK TO that an abort, which must not wait, has left owing. */
bool
conn_finish_rollback(RemoteConn *conn)
{
	char		sql[64];

	if (!conn->transaction || conn->transaction->rollback_to == 0)
		return true;

	snprintf(sql, sizeof(sql), "ROLLBACK TO SAVEPOINT s%d", conn->transaction->rollback_to);
	conn->transaction->rollback_to = 0;
	if (conn_query(conn, sql, NULL))
		return true;

	/* After a deadlock, say, the server has rolled all of it back. */
	return conn_fail_with(conn, CR_SERVER_LOST, "the remote transaction has been rolled back");
}

/* A savepoint's name is its place in the list, so it needs no RELEASE. */
static void
end_level(RemoteTransaction *transaction, int level, bool is_commit)
{
	int			count = list_length(transaction->savepoints);
	int			level_below = count > 1 ? list_nth_int(transaction->savepoints, count - 2) :
		transaction->level;

	if (!is_commit)
	{
		remove_writers(transaction, NULL, level);
		if (transaction->command_level >= level)
			transaction_abandon_command(transaction);
	}
	if (count == 0 || llast_int(transaction->savepoints) < level)
		return;

	if (!is_commit)
		transaction->rollback_to = count;
	if (is_commit && level_below < level - 1)
		llast_int(transaction->savepoints) = level - 1;
	else
		transaction->savepoints = list_delete_last(transaction->savepoints);
}

void
transactions_end_level(int level, bool is_commit)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &transactions)
	{
		RemoteTransaction *transaction = dlist_container(RemoteTransaction, node, iter.cur);

		if (transaction->level < level)
			end_level(transaction, level, is_commit);
		else if (is_commit)
			transaction->level = level - 1;
		else
			transaction_end(transaction);
	}
}

void
raise_transaction_lost(const RemoteSession *session)
{
	ereport(ERROR,
			errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the transaction on server \"%s\"", session->options.server_name),
			errdetail("Its snapshot is gone, and anything that it wrote has been rolled back."),
			errhint("Start a new transaction."));
}

static List *
written_transactions(void)
{
	List	   *written = NIL;
	dlist_iter	iter;

	dlist_foreach(iter, &transactions)
	{
		RemoteTransaction *transaction = dlist_container(RemoteTransaction, node, iter.cur);

		if (transaction->first_write != InvalidCommandId)
			written = lappend(written, transaction);
	}
	return written;
}

static bool
do_nothing(RemoteConn *conn, void *arg)
{
	return true;
}

static void
name_committed_servers(void *arg)
{
	ListCell   *cell;

	foreach(cell, *(List **) arg)
		append_error_detail(psprintf("The writes to server \"%s\" have been committed.",
									 (char *) lfirst(cell)));
}

static void
commit(RemoteTransaction *transaction)
{
	RemoteSession *session = transaction->session;
	RemoteError error;
	CommitResult result;

	remote_send_commit(transaction);
	result = remote_wait_commit(transaction, &error);

	remote_drop_interrupt();
	if (result == COMMIT_FAILED)
		remote_raise(session, &error,
					 remote_failure(&error) == FAILURE_TRANSACTION_TOO_LARGE ?
					 COMMIT_ROWS_HINT : NULL);
	if (result == COMMIT_IN_DOUBT)
		ereport(ERROR,
				errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
				errmsg("lost connection to server \"%s\" during COMMIT", session->options.server_name),
				errdetail("The transaction's writes there may or may not have been committed."),
				errhint("Look at the remote tables before running it again."));
}

void
transactions_commit(void)
{
	List	   *written = written_transactions();
	List	   *committed = NIL;
	ErrorContextCallback context = {error_context_stack, name_committed_servers, &committed};
	RemoteError error;
	ListCell   *cell;

	/* Commit none if one is already known to be lost. */
	foreach(cell, written)
	{
		RemoteTransaction *transaction = lfirst(cell);

		if (!pool_run(transaction->session, (Route) {transaction}, do_nothing, NULL, &error))
			remote_raise(transaction->session, &error, NULL);
		if (conn_has_hung_up(transaction->conn))
			raise_transaction_lost(transaction->session);
	}

	error_context_stack = &context;
	foreach(cell, written)
	{
		commit(lfirst(cell));
		committed = lappend(committed, ((RemoteTransaction *) lfirst(cell))->session->options.server_name);
	}
	error_context_stack = context.previous;

	foreach(cell, written)
		((RemoteTransaction *) lfirst(cell))->is_committed = true;
}

/* PostgreSQL's own commit comes last, and can still fail. */
void
transactions_warn_of_commits(void)
{
	dlist_iter	iter;

	dlist_foreach(iter, &transactions)
	{
		RemoteTransaction *transaction = dlist_container(RemoteTransaction, node, iter.cur);

		if (transaction->is_committed)
			ereport(WARNING,
					errcode(ERRCODE_WARNING),
					errmsg("rollback does not undo the writes to server \"%s\"",
						   transaction->session->options.server_name),
					errdetail("They were committed before the local transaction failed."));
	}
}

void
transactions_refuse_prepare(void)
{
	if (written_transactions() != NIL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has written to tidb_fdw foreign tables"),
				errdetail("TiDB cannot prepare a transaction."));
}

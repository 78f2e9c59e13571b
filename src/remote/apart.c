/*-------------------------------------------------------------------------
 *
 * apart.c
 *	  Transactions that commit apart from PostgreSQL's, and what may not be mixed with them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "private.h"

/* Call before a statement commits anything on its own. */
void
remote_allow_commits(RemoteSession *session)
{
	CommandId	command = GetCurrentCommandId(true);

	if (remote_has_writes(session))
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot commit in chunks after other writes to server \"%s\" in the same transaction",
					   session->options.server_name),
				errdetail("Those writes, or row locks, must last until the transaction ends."),
				errhint("Commit first, or set tidb_fdw.commit_rows to 0."));
	session->committed_at = Min(session->committed_at, command);
	session->last_committer = command;
}

/* DDL would wait for ever on a transaction of our own that has read the table. */
void
remote_allow_ddl(RemoteSession *session)
{
	remote_allow_commits(session);
	if (session->transaction && !session->dialect.shares_snapshots)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot truncate for good while a transaction is open on server \"%s\"",
					   session->options.server_name),
				errhint("Commit first, or set tidb_fdw.commit_rows to 0."));
}

/* A chunk that met these locks would wait for its own statement. */
void
check_may_lock_rows(const RemoteSession *session, CommandId command)
{
	if (session->last_committer == command)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot lock rows on server \"%s\" in a statement that commits in chunks",
					   session->options.server_name),
				errhint("Leave out FOR UPDATE, or set tidb_fdw.commit_rows to 0."));
}

/* A transaction's snapshot cannot show what it has since committed in chunks. */
void
check_not_committed_apart(const RemoteSession *session, CommandId command)
{
	if (session->committed_at < command && session->transaction && IsolationUsesXactSnapshot())
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot use the snapshot of server \"%s\" after committing in chunks",
					   session->options.server_name),
				errdetail("The snapshot is older than the transaction's own writes."),
				errhint("Commit first, or use READ COMMITTED."));
}

/* A transaction that its caller commits.  An abort of this level ends it too. */
RemoteTransaction *
remote_begin_apart(RemoteSession *session, bool optimistic)
{
	return transaction_begin(session, optimistic ? BEGIN_SNAPSHOT : BEGIN_LOCKING,
							 GetCurrentTransactionNestLevel());
}

void
remote_end_apart(RemoteTransaction *transaction)
{
	transaction_end(transaction);
}

/*-------------------------------------------------------------------------
 *
 * command.c
 *	  Statements that write, sent without waiting for their answer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "private.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

typedef struct Command
{
	const char *sql;
	const StringInfoData *file;
} Command;

/*
 * LOAD DATA LOCAL has the server name a file for the client to send.  These
 * callbacks ignore the name, and know of nothing but conn->file.
 *
 * After waiting for a lock TiDB starts the statement over, and asks once more.  By
 * then the rows may be gone, so it gets none, and the statement counts as having loaded none.
 */
static int
open_file(void **state, const char *name, void *arg)
{
	RemoteConn *conn = *state = arg;

	conn->has_asked_again = conn->file == NULL;
	return !conn->is_loading;
}

static int
read_file(void *state, char *buffer, unsigned int size)
{
	RemoteConn *conn = state;

	if (!conn->file)
		return 0;
	size = Min(size, (unsigned int) (conn->file->len - conn->file_position));
	memcpy(buffer, conn->file->data + conn->file_position, size);
	conn->file_position += size;
	return size;
}

static void
close_file(void *state)
{
	if (state)
		((RemoteConn *) state)->file = NULL;
}

static int
describe_file_error(void *state, char *message, unsigned int size)
{
	strlcpy(message, "the server asked for a local file", size);
	return CR_MALFORMED_PACKET;
}

void
conn_guard_files(RemoteConn *conn)
{
	unsigned int enable = 1;

	mysql_set_local_infile_handler(conn->mysql, open_file, read_file, close_file,
								   describe_file_error, conn);
	mysql_options(conn->mysql, MYSQL_OPT_LOCAL_INFILE, &enable);
}

/* Let the suspended call go on, once the socket is ready or has been shut. */
static void
resume_reply(RemoteConn *conn)
{
	my_bool		failed;

	conn->suspended = mysql_read_query_result_cont(&failed, conn->mysql, conn_await_suspended(conn));
	conn->reply = conn->suspended ? REPLY_UNREAD : failed ? REPLY_FAILED : REPLY_OK;
}

/*
 * libmariadb sends the file and awaits the outcome in one call.  Its
 * non-blocking form lets us leave in between.
 */
static void
send_file(RemoteConn *conn, const StringInfoData *file)
{
	my_bool		failed;

	conn->file = file;
	conn->file_position = 0;
	conn->suspended = mysql_read_query_result_start(&failed, conn->mysql);
	conn->reply = conn->suspended ? REPLY_UNREAD : failed ? REPLY_FAILED : REPLY_OK;
	while (conn->suspended && conn->file)
		resume_reply(conn);
	conn->file = NULL;
}

static bool
send_command(RemoteConn *conn, void *arg)
{
	Command    *command = arg;

	if (command->file && !conn_allow_suspending(conn))
		return false;

	active_conn = conn;
	conn->running = true;
	conn->reply = REPLY_UNREAD;
	conn->is_loading = command->file != NULL;
	conn->has_asked_again = false;
	if (mysql_send_query(conn->mysql, command->sql, strlen(command->sql)) != 0)
		return conn_fail(conn, NULL);
	conn->transaction->command_level = GetCurrentTransactionNestLevel();
	if (command->file)
		send_file(conn, command->file);
	return true;
}

static bool
receive_reply(RemoteConn *conn)
{
	bool		ok;

	active_conn = conn;
	conn->transaction->command_level = 0;
	while (conn->suspended)
		resume_reply(conn);
	ok = conn->reply == REPLY_UNREAD ? mysql_read_query_result(conn->mysql) == 0 :
		conn->reply == REPLY_OK;
	conn->is_loading = false;

	if (!ok)
		conn_fail(conn, NULL);
	else if (mysql_field_count(conn->mysql) > 0)
		ok = conn_fail_with(conn, CR_MALFORMED_PACKET, "the server answered a write with rows");
	conn_end_query(conn);
	return ok;
}

/*
 * TiDB frees a failed statement's locks in the background, and with them any that bear
 * the same timestamp.  An INSERT under READ COMMITTED keeps the last timestamp, so it
 * could lose its own locks, and COMMIT would fail.  A locking read takes a new one.
 */
static bool
send_write(RemoteConn *conn, void *command)
{
	if (conn->transaction->has_failure && conn->session->dialect.is_tidb &&
		!conn_query(conn, "SELECT 1 FOR UPDATE", NULL))
		return false;
	conn->transaction->has_failure = false;
	return !deferred_interrupt && send_command(conn, command);
}

/* Send a statement, and the file if it is LOAD DATA.  remote_wait() must follow. */
void
remote_send(RemoteTransaction *transaction, const char *sql, const StringInfoData *file)
{
	char	   *text = labelled_sql(sql);
	Command		command = {text, file};
	RemoteError error;

	if (!pool_run(transaction->session, (Route) {transaction}, send_write, &command, &error))
		remote_raise(transaction->session, &error, NULL);
	pfree(text);
	raise_deferred_interrupt();
}

/* A number in such text as "Rows matched: 5  Changed: 2  Warnings: 0" */
static uint64
reported_rows(MYSQL *mysql, const char *label)
{
	const char *info = mysql_info(mysql);
	const char *found = info ? strstr(info, label) : NULL;

	return found ? strtou64(found + strlen(label), NULL, 10) : mysql_affected_rows(mysql);
}

/* Wait for the statement's outcome.  Return false if it is an error. */
bool
remote_wait(RemoteTransaction *transaction, RemoteOutcome *outcome)
{
	RemoteConn *conn = transaction->conn;
	bool		ok;

	if (!conn)
		raise_transaction_lost(transaction->session);
	ok = receive_reply(conn);
	raise_deferred_interrupt();

	if (ok)
		*outcome = (RemoteOutcome)
	{
		conn->has_asked_again ? 0 : mysql_affected_rows(conn->mysql), reported_rows(conn->mysql, "Rows matched:"),
			reported_rows(conn->mysql, "Records:"), mysql_insert_id(conn->mysql), mysql_warning_count(conn->mysql)
	};
	else
		outcome->error = conn->error;
	return ok;
}

RemoteOutcome
remote_execute(RemoteTransaction *transaction, const char *sql)
{
	RemoteOutcome outcome;

	remote_send(transaction, sql, NULL);
	if (!remote_wait(transaction, &outcome))
		remote_raise(transaction->session, &outcome.error,
					 remote_failure(&outcome.error) == FAILURE_TRANSACTION_TOO_LARGE ?
					 COMMIT_ROWS_HINT : NULL);
	return outcome;
}

/* Stop the statement in flight, if any, for an abort. */
void
transaction_abandon_command(RemoteTransaction *transaction)
{
	RemoteConn *conn = transaction->conn;

	if (conn && transaction->command_level != 0 && !proc_exit_inprogress)
	{
		if (conn->committing)
			conn_limit_wait(conn);
		else if (!conn->killed)
			conn->kill_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), conn->login_ms);
		receive_reply(conn);
	}
	transaction->command_level = 0;
}

/* Has the peer closed an idle connection?  Nothing else makes it readable. */
bool
conn_has_hung_up(RemoteConn *conn)
{
	char		byte;

	if (recv(mysql_get_socket(conn->mysql), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
		(errno == EAGAIN || errno == EINTR))
		return false;
	conn_close(conn);
	return true;
}

static bool
send_commit(RemoteConn *conn, void *arg)
{
	Command		command = {"COMMIT"};

	/* Before it is sent, a loss leaves no doubt. */
	if (conn_has_hung_up(conn))
		return conn_fail_with(conn, CR_SERVER_LOST, "the connection was closed before COMMIT");
	conn->committing = true;
	return send_command(conn, &command);
}

/* If this raises an error, nothing has been committed. */
void
remote_send_commit(RemoteTransaction *transaction)
{
	RemoteError error;

	if (!pool_run(transaction->session, (Route) {transaction}, send_commit, NULL, &error))
		remote_raise(transaction->session, &error, NULL);
}

/*
 * This raises no error, so that the caller can first record the result.  It
 * must then call remote_check_interrupts(), unless it is handling an error.
 */
CommitResult
remote_wait_commit(RemoteTransaction *transaction, RemoteError *error)
{
	RemoteConn *conn = transaction->conn;

	if (!conn || wait_was_cut_short())
		return COMMIT_IN_DOUBT;
	if (!INTERRUPTS_CAN_BE_PROCESSED())
		conn->give_up_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), COMMIT_PATIENCE_MS);

	if (!receive_reply(conn))
	{
		*error = conn->error;
		return error_is_disconnect(error) ? COMMIT_IN_DOUBT : COMMIT_FAILED;
	}
	conn->transaction = NULL;
	transaction->conn = NULL;
	return COMMIT_DONE;
}

void
remote_check_interrupts(void)
{
	raise_deferred_interrupt();
	CHECK_FOR_INTERRUPTS();
}

/* For when how a COMMIT ended matters more than the interrupt that came during it */
void
remote_drop_interrupt(void)
{
	deferred_interrupt = NULL;
}

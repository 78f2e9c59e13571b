/*-------------------------------------------------------------------------
 *
 * wait.c
 *	  Waiting for the server, and stopping its query on an interrupt.
 *
 * libmariadb calls wait_for_socket() whenever it would block.  An error must not
 * jump out through the library, so an interrupt is caught here, the remote query
 * is killed, and the error is raised once the library has returned.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <poll.h>
#include <sys/socket.h>

#include "miscadmin.h"
#include "private.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* The least time that a server gets to obey a KILL, or to answer after one */
#define MIN_PATIENCE_MS 80

/*
 * The query itself may be what makes the server slow, and a KILL that is given up
 * leaves it running.  So a server that lets us log in gets much longer for the rest.
 */
#define KILL_LOGINS 6
#define MIN_KILL_LOGIN_MS 160
#define KILL_MS 1000

/*
 * TiDB 8.5.3 can crash if a KILL arrives just after a statement has ended, in a
 * transaction that has written (pingcap/tidb#63956).  So there a statement is killed
 * only once it has run twice as long as any before it, within these bounds.
 */
#define MIN_AGE_TO_KILL_MS 150
#define MAX_AGE_TO_KILL_MS 2000

/*
 * TiDB writes 16 kB at a time, and waking for each costs both sides more than
 * decoding it does.  So a long result is awaited in batches, or for a moment.
 */
#define WAITS_BEFORE_BATCHING 8
#define BATCH_BYTES (256 * 1024)
#define BATCH_MS 2

/* The connection on which libmariadb is being called */
RemoteConn *active_conn;

ErrorData  *deferred_interrupt;

static bool in_interrupt;

/* Stop waiting once a server this far away should long have answered. */
void
conn_limit_wait(RemoteConn *conn)
{
	conn->give_up_at =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
									Max(MIN_PATIENCE_MS, 2 * conn->login_ms));
}

static TimestampTz
earliest_kill(const RemoteConn *conn)
{
	if (!conn->transaction || conn->transaction->level == 0 || !conn->session->dialect.is_tidb)
		return 0;
	return TimestampTzPlusMilliseconds(conn->started_at,
									   Min(Max(2 * conn->transaction->longest_ms, MIN_AGE_TO_KILL_MS), MAX_AGE_TO_KILL_MS));
}

static bool
has_answer(RemoteConn *conn)
{
	char		byte;

	return recv(mysql_get_socket(conn->mysql), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

/* Ask the server, over a second connection, to stop this one's query. */
void
conn_kill_query(RemoteConn *conn)
{
	RemoteConn	killer = {.session = conn->session, .host = conn->host};
	TimestampTz deadline;
	bool		answered;

	/* One that is likely to end by itself is waited for, or left behind. */
	if (GetCurrentTimestamp() < earliest_kill(conn))
	{
		conn->kill_at = earliest_kill(conn);
		if (deferred_interrupt && !conn->give_up_at)
			conn_limit_wait(conn);
		return;
	}

	conn->killed = true;
	conn->kill_at = conn->give_up_at = 0;

	deadline = killer.give_up_at =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), Max(MIN_KILL_LOGIN_MS, KILL_LOGINS * conn->login_ms));

	HOLD_INTERRUPTS();
	answered = conn_login(&killer);
	if (answered && !(conn->transaction && !conn->stream && has_answer(conn)))
	{
		deadline = killer.give_up_at = TimestampTzPlusMilliseconds(deadline, KILL_MS);
		answered = conn_stop_other(&killer, conn);
	}
	conn_close(&killer);
	RESUME_INTERRUPTS();

	/* After an unanswered KILL, which may yet arrive, no query is safe here. */
	active_conn = conn;
	if (!answered && GetCurrentTimestamp() >= deadline)
		conn->give_up_at = deadline;
	else if (!conn->transaction || deferred_interrupt || !INTERRUPTS_CAN_BE_PROCESSED())
		conn_limit_wait(conn);
}

/* Kill the query if that is due.  Return false if it is time to give up. */
bool
conn_check_deadlines(RemoteConn *conn)
{
	if (conn->kill_at && GetCurrentTimestamp() >= conn->kill_at)
		conn_kill_query(conn);
	return !conn->give_up_at || GetCurrentTimestamp() < conn->give_up_at;
}

/* Note that the server has finished answering. */
void
conn_end_query(RemoteConn *conn)
{
	if (conn->transaction && conn->running)
		conn->transaction->longest_ms = Max(conn->transaction->longest_ms,
											TimestampDifferenceMilliseconds(conn->started_at, GetCurrentTimestamp()));
	conn->running = false;
	conn->is_executing = false;
	conn->row_waits = 0;
	conn->committing = false;
	conn->killed = false;
	conn->kill_at = 0;
	conn->give_up_at = 0;
}

static void
defer_interrupts(void)
{
	MemoryContext context = CurrentMemoryContext;

	in_interrupt = true;
	PG_TRY();
	{
		/* The error gets its context when it is raised for good. */
		if (!ProcDiePending)
			error_context_stack = NULL;
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopTransactionContext);
		deferred_interrupt = CopyErrorData();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	in_interrupt = false;
}

/* Has a FATAL error left libmariadb in the middle of a call? */
bool
wait_was_cut_short(void)
{
	return in_interrupt;
}

void
raise_deferred_interrupt(void)
{
	ErrorData  *error = deferred_interrupt;

	if (error)
	{
		deferred_interrupt = NULL;
		ThrowErrorData(error);
	}
}

/* Count a wait for rows, and tell whether they are many. */
bool
conn_is_flowing(RemoteConn *conn)
{
	return conn->stream && !conn->is_executing && ++conn->row_waits > WAITS_BEFORE_BATCHING;
}

/* Not on the latch, which a leader's workers set for every few rows */
void
wait_for_batch(const pgsocket *sockets, int count)
{
	struct pollfd polled[MAX_STREAMS];
	int			bytes = BATCH_BYTES;

	for (int i = 0; i < count; i++)
	{
		polled[i] = (struct pollfd) {sockets[i], POLLIN};
		setsockopt(sockets[i], SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof(bytes));
	}
	pgstat_report_wait_start(monitor_wait_event(WAIT_RECEIVE));
	(void) poll(polled, count, BATCH_MS);
	pgstat_report_wait_end();

	bytes = 1;
	for (int i = 0; i < count; i++)
		setsockopt(sockets[i], SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof(bytes));
}

/* Give libmariadb the stack that it needs to leave a call and come back to it. */
bool
conn_allow_suspending(RemoteConn *conn)
{
	if (!conn->has_own_stack && mysql_options(conn->mysql, MYSQL_OPT_NONBLOCK, NULL) != 0)
		return conn_fail_with(conn, CR_OUT_OF_MEMORY, "out of memory");
	conn->has_own_stack = true;
	return true;
}

/* Wait until the socket is ready or has been shut.  Return the status to resume the call with. */
int
conn_await_suspended(RemoteConn *conn)
{
	active_conn = conn;
	if (!wait_for_socket(mysql_get_socket(conn->mysql), !(conn->suspended & MYSQL_WAIT_WRITE), 0))
		shutdown(mysql_get_socket(conn->mysql), SHUT_RDWR);
	return conn->suspended & ~MYSQL_WAIT_TIMEOUT;
}

/*
 * Return 1 when the socket is ready, or 0 to make libmariadb give the
 * connection up.  The connection's deadlines replace the library's timeout,
 * whose unit differs from caller to caller.
 */
int
wait_for_socket(my_socket sock, my_bool is_read, int timeout)
{
	RemoteConn *conn = active_conn;
	int			ready = is_read ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
	WaitKind	kind = conn->id == 0 ? WAIT_CONNECT : conn->committing ? WAIT_COMMIT :
		is_read ? WAIT_RECEIVE : WAIT_SEND;

	if (conn_is_flowing(conn))
		wait_for_batch(&sock, 1);

	for (;;)
	{
		TimestampTz deadline;
		long		wait_ms = -1;
		int			events;

		if (INTERRUPTS_PENDING_CONDITION() && !deferred_interrupt &&
			INTERRUPTS_CAN_BE_PROCESSED())
		{
			defer_interrupts();
			if (deferred_interrupt && conn->committing)
				conn->give_up_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
															   COMMIT_PATIENCE_MS);
			else if (deferred_interrupt && !conn->running)
				conn->give_up_at = GetCurrentTimestamp();
			else if (deferred_interrupt)
				conn_kill_query(conn);
		}
		if (!conn_check_deadlines(conn))
		{
			errno = ETIMEDOUT;
			return 0;
		}

		deadline = conn->kill_at && (!conn->give_up_at || conn->kill_at < conn->give_up_at) ? conn->kill_at :
			conn->give_up_at;
		if (deadline)
			wait_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
													  deadline);
		events = WaitLatchOrSocket(MyLatch,
								   ready | WL_LATCH_SET | WL_EXIT_ON_PM_DEATH |
								   (deadline ? WL_TIMEOUT : 0),
								   sock, wait_ms, monitor_wait_event(kind));
		if (events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if (events & ready)
			return 1;
	}
}

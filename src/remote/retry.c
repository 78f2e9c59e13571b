/*-------------------------------------------------------------------------
 *
 * retry.c
 *	  Which failures are worth another try, how soon and how often.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

/* Few, since the query may be what brings each server down */
#define MAX_RETRIES 5

#define FIRST_PAUSE_MS 20
#define LONGEST_PAUSE_MS 1000

static int	retry_timeout_ms = 60000;

void
retry_init(void)
{
	DefineCustomIntVariable("tidb_fdw.retry_timeout",
							"Sets how long a read that has met a fault keeps trying to go on.",
							"0 turns retries off.",
							&retry_timeout_ms, retry_timeout_ms, 0, PG_INT32_MAX, PGC_USERSET, GUC_UNIT_MS,
							NULL, NULL, NULL);
}

/* TiDB's words for a PD, TiKV or TiFlash that is busy, moving or out of reach */
static bool
is_cluster_fault(const RemoteError *error)
{
	static const unsigned int codes[] = {8027, 9001, 9002, 9003, 9004, 9005, 9010, 9011, 9012, 9013};

	for (size_t i = 0; i < lengthof(codes); i++)
		if (error->code == codes[i])
			return true;
	return false;
}

static bool
is_network_fault(const RemoteError *error)
{
	switch (error->code)
	{
		case CR_CONNECTION_ERROR:
		case CR_CONN_HOST_ERROR:
		case CR_UNKNOWN_HOST:
		case CR_SERVER_GONE_ERROR:
		case CR_SERVER_LOST:
		case CR_SERVER_LOST_EXTENDED:
		case CR_SSL_CONNECTION_ERROR:
		case CR_ERR_NET_READ:
		case CR_ERR_NET_WRITE:
		case ER_CONNECTION_KILLED:
		case ER_SERVER_SHUTDOWN:
		case ER_NET_READ_ERROR:
		case ER_NET_READ_INTERRUPTED:
			return true;
		default:
			return false;
	}
}

/* Was a login refused for the number of connections? */
bool
error_is_crowding(const RemoteError *error)
{
	const char *before_tls = "cannot be verified: ";
	const char *quoted = error->login_host ? strstr(error->message, before_tls) : NULL;

	/* libmariadb only quotes an error that comes before TLS has begun. */
	unsigned long code = quoted ? strtoul(quoted + strlen(before_tls), NULL, 10) : error->code;

	return error->login_host &&
		(code == ER_CON_COUNT_ERROR || code == ER_TOO_MANY_USER_CONNECTIONS || code == ER_USER_LIMIT_REACHED);
}

/* Call when a query has failed, so that its next try goes elsewhere if that may help. */
void
conn_examine_failure(RemoteConn *conn)
{
	if (conn->transaction || deferred_interrupt)
		return;

	/* A TiDB that shuts down says the same as after KILL QUERY, but then hangs up. */
	if (conn->mysql && conn->error.code == ER_QUERY_INTERRUPTED)
		(void) conn_query(conn, "DO 0", NULL);
	if (is_cluster_fault(&conn->error))
	{
		conn_shun_host(conn);
		conn_close(conn);
	}
}

static void
pause_until(TimestampTz end)
{
	long		remaining;

	while ((remaining = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, remaining,
						 monitor_wait_event(WAIT_RETRY));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Only work that is under way waits for a server: before that, the cause is as likely a wrong option. */
static bool
is_passing(const RemoteError *error, bool is_under_way)
{
	if (error->login_host && !is_under_way)
		return error->code == CR_SERVER_LOST || error->code == CR_SERVER_GONE_ERROR;

	/* A proxy with no TiDB behind it has only the catch-all code. */
	return is_network_fault(error) || is_cluster_fault(error) || error_is_crowding(error) ||
		(error->login_host && error->code == ER_UNKNOWN_ERROR);
}

/* Pause and return true if the work should be tried again. */
bool
retry_after(Retry *retry, const RemoteError *error, bool is_under_way)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz deadline;
	int			pause_ms;

	raise_deferred_interrupt();
	if (!INTERRUPTS_CAN_BE_PROCESSED())
		return false;
	if (retry->since == 0)
		retry->since = now;
	deadline = TimestampTzPlusMilliseconds(retry->since, retry_timeout_ms);

	if (!is_passing(error, is_under_way) || now >= deadline)
		return false;
	if (!(error->login_host && is_under_way) && ++retry->failures > MAX_RETRIES)
		return false;

	pause_ms = retry->pauses == 0 ? 0 : Min(FIRST_PAUSE_MS << Min(retry->pauses - 1, 10), LONGEST_PAUSE_MS);
	retry->pauses++;
	pause_until(Min(TimestampTzPlusMilliseconds(now, pause_ms), deadline));
	return true;
}

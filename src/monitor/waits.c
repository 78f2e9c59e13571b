/*-------------------------------------------------------------------------
 *
 * waits.c
 *	  The wait events that pg_stat_activity shows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "compat.h"
#include "monitor.h"
#include "utils/wait_event.h"

static const char *const names[] = {
	[WAIT_CONNECT] = "TidbConnect",
	[WAIT_RECEIVE] = "TidbReceive",
	[WAIT_SEND] = "TidbSend",
	[WAIT_COMMIT] = "TidbCommit",
	[WAIT_RETRY] = "TidbRetry",
	[WAIT_THROTTLE] = "TidbThrottle",
};

static uint32 events[lengthof(names)];

/* The first call can raise an error, so it cannot be left to a wait. */
void
monitor_name_waits(void)
{
	for (size_t i = 0; i < lengthof(names); i++)
		if (events[i] == 0)
			events[i] = WaitEventExtensionNew(names[i]);
}

uint32
monitor_wait_event(WaitKind kind)
{
	return events[kind] != 0 ? events[kind] : PG_WAIT_EXTENSION;
}

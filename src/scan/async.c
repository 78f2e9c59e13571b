/*-------------------------------------------------------------------------
 *
 * async.c
 *	  Running the scans below an Append side by side.
 *
 * Each is one query.  Those that would exceed their table's number of streams wait for
 * their turn, so that no result has to be spilled to make room.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/execAsync.h"
#include "private.h"
#include "utils/memutils.h"

static TidbScan *
scan_of(AsyncRequest *request)
{
	return ((ForeignScanState *) request->requestee)->fdw_state;
}

static void
send_query(TidbScan *scan)
{
	MemoryContext old = MemoryContextSwitchTo(scan->node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

	send_scan_query(scan);
	MemoryContextSwitchTo(old);
}

static void
produce_row(AsyncRequest *request, bool may_wait)
{
	TidbScan   *scan = scan_of(request);
	TupleTableSlot *slot;

	scan->must_not_wait = !may_wait;
	scan->would_wait = false;
	slot = request->requestee->ExecProcNodeReal(request->requestee);
	if (scan->would_wait)
		ExecAsyncRequestPending(request);
	else
		ExecAsyncRequestDone(request, slot);
}

/* This also serves for when the socket has become ready. */
void
tidbForeignAsyncRequest(AsyncRequest *request)
{
	TidbScan   *scan = scan_of(request);

	if (!scan->started && !scan->is_sent && remote_stream_has_room(scan->stream, scan->table->streams))
		send_query(scan);
	if (scan->started || scan->is_sent)
		produce_row(request, false);
	else
		ExecAsyncRequestPending(request);
}

/* Will the Append come back here if this scan gives it nothing to wait for? */
static bool
others_are_running(AppendState *append)
{
	return !bms_is_empty(append->as_needrequest) || GetNumRegisteredWaitEvents(append->as_eventset) > 1;
}

void
tidbForeignAsyncConfigureWait(AsyncRequest *request)
{
	TidbScan   *scan = scan_of(request);
	AppendState *append = (AppendState *) request->requestor;
	bool		is_ready;

	if (!scan->started && !scan->is_sent)
	{
		if (others_are_running(append) && !remote_stream_has_room(scan->stream, scan->table->streams))
			return;
		send_query(scan);
	}

	/* Another query may have spilled the result, and then no socket announces it. */
	while (request->callback_pending)
	{
		is_ready = remote_stream_is_ready(scan->stream);
		if (!is_ready && remote_stream_watch_socket(scan->stream, append->as_eventset, request))
			return;
		request->callback_pending = false;
		produce_row(request, !is_ready);
	}
	ExecAsyncResponse(request);
	if (request->requestee->instrument)
		InstrUpdateTupleCount(request->requestee->instrument, TupIsNull(request->result) ? 0 : 1);
}

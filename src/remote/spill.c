/*-------------------------------------------------------------------------
 *
 * spill.c
 *	  Setting the rest of a result aside.
 *
 * A connection carries one result at a time.  When another query must have it,
 * the rest of the result is spilled to a tuplestore, unknown to its reader.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"

bool
stream_next_spilled_row(RemoteStream *stream, RemoteRow *row)
{
	MemoryContext old = MemoryContextSwitchTo(stream->context);
	bool		found;
	bool		isnull;
	bytea	   *packet;

	/* A copy, since the store may go to disk while this row is in use. */
	found = tuplestore_gettupleslot(stream->spill, true, true, stream->spill_slot);
	MemoryContextSwitchTo(old);
	if (!found)
		return false;

	packet = DatumGetByteaPP(slot_getattr(stream->spill_slot, 1, &isnull));
	row->data = (uint8 *) VARDATA_ANY(packet);
	row->end = row->data + VARSIZE_ANY_EXHDR(packet);
	return true;
}

static void
begin_spill(RemoteStream *stream)
{
	MemoryContext old = MemoryContextSwitchTo(stream->context);
	ResourceOwner owner = CurrentResourceOwner;

	if (!stream->spill_slot)
	{
		TupleDesc	desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "packet", BYTEAOID, -1, 0);
		stream->spill_slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	}

	/* The file must outlive the statement that happens to cause the spill. */
	CurrentResourceOwner = stream->owner;
	stream->spill = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(old);
}

/* Free the stream's connection by storing the rows that are still to come. */
void
stream_spill(RemoteStream *stream)
{
	RemoteConn *conn = stream->conn;
	RemoteRow	row;

	stream_read_header(stream);
	if (!stream->conn)
		return;
	if (!stream->spill)
		begin_spill(stream);

	PG_TRY();
	{
		while (conn_read_row(conn, &row))
		{
			text	   *packet = cstring_to_text_with_len((const char *) row.data,
														  row.end - row.data);
			Datum		value = PointerGetDatum(packet);
			bool		isnull = false;

			raise_deferred_interrupt();
			CHECK_FOR_INTERRUPTS();
			tuplestore_putvalues(stream->spill,
								 stream->spill_slot->tts_tupleDescriptor,
								 &value, &isnull);
			pfree(packet);
		}
	}
	PG_CATCH();
	{
		/* A row is lost, and this stream's reader may survive the error. */
		HOLD_INTERRUPTS();
		conn_discard_rows(conn);
		RESUME_INTERRUPTS();
		conn_fail_with(conn, ER_QUERY_INTERRUPTED,
					   "query was interrupted by the failure of another statement");
		stream_detach(stream);
		PG_RE_THROW();
	}
	PG_END_TRY();
	conn_examine_failure(conn);
	stream_detach(stream);
	raise_deferred_interrupt();
}

void
stream_forget_spill(RemoteStream *stream)
{
	if (!stream->spill)
		return;
	ExecClearTuple(stream->spill_slot);
	tuplestore_end(stream->spill);
	stream->spill = NULL;
}

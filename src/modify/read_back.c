/*-------------------------------------------------------------------------
 *
 * read_back.c
 *	  A row as the server has it, for RETURNING, check options and triggers.
 *
 * TiDB has no RETURNING, so the row is written at once and then read by its key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

static List *
returned_attnums(const Writer *writer)
{
	Bitmapset  *used = NULL;
	ListCell   *cell;

	/* Other tables' columns come from the plan, under a special varno. */
	foreach(cell, pull_var_clause((Node *) writer->target->ri_returningList, PVC_RECURSE_PLACEHOLDERS))
		if (!IS_SPECIAL_VARNO(lfirst_node(Var, cell)->varno))
			used = bms_add_member(used, lfirst_node(Var, cell)->varattno - FirstLowInvalidHeapAttributeNumber);
	return scan_attnums(writer->target->ri_RelationDesc, used);
}

static List *
wanted_attnums(const Writer *writer)
{
	if (!writer->target->ri_TrigDesc && writer->target->ri_WithCheckOptions == NIL)
		return returned_attnums(writer);
	return scan_attnums(writer->target->ri_RelationDesc,
						bms_make_singleton(0 - FirstLowInvalidHeapAttributeNumber));
}

static WrittenColumn *
written_column(const Writer *writer, const RemoteColumn *remote)
{
	ListCell   *cell;

	foreach(cell, writer->columns)
		if (((WrittenColumn *) lfirst(cell))->remote == remote)
			return lfirst(cell);
	return NULL;
}

/* Is the slot's value sure to be the one that was stored? */
static bool
is_stored_as_sent(Writer *writer, TupleTableSlot *slot, int attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, attnum - 1);
	const RemoteColumn *remote = require_remote_column(writer->table, writer->description, attnum);
	const WrittenColumn *column = written_column(writer, remote);
	bool		is_null = slot_attisnull(slot, attnum);

	if (is_null)
		return !remote->is_generated && !remote->field.not_null &&
			(!remote->has_default || (column && !column->null_is_default));
	if (!column || !type_is_as_imported(&remote->field, attribute->atttypid, attribute->atttypmod))
		return false;

	/* CHAR loses trailing spaces, BINARY gains zeros, and SET is put in order. */
	if (strncmp(remote->declaration, "char(", strlen("char(")) == 0)
	{
		text	   *value = DatumGetTextPP(slot->tts_values[attnum - 1]);

		return VARSIZE_ANY_EXHDR(value) == 0 || VARDATA_ANY(value)[VARSIZE_ANY_EXHDR(value) - 1] != ' ';
	}
	return strncmp(remote->declaration, "binary(", strlen("binary(")) != 0 &&
		remote->field.type != REMOTE_SET;
}

static void
check_slot_can_be_returned(Writer *writer, TupleTableSlot *slot)
{
	ListCell   *cell;

	foreach(cell, returned_attnums(writer))
		if (!is_stored_as_sent(writer, slot, lfirst_int(cell)))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot return column \"%s\" of foreign table \"%s\", which has no key",
						   NameStr(TupleDescAttr(slot->tts_tupleDescriptor, lfirst_int(cell) - 1)->attname),
						   writer_table_name(writer)),
					errdetail("Only the server knows the stored value, and the row cannot be found again."),
					errhint("Give the remote table a primary key."));
}

/* SQL for a key column's value after the write.  old is that before, if any. */
static const char *
stored_key_value(Writer *writer, const RemoteColumn *remote, const char *old, TupleTableSlot *slot)
{
	WrittenColumn *column = written_column(writer, remote);
	uint64		insert_id = writer->channel->outcome.insert_id;

	if (column && !slot->tts_isnull[column->attnum - 1])
		return value_as_literal(&column->encoder, slot->tts_values[column->attnum - 1]);
	if (old)
		return old;
	if (!remote->has_default && remote->field.type == REMOTE_INTEGER && insert_id != 0)
		return psprintf(UINT64_FORMAT, insert_id);
	return remote->has_default ? psprintf("DEFAULT(%s)", remote_quote_name(remote->name)) : "NULL";
}

static char *
key_condition(Writer *writer, const char *old_key, TupleTableSlot *slot)
{
	List	   *tests = NIL;
	ListCell   *cell;

	foreach(cell, writer->shape.key)
	{
		RemoteColumn *remote = lfirst(cell);
		const char *old = old_key ? field_as_literal(&old_key, &remote->field) : NULL;

		tests = lappend(tests, psprintf("%s = %s", remote_quote_name(remote->name),
										stored_key_value(writer, remote, old, slot)));
	}
	return join_sql(tests, " AND ");
}

/* The slot's row with those columns as the server has them */
static HeapTuple
fetch_row(Writer *writer, List *attnums, char *condition, TupleTableSlot *slot)
{
	TupleDesc	desc = slot->tts_tupleDescriptor;
	Deparser	deparser = {writer->table};
	DecodeTarget target = {writer_table_name(writer), desc, attnums,
	writer->table->null_zero_dates};
	ScanQuery  *scan = deparse_scan(&deparser, attnums, NIL, condition);
	Datum	   *values = memcpy(palloc(desc->natts * sizeof(Datum)), slot->tts_values,
								desc->natts * sizeof(Datum));
	bool	   *nulls = memcpy(palloc(desc->natts), slot->tts_isnull, desc->natts);
	RemoteQuery query;
	RemoteRow	row;
	bool		found;

	/* A plain read may be of an older snapshot than the one that was written on. */
	if (writer->commit_rows > 0 || remote_needs_row_locks(writer->table->session))
		scan->lock = "FOR UPDATE";
	query = scan_query_for_range(scan, writer->table, SPLIT_NONE, "");
	query.reusable = false;

	remote_stream_read_in(writer->read_stream, channel_transaction(writer->channel));
	if (!remote_stream_start(writer->read_stream, &query, true))
		remote_stream_raise(writer->read_stream);
	found = remote_stream_next(writer->read_stream, &row);
	if (found)
		decode_row(decoder_create(&target, remote_stream_fields(writer->read_stream), query.ncolumns),
				   &row, values, nulls);
	if (!found || remote_stream_next(writer->read_stream, &row))
		ereport(ERROR,
				errcode(found ? ERRCODE_CARDINALITY_VIOLATION : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not read a row of foreign table \"%s\" back", target.table_name),
				found ? errdetail("Its key matches more than one row.") :
				errdetail("Its key was computed by the server, or has been changed."),
				errhint("Give the key's columns values of their own that tell all rows apart."));
	return heap_form_tuple(desc, values, nulls);
}

/* Put the row in the slot.  key is the one that the scan saw, if there was one. */
void
read_back(Writer *writer, const char *key, TupleTableSlot *slot)
{
	MemoryContext old = MemoryContextSwitchTo(writer->row_context);
	List	   *attnums = wanted_attnums(writer);

	slot_getallattrs(slot);
	if (writer->shape.key == NIL)
		check_slot_can_be_returned(writer, slot);
	else if (attnums != NIL)
	{
		channel_flush(writer->channel);
		if (!writer->read_stream)
			writer->read_stream = remote_stream_open(writer->table->session, GetActiveSnapshot());
		ExecForceStoreHeapTuple(fetch_row(writer, attnums, key_condition(writer, key, slot), slot),
								slot, false);
		ExecMaterializeSlot(slot);
	}
	MemoryContextSwitchTo(old);
	MemoryContextReset(writer->row_context);
}

/*-------------------------------------------------------------------------
 *
 * rows.c
 *	  Adding each inserted, updated or deleted row to its writer's batch.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "private.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* Rows that PostgreSQL gathers for us, where it must learn how many were new */
#define COUNTED_BATCH_ROWS 500

void
raise_generated_column(const Writer *writer, AttrNumber attnum)
{
	Relation	relation = writer->target->ri_RelationDesc;

	ereport(ERROR,
			errcode(ERRCODE_GENERATED_ALWAYS),
			errmsg("cannot give a value to column \"%s\" of foreign table \"%s\"",
				   NameStr(TupleDescAttr(RelationGetDescr(relation), attnum - 1)->attname),
				   RelationGetRelationName(relation)),
			errdetail("The remote column is a generated column."),
			errhint("Leave the column out of the statement."));
}

static void
append_null(Writer *writer, const WrittenColumn *column)
{
	const RemoteColumn *remote = column->remote;

	/* LOAD DATA would store the current time. */
	if (!column->null_is_default && remote->field.not_null && remote->field.type == REMOTE_TIMESTAMP)
		ereport(ERROR,
				errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("column \"%s\" of foreign table \"%s\" cannot be null",
					   column->encoder.column_name, column->encoder.table_name));

	if (column->null_is_default && (remote->has_default || remote->field.not_null))
	{
		appendStringInfoString(&writer->batch.text, DEFAULT_FIELD);
		writer->batch.has_defaults = true;
	}
	else
		appendStringInfoString(&writer->batch.text, NULL_FIELD);
}

/* The local value may be rounded or a zero date's NULL, so it is not written back. */
static bool
is_unchanged(const Writer *writer, TupleTableSlot *slot, AttrNumber attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, attnum - 1);
	bool		was_null;
	Datum		old = slot_getattr(writer->target->ri_oldTupleSlot, attnum, &was_null);

	if (was_null || slot->tts_isnull[attnum - 1])
		return was_null == slot->tts_isnull[attnum - 1];
	return datum_image_eq(old, slot->tts_values[attnum - 1], attribute->attbyval, attribute->attlen);
}

static void
append_columns(Writer *writer, TupleTableSlot *slot)
{
	StringInfo	text = &writer->batch.text;
	ListCell   *cell;

	slot_getallattrs(slot);
	foreach(cell, writer->generated)
		if (!slot->tts_isnull[lfirst_int(cell) - 1])
			raise_generated_column(writer, lfirst_int(cell));

	foreach(cell, writer->columns)
	{
		WrittenColumn *column = lfirst(cell);

		if (column->only_if_changed && is_unchanged(writer, slot, column->attnum))
			appendStringInfoString(text, UNCHANGED_FIELD);
		else if (slot->tts_isnull[column->attnum - 1])
			append_null(writer, column);
		else
			append_value_field(text, &column->encoder, slot->tts_values[column->attnum - 1]);
		appendStringInfoCharMacro(text, '\t');
	}
}

/* An INSERT has no key.  A DELETE, or a pushed UPDATE, has no slot. */
static void
add_row(Writer *writer, const char *key, TupleTableSlot *slot)
{
	StringInfo	text = &writer->batch.text;
	MemoryContext old = MemoryContextSwitchTo(writer->state->ps.state->es_query_cxt);
	int			start;

	if (!text->data)
	{
		initStringInfo(text);
		appendStringInfoString(text, BATCH_HEADER);
	}
	start = text->len;

	MemoryContextSwitchTo(writer->row_context);
	if (key)
		appendStringInfoString(text, key);
	if (slot)
		append_columns(writer, slot);
	if (text->len > start)
		text->len--;
	appendStringInfoChar(text, '\n');

	channel_row_added(writer, text->len - start);
	MemoryContextSwitchTo(old);
	MemoryContextReset(writer->row_context);
}

/* Write now, and return the rows that the server has counted since "before". */
static uint64
affected_since(Writer *writer, uint64 before)
{
	channel_flush(writer->channel);
	return writer->affected - before;
}

/* Other rows are buffered here, which also serves COPY on PostgreSQL 15. */
int
tidbGetForeignModifyBatchSize(ResultRelInfo *target)
{
	Writer	   *writer = target->ri_FdwState;

	if (!writer || writer->shape.on_conflict != CONFLICT_IGNORE || writer->reads_back ||
		(target->ri_TrigDesc && target->ri_TrigDesc->trig_insert_before_row))
		return 1;
	return COUNTED_BATCH_ROWS;
}

TupleTableSlot **
tidbExecForeignBatchInsert(EState *estate, ResultRelInfo *target, TupleTableSlot **slots,
						   TupleTableSlot **plan_slots, int *nslots)
{
	Writer	   *writer = target->ri_FdwState;
	uint64		before = writer->affected;

	for (int i = 0; i < *nslots; i++)
	{
		channel_row_coming(writer->channel);
		add_row(writer, NULL, slots[i]);
		channel_row_done(writer);
	}
	*nslots = Min(affected_since(writer, before), (uint64) *nslots);
	return slots;
}

TupleTableSlot *
tidbExecForeignInsert(EState *estate, ResultRelInfo *target, TupleTableSlot *slot,
					  TupleTableSlot *plan_slot)
{
	Writer	   *writer = target->ri_FdwState;
	uint64		before = writer->affected;
	bool		skipped;

	channel_row_coming(writer->channel);
	add_row(writer, NULL, slot);
	skipped = writer->shape.on_conflict == CONFLICT_IGNORE && affected_since(writer, before) == 0;
	if (writer->reads_back && !skipped)
		read_back(writer, NULL, slot);
	channel_row_done(writer);
	return skipped ? NULL : slot;
}

static uint64
hash_text(const char *text, Size length, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) text, (int) length, seed);
}

/* With another guard it is a second row, which the count of matched rows would not betray. */
static bool
was_seen(Writer *writer, const char *key)
{
	const char *guard = key;
	SeenKey		now;
	SeenKey    *seen;
	bool		found;

	for (int i = 0; i < list_length(writer->shape.key); i++)
		guard += strcspn(guard, "\t") + 1;
	now = (SeenKey) {{hash_text(key, guard - key, 1), hash_text(key, guard - key, 2)},
	hash_text(guard, strlen(guard), 0)};

	seen = hash_search(writer->seen_keys, &now.digest, HASH_ENTER, &found);
	if (found && writer->shape.has_loose_key && seen->guard != now.guard)
		raise_ambiguous_key(writer);
	*seen = now;
	return found;
}

/* The row's key, or NULL if a join has brought the row before. */
static const char *
new_row_key(Writer *writer, TupleTableSlot *plan_slot)
{
	bool		isnull;
	Datum		ctid = ExecGetJunkAttribute(plan_slot, writer->ctid_attnum, &isnull);
	const char *key;

	if (isnull)
		elog(ERROR, "ctid is NULL");
	key = target_row_key(&writer->scan_target, (ItemPointer) DatumGetPointer(ctid));
	if (strncmp(key, NULL_FIELD "\t", strlen(NULL_FIELD "\t")) == 0 || strstr(key, "\t" NULL_FIELD "\t"))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a row of foreign table \"%s\" has a null in its key",
					   writer_table_name(writer)),
				errhint("Give the option \"key\" to columns that are never null."));
	return writer->seen_keys && was_seen(writer, key) ? NULL : key;
}

TupleTableSlot *
tidbExecForeignUpdate(EState *estate, ResultRelInfo *target, TupleTableSlot *slot,
					  TupleTableSlot *plan_slot)
{
	Writer	   *writer = target->ri_FdwState;
	const char *key = new_row_key(writer, plan_slot);

	if (!key)
		return NULL;
	channel_row_coming(writer->channel);
	add_row(writer, key, writer->shape.assignments ? NULL : slot);
	if (writer->reads_back)
		read_back(writer, key, slot);
	channel_row_done(writer);
	return slot;
}

TupleTableSlot *
tidbExecForeignDelete(EState *estate, ResultRelInfo *target, TupleTableSlot *slot,
					  TupleTableSlot *plan_slot)
{
	Writer	   *writer = target->ri_FdwState;
	const char *key = new_row_key(writer, plan_slot);

	if (!key)
		return NULL;
	channel_row_coming(writer->channel);
	if (writer->reads_back)
		read_back(writer, key, ExecStoreAllNullTuple(slot));
	add_row(writer, key, NULL);
	channel_row_done(writer);
	return slot;
}

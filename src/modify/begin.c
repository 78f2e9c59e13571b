/*-------------------------------------------------------------------------
 *
 * begin.c
 *	  Setting up a writer: its columns, and how it handles conflicts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* Each row of an UPDATE is looked for in a list, which takes quadratic time. */
#define UPDATE_BATCH_ROWS 256
#define STATEMENT_BATCH_ROWS 1024
#define LOAD_BATCH_ROWS 32768

#define has_trigger(target, kind) ((target)->ri_TrigDesc && (target)->ri_TrigDesc->kind)

static bool
is_in(const Bitmapset *columns, int attnum)
{
	return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, columns);
}

static WrittenColumn *
add_column(Writer *writer, int attnum, bool null_is_default)
{
	Relation	relation = writer->target->ri_RelationDesc;
	WrittenColumn *column = palloc0(sizeof(WrittenColumn));
	RemoteColumn *remote = require_remote_column(writer->table, writer->description, attnum);

	column->attnum = attnum;
	column->remote = remote;
	column->null_is_default = null_is_default;
	column_encoder_init(&column->encoder, writer->table,
						TupleDescAttr(RelationGetDescr(relation), attnum - 1), remote);
	writer->columns = lappend(writer->columns, column);
	writer->shape.columns = lappend(writer->shape.columns, remote);
	return column;
}

static bool
is_generated_remotely(Writer *writer, int attnum)
{
	RemoteColumn *remote = find_remote_column(writer->description,
											  remote_column_name(writer->table, attnum));

	return remote && remote->is_generated;
}

/* Could PostgreSQL give the column a value that the statement has not? */
static bool
may_be_filled_locally(const ResultRelInfo *target, Form_pg_attribute attribute)
{
	const ResultRelInfo *root = target->ri_RootResultRelInfo;

	if (has_trigger(target, trig_insert_before_row) || attribute->attgenerated)
		return true;
	if (root)
		attribute = TupleDescAttr(RelationGetDescr(root->ri_RelationDesc),
								  get_attnum(RelationGetRelid(root->ri_RelationDesc),
											 NameStr(attribute->attname)) - 1);
	return attribute->atthasdef || attribute->attidentity ||
		get_typdefault(attribute->atttypid) != NULL;
}

/* A default is for new rows: it must not replace what an existing one has. */
static void
choose_replaced_columns(Writer *writer)
{
	TupleDesc	desc = RelationGetDescr(writer->target->ri_RelationDesc);
	Bitmapset  *listed = ExecGetInsertedCols(writer->target, writer->state->ps.state);
	ListCell   *cell;

	foreach(cell, writer->columns)
	{
		WrittenColumn *column = lfirst(cell);

		if (is_in(listed, column->attnum) || TupleDescAttr(desc, column->attnum - 1)->attgenerated)
			writer->shape.replaced = lappend(writer->shape.replaced,
											 unconstify(RemoteColumn *, column->remote));
	}
}

/* A column that is left out of the remote INSERT gets the remote default. */
static void
choose_inserted_columns(Writer *writer, const Bitmapset *given, bool all_given)
{
	TupleDesc	desc = RelationGetDescr(writer->target->ri_RelationDesc);

	for (int attnum = 1; attnum <= desc->natts; attnum++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, attnum - 1);
		bool		is_given = all_given || is_in(given, attnum);

		if (!attribute_is_stored(attribute) ||
			!(is_given || may_be_filled_locally(writer->target, attribute)))
			continue;
		if (!is_generated_remotely(writer, attnum))
			add_column(writer, attnum, !is_given);
		else if (is_given && !all_given && !attribute->attgenerated)
			writer->generated = lappend_int(writer->generated, attnum);
	}
	if (writer->shape.on_conflict == CONFLICT_UPDATE)
		choose_replaced_columns(writer);
	if (upsert_needs_literals(&writer->shape))
		writer->max_batch_rows = 1;
}

static void
choose_updated_columns(Writer *writer)
{
	TupleDesc	desc = RelationGetDescr(writer->target->ri_RelationDesc);

	for (int attnum = 1; attnum <= desc->natts; attnum++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, attnum - 1);
		bool		is_set = list_member_int(writer->set_attnums, attnum);

		if (!attribute_is_stored(attribute) ||
			!(is_set || attribute->attgenerated || has_trigger(writer->target, trig_update_before_row)))
			continue;
		if (!is_generated_remotely(writer, attnum))
			add_column(writer, attnum, false)->only_if_changed = !is_set && !attribute->attgenerated;
		else if (is_set && !attribute->attgenerated)
			raise_generated_column(writer, attnum);
	}
}

static void
choose_conflict_key(Writer *writer)
{
	WriteShape *shape = &writer->shape;

	shape->key = table_key(writer->table, writer->description, false);
	if (shape->on_conflict == CONFLICT_UPDATE &&
		(shape->key == NIL || !key_is_unique(writer->description, shape->key)))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("foreign table \"%s\" has no unique key for on_conflict 'update'",
					   writer_table_name(writer)),
				errhint("Give the remote table a primary key, or give the option \"key\" to the columns of a unique index."));
}

/* To do nothing, any column that can be set to itself will serve. */
static const RemoteColumn *
idle_column(const TableDescription *description)
{
	ListCell   *cell;

	foreach(cell, description->columns)
		if (!((RemoteColumn *) lfirst(cell))->is_generated)
			return lfirst(cell);

	/* There is none, as the server will say. */
	return linitial(description->columns);
}

static bool
must_read_back(const ModifyTable *plan, const ResultRelInfo *target, CmdType operation)
{
	if (plan && plan->returningLists != NIL)
		return true;
	if (operation == CMD_DELETE)
		return false;
	return (plan && plan->withCheckOptionLists != NIL) ||
		(operation == CMD_INSERT ? has_trigger(target, trig_insert_after_row) :
		 has_trigger(target, trig_update_after_row));
}

static Writer *
make_writer(ModifyTableState *state, ResultRelInfo *target, CmdType operation, bool explain_only)
{
	Oid			relid = RelationGetRelid(target->ri_RelationDesc);
	ModifyTable *plan = (ModifyTable *) state->ps.plan;
	WriteOptions options = table_write_options(relid);
	Writer	   *writer = palloc0(sizeof(Writer));

	target->ri_FdwState = writer;
	writer->state = state;
	writer->target = target;
	writer->table = tidb_table_to_write(relid, ExecGetResultRelCheckAsUser(target, state->ps.state),
										operation == CMD_INSERT);
	writer->commit_rows = options.commit_rows;
	writer->reads_back = must_read_back(plan, target, operation);
	writer->batch.writer = writer;
	writer->scan_target = (ScanTarget) {operation == CMD_INSERT ? start_insert_select : start_changing_rows, writer,
	state->ps.state, operation == CMD_DELETE};
	writer->row_context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw row",
												ALLOCSET_DEFAULT_SIZES);

	writer->shape.table = writer->table;
	writer->shape.operation = operation;

	/* A row that moves in from another partition must not be dropped, or replace one. */
	if (state->operation == CMD_INSERT)
		writer->shape.on_conflict = plan && plan->onConflictAction == ONCONFLICT_NOTHING ?
			CONFLICT_IGNORE : options.on_conflict;
	writer->max_batch_rows = operation == CMD_UPDATE ? UPDATE_BATCH_ROWS :
		operation == CMD_DELETE || writer->shape.on_conflict != CONFLICT_ERROR ?
		STATEMENT_BATCH_ROWS : LOAD_BATCH_ROWS;

	if (explain_only)
		writer->description = describe_table(writer->table, true);
	else
	{
		writer->channel = channel_join(writer,
									   GetForeignServer(GetForeignServerIdByRelId(relid))->servername);
		writer->description = describe_table_in(writer->table, channel_transaction(writer->channel));
	}
	writer->shape.idle_column = idle_column(writer->description);
	if (operation == CMD_INSERT && (writer->shape.on_conflict == CONFLICT_UPDATE || writer->reads_back))
		choose_conflict_key(writer);
	return writer;
}

void
tidbBeginForeignModify(ModifyTableState *state, ResultRelInfo *target, List *given_attnums,
					   int subplan_index, int eflags)
{
	ModifyTable *plan = (ModifyTable *) state->ps.plan;
	Writer	   *writer = make_writer(state, target, state->operation,
									 (eflags & EXEC_FLAG_EXPLAIN_ONLY) != 0);
	Bitmapset  *given = NULL;
	ListCell   *cell;

	if (state->operation == CMD_INSERT)
	{
		foreach(cell, given_attnums)
			given = bms_add_member(given, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
		choose_inserted_columns(writer, given, false);
		if (attach_query_target(outerPlanState(state), &writer->scan_target))
			writer->query = outerPlanState(state);
		return;
	}

	if (state->operation == CMD_UPDATE)
	{
		writer->set_attnums = list_nth(update_colnos_lists(state), subplan_index);
		choose_updated_columns(writer);
	}
	writer->ctid_attnum = ExecFindJunkAttributeInTlist(outerPlan(plan)->targetlist, "ctid");
	writer->scan = attach_scan_target(outerPlanState(state), target->ri_RangeTableIndex,
									  &writer->scan_target);
}

/* For COPY, and for a partition that rows are routed to */
void
tidbBeginForeignInsert(ModifyTableState *state, ResultRelInfo *target)
{
	if (target->ri_FdwState)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row into foreign table \"%s\" while it is being updated",
					   RelationGetRelationName(target->ri_RelationDesc)),
				errhint("Add a condition that leaves that partition out of the UPDATE."));

	choose_inserted_columns(make_writer(state, target, CMD_INSERT, false),
							ExecGetInsertedCols(target, state->ps.state),
							state->operation != CMD_INSERT);
}

void
tidbEndForeignModify(EState *estate, ResultRelInfo *target)
{
	Writer	   *writer = target->ri_FdwState;

	if (writer->read_stream)
		remote_stream_close(writer->read_stream);
	if (writer->channel)
		channel_leave(writer->channel);
}

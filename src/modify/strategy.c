/*-------------------------------------------------------------------------
 *
 * strategy.c
 *	  How an UPDATE or DELETE is carried out.
 *
 * The plan is always a scan that feeds rows to the writer.  Just before its first
 * row, with the values of parameters at hand, we see whether the server can choose
 * the rows and compute their values itself.  If so one statement replaces the scan,
 * or in a chunked write, one for each batch of keys.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "private.h"
#include "utils/rel.h"

/* Do the scan's rows go straight to the writer, each once? */
static bool
scan_feeds_writer(const Writer *writer)
{
	PlanState  *input = outerPlanState(writer->state);

	for (int i = 0; IsA(input, AppendState) && i < ((AppendState *) input)->as_nplans; i++)
		if (((AppendState *) input)->appendplans[i] == &writer->scan->ss.ps)
			return true;
	return input == &writer->scan->ss.ps;
}

static bool
needs_each_row(const Writer *writer)
{
	TriggerDesc *triggers = writer->target->ri_TrigDesc;

	if (writer->reads_back || list_length(writer->columns) != list_length(writer->set_attnums))
		return true;
	if (!triggers)
		return false;
	return writer->shape.operation == CMD_UPDATE ? triggers->trig_update_before_row :
		triggers->trig_delete_before_row || triggers->trig_delete_after_row;
}

/* The SET list, or NULL */
static char *
write_assignments(Writer *writer, Deparser *deparser)
{
	TupleDesc	desc = RelationGetDescr(writer->target->ri_RelationDesc);
	List	   *targets = writer->scan->ss.ps.plan->targetlist;
	List	   *assignments = NIL;
	ListCell   *cell;

	if (list_length(writer->set_attnums) > 1 && remote_dialect(writer->table->session)->assigns_in_turn)
		return NULL;

	foreach(cell, writer->set_attnums)
	{
		int			attnum = lfirst_int(cell);
		char	   *assignment =
			deparse_assignment(deparser,
							   list_nth_node(TargetEntry, targets, foreach_current_index(cell))->expr,
							   TupleDescAttr(desc, attnum - 1),
							   require_remote_column(writer->table, writer->description, attnum));

		if (!assignment)
			return NULL;
		assignments = lappend(assignments, assignment);
	}
	return join_sql(assignments, ", ");
}

static bool
push_whole_statement(Writer *writer)
{
	ForeignScan *plan = (ForeignScan *) writer->scan->ss.ps.plan;
	Deparser	deparser = scan_deparser(writer->scan, writer->description);
	char	   *assignments;
	char	   *filter;
	bool		all_written;

	/* A subplan here is SET (a, b) = (SELECT ...), which runs as each row is formed. */
	if (!scan_feeds_writer(writer) || needs_each_row(writer) || plan->scan.plan.qual != NIL ||
		writer->scan->ss.ps.subPlan != NIL)
		return false;

	/* A WITH query that gives a new value may write the table, so the rows are found first. */
	if (writer->scan_target.is_overtaken ||
		(writer->state->ps.state->es_plannedstmt->hasModifyingCTE && needs_other_nodes((Node *) plan->scan.plan.targetlist, NULL)))
		return false;

	if (needs_paced_batches(writer) && table_key(writer->table, writer->description, true) != NIL)
		return false;

	filter = deparse_filters(&deparser, plan->fdw_recheck_quals, &all_written);
	assignments = all_written ? write_assignments(writer, &deparser) : NULL;

	/* Computing an operand may have written the table. */
	if (!assignments || writer->scan_target.is_overtaken)
		return false;

	writer->shape.assignments = sql_with_literals(assignments, deparser.params);
	writer->shape.filter = filter ? sql_with_literals(filter, deparser.params) : NULL;
	return true;
}

/* The columns whose values the statement may have read */
static List *
guarded_columns(Writer *writer)
{
	List	   *columns = list_copy(writer->shape.key);
	ListCell   *cell;

	foreach(cell, scan_read_attnums(writer->scan))
		columns = list_append_unique_ptr(columns,
										 require_remote_column(writer->table, writer->description,
															   lfirst_int(cell)));
	return columns;
}

static void
find_rows_by_key(Writer *writer)
{
	ScanTarget *target = &writer->scan_target;
	WriteShape *shape = &writer->shape;
	RemoteSession *session = writer->table->session;
	HASHCTL		control = {.keysize = sizeof(KeyDigest), .entrysize = sizeof(SeenKey),
	.hcxt = CurrentMemoryContext};
	ListCell   *cell;

	shape->key = table_key(writer->table, writer->description, true);
	if (shape->key == NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("foreign table \"%s\" has no key to find its rows by",
					   writer_table_name(writer)),
				errhint("Give the remote table a primary key, or give the option \"key\" to columns that tell all rows apart."));
	foreach(cell, shape->key)
		target->key_outputs = lappend(target->key_outputs,
									  remote_quote_name(((RemoteColumn *) lfirst(cell))->name));

	/* Locks would not outlast the first chunk, so there a change is detected. */
	if (writer->commit_rows == 0)
		target->lock_rows = remote_needs_row_locks(session);
	else if (!shape->assignments)
	{
		shape->guard = deparse_row_guard(guarded_columns(writer));
		target->key_outputs = lappend(target->key_outputs, shape->guard);
	}

	foreach(cell, writer->columns)
	{
		WrittenColumn *column = lfirst(cell);

		target->changes_key |= !column->only_if_changed && list_member_ptr(shape->key, column->remote);
	}
	shape->has_loose_key = !key_is_unique(writer->description, shape->key);
	if (!scan_feeds_writer(writer) || shape->has_loose_key)
		writer->seen_keys = hash_create("tidb_fdw keys", 1024, &control,
										HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (remote_dialect(session)->assigns_in_turn &&
		list_length(list_difference_ptr(shape->key, shape->columns)) < list_length(shape->key))
		writer->max_batch_rows = 1;
}

/* Fill in the writer's shape.  Return true if it needs no rows. */
static bool
choose_strategy(Writer *writer)
{
	MemoryContext old = MemoryContextSwitchTo(writer->state->ps.state->es_query_cxt);
	bool		needs_rows = !push_whole_statement(writer) || writer->commit_rows > 0;

	if (needs_rows)
		find_rows_by_key(writer);
	MemoryContextSwitchTo(old);
	return !needs_rows;
}

bool
start_changing_rows(void *arg)
{
	Writer	   *writer = arg;
	RemoteTransaction *transaction;
	RemoteOutcome outcome;

	if (!choose_strategy(writer))
		return false;

	transaction = channel_transaction(writer->channel);
	announce_write(transaction, writer);
	outcome = remote_execute(transaction, deparse_write(&writer->shape, NULL, 0));
	check_no_value_changed(transaction, &outcome);
	if (outcome.matched > outcome.affected)
		claim_unchanged_rows(transaction, writer, NULL, 0);
	if (writer->state->canSetTag)
		writer->state->ps.state->es_processed += outcome.matched;
	return true;
}

void
tidbExplainForeignModify(ModifyTableState *state, ResultRelInfo *target, List *given_attnums,
						 int subplan_index, ExplainState *es)
{
	Writer	   *writer = target->ri_FdwState;

	if (writer->shape.operation != CMD_INSERT && !writer->scan_target.started)
	{
		if (!writer->scan || es->analyze)
			return;
		writer->scan_target.is_replaced = choose_strategy(writer);
	}
	if (!writer->query || !explain_insert_select(writer, es))
		ExplainPropertyText("Remote SQL", remote_to_local(deparse_write(&writer->shape, NULL, 0)), es);
	if (writer->commit_rows > 0)
		ExplainPropertyInteger("Commit Rows", NULL, writer->commit_rows, es);
}

/*-------------------------------------------------------------------------
 *
 * insert_select.c
 *	  INSERT ... SELECT that moves no rows through PostgreSQL.
 *
 * The plan has a node under the INSERT that stands for the SELECT.  Just before its first
 * row we see whether the server can do it all.  If not, the node runs its local plan.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* More than these cannot all be about the plan. */
#define MAX_HARMLESS_WARNINGS 100

/* TiDB keeps the SELECT of an INSERT off TiFlash under a strict sql_mode. */
static bool
needs_lax_mode(const Writer *writer)
{
	ListCell   *cell;

	foreach(cell, writer->statement.tables)
		if (((TidbTable *) lfirst(cell))->engine == ENGINE_TIFLASH)
			return true;
	return false;
}

/* Make an error of the first warning that is not about the plan, as a hint's is. */
static bool
check_warnings(RemoteTransaction *transaction, RemoteOutcome *outcome)
{
	RemoteResult *warnings = remote_query_in(transaction, "SHOW WARNINGS");
	ListCell   *cell;

	foreach(cell, warnings->rows)
	{
		unsigned int code = strtoul(remote_result_value(warnings, lfirst(cell), "Code"), NULL, 10);
		const char *message = remote_result_value(warnings, lfirst(cell), "Message");

		if (remote_warning_is_about_plan(code, message) && outcome->warnings <= MAX_HARMLESS_WARNINGS)
			continue;
		outcome->error = (RemoteError) {code, "22000"};
		strlcpy(outcome->error.message, message, sizeof(outcome->error.message));
		return false;
	}
	return true;
}

/* If this returns false the statement may have left rows, which the caller must undo. */
bool
run_insert_select(RemoteTransaction *transaction, const Writer *writer, const char *sql, RemoteOutcome *outcome)
{
	volatile bool ok = false;

	PG_TRY();
	{
		if (needs_lax_mode(writer))
			remote_begin_lax(transaction);
		remote_send(transaction, sql, NULL);
		ok = remote_wait(transaction, outcome) && (outcome->warnings == 0 || check_warnings(transaction, outcome));
	}
	PG_FINALLY();
	{
		remote_end_lax(transaction);
	}
	PG_END_TRY();
	return ok;
}

/* The server counts a row twice if an upsert changes it, and not at all if it does not. */
uint64
inserted_rows(const Writer *writer, const RemoteOutcome *outcome)
{
	return writer->shape.on_conflict == CONFLICT_UPDATE ? outcome->offered : outcome->affected;
}

static const char *
writer_obstacle(const Writer *writer, const QueryRequest *request)
{
	TupleConstr *constraints = RelationGetDescr(writer->target->ri_RelationDesc)->constr;
	const TriggerDesc *triggers = writer->target->ri_TrigDesc;

	if (request->table->session != writer->table->session)
		return "another user mapping";
	if (remote_reads_the_past())
		return "tidb_fdw.as_of";
	if (needs_paced_batches(writer))
		return "tidb_fdw.max_rows_per_second";
	if (writer->reads_back || (triggers && (triggers->trig_insert_before_row || triggers->trig_insert_before_statement)) ||
		(constraints && constraints->has_generated_stored) || writer->generated != NIL)
		return "a trigger, a check option or a generated column";

	/* A user's function might read the server, at another time. */
	if (writer->state->ps.state->es_plannedstmt->invalItems != NIL)
		return "a function or domain of the database's own";

	/* See claim_unchanged_rows(). */
	if (writer->shape.on_conflict == CONFLICT_UPDATE && writer->commit_rows == 0 &&
		!remote_needs_row_locks(writer->table->session))
		return "on_conflict 'update' under REPEATABLE READ";
	if (upsert_needs_literals(&writer->shape))
		return "on_conflict 'update' with a BIT column of more than 56 bits";
	return NULL;
}

/* Set writer->statement, and return why it cannot be used, or NULL. */
static const char *
write_statement(Writer *writer, RemoteTransaction *transaction)
{
	TupleDesc	desc = RelationGetDescr(writer->target->ri_RelationDesc);
	List	   *columns = NIL;
	List	   *outputs;
	QueryRequest request;
	const char *obstacle = read_query_request(writer->query, &request, &outputs);
	ListCell   *cell;

	if (obstacle || (obstacle = writer_obstacle(writer, &request)) != NULL)
		return obstacle;
	foreach(cell, writer->columns)
	{
		WrittenColumn *written = lfirst(cell);
		InsertedColumn *column = palloc(sizeof(InsertedColumn));

		*column = (InsertedColumn) {list_nth(outputs, written->attnum - 1), TupleDescAttr(desc, written->attnum - 1),
		written->remote};
		if (written->null_is_default)
			return "a column that may take the remote default";
		columns = lappend(columns, column);
	}
	if (columns == NIL)
		return "rows with no columns";
	writer->statement = deparse_insert_select(&request, &writer->shape, writer->description, columns, transaction,
											  writer->commit_rows > 0);
	return writer->statement.obstacle;
}

/* Return why the rows must go through PostgreSQL after all, which gives the exact error. */
static const char *
insert_at_once(Writer *writer, RemoteTransaction *transaction, uint64 *rows)
{
	EState	   *estate = writer->state->ps.state;
	RemoteOutcome outcome = {};

	/* The scans in this plan's subqueries need not save their rows: they run only if it is undone. */
	estate->es_finished = true;
	remote_announce_write(transaction, writer->table->name, &writer->scan_target);
	estate->es_finished = false;

	remote_execute(transaction, "SAVEPOINT before_select");
	if (run_insert_select(transaction, writer, writer->statement.head, &outcome))
	{
		remote_note_write(transaction, writer->table->name, writer->channel->command);
		*rows = inserted_rows(writer, &outcome);
		return NULL;
	}
	if (remote_error_is_inevitable(&outcome.error) && outcome.warnings == 0)
		batch_raise(writer->table->session, &(Batch) {writer,.is_statement = true}, &outcome.error);
	remote_execute(transaction, "ROLLBACK TO SAVEPOINT before_select");
	return describe_failure(remote_to_message(outcome.error.message));
}

/* Each range has a transaction of its own, and a table can be altered between two. */
static void
check_tables_unchanged(Writer *writer, RemoteTransaction *transaction, uint64 *signatures)
{
	ListCell   *cell;

	foreach(cell, writer->statement.tables)
	{
		TidbTable  *table = lfirst(cell);
		uint64	   *known = &signatures[foreach_current_index(cell)];
		uint64		signature = describe_table_in(table, transaction)->signature;

		if (*known != 0 && *known != signature)
			ereport(ERROR,
					errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the remote table of foreign table \"%s\" was altered while it was read",
						   get_rel_name(table->relid)));
		*known = signature;
	}
}

static uint64
insert_by_ranges(Writer *writer)
{
	WrittenInsert *statement = &writer->statement;
	uint64	   *signatures = palloc0(list_length(statement->tables) * sizeof(uint64));
	MemoryContext old = MemoryContextSwitchTo(writer->row_context);
	uint64		rows = 0;

	for (;;)
	{
		RemoteTransaction *transaction = channel_transaction(writer->channel);
		char	   *range;

		CHECK_FOR_INTERRUPTS();
		check_tables_unchanged(writer, transaction, signatures);
		range = next_key_range(statement->ranges, transaction, writer->commit_rows);
		if (!range)
			break;
		rows += channel_commit_statement(writer, psprintf("%s(%s)%s", statement->head, range, statement->tail));
		MemoryContextReset(writer->row_context);
	}
	MemoryContextSwitchTo(old);
	return rows;
}

/* A ScanTarget's start() */
bool
start_insert_select(void *arg)
{
	Writer	   *writer = arg;
	RemoteTransaction *transaction = channel_transaction(writer->channel);
	const char *obstacle = write_statement(writer, transaction);
	uint64		rows = 0;

	if (!obstacle && writer->commit_rows > 0)
		rows = insert_by_ranges(writer);
	else if (!obstacle)
		obstacle = insert_at_once(writer, transaction, &rows);
	if (writer->state->canSetTag)
		writer->state->ps.state->es_processed += rows;
	writer->scan_target.obstacle = obstacle;
	return !obstacle;
}

static RemoteResult *
remote_plan(const Writer *writer, const char *sql, bool is_lax)
{
	RemoteTransaction *transaction = remote_begin_apart(writer->table->session, true);
	RemoteResult *volatile plan = NULL;

	PG_TRY();
	{
		if (is_lax)
			remote_begin_lax(transaction);
		plan = remote_try_query_in(transaction, psprintf("EXPLAIN %s", sql));
	}
	PG_FINALLY();
	{
		remote_end_lax(transaction);
	}
	PG_END_TRY();
	remote_end_apart(transaction);
	return plan;
}

static bool
uses_tiflash(const RemoteResult *plan)
{
	ListCell   *cell;

	foreach(cell, plan ? plan->rows : NIL)
		if (strstr(remote_result_value(plan, lfirst(cell), "task"), "tiflash"))
			return true;
	return false;
}

/* Return false if the rows go through PostgreSQL. */
bool
explain_insert_select(Writer *writer, ExplainState *es)
{
	WrittenInsert *statement = &writer->statement;
	ScanTarget *target = &writer->scan_target;
	bool		is_lax;
	char	   *sql;

	if (!target->started)
		target->obstacle = write_statement(writer, NULL);
	if (target->obstacle)
		return false;

	is_lax = needs_lax_mode(writer);
	sql = psprintf("%s%s%s", statement->head, statement->ranges ? "TRUE" : "", statement->tail);
	ExplainPropertyText("Remote SQL", remote_to_local(sql), es);
	if (wants_remote_plans(es))
		explain_remote_plan(remote_plan(writer, sql, is_lax), es);
	if (!is_lax && uses_tiflash(remote_plan(writer, sql, true)) && !uses_tiflash(remote_plan(writer, sql, false)))
		ExplainPropertyText("TiFlash", "a replica is unused because sql_mode is strict; set engine 'tiflash' to use it", es);
	return true;
}

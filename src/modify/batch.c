/*-------------------------------------------------------------------------
 *
 * batch.c
 *	  Sending one batch, and making sure that all of it was written as it is.
 *
 * LOAD DATA is the fast way to insert, but it skips and clips rows with only a
 * warning.  So it runs after a savepoint.  If anything is amiss it is undone, and
 * the same rows go as an INSERT, which succeeds or gives the exact error.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* For less, LOAD DATA does not repay its two further round trips. */
#define MIN_ROWS_TO_LOAD 100
#define MIN_BYTES_TO_LOAD 65536

static void
send_statement(RemoteTransaction *transaction, Batch *batch)
{
	const WriteShape *shape = &batch->writer->shape;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw statement",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);

	if (batch->is_load)
		remote_send(transaction, deparse_load(shape), &batch->text);
	else
		remote_send(transaction, deparse_write(shape, batch_rows(batch), batch->nrows), NULL);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

/* TiDB's LOAD DATA passes over foreign keys without even a warning. */
static bool
may_load(RemoteTransaction *transaction, Writer *writer)
{
	RemoteDialect *dialect = remote_dialect(writer->table->session);

	if (dialect->lacks_load_data)
		return false;
	if (!writer->knows_may_load)
		writer->may_load = !dialect->is_tidb || !may_have_foreign_keys(writer->table, transaction);
	writer->knows_may_load = true;
	return writer->may_load;
}

void
announce_write(RemoteTransaction *transaction, const Writer *writer)
{
	remote_note_write(transaction, writer->table->name, writer->channel->command);
	remote_announce_write(transaction, writer->table->name, &writer->scan_target);
}

void
batch_send(RemoteTransaction *transaction, Batch *batch)
{
	const WriteShape *shape = &batch->writer->shape;

	announce_write(transaction, batch->writer);
	if (batch->is_statement)
	{
		run_insert_select(transaction, batch->writer, batch_rows(batch), &batch->outcome);
		return;
	}
	batch->is_load = shape->operation == CMD_INSERT && shape->on_conflict == CONFLICT_ERROR &&
		(batch->nrows >= MIN_ROWS_TO_LOAD || batch->text.len >= MIN_BYTES_TO_LOAD) &&
		shape->columns != NIL && !batch->has_defaults && may_load(transaction, batch->writer);
	if (batch->is_load)
		remote_execute(transaction, "SAVEPOINT before_load");
	send_statement(transaction, batch);
}

/* Even in strict mode, spaces that overflow a column are cut with only a warning. */
void
check_no_value_changed(RemoteTransaction *transaction, const RemoteOutcome *outcome)
{
	RemoteResult *warnings = outcome->warnings > 0 ?
		remote_try_query_in(transaction, "SHOW WARNINGS") : NULL;
	ListCell   *cell;

	foreach(cell, warnings ? warnings->rows : NIL)
	{
		char	   *message = remote_result_value(warnings, lfirst(cell), "Message");

		if (strstr(message, "for column"))
			ereport(ERROR,
					errcode(ERRCODE_STRING_DATA_RIGHT_TRUNCATION),
					errmsg("value too long or otherwise changed: %s", remote_to_message(message)),
					errhint("Change the value, or the type of the remote column."));
	}
}

/*
 * An optimistic transaction writes nothing for a row that keeps its values, and
 * so would miss a conflict on it.  A lock has COMMIT check the row as well.
 */
void
claim_unchanged_rows(RemoteTransaction *transaction, const Writer *writer, const char *rows, int nrows)
{
	MemoryContext context;
	MemoryContext old;

	if (writer->commit_rows > 0 || remote_needs_row_locks(writer->table->session))
		return;

	context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw statement", ALLOCSET_DEFAULT_SIZES);
	old = MemoryContextSwitchTo(context);
	remote_query_in(transaction, deparse_lock(&writer->shape, rows, nrows));
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

void
raise_ambiguous_key(const Writer *writer)
{
	ereport(ERROR,
			errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("the key of foreign table \"%s\" matches more than one row", writer_table_name(writer)),
			errhint("Give the option \"key\" to columns that tell all rows apart."));
}

static void
check_rows_matched(const Batch *batch, uint64 matched)
{
	Writer	   *writer = batch->writer;

	if (matched > (uint64) batch->nrows)
		raise_ambiguous_key(writer);
	if (matched == (uint64) batch->nrows)
		return;

	/* Rows that no longer meet the filter are rightly left alone. */
	if (writer->shape.assignments)
		return;
	if (writer->shape.guard)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("a row of foreign table \"%s\" has changed since it was read",
					   writer_table_name(batch->writer)),
				errhint("Rows are not locked while \"commit_rows\" is set."));
	ereport(ERROR,
			errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("a row of foreign table \"%s\" can no longer be found by its key",
				   writer_table_name(batch->writer)),
			errdetail("The same statement, or a function that it has called, has already changed the row."));
}

/* Wait for the batch.  Return false if the server has refused it. */
bool
batch_finish(RemoteTransaction *transaction, Batch *batch, RemoteOutcome *outcome)
{
	bool		ok;

	if (batch->is_statement)
	{
		*outcome = batch->outcome;
		return outcome->error.code == 0;
	}

	ok = remote_wait(transaction, outcome);
	if (batch->is_load &&
		(ok ? outcome->affected != (uint64) batch->nrows || outcome->warnings > 0 :
		 remote_failure(&outcome->error) == FAILURE_LOAD_REFUSED))
	{
		remote_dialect(batch->writer->table->session)->lacks_load_data |= !ok;
		remote_execute(transaction, "ROLLBACK TO SAVEPOINT before_load");
		batch->is_load = false;
		send_statement(transaction, batch);
		ok = remote_wait(transaction, outcome);
	}
	if (!ok)
		return false;

	check_no_value_changed(transaction, outcome);
	if (batch->writer->shape.operation != CMD_INSERT)
		check_rows_matched(batch, outcome->matched);
	if (outcome->matched > outcome->affected || batch->writer->shape.on_conflict == CONFLICT_UPDATE)
		claim_unchanged_rows(transaction, batch->writer, batch_rows(batch), batch->nrows);
	batch->writer->affected += outcome->affected;
	return true;
}

/* The local name of the column that has the batch's longest value */
static const char *
longest_column(const Batch *batch)
{
	const Writer *writer = batch->writer;
	int			nkeys = writer->shape.operation == CMD_INSERT ? 0 :
		list_length(writer->scan_target.key_outputs);
	const char *name = NULL;
	size_t		longest = 0;
	int			position = 0;

	for (const char *field = batch_rows(batch); *field; field++)
	{
		size_t		length = strcspn(field, "\t\n");

		if (position >= nkeys && length > longest)
		{
			name = ((WrittenColumn *) list_nth(writer->columns, position - nkeys))->encoder.column_name;
			longest = length;
		}
		field += length;
		position = *field == '\n' ? 0 : position + 1;
	}
	return name;
}

/* The batch has no writer if it was COMMIT that failed. */
void
batch_raise(RemoteSession *session, const Batch *batch, const RemoteError *error)
{
	RemoteFailure failure = remote_failure(error);
	const char *column = batch->writer && !batch->is_statement && failure == FAILURE_ROW_TOO_LARGE ?
		longest_column(batch) : NULL;

	if (column)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("value for column \"%s\" of foreign table \"%s\" makes its row too large",
					   column, writer_table_name(batch->writer)),
				errdetail_internal("%s", remote_to_message(error->message)),
				errhint("TiDB's limits are tidb_txn_entry_size_limit and max_allowed_packet."));

	if (batch->writer && batch->writer->shape.on_conflict == CONFLICT_UPDATE &&
		strstr(error->message, UPSERT_TRIPWIRE " + "))
		ereport(ERROR,
				errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("duplicate value in foreign table \"%s\" belongs to a row with another key",
					   writer_table_name(batch->writer)),
				errdetail("The row clashes on another unique index, or on a key that is equal only under its collation."),
				errhint("With on_conflict 'update', only the row with the very same key is replaced."));

	if (batch->writer && batch->is_statement && strstr(error->message, "(" VALUE_TRIPWIRE))
		ereport(ERROR,
				errcode(ERRCODE_DATETIME_FIELD_OVERFLOW),
				errmsg("a row for foreign table \"%s\" is made from a zero date",
					   writer_table_name(batch->writer)),
				errhint("Give the table that it comes from the option zero_dates 'null', or leave out such rows."));
	remote_raise(session, error, failure == FAILURE_TRANSACTION_TOO_LARGE ? COMMIT_ROWS_HINT : NULL);
}

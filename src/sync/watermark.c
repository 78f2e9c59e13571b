/*-------------------------------------------------------------------------
 *
 * watermark.c
 *	  Micro-batches: reading only the rows that may be new.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "private.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"

/* Fetched rows have no index, so each statement on them reads them all. */
#define MAX_FETCHED_ROWS 10000
#define ROWS_PER_FETCH 100

const Column *
watermark_column(const Pair *pair, const Job *job)
{
	const Column *column = find_column(pair, job->watermark, "watermark");

	if (column->scale == SCALE_NONE || (column->is_converted && column->types[SOURCE] != column->types[TARGET]))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("watermark column \"%s\" must be an integer, or the same kind of date or timestamp, on both sides",
					   column->name));
	return column;
}

/* What the source's rows must meet to be read; NULL if the run must compare all */
char *
watermark_condition(const Run *run)
{
	if (!run->job->watermark || !run->job->read_from)
		return NULL;
	return psprintf("%s >= %s", watermark_column(run->pair, run->job)->sql[SOURCE], quote_literal_cstr(run->job->read_from));
}

/* The order leads both servers to the watermark's index, whatever their statistics say. */
static void
fetch_if_few(Run *run, void *arg)
{
	Pair	   *pair = run->pair;
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	DestReceiver *receiver = CreateTuplestoreDestReceiver();
	const char *sql = psprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d", columns_sql(pair, SOURCE),
							   from_sql(pair, SOURCE), watermark_condition(run),
							   watermark_column(pair, run->job)->sql[SOURCE], MAX_FETCHED_ROWS);
	Portal		cursor;

	SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, true, NULL, NULL);
	cursor = SPI_cursor_open_with_args(NULL, sql, 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	while (!cursor->atEnd && tuplestore_in_memory(rows))
		(void) PortalRunFetch(cursor, FETCH_FORWARD, ROWS_PER_FETCH, receiver);

	if (tuplestore_in_memory(rows) && tuplestore_tuple_count(rows) < MAX_FETCHED_ROWS)
		pair->fetched = name_rows(run, "fetched", rows, cursor->tupDesc);
	else
		tuplestore_end(rows);
	SPI_cursor_close(cursor);
}

/*
 * Before each pass of a micro-batch.  If its rows are few and can all be read, this is its
 * only look at the source.  Otherwise it goes by their hashes, as a full comparison does.
 */
void
fetch_new_rows(Run *run)
{
	if (run->pair->fetched)
		drop_rows(run->pair->fetched);
	run->pair->fetched = NULL;
	(void) try_in_step(fetch_if_few, run, NULL);
}

/*
 * The watermark from which a later run must read, as far as the source now tells, or
 * NULL.  A time in the future would have it pass over the rows before then.
 */
char *
read_high_mark(const Run *run)
{
	const Column *column = watermark_column(run->pair, run->job);
	const char *value = column->sql[SOURCE];
	const char *condition = watermark_condition(run);
	const char *mark = column->scale == SCALE_INTEGER ? "mark" :
		psprintf("(mark - %s::interval)::%s", quote_literal_cstr(run->job->lag), format_type_be(column->types[SOURCE]));

	return query_text(psprintf("SELECT to_jsonb(%s) #>> '{}' FROM (SELECT max(%s) AS mark FROM %s WHERE %s AND %s) s",
							   mark, value, from_sql(run->pair, SOURCE), condition ? condition : "true",
							   column->scale == SCALE_INTEGER ? "true" : psprintf("%s <= now()", value)), NULL, false);
}

/*
 * Call when all rows up to the mark have been written.  A number tells nothing of
 * time, so its mark is held back until a run starts that is later by the lag.
 */
void
advance_watermark(const Run *run)
{
	/* An atomic run may have its caller's older snapshot. */
	const char *is_due = "(held_since + lag <= least(started_at, now()))";
	const char *high_mark;

	if (!run->high_mark)
		return;
	high_mark = quote_literal_cstr(run->high_mark);
	if (watermark_column(run->pair, run->job)->scale == SCALE_TIME)
		update_job(run->job, psprintf("read_from = %s", high_mark));
	else
		update_job(run->job,
				   psprintf("read_from = CASE WHEN lag = '0' THEN %s WHEN %s THEN held_mark ELSE read_from END,"
							" held_mark = CASE WHEN NOT %s THEN held_mark ELSE %s END,"
							" held_since = CASE WHEN NOT %s THEN held_since ELSE clock_timestamp() END",
							high_mark, is_due, is_due, high_mark, is_due));
}

/*-------------------------------------------------------------------------
 *
 * watermark.c
 *	  Micro-batches: reading only the rows that may be new.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/builtins.h"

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
advance_watermark(const Run *run, const char *high_mark)
{
	/* An atomic run may have its caller's older snapshot. */
	const char *is_due = "(held_since + lag <= least(started_at, now()))";

	if (!high_mark)
		return;
	high_mark = quote_literal_cstr(high_mark);
	if (watermark_column(run->pair, run->job)->scale == SCALE_TIME)
		update_job(run->job, psprintf("read_from = %s", high_mark));
	else
		update_job(run->job,
				   psprintf("read_from = CASE WHEN lag = '0' THEN %s WHEN %s THEN held_mark ELSE read_from END,"
							" held_mark = CASE WHEN NOT %s THEN held_mark ELSE %s END,"
							" held_since = CASE WHEN NOT %s THEN held_since ELSE clock_timestamp() END",
							high_mark, is_due, is_due, high_mark, is_due));
}

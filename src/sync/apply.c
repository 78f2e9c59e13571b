/*-------------------------------------------------------------------------
 *
 * apply.c
 *	  Changing the target.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <time.h>

#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* So many are no accident of order. */
#define MAX_POSTPONED 10000

/* A backend that computes for this much of a copy's time is not waiting for the source. */
#define MIN_BUSY_SHARE 0.7

typedef struct Batch
{
	List	   *changes;
	const Range *range;			/* that holds them, or NULL */
} Batch;

/* The run decides what a commit holds, whatever the target's options or the caller's settings say. */
static uint64
run_write(const char *sql, const Keys *keys, int commit_rows)
{
	int			level = NewGUCNestLevel();
	uint64		rows;

	set_for_now("tidb_fdw.commit_rows", psprintf("%d", commit_rows));
	rows = run_sql(sql, keys, false);
	AtEOXact_GUC(true, level);
	return rows;
}

static char *
insert_sql(const Pair *pair, const char *condition)
{
	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s WHERE %s", pair->names[TARGET],
					columns_sql(pair, TARGET), columns_sql(pair, SOURCE), from_sql(pair, SOURCE), condition);
}

/* Deferred constraints are checked now, so that a row can be blamed. */
static void
finish_writes(Run *run, int64 rows)
{
	if (!run->pair->is_foreign[TARGET] && !run->job->atomic)
		run_sql("SET CONSTRAINTS ALL IMMEDIATE", NULL, false);

	/* Scans and writes of foreign tables keep to the rate themselves. */
	if (!run->pair->is_foreign[SOURCE] && !run->pair->is_foreign[TARGET])
		monitor_count_rows(run->monitor, rows, 0);
}

static bool
needs_chunks(const Run *run, const Range *range)
{
	return run->pair->is_foreign[TARGET] && !run->job->atomic && range->rows[SOURCE] > 2 * (int64) run->job->range_rows;
}

/* To split a range takes many round trips, and gains nothing while the target sets the pace. */
static uint64
insert_at_pace(Run *run, const Range *range)
{
	TimestampTz start = GetCurrentTimestamp();
	clock_t		cpu_start = clock();
	int			level = NewGUCNestLevel();
	uint64		rows;
	bool		was_busy;

	if (run->pace == PACE_WHOLE)
		set_for_now("min_parallel_table_scan_size", "1TB");
	rows = run_write(insert_sql(run->pair, range->conditions[SOURCE]), NULL,
					 needs_chunks(run, range) ? run->job->range_rows : 0);
	AtEOXact_GUC(true, level);

	was_busy = (double) (clock() - cpu_start) / CLOCKS_PER_SEC >=
		MIN_BUSY_SHARE * (double) (GetCurrentTimestamp() - start) / USECS_PER_SEC;
	if (run->pace == PACE_SPLIT && was_busy)
		run->pace = PACE_WHOLE;
	else if (run->pace == PACE_WHOLE && !was_busy)
		run->pace = PACE_SPLIT_FOR_GOOD;
	return rows;
}

static void
insert_range(Run *run, void *range)
{
	uint64		rows = insert_at_pace(run, range);

	run->counters.inserted += rows;
	finish_writes(run, rows);
}

/* Copy a range that the target lacks.  Return false if its rows must be looked at. */
bool
copy_range(Run *run, const Range *range)
{
	ErrorData  *error;

	if (range->rows[TARGET] > 0 || !run->pair->key_is_enforced)
		return false;
	error = try_in_step(insert_range, run, unconstify(Range *, range));

	/* The chunks before the refusal stay. */
	if (error && needs_chunks(run, range))
		run->counters.inserted += count_rows(run->pair, range, TARGET, false);
	return !error;
}

/* A condition that lets the planner read the range instead of looking up each key */
static const char *
range_sql(const Range *range, Side side)
{
	return range && range->has_index ? range->conditions[side] : "true";
}

/* Is the side's row one of the Keys? */
static char *
is_listed_sql(const Pair *pair, Side side, const Range *range)
{
	return psprintf("%s AND EXISTS (SELECT FROM %s WHERE %s)", range_sql(range, side), keys_from_sql(pair),
					key_match_sql(pair, side, "k"));
}

/* Both hashes are computed here, so a row that only seemed to differ is left alone. */
static char *
update_sql(const Pair *pair, const Range *range)
{
	List	   *outputs = NIL;
	List	   *assignments = NIL;
	ListCell   *cell;

	foreach(cell, pair->columns)
	{
		Column	   *column = lfirst(cell);

		if (list_member_ptr(pair->key, column) && !column->has_variants)
			continue;
		outputs = lappend(outputs, psprintf("%s AS c%d", column->sql[SOURCE], column->attnum));
		assignments = lappend(assignments, psprintf("%s = new.c%d", column->quoted[TARGET], column->attnum));
	}
	if (assignments == NIL)
		return NULL;
	return psprintf("WITH new AS MATERIALIZED (SELECT %s, %s AS hash, %s FROM %s, %s WHERE %s AND %s)"
					" UPDATE %s SET %s FROM new WHERE %s AND %s AND %s <> new.hash",
					key_list_sql(pair, "k.k#"), hash_sql(pair, SOURCE), join_sql(outputs, ", "), from_sql(pair, SOURCE),
					keys_from_sql(pair), key_match_sql(pair, SOURCE, "k"), range_sql(range, SOURCE),
					from_sql(pair, TARGET), join_sql(assignments, ", "), key_match_sql(pair, TARGET, "new"),
					range_sql(range, TARGET), hash_sql(pair, TARGET));
}

static uint64
change_rows(const Pair *pair, const Batch *batch, Difference difference, const char *sql)
{
	Keys		keys = keys_of(pair, batch->changes, difference);

	return keys.count > 0 && sql ? run_write(sql, &keys, 0) : 0;
}

/* Deleting comes first, since it may free a unique value. */
static void
write_batch(Run *run, void *arg)
{
	const Batch *batch = arg;
	const Pair *pair = run->pair;

	run->counters.deleted += change_rows(pair, batch, EXTRA, psprintf("DELETE FROM %s WHERE %s", from_sql(pair, TARGET),
																	  is_listed_sql(pair, TARGET, batch->range)));
	run->counters.updated += change_rows(pair, batch, DIFFERENT, update_sql(pair, batch->range));
	run->counters.inserted += change_rows(pair, batch, MISSING, insert_sql(pair, is_listed_sql(pair, SOURCE, batch->range)));
	finish_writes(run, list_length(batch->changes));
}

static void
postpone(Run *run, const Change *change)
{
	MemoryContext old = MemoryContextSwitchTo(run->context);
	Change	   *copy = palloc(offsetof(Change, key) + list_length(run->pair->key) * sizeof(Datum));
	ListCell   *cell;

	copy->difference = change->difference;
	foreach(cell, run->pair->key)
	{
		int16		length;
		bool		by_value;

		get_typlenbyval(((Column *) lfirst(cell))->value_type, &length, &by_value);
		copy->key[foreach_current_index(cell)] = datumCopy(change->key[foreach_current_index(cell)], by_value, length);
	}
	run->postponed = lappend(run->postponed, copy);
	MemoryContextSwitchTo(old);
}

/* Halve a batch that is refused, until single rows are to blame. */
static void
apply(Run *run, List *changes, const Range *range, bool may_postpone)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	int			half = list_length(changes) / 2;
	ErrorData  *error = try_in_step(write_batch, run, &(Batch) {changes, range});

	if (error && half > 0)
	{
		apply(run, list_truncate(list_copy(changes), half), range, may_postpone);
		apply(run, list_copy_tail(changes, half), range, may_postpone);
	}
	else if (error && may_postpone && may_pass_later(error) && list_length(run->postponed) < MAX_POSTPONED)
		postpone(run, linitial(changes));
	else if (error)
		reject_row(run, linitial(changes), error);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

void
apply_changes(Run *run, List *changes, const Range *range)
{
	if (run->has_rejects)
		forget_rejects_among(run, changes);
	apply(run, changes, range, true);
}

/* Rows that have swapped unique values can only be deleted and inserted again. */
static bool
replace_postponed(Run *run)
{
	List	   *updates = NIL;
	ErrorData  *error;
	ListCell   *cell;

	foreach(cell, run->postponed)
		if (((Change *) lfirst(cell))->difference == DIFFERENT)
			updates = lappend(updates, lfirst(cell));
	if (list_length(updates) < 2 || deleting_may_cascade(run->pair))
		return false;

	foreach(cell, updates)
		((Change *) lfirst(cell))->difference = DOUBLED;
	error = try_in_step(write_batch, run, &(Batch) {updates});
	foreach(cell, updates)
		((Change *) lfirst(cell))->difference = DIFFERENT;
	if (!error)
		run->postponed = list_difference_ptr(run->postponed, updates);
	return !error;
}

/* Try again what other rows stood in the way of, for as long as that helps. */
void
apply_postponed(Run *run)
{
	while (run->postponed != NIL)
	{
		List	   *changes = run->postponed;
		int			count = list_length(changes);

		run->postponed = NIL;
		apply(run, changes, NULL, true);
		if (run->postponed != NIL && !replace_postponed(run) && list_length(run->postponed) == count)
		{
			run->postponed = NIL;
			apply(run, changes, NULL, false);
		}
	}
}

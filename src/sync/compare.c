/*-------------------------------------------------------------------------
 *
 * compare.c
 *	  Finding the ranges that differ, while moving as little as possible.
 *
 * Each side is cut into cells, and gives a count and a sum of row hashes for each.
 * That is pushed, so a foreign side sends only the results.
 *
 * A cell is a span of the key's first integer or time column.  Text has no order that
 * both sides' indexes share, so other keys are put in cells by their hash.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define CELLS 4096

/* To compare so many equal rows costs about as much as a further range. */
#define MAX_GAP_ROWS 1000

/* Each range of hashed cells takes a full scan, so there must be few. */
#define MAX_HASHED_RANGES 8

typedef struct Comparison
{
	const Pair *pair;
	int			range_rows;
	bool		read_only;
	MemoryContext context;		/* of the ranges */
	List	   *ranges;
} Comparison;

typedef struct Cell
{
	char	   *first;			/* its least value of the column, or its hash */
	char	   *last;
	int64		rows[NSIDES];
	bool		differs;
} Cell;

#define larger_side(rows) Max((rows)[SOURCE], (rows)[TARGET])

static void cut_range(Comparison *comparison, const Range *range, int position);

void
raise_null_key(const Pair *pair, Side side)
{
	ereport(ERROR,
			errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("a row of %s has a null in its key", pair->names[side]),
			errhint("Choose a key whose columns are never null."));
}

/* The value as a whole number */
static char *
ordinal_sql(const Column *column, const char *value)
{
	return column->scale == SCALE_TIME ? psprintf("(extract(epoch FROM %s) * 1000000)", value) : pstrdup(value);
}

/* Return the width of its cells, or NULL if the column cannot cut the range. */
static char *
measure_range(const Comparison *comparison, const Range *range, const Column *column)
{
	const Pair *pair = comparison->pair;
	const char *ends[NSIDES];
	const char *span = psprintf("(%s::numeric - %s)", ordinal_sql(column, "greatest(s.last, t.last)"),
								ordinal_sql(column, "least(s.first, t.first)"));

	for (Side side = SOURCE; side < NSIDES; side++)
		ends[side] = psprintf("SELECT min(%s) AS first, max(%s) AS last FROM %s WHERE %s", column->value[side],
							  column->value[side], from_sql(pair, side), range->conditions[side]);
	return query_text(psprintf("SELECT CASE WHEN %s BETWEEN 1 AND 1e30 THEN div(%s, %d) + 1 END FROM (%s) s, (%s) t",
							   span, span, CELLS, ends[SOURCE], ends[TARGET]), NULL, comparison->read_only);
}

/* Count and sum up each cell on both sides.  With no column, cells are by the key's hash. */
static List *
read_cells(const Comparison *comparison, const Range *range, const Column *column, const char *width, bool with_sums)
{
	const Pair *pair = comparison->pair;
	const char *sides[NSIDES];
	List	   *cells = NIL;
	uint64		count;

	for (Side side = SOURCE; side < NSIDES; side++)
	{
		const char *value = column ? column->value[side] : psprintf("%s %% %d", key_hash_sql(pair, side), CELLS);
		const char *ordinal = column ? ordinal_sql(column, value) : NULL;

		sides[side] = psprintf("SELECT %s AS cell, %s, count(*) AS n, %s AS sum FROM %s WHERE %s GROUP BY 1",
							   !column ? value : column->value_type == INT8OID ? psprintf("%s / %s", value, width) :
							   psprintf("%s - %s %% %s", ordinal, ordinal, width),
							   column ? psprintf("min(%s) AS first, max(%s) AS last", value, value) :
							   psprintf("%s AS first, %s AS last", value, value),
							   with_sums ? sum_sql(pair, side) : "0",
							   from_sql(pair, side), range->conditions[side]);
	}

	/* JSON has dates in one format, whatever DateStyle says. */
	count = run_sql(psprintf("SELECT to_jsonb(least(s.first, t.first)) #>> '{}', to_jsonb(greatest(s.last, t.last)) #>> '{}',"
							 " coalesce(s.n, 0), coalesce(t.n, 0), %s FROM (%s) s FULL JOIN (%s) t USING (cell) ORDER BY cell",
							 with_sums ? "(s.n, s.sum) IS DISTINCT FROM (t.n, t.sum)" : "true", sides[SOURCE], sides[TARGET]),
					NULL, comparison->read_only);
	for (uint64 row = 0; row < count; row++)
	{
		Cell	   *cell = palloc(sizeof(Cell));

		*cell = (Cell) {result_text(row, 1), result_text(row, 2),
		{pg_strtoint64(result_text(row, 3)), pg_strtoint64(result_text(row, 4))}, result_text(row, 5)[0] == 't'};
		if (!cell->first)
			raise_null_key(pair, cell->rows[SOURCE] > 0 ? SOURCE : TARGET);
		cells = lappend(cells, cell);
	}
	return cells;
}

/* A bare literal takes the type of the column that it is compared with. */
static const char *
literal(const Column *column, const char *value)
{
	return column->scale == SCALE_TIME || !strchr("-0123456789", value[0]) ? quote_literal_cstr(value) : value;
}

/* The part of a range where the column passes the test */
static Range *
restricted(const Range *range, const Column *column, const char *op, const char *value)
{
	Range	   *part = palloc0(sizeof(Range));

	for (Side side = SOURCE; side < NSIDES; side++)
		part->conditions[side] = psprintf("%s AND %s %s %s", range->conditions[side], column->value[side], op,
										  value ? literal(column, value) : "NULL");
	part->has_index = true;
	return part;
}

/* Only after an equality does an index go on to its next column. */
static Range *
narrowed(const Range *range, const Column *column, const Cell *cell)
{
	Range	   *part = strcmp(cell->first, cell->last) == 0 ? restricted(range, column, "=", cell->first) :
		restricted(restricted(range, column, ">=", cell->first), column, "<=", cell->last);

	memcpy(part->rows, cell->rows, sizeof(part->rows));
	return part;
}

static void
add_range(Comparison *comparison, const Range *range)
{
	MemoryContext old = MemoryContextSwitchTo(comparison->context);
	Range	   *copy = memcpy(palloc(sizeof(Range)), range, sizeof(Range));

	for (Side side = SOURCE; side < NSIDES; side++)
		copy->conditions[side] = pstrdup(range->conditions[side]);
	comparison->ranges = lappend(comparison->ranges, copy);
	MemoryContextSwitchTo(old);
}

static void
add_rows(int64 *total, const int64 *rows)
{
	total[SOURCE] += rows[SOURCE];
	total[TARGET] += rows[TARGET];
}

/* A long run of new rows is kept apart, since it can be copied without a comparison. */
static bool
may_extend(const Comparison *comparison, const Cell *run, const Cell *gap, const Cell *next)
{
	bool		only_one_is_new = (run->rows[TARGET] == 0) != (gap->rows[TARGET] + next->rows[TARGET] == 0);

	return gap->rows[SOURCE] <= MAX_GAP_ROWS &&
		larger_side(run->rows) + gap->rows[SOURCE] + larger_side(next->rows) <= comparison->range_rows &&
		!(only_one_is_new && larger_side(run->rows) > MAX_GAP_ROWS);
}

/* Make ranges of neighbouring cells that differ, and cut up any that is too large. */
static void
add_ordered_ranges(Comparison *comparison, const Range *range, int position, List *cells)
{
	const Column *column = list_nth(comparison->pair->key, position);
	Cell		run = {};
	Cell		gap = {};
	ListCell   *item;

	foreach(item, cells)
	{
		Cell	   *cell = lfirst(item);

		if (!cell->differs)
		{
			add_rows(gap.rows, cell->rows);
			continue;
		}
		if (run.first && !may_extend(comparison, &run, &gap, cell))
		{
			add_range(comparison, narrowed(range, column, &run));
			run.first = NULL;
		}

		if (larger_side(cell->rows) > comparison->range_rows)
			cut_range(comparison, narrowed(range, column, cell), position);
		else if (!run.first)
			run = *cell;
		else
		{
			run.last = cell->last;
			add_rows(run.rows, gap.rows);
			add_rows(run.rows, cell->rows);
		}
		gap = (Cell) {};
	}
	if (run.first)
		add_range(comparison, narrowed(range, column, &run));
}

static void
add_hashed_ranges(Comparison *comparison, const Range *range, List *cells)
{
	const Pair *pair = comparison->pair;
	int64		total = 0;
	int64		rows[NSIDES] = {};
	List	   *hashes = NIL;
	ListCell   *item;

	foreach(item, cells)
	{
		if (!((Cell *) lfirst(item))->differs)
			cells = foreach_delete_current(cells, item);
		else
			total += larger_side(((Cell *) lfirst(item))->rows);
	}

	foreach(item, cells)
	{
		Cell	   *cell = lfirst(item);
		Range	   *part;

		hashes = lappend(hashes, cell->first);
		add_rows(rows, cell->rows);
		if (larger_side(rows) < Max(comparison->range_rows, total / MAX_HASHED_RANGES + 1) && lnext(cells, item))
			continue;

		part = palloc0(sizeof(Range));
		for (Side side = SOURCE; side < NSIDES; side++)
		{
			part->conditions[side] = psprintf("%s AND %s %% %d = ANY ('{%s}')", range->conditions[side],
											  key_hash_sql(pair, side), CELLS, join_sql(hashes, ","));
			part->rows[side] = rows[side];
			rows[side] = 0;
		}
		add_range(comparison, part);
		hashes = NIL;
	}
}

int64
count_rows(const Pair *pair, const Range *range, Side side, bool read_only)
{
	return pg_strtoint64(query_text(psprintf("SELECT count(*) FROM %s WHERE %s", from_sql(pair, side),
											 range->conditions[side]), NULL, read_only));
}

static bool
has_rows(const Comparison *comparison, const Range *range, Side side)
{
	return run_sql(psprintf("SELECT FROM %s WHERE %s LIMIT 1", from_sql(comparison->pair, side), range->conditions[side]),
				   NULL, comparison->read_only) > 0;
}

/* The part of a range from the one value up to the other, where the source has so many rows */
static Range *
stretch(const Range *range, const Column *column, const char *first, const char *end, int64 rows)
{
	Range	   *part = restricted(restricted(range, column, ">=", first), column, "<", end);

	part->rows[SOURCE] = rows;
	return part;
}

/*
 * To count rows costs less than half as much as to step over them.  So repeat a step's
 * length for as long as that gives about as many rows.  Return the value reached.
 */
static char *
repeat_step(Comparison *comparison, const Range *range, const Column *column, const Cell *step)
{
	int64		position = pg_strtoint64(step->last);
	int64		rows = comparison->range_rows;
	int64		length;
	int64		next;

	if (pg_sub_s64_overflow(position, pg_strtoint64(step->first), &length))
		return step->last;
	while (rows > comparison->range_rows / 2 && !pg_add_s64_overflow(position, length, &next))
	{
		Range	   *part = stretch(range, column, psprintf(INT64_FORMAT, position), psprintf(INT64_FORMAT, next), 0);

		rows = part->rows[SOURCE] = count_rows(comparison->pair, part, SOURCE, comparison->read_only);
		if (rows == 0 || rows - comparison->range_rows > comparison->range_rows / 10)
			break;
		add_range(comparison, part);
		position = next;
	}
	return psprintf(INT64_FORMAT, position);
}

/* Where the target has nothing, steps along the source's index cost far less than cells. */
static void
add_new_ranges(Comparison *comparison, const Range *range, int position)
{
	const Pair *pair = comparison->pair;
	const Column *column = list_nth(pair->key, position);
	const Range *rest = range;

	if (has_rows(comparison, restricted(range, column, "IS", NULL), SOURCE))
		raise_null_key(pair, SOURCE);
	while (rest)
	{
		Cell		step;

		run_sql(psprintf("SELECT to_jsonb(min(k)) #>> '{}', to_jsonb(max(k)) #>> '{}', count(*)"
						 " FROM (SELECT %s AS k FROM %s WHERE %s ORDER BY 1 LIMIT " INT64_FORMAT ") s", column->value[SOURCE],
						 from_sql(pair, SOURCE), rest->conditions[SOURCE], (int64) comparison->range_rows + 1),
				NULL, comparison->read_only);
		step = (Cell) {result_text(0, 1), result_text(0, 2), {pg_strtoint64(result_text(0, 3))}};
		if (!step.first)
			break;

		if (step.rows[SOURCE] <= comparison->range_rows)
		{
			add_range(comparison, narrowed(range, column, &step));
			rest = NULL;
		}
		else if (strcmp(step.first, step.last) == 0)
		{
			cut_range(comparison, narrowed(range, column, &step), position + 1);
			rest = restricted(range, column, ">", step.last);
		}
		else
		{
			add_range(comparison, stretch(range, column, step.first, step.last, comparison->range_rows));
			rest = restricted(range, column, ">=",
							  column->value_type == INT8OID ? repeat_step(comparison, range, column, &step) : step.last);
		}
	}
}

static void
add_parts(Comparison *comparison, const Range *range, int position)
{
	List	   *key = comparison->pair->key;
	bool		is_new = !has_rows(comparison, range, TARGET);
	bool		with_sums = !is_new && has_rows(comparison, range, SOURCE);

	for (; position < list_length(key) && ((Column *) list_nth(key, position))->scale != SCALE_NONE; position++)
	{
		const Column *column = list_nth(key, position);
		const char *width;

		if (is_new)
		{
			add_new_ranges(comparison, range, position);
			return;
		}
		if ((width = measure_range(comparison, range, column)) != NULL)
		{
			add_ordered_ranges(comparison, range, position, read_cells(comparison, range, column, width, with_sums));
			return;
		}
	}
	add_hashed_ranges(comparison, range, read_cells(comparison, range, NULL, NULL, with_sums));
}

/* Add the parts of the range that differ.  Key columns before that position have one value in it. */
static void
cut_range(Comparison *comparison, const Range *range, int position)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw cells", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);

	check_stack_depth();
	add_parts(comparison, range, position);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

/* Ranges of about that many rows at most, that hold every row that differs */
List *
differing_ranges(const Pair *pair, int range_rows, bool read_only)
{
	Comparison	comparison = {pair, range_rows, read_only, CurrentMemoryContext};

	cut_range(&comparison, &(Range) {{"true", "true"}}, 0);
	return comparison.ranges;
}

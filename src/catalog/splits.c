/*-------------------------------------------------------------------------
 *
 * splits.c
 *	  Cutting a table into ranges of its row key.
 *
 * Any ascending list of bounds will do: the outer ranges are open, so each row is
 * in exactly one.  How the bounds were found only decides how even the work is.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

/* Enough that no process is left alone with much work at the end */
#define RANGES_PER_PROCESS 8

#define SIGN_BIT (UINT64CONST(1) << 63)

/* Values for the first columns of the key.  A range starts at its bound. */
typedef struct Bound
{
	List	   *literals;
	List	   *weights;		/* equal exactly when the values compare equal */
} Bound;

typedef struct Splitter
{
	const TidbTable *table;
	RemoteSnapshot *snapshot;
	List	   *key;			/* of RemoteColumn */
	const char *condition;		/* that the rows of interest meet */
	const char *alias;			/* the table's, or NULL */
} Splitter;

struct KeyWalk
{
	Splitter	splitter;
	Bound	   *position;		/* where the next range starts, unless it is the first */
	bool		is_done;
};

const char *
split_source_name(SplitSource source)
{
	static const char *const names[] = {
		[SPLIT_NONE] = "one range",
		[SPLIT_SHOW_SPLITS] = "SHOW TABLE SPLITS",
		[SPLIT_PARTITIONS] = "partitions",
		[SPLIT_REGIONS] = "TABLESAMPLE REGIONS",
		[SPLIT_REGIONS_AND_STEPS] = "TABLESAMPLE REGIONS, key steps",
		[SPLIT_STEPS] = "key steps",
	};

	return names[source];
}

static char *
key_name(const Splitter *splitter, int position)
{
	char	   *name = remote_quote_name(((RemoteColumn *) list_nth(splitter->key, position))->name);

	return splitter->alias ? psprintf("%s.%s", splitter->alias, name) : name;
}

/*
 * The key, up to the first column whose literals do not compare as its values
 * sort: ENUM and SET go by label, and floats do not survive being printed.
 */
static List *
usable_key(List *row_key)
{
	List	   *key = NIL;
	ListCell   *cell;

	foreach(cell, row_key)
	{
		RemoteType	type = ((RemoteColumn *) lfirst(cell))->field.type;

		if (type != REMOTE_INTEGER && type != REMOTE_DECIMAL && type != REMOTE_TEXT &&
			type != REMOTE_BINARY && !remote_type_has_date(type))
			break;
		key = lappend(key, lfirst(cell));
	}
	return key;
}

/* A query for each key column's value and weight.  "access" follows the table's name. */
static char *
sample_query(const Splitter *splitter, const char *access, const char *condition)
{
	StringInfoData outputs;
	StringInfoData tests;
	StringInfoData order;
	ListCell   *cell;

	initStringInfo(&outputs);
	initStringInfo(&tests);
	initStringInfo(&order);
	foreach(cell, splitter->key)
	{
		RemoteColumn *column = lfirst(cell);
		char	   *name = key_name(splitter, foreach_current_index(cell));
		const char *comma = foreach_current_index(cell) > 0 ? ", " : "";

		/* Only the Chinese character sets are not stored as the client sent them. */
		if (column->field.type == REMOTE_TEXT)
			appendStringInfo(&outputs,
							 strncmp(column->collation, "gb", 2) == 0 ?
							 "%sHEX(CONVERT(%s USING utf8mb4)), HEX(WEIGHT_STRING(%s))" :
							 "%sHEX(%s), HEX(WEIGHT_STRING(%s))", comma, name, name);
		else
			appendStringInfo(&outputs,
							 column->field.type == REMOTE_BINARY ?
							 "%sHEX(%s), HEX(%s)" : "%s%s, %s", comma, name, name);

		/* A zero or invalid date would make no literal. */
		if (remote_type_has_date(column->field.type))
			appendStringInfo(&tests, " AND YEAR(%s) > 0 AND %s + INTERVAL 0 DAY = %s",
							 name, name, name);
		appendStringInfo(&order, "%s%s", comma, name);
	}
	return psprintf("SELECT %s FROM %s %s WHERE %s%s ORDER BY %s",
					outputs.data, splitter->table->name, access, condition, tests.data, order.data);
}

/* A sampled value as SQL, or NULL if it cannot be written */
static char *
sample_literal(const RemoteColumn *column, const char *value)
{
	char	   *bytes;
	int			length;

	if (remote_type_has_date(column->field.type))
		return remote_quote_text(value, strlen(value));
	if (column->field.type == REMOTE_INTEGER || column->field.type == REMOTE_DECIMAL)
		return value[0] && value[strspn(value, "-.0123456789")] == '\0' ? pstrdup(value) : NULL;

	bytes = palloc(strlen(value) / 2 + 1);
	length = hex_decode(value, strlen(value), bytes);
	if (column->field.type == REMOTE_BINARY)
		return remote_quote_bytes(bytes, length);
	return pg_verify_mbstr(PG_UTF8, bytes, length, true) ?
		remote_quote_text(bytes, length) : NULL;
}

static int
common_prefix(const Bound *a, const Bound *b)
{
	int			length = 0;

	while (length < list_length(a->weights) && length < list_length(b->weights) &&
		   strcmp(list_nth(a->weights, length), list_nth(b->weights, length)) == 0)
		length++;
	return length;
}

/* The bound at a row of sample_query(), or NULL unless it lies beyond the previous one */
static Bound *
read_bound(const Splitter *splitter, char **row, const Bound *previous)
{
	int			nkeys = list_length(splitter->key);
	Bound	   *bound = palloc0(sizeof(Bound));

	for (int i = 0; i < nkeys; i++)
	{
		char	   *literal = row[2 * i] && row[2 * i + 1] ?
			sample_literal(list_nth(splitter->key, i), row[2 * i]) : NULL;

		if (!literal)
			return NULL;
		bound->literals = lappend(bound->literals, literal);
		bound->weights = lappend(bound->weights, row[2 * i + 1]);
	}
	return !previous || common_prefix(previous, bound) < nkeys ? bound : NULL;
}

static List *
region_bounds(const Splitter *splitter)
{
	RemoteResult *samples;
	List	   *bounds = NIL;
	ListCell   *cell;

	if (!remote_dialect(splitter->table->session)->is_tidb)
		return NIL;
	samples = remote_try_query(splitter->table->session, splitter->snapshot,
							   sample_query(splitter, "TABLESAMPLE REGIONS()", splitter->condition));
	if (!samples || samples->ncolumns != 2 * list_length(splitter->key))
		return NIL;

	foreach(cell, samples->rows)
	{
		Bound	   *bound = read_bound(splitter, lfirst(cell), bounds != NIL ? llast(bounds) : NULL);

		if (bound)
			bounds = lappend(bounds, bound);
	}
	return bounds;
}

/* Integers of either kind, as numbers that keep their order when unsigned */
static uint64
ordinal_of(const char *text, bool is_unsigned)
{
	return is_unsigned ? strtou64(text, NULL, 10) : (uint64) strtoi64(text, NULL, 10) ^ SIGN_BIT;
}

static Bound *
bound_at(uint64 ordinal, bool is_unsigned)
{
	Bound	   *bound = palloc(sizeof(Bound));

	bound->literals = list_make1(is_unsigned ? psprintf(UINT64_FORMAT, ordinal) :
								 psprintf(INT64_FORMAT, (int64) (ordinal ^ SIGN_BIT)));
	bound->weights = bound->literals;
	return bound;
}

/* Add even steps between the bounds, if the key starts with an integer. */
static List *
add_steps(const Splitter *splitter, List *bounds, int wanted)
{
	const RemoteField *field = &((RemoteColumn *) linitial(splitter->key))->field;
	int			parts = (wanted + list_length(bounds)) / (list_length(bounds) + 1);
	List	   *result = NIL;
	RemoteResult *edges;
	char	   *edge;
	char	  **row;
	uint64		from;

	if (field->type != REMOTE_INTEGER || parts < 2)
		return bounds;

	edge = psprintf("SELECT %s FROM %s WHERE %s ORDER BY 1", key_name(splitter, 0),
					splitter->table->name, splitter->condition);
	edges = remote_try_query(splitter->table->session, splitter->snapshot,
							 psprintf("SELECT (%s LIMIT 1), (%s DESC LIMIT 1)", edge, edge));
	row = edges && edges->rows != NIL && edges->ncolumns == 2 ? linitial(edges->rows) : NULL;
	if (!row || !row[0] || !row[1])
		return bounds;

	from = ordinal_of(row[0], field->is_unsigned);
	for (int i = 0; i <= list_length(bounds); i++)
	{
		Bound	   *next = i < list_length(bounds) ? list_nth(bounds, i) : NULL;
		uint64		to = ordinal_of(next ? linitial(next->literals) : row[1],
									field->is_unsigned);
		uint64		span = to > from ? to - from : 0;
		uint64		step = span / parts + 1;

		/* No step may share its value with the next bound. */
		if (next && span > 0)
			span--;
		for (uint64 k = 1; k <= span / step; k++)
			result = lappend(result, bound_at(from + k * step, field->is_unsigned));
		if (next)
			result = lappend(result, next);
		from = to;
	}
	return result;
}

/* Append "a = 1 AND b = 2 AND " for the bound's first columns. */
static void
append_equalities(StringInfo sql, const Splitter *splitter, const Bound *bound,
				  int count)
{
	for (int i = 0; i < count; i++)
		appendStringInfo(sql, "%s = %s AND ", key_name(splitter, i),
						 (char *) list_nth(bound->literals, i));
}

static void
append_inequality(StringInfo sql, const Splitter *splitter, const Bound *bound,
				  int position, bool is_lower)
{
	bool		is_last = position == list_length(bound->literals) - 1;

	appendStringInfo(sql, "%s %s %s", key_name(splitter, position),
					 !is_lower ? "<" : is_last ? ">=" : ">",
					 (char *) list_nth(bound->literals, position));
}

/* Append the cases in which the bound's columns after "fork" decide. */
static void
append_ties(StringInfo sql, const Splitter *splitter, const Bound *bound,
			int fork, bool is_lower)
{
	for (int i = fork + 1; bound && i < list_length(bound->literals); i++)
	{
		appendStringInfoString(sql, " OR ");
		append_equalities(sql, splitter, bound, i);
		append_inequality(sql, splitter, bound, i, is_lower);
	}
}

/*
 * The condition for lower <= key < upper; either may be missing.  It is one
 * flat list of cases, from which TiDB derives tight ranges.  From a comparison
 * of rows it would use only the first column.
 */
static char *
range_condition(const Splitter *splitter, const Bound *lower, const Bound *upper)
{
	int			fork = lower && upper ? common_prefix(lower, upper) : 0;
	StringInfoData sql;

	initStringInfo(&sql);
	if (lower)
	{
		append_equalities(&sql, splitter, lower, fork);
		append_inequality(&sql, splitter, lower, fork, true);
	}
	if (upper)
	{
		appendStringInfoString(&sql, lower ? " AND " : "");
		append_inequality(&sql, splitter, upper, fork, false);
	}
	append_ties(&sql, splitter, lower, fork, true);
	append_ties(&sql, splitter, upper, fork, false);
	return sql.data;
}

/* A condition for each range between the bounds, and for those before and after them */
static List *
ranges_around(const Splitter *splitter, List *bounds)
{
	List	   *ranges = NIL;

	for (int i = 0; i <= list_length(bounds); i++)
		ranges = lappend(ranges, range_condition(splitter, i > 0 ? list_nth(bounds, i - 1) : NULL,
												 i < list_length(bounds) ? list_nth(bounds, i) : NULL));
	return ranges;
}

/* A range that is read in this order can be resumed.  It takes no sorting. */
static void
set_storage_order(TableSplits *splits, const TableDescription *description)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, description->row_key)
		names = lappend(names, remote_quote_name(((RemoteColumn *) lfirst(cell))->name));
	splits->order = join_sql(names, ", ");

	/* Rows in different partitions can have the same hidden id. */
	splits->order_is_unique = description->layout == LAYOUT_WHOLE ||
		strcmp(((RemoteColumn *) linitial(description->row_key))->name, HIDDEN_ROW_ID) != 0;
}

/*
 * Cut the table up for that many processes.  The description must be from a survey
 * at the snapshot.  key_condition, if any, is what the query asks of the row
 * key's first column; no range is spent on rows that fail it.
 */
TableSplits
split_table(const TidbTable *table, const TableDescription *description,
			RemoteSnapshot *snapshot, const char *key_condition, int processes)
{
	Splitter	splitter = {table, snapshot, usable_key(description->row_key),
	key_condition ? key_condition : "TRUE"};
	TableSplits splits = {SPLIT_SHOW_SPLITS, NIL};
	List	   *regions = NIL;
	List	   *bounds = NIL;

	/* Its bounds are opaque, so they cannot be held against a condition.  TiFlash ignores them. */
	if (description->row_key != NIL && !key_condition && table->engine != ENGINE_TIFLASH)
		splits.ranges = ranges_from_show_splits(table, snapshot);
	if (list_length(splits.ranges) > 1)
		return splits;

	if (description->row_key != NIL && description->layout == LAYOUT_PARTITIONED && table->engine != ENGINE_TIFLASH &&
		(splits.ranges = ranges_from_partitions(table, snapshot, processes, processes * RANGES_PER_PROCESS)) != NIL)
	{
		splits.source = SPLIT_PARTITIONS;
		set_storage_order(&splits, description);
		return splits;
	}

	if (splitter.key != NIL)
	{
		/* Nothing comes before the first row of the first region. */
		regions = list_copy_tail(region_bounds(&splitter), key_condition ? 0 : 1);
		bounds = add_steps(&splitter, regions, processes * RANGES_PER_PROCESS);
	}
	if (bounds == NIL)
		return (TableSplits) {SPLIT_NONE, list_make1("")};

	splits.source = regions == NIL ? SPLIT_STEPS :
		list_length(bounds) > list_length(regions) ? SPLIT_REGIONS_AND_STEPS : SPLIT_REGIONS;
	splits.ranges = ranges_around(&splitter, bounds);
	if (table->engine != ENGINE_TIFLASH)
		set_storage_order(&splits, description);
	return splits;
}

/*
 * A condition for each of the table's streams, if it is in one region and its key starts
 * with an integer; else NIL.  The description may be out of date: whatever that column
 * has become, each row meets one of them.
 */
List *
cut_lone_region(const TidbTable *table, const TableDescription *description)
{
	Splitter	splitter = {table, table->past, usable_key(description->row_key), "TRUE"};
	int			nregions;
	List	   *bounds;
	List	   *ranges;

	/* Sampling costs a request to each region, so a table that has many is not asked again. */
	if (splitter.key == NIL || description->layout == LAYOUT_PARTITIONED || description->has_many_regions)
		return NIL;
	nregions = list_length(region_bounds(&splitter));
	describe_table(table, false)->has_many_regions = nregions > 1;
	bounds = nregions == 1 ? add_steps(&splitter, NIL, table->streams) : NIL;
	if (bounds == NIL)
		return NIL;
	ranges = ranges_around(&splitter, bounds);
	linitial(ranges) = psprintf("%s OR %s IS NULL", (char *) linitial(ranges), key_name(&splitter, 0));
	return ranges;
}

/* To go through the rows that meet the condition in the order of their key; NULL if there is none */
KeyWalk *
start_key_walk(const TidbTable *table, const TableDescription *description, const char *alias,
			   const char *condition)
{
	KeyWalk    *walk = palloc0(sizeof(KeyWalk));

	walk->splitter = (Splitter) {table, NULL, usable_key(description->row_key), condition, alias};
	return walk->splitter.key != NIL ? walk : NULL;
}

/* The condition for the next range of about that many rows, or NULL after the last */
char *
next_key_range(KeyWalk *walk, RemoteTransaction *transaction, int rows)
{
	const Splitter *splitter = &walk->splitter;
	Bound	   *lower = walk->position;
	Bound	   *upper = NULL;
	const char *rest = !lower ? splitter->condition :
		psprintf("%s AND (%s)", splitter->condition, range_condition(splitter, lower, NULL));

	if (walk->is_done)
		return NULL;

	/* Many rows may share the part of the key that can be written. */
	for (int64 offset = rows; !upper && !walk->is_done; offset *= 2)
	{
		RemoteResult *next = remote_query_in(transaction,
											 psprintf("%s LIMIT 1 OFFSET " INT64_FORMAT,
													  sample_query(splitter, splitter->alias, rest), offset));

		walk->is_done = next->rows == NIL || next->ncolumns != 2 * list_length(splitter->key);
		if (!walk->is_done)
			upper = read_bound(splitter, linitial(next->rows), lower);
	}

	if (upper)
	{
		MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(walk));

		walk->position = palloc0(sizeof(Bound));
		for (int i = 0; i < list_length(upper->literals); i++)
		{
			walk->position->literals = lappend(walk->position->literals, pstrdup(list_nth(upper->literals, i)));
			walk->position->weights = lappend(walk->position->weights, pstrdup(list_nth(upper->weights, i)));
		}
		MemoryContextSwitchTo(old);
	}
	return lower || upper ? range_condition(splitter, lower, upper) : "TRUE";
}

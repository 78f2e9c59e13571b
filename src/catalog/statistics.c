/*-------------------------------------------------------------------------
 *
 * statistics.c
 *	  Row estimates from the remote optimizer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "private.h"

/*
 * TiDB's row counts lag minutes behind a load, and it assumes 10000 rows for a
 * table that it knows nothing of.  So a table that seems smaller than this is
 * counted, up to this many rows.
 */
#define COUNT_LIMIT 100000

/* The guess for a table that has turned out to be larger */
#define UNCOUNTED_ROWS (5.0 * COUNT_LIMIT)

/* A join planned for fewer rows than this is a disaster if they have grown. */
#define TINY_TABLE_ROWS 100

#define DEFAULT_ROWS 10000.0

/* For each table */
#define MAX_CACHED_ESTIMATES 64
#define MAX_CACHED_SQL_LENGTH 4096

typedef struct Estimate
{
	double		rows;
	char		sql[FLEXIBLE_ARRAY_MEMBER];
} Estimate;

/* TiDB's first line estimates the result.  MariaDB has a line for each table. */
static double
rows_in_answer(const RemoteResult *answer)
{
	double		rows = -1;
	ListCell   *cell;

	foreach(cell, answer ? answer->rows : NIL)
	{
		char	   *total = remote_result_value(answer, lfirst(cell), "estRows");
		char	   *part = remote_result_value(answer, lfirst(cell), "rows");

		if (total[0])
		{
			rows = strtod(total, NULL);
			break;
		}
		rows = Max(rows, strtod(part, NULL));
	}
	return isfinite(rows) ? rows : -1;
}

/* The cached number for the SQL, unless there is none that is at least trusted_from */
static const double *
recall_rows(const TidbTable *table, const char *sql, double trusted_from)
{
	TableDescription *description = describe_table(table, false);
	ListCell   *cell;

	foreach(cell, description->estimates)
	{
		Estimate   *estimate = lfirst(cell);

		if (strcmp(estimate->sql, sql) != 0)
			continue;
		if (estimate->rows >= trusted_from)
			return &estimate->rows;
		description->estimates = foreach_delete_current(description->estimates, cell);
		pfree(estimate);
	}
	return NULL;
}

static void
remember_rows(const TidbTable *table, const char *sql, double rows)
{
	TableDescription *description = describe_table(table, false);
	Estimate   *estimate;
	MemoryContext old;

	if (strlen(sql) > MAX_CACHED_SQL_LENGTH)
		return;

	/* The table's own size was asked first, and stays. */
	if (list_length(description->estimates) == MAX_CACHED_ESTIMATES)
	{
		pfree(list_nth(description->estimates, MAX_CACHED_ESTIMATES / 2));
		description->estimates = list_delete_nth_cell(description->estimates,
													  MAX_CACHED_ESTIMATES / 2);
	}
	old = MemoryContextSwitchTo(description->context);
	estimate = palloc(offsetof(Estimate, sql) + strlen(sql) + 1);
	estimate->rows = rows;
	memcpy(estimate->sql, sql, strlen(sql) + 1);
	description->estimates = lappend(description->estimates, estimate);
	MemoryContextSwitchTo(old);
}

/* A role may be allowed to read a view, but not to explain it. */
static RemoteResult *
try_to_ask(const TidbTable *table, const char *sql)
{
	return remote_query_using(table->session, table->past, table->database, sql, false);
}

/* The number of rows that the SQL tells of, or -1 */
static double
ask_for_rows(const TidbTable *table, const char *sql, double trusted_from)
{
	const double *known = recall_rows(table, sql, trusted_from);
	double		rows;

	if (known)
		return *known;
	rows = rows_in_answer(try_to_ask(table, sql));
	remember_rows(table, sql, rows);
	return rows;
}

static char *
explaining_query(const TidbTable *table, const char *condition)
{
	return psprintf("EXPLAIN SELECT 1 FROM %s WHERE %s", table_as_from_item(table), condition);
}

char *
sizing_query(const TidbTable *table)
{
	return explaining_query(table, "TRUE");
}

/* Take the answer to the sizing query, which tells the table's layout too.  NULL is a refusal. */
double
remember_size(const TidbTable *table, const RemoteResult *answer)
{
	TableDescription *description = describe_table(table, false);
	double		rows = rows_in_answer(answer);
	ListCell   *cell;

	description->layout = answer ? LAYOUT_WHOLE : LAYOUT_UNKNOWN;
	foreach(cell, answer ? answer->rows : NIL)
		if (strstr(remote_result_value(answer, lfirst(cell), "access object"), "partition:"))
			description->layout = LAYOUT_PARTITIONED;
	remember_rows(table, sizing_query(table), rows);
	return rows;
}

static double
explained_size(const TidbTable *table)
{
	const double *known = recall_rows(table, sizing_query(table), -1);

	return known ? *known : remember_size(table, try_to_ask(table, sizing_query(table)));
}

double
estimate_table_rows(const TidbTable *table, bool for_join)
{
	double		rows = explained_size(table);
	double		counted;

	/* There is no telling what it costs to read a view. */
	if (rows >= COUNT_LIMIT || describe_table(table, false)->row_key == NIL)
		return rows < 0 ? DEFAULT_ROWS : rows;

	counted = ask_for_rows(table,
						   psprintf("SELECT COUNT(*) AS `rows` FROM (SELECT 1 FROM %s LIMIT %d) t",
									table->name, COUNT_LIMIT),
						   for_join ? TINY_TABLE_ROWS : -1);
	if (counted < 0)
		return DEFAULT_ROWS;
	return counted < COUNT_LIMIT ? counted : UNCOUNTED_ROWS;
}

/* The fraction of rows that meet the condition, or -1 if the server won't say */
double
estimate_selectivity(const TidbTable *table, const char *condition)
{
	double		all = explained_size(table);
	double		some = all > 0 ? ask_for_rows(table, explaining_query(table, condition), -1) : -1;

	return some < 0 ? -1 : Min(some / all, 1);
}

/* The aliases, as Strings, of tables with that many rows that the plan reads whole */
static List *
aliases_in_plan(const RemoteResult *plan, double least_rows)
{
	const char *prefix = "table:";
	List	   *aliases = NIL;
	bool		has_merge_join = false;
	ListCell   *cell;

	foreach(cell, plan->rows)
	{
		char	   *step = remote_result_value(plan, lfirst(cell), "id");
		char	   *object = remote_result_value(plan, lfirst(cell), "access object");

		/* A join can do without the order of the key, but another step would have to sort. */
		has_merge_join |= strstr(step, "MergeJoin") != NULL;
		if (strstr(step, "TableFullScan") && strstr(remote_result_value(plan, lfirst(cell), "task"), "tikv") &&
			(has_merge_join || strstr(remote_result_value(plan, lfirst(cell), "operator info"), "keep order:false")) &&
			strtod(remote_result_value(plan, lfirst(cell), "estRows"), NULL) >= least_rows &&
			strncmp(object, prefix, strlen(prefix)) == 0)
			aliases = lappend(aliases, makeString(object + strlen(prefix)));
	}
	return aliases;
}

static double
joined_rows_in_plan(const RemoteResult *plan)
{
	double		rows = 0;
	ListCell   *cell;

	foreach(cell, plan->rows)
		if (strstr(remote_result_value(plan, lfirst(cell), "id"), "Join"))
			rows += strtod(remote_result_value(plan, lfirst(cell), "estRows"), NULL);
	return rows;
}

/*
 * Of TiDB's plan for the SQL.  The shape, if any, is the SQL without its values.  One that has had
 * no such table is not asked about again, so that a quick query stays one round trip.
 */
PlanSummary
summarize_plan(const TidbTable *table, const char *database, const char *sql, const char *shape, double least_rows)
{
	const char *key = psprintf("%.0f " UINT64_FORMAT, least_rows,
							   shape ? hash_bytes_extended((const unsigned char *) shape, (int) strlen(shape), 0) : 0);
	RemoteResult *plan = recall_rows(table, key, 0) ? NULL :
		remote_query_using(table->session, table->past, database, psprintf("EXPLAIN %s", sql), false);
	PlanSummary summary = {NIL, INFINITY};

	if (plan)
		summary = (PlanSummary) {aliases_in_plan(plan, least_rows), joined_rows_in_plan(plan)};
	if (plan && shape && summary.wholly_scanned == NIL)
		remember_rows(table, key, 0);
	return summary;
}

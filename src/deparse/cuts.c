/*-------------------------------------------------------------------------
 *
 * cuts.c
 *	  Cutting up the big tables of a whole query, so that TiDB reads them on several cores.
 *
 * TiDB gives each region of a table to one thread, and a region holds millions of rows.
 * The branches of a UNION ALL run at the same time, and on the statement's snapshot.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "private.h"

/* To hold min_parallel_table_scan_size against rows that are never sent */
#define ROWS_PER_PAGE 128

/* So many take no time in any order. */
#define FEW_JOINED_ROWS 100000

static double
least_rows(void)
{
	return (double) min_parallel_table_scan_size * ROWS_PER_PAGE;
}

/* Is the server's work for a query enough to pay for asking how it would do it? */
bool
is_worth_cutting(Cost remote_cost)
{
	return remote_cost >= cpu_tuple_cost * least_rows();
}

/* TiDB weighs a UNION otherwise than a table, and may then join in a far worse order. */
static bool
spoils_joins(const Deparser *deparser, const char *sql, const char *database)
{
	double		before = deparser->statement->request->uncut.joined_rows;

	return deparser->statement->has_cuts && before > 0 &&
		summarize_plan(deparser->table, database, sql_with_literals(sql, deparser->params), NULL, 0).joined_rows >
		2 * before + Max(least_rows(), FEW_JOINED_ROWS);
}

/*
 * Given the SQL for a request, with its marks, return the request to write in its
 * place, or NULL.  A cut table can serve no index join, so only those are cut that TiDB
 * would read from end to end anyway.
 */
QueryRequest *
request_with_cuts(const Deparser *deparser, const char *sql, const char *database)
{
	const Statement *statement = deparser->statement;
	PlanSummary uncut = {NIL};
	QueryRequest *request;

	if (statement->request->may_cut && !statement->has_constant_subquery && writes_for_tidb(deparser) &&
		deparser->table->streams > 1)
		uncut = summarize_plan(deparser->table, database, sql_with_literals(sql, deparser->params), sql, least_rows());
	if (uncut.wholly_scanned == NIL && !spoils_joins(deparser, sql, database))
		return NULL;

	request = memcpy(palloc(sizeof(QueryRequest)), statement->request, sizeof(QueryRequest));
	request->may_cut = false;
	request->uncut = uncut;
	return request;
}

/* The source's table as a FROM item */
const char *
write_table(Deparser *deparser, Source *source)
{
	const TidbTable *table = source->table;
	const char *hint = engine_hint(table, "t");
	List	   *ranges = NIL;
	List	   *parts = NIL;
	ListCell   *cell;

	if (list_member(deparser->statement->request->uncut.wholly_scanned, makeString(pstrdup(source->alias))) &&
		table->engine != ENGINE_TIFLASH)
		ranges = cut_lone_region(table, source->description);
	if (ranges == NIL)
		return psprintf("%s %s", table->name, source->alias);

	foreach(cell, ranges)
		parts = lappend(parts, psprintf("SELECT %s* FROM %s t WHERE %s", hint ? psprintf("/*+ %s */ ", hint) : "",
										table->name, (char *) lfirst(cell)));
	source->is_cut = deparser->statement->has_cuts = true;
	return psprintf("(%s) %s", join_sql(parts, " UNION ALL "), source->alias);
}

/*
 * For a statement that reads a big table whole, or NULL.  TiDB would fetch the rows of each
 * batch of an index join 128 at first, and have the store copy a branch's columns value by value.
 */
const char *
cut_hint(const Deparser *deparser)
{
	if (deparser->statement->request->uncut.wholly_scanned == NIL)
		return NULL;
	return psprintf("SET_VAR(tidb_min_paging_size = 8192)%s",
					deparser->statement->has_cuts ? ", SET_VAR(tidb_opt_projection_push_down = OFF)" : "");
}

/*-------------------------------------------------------------------------
 *
 * insert.c
 *	  INSERT ... SELECT as one remote statement, or one for each range.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* Where a range's condition goes.  UTF-8 never holds this byte. */
#define RANGE_MARK "\xfe"

/* The table that ranges cut, and the conditions that are about it alone */
typedef struct Driver
{
	Source	   *source;
	Node	   *quals;
	double		rows;
} Driver;

/* Any table will do that no join may leave out or make NULL.  The largest does best. */
static void
find_driver(Deparser *deparser, Node *node, Node *quals, Driver *driver)
{
	if (IsA(node, FromExpr))
	{
		Node	   *item = linitial(((FromExpr *) node)->fromlist);

		find_driver(deparser, item, IsA(item, RangeTblRef) ? ((FromExpr *) node)->quals : NULL, driver);
	}
	else if (IsA(node, JoinExpr))
	{
		find_driver(deparser, ((JoinExpr *) node)->larg, NULL, driver);
		if (((JoinExpr *) node)->jointype == JOIN_INNER)
			find_driver(deparser, ((JoinExpr *) node)->rarg, NULL, driver);
	}
	else
	{
		Source	   *source = find_source(deparser, &(Var) {.varno = ((RangeTblRef *) node)->rtindex});
		double		rows = source->table ? estimate_table_rows(source->table, true) : -1;

		if (source->table && (!driver->source || rows > driver->rows))
			*driver = (Driver) {source, quals, rows};
	}
}

static KeyWalk *
walk_driver(Deparser *deparser, Select *select)
{
	Driver		driver = {};
	List	   *conditions = list_make1("TRUE");

	if (!select->query->setOperations)
		find_driver(deparser, (Node *) select->query->jointree, NULL, &driver);
	if (!driver.source || !write_conditions(deparser, driver.quals, &conditions))
		return NULL;
	select->conditions = lappend(select->conditions, RANGE_MARK);
	return start_key_walk(driver.source->table, driver.source->description, driver.source->alias,
						  sql_with_literals(join_sql(conditions, " AND "), deparser->params));
}

/* A view could hide the target. */
static bool
may_be_same_table(const Source *source, const TidbTable *table, const TableDescription *description)
{
	return source->description->row_key == NIL || description->row_key == NIL ||
		remote_same_name(source->table->name, table->name);
}

static const char *
write_inserted_rows(Deparser *deparser, Query *query, const TidbTable *table, List *columns, KeyWalk **ranges)
{
	Select	   *select = open_select(deparser, query);
	List	   *names = NIL;
	ListCell   *cell;

	if (!select)
		return NULL;
	foreach(cell, columns)
	{
		InsertedColumn *column = lfirst(cell);
		const char *sql;

		deparser->obstacle = NULL;
		sql = stored_value(deparser, column->value, table, column->attribute, column->remote);
		if (!sql)
			return refuse(deparser, deparser->obstacle ? deparser->obstacle :
						  psprintf("the value for column %s", NameStr(column->attribute->attname)));
		select->outputs = lappend(select->outputs, unconstify(char *, sql));
		names = lappend(names, remote_quote_name(column->remote->name));
	}
	if (ranges && !(*ranges = walk_driver(deparser, select)))
		return refuse(deparser, "commit_rows, with no table to cut into ranges");
	if (!close_select(deparser))
		return NULL;
	if (list_length(select->outputs) != list_length(columns))
		return refuse(deparser, "DISTINCT or an aggregate that needs a column of its own");
	return psprintf("INSERT %sINTO %s (%s) %s", cut_hint(deparser) ? psprintf("/*+ %s */ ", cut_hint(deparser)) : "",
					table->name, join_sql(names, ", "), select_sql(select));
}

/*
 * The transaction keeps the tables as they are described; EXPLAIN has none.  A range
 * cannot be undone once it has committed, so in ranges nothing else may be tried
 * after a tripwire.
 */
WrittenInsert
deparse_insert_select(const QueryRequest *request, const WriteShape *shape, const TableDescription *description,
					  List *columns, RemoteTransaction *transaction, bool in_ranges)
{
	Deparser	deparser = statement_deparser(request);
	WrittenInsert written = {};
	const char *marked;
	const char *sql;
	char	   *mark;
	QueryRequest *with_cuts;
	StringInfoData text;
	ListCell   *cell;

	deparser.statement->transaction = transaction;
	deparser.tripwires = in_ranges ? TRIP_ON_ZERO_DATES : TRIP_FREELY;
	marked = write_inserted_rows(&deparser, request->query, shape->table, columns, in_ranges ? &written.ranges : NULL);
	sql = marked ? sql_with_literals(marked, deparser.params) : NULL;
	written.obstacle = statement_obstacle(&deparser, sql);
	if (written.obstacle || !sql)
		return written;

	foreach(cell, deparser.statement->tables)
	{
		Source	   *source = lfirst(cell);

		if (source->table->is_query)
			written.obstacle = "a table with the option query";
		if (in_ranges && may_be_same_table(source, shape->table, description))
			written.obstacle = "commit_rows, with a target that may be a source";
		written.tables = lappend(written.tables, source->table);
	}
	if (in_ranges && deparser.statement->needs_all_rows)
		written.obstacle = "commit_rows, with a query that groups, sorts or limits";

	/* A mere copy takes its time in writing. */
	with_cuts = !written.obstacle && deparser.statement->needs_all_rows ? request_with_cuts(&deparser, marked, NULL) : NULL;
	if (with_cuts)
		return deparse_insert_select(with_cuts, shape, description, columns, transaction, in_ranges);

	initStringInfo(&text);
	appendStringInfoString(&text, sql);
	append_conflict_clause(&text, shape, psprintf("%s.", shape->table->name), NULL);
	mark = strstr(text.data, RANGE_MARK);
	written.head = mark ? pnstrdup(text.data, mark - text.data) : text.data;
	written.tail = mark ? mark + 1 : "";
	return written;
}

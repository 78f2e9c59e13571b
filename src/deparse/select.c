/*-------------------------------------------------------------------------
 *
 * select.c
 *	  The query of a scan, and the proof that its filter was the right one.
 *
 * A filter is written for the column types in a description that may be out of
 * date.  So the query also returns each column that it relies on, and the types
 * in the result's header are checked before any row is used.  That costs no round
 * trip, and leaves no moment for an ALTER TABLE to slip into.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* TiDB buffers this many rows at a time, and for long ones spends much time on growing the buffers. */
#define CHUNK_ROWS 1024
#define LEAST_CHUNK_ROWS 32
#define CHUNK_BYTES (256 * 1024)

/* Either may be NULL, for no condition. */
char *
both_conditions(char *first, char *second)
{
	if (first && second)
		return psprintf("%s AND %s", first, second);
	return first ? first : second;
}

static const RemoteColumn *
assumed_column(Deparser *deparser, int attnum)
{
	if (!bms_is_member(attnum, deparser->assumed))
		return NULL;
	return find_remote_column(deparser->description, remote_column_name(deparser->table, attnum));
}

static void
add_scan_output(ScanQuery *query, StringInfo outputs, const char *sql, const RemoteColumn *expected)
{
	if (outputs->len > 0)
		appendStringInfoString(outputs, ", ");
	appendStringInfoString(outputs, sql);
	query->expected = lappend(query->expected, unconstify(RemoteColumn *, expected));
}

/* The query's outputs start with the columns in attnums, and the further ones. */
ScanQuery *
deparse_scan(Deparser *deparser, List *attnums, List *further_outputs, char *filter)
{
	ScanQuery  *query = palloc0(sizeof(ScanQuery));
	StringInfoData outputs;
	ListCell   *cell;
	int			attnum = -1;

	initStringInfo(&outputs);
	foreach(cell, attnums)
	{
		add_scan_output(query, &outputs,
				   remote_quote_name(remote_column_name(deparser->table, lfirst_int(cell))),
				   assumed_column(deparser, lfirst_int(cell)));
		if (bms_is_member(lfirst_int(cell), deparser->assumed_not_null))
			query->not_null = bms_add_member(query->not_null, foreach_current_index(cell));
	}
	foreach(cell, further_outputs)
		add_scan_output(query, &outputs, lfirst(cell), NULL);

	while ((attnum = bms_next_member(deparser->assumed, attnum)) >= 0)
	{
		const RemoteColumn *column = assumed_column(deparser, attnum);
		char	   *name = remote_quote_name(column->name);

		/* A NULL of its type will do for a column that may be long. */
		if (column->field.type == REMOTE_TEXT || column->field.type == REMOTE_BINARY)
			name = psprintf("NULLIF(%s, %s)", name, name);
		if (!list_member_int(attnums, attnum))
			add_scan_output(query, &outputs, name, column);
	}
	if (query->expected == NIL)
		add_scan_output(query, &outputs, "NULL", NULL);

	query->outputs = outputs.data;
	query->filter = filter;
	query->params = deparser->params;
	query->limit = -1;
	return query;
}

bool
field_is_as_described(const RemoteField *actual, const RemoteField *described)
{
	/* A decimal's size on the wire counts its sign and point. */
	constexpr int sign_and_point = 2;

	switch (described->type)
	{
		case REMOTE_INTEGER:
		case REMOTE_YEAR:
			return actual->type == described->type &&
				actual->is_unsigned == described->is_unsigned &&
				remote_field_digits(actual) <= remote_field_digits(described);
		case REMOTE_DECIMAL:
			return actual->type == described->type && actual->scale == described->scale &&
				actual->is_unsigned == described->is_unsigned &&
				actual->size <= described->size + sign_and_point;
		case REMOTE_FLOAT:
		case REMOTE_DOUBLE:
		case REMOTE_DATETIME:
		case REMOTE_TIMESTAMP:
		case REMOTE_TIME:
			return actual->type == described->type && actual->scale == described->scale;
		case REMOTE_DATE:
		case REMOTE_TEXT:
		case REMOTE_ENUM:
		case REMOTE_SET:
		case REMOTE_BINARY:
		case REMOTE_JSON:
			return actual->type == described->type;
		case REMOTE_VECTOR:
		case REMOTE_BIT:
		case REMOTE_OTHER:
			break;
	}

	/* These are only tested for NULL, which a zero date could be. */
	return !remote_type_has_date(actual->type);
}

/* A column whose type in the result is not what the filter took it for, or NULL */
RemoteColumn *
misdescribed_column(const ScanQuery *query, const RemoteField *fields)
{
	ListCell   *cell;

	foreach(cell, query->expected)
	{
		RemoteColumn *column = lfirst(cell);
		const RemoteField *actual = &fields[foreach_current_index(cell)];

		if (column &&
			(!field_is_as_described(actual, &column->field) ||
			 (!actual->not_null && bms_is_member(foreach_current_index(cell), query->not_null))))
			return column;
	}
	return NULL;
}

/* The optimizer hint for the option "engine", or NULL */
const char *
engine_hint(const TidbTable *table, const char *alias)
{
	if (table->engine == ENGINE_AUTO || table->is_query || !remote_dialect(table->session)->is_tidb)
		return NULL;
	return psprintf("READ_FROM_STORAGE(%s[%s.%s])", table->engine == ENGINE_TIKV ? "TIKV" : "TIFLASH",
					table->schema, alias);
}

static char *
assemble(const ScanQuery *query, const TidbTable *table, List *hints, StorageEngine engine,
		 const char *access, const char *range)
{
	TidbTable	steered = *table;
	const char *storage;
	StringInfoData sql;

	steered.engine = engine;
	storage = engine_hint(&steered, "t");
	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	if (storage)
		hints = lappend(hints, unconstify(char *, storage));
	if (hints != NIL)
		appendStringInfo(&sql, "/*+ %s */ ", join_sql(hints, ", "));
	appendStringInfo(&sql, "%s FROM %s%s%s", query->outputs, table_as_from_item(table), storage ? " t" : "", access);
	if (query->filter)
		appendStringInfo(&sql, " WHERE %s", query->filter);
	if (range)
		appendStringInfo(&sql, " %s (%s)", query->filter ? "AND" : "WHERE", range);
	if (query->order)
		appendStringInfo(&sql, " ORDER BY %s", query->order);
	if (query->limit >= 0)
		appendStringInfo(&sql, " LIMIT " INT64_FORMAT, query->limit);
	if (query->lock)
		appendStringInfo(&sql, " %s", query->lock);
	return sql.data;
}

/*
 * TiDB drops an arm of an OR that the first values leave empty, and keeps that
 * plan for later ones.  NOT can make an OR of an AND.
 */
static bool
needs_new_plan(const ScanQuery *query)
{
	return query->filter &&
		(query->plan_anew || strstr(query->filter, " OR ") || strstr(query->filter, "(NOT "));
}

RemoteQuery
scan_query_for_range(const ScanQuery *query, const TidbTable *table,
					 SplitSource source, const char *range)
{
	bool		is_tidb = remote_dialect(table->session)->is_tidb;
	List	   *hints = NIL;
	RemoteQuery result;
	ScanQuery	humble = *query;
	char	   *sql;

	/* A query that holds locks had better be quick. */
	if (is_tidb && !query->lock && (query->is_big || source != SPLIT_NONE))
	{
		humble.outputs = psprintf("LOW_PRIORITY SQL_NO_CACHE %s", query->outputs);
		query = &humble;
	}

	/* A plan that TiDB has cached under tidb_snapshot can miss our own writes. */
	if (is_tidb && (remote_has_writes(table->session) || (source == SPLIT_NONE && needs_new_plan(query))))
		hints = lappend(hints, "IGNORE_PLAN_CACHE()");
	if (is_tidb && query->row_bytes > 2 * CHUNK_BYTES / CHUNK_ROWS)
		hints = lappend(hints, psprintf("SET_VAR(tidb_max_chunk_size = %d)",
										Max(CHUNK_BYTES / query->row_bytes, LEAST_CHUNK_ROWS)));

	/*
	 * Only a plain table scan on TiKV obeys TABLESPLIT: an index or a point
	 * get would return its rows for every range.  For other ranges an index
	 * would merely be read over and over.
	 */
	if (source == SPLIT_SHOW_SPLITS)
		sql = assemble(query, table, lappend(hints, "SET_VAR(tidb_opt_fix_control = '52592:ON')"), ENGINE_TIKV,
					   psprintf(" USE INDEX () %s", range), NULL);
	else if (source == SPLIT_PARTITIONS)
	{
		TidbTable	part = *table;

		part.name = psprintf("%s %s", table->name, range);
		sql = assemble(query, &part, hints, table->engine, " USE INDEX ()", NULL);
	}
	else if (source != SPLIT_NONE)
		sql = assemble(query, table, hints, table->engine, is_tidb ? " USE INDEX ()" : "", range);
	else
		sql = assemble(query, table, hints, table->engine, "", NULL);

	result = sql_with_placeholders(sql, query->params);
	result.ncolumns = list_length(query->expected);
	result.database = table->database;
	result.reusable &= source == SPLIT_NONE;
	return result;
}

/* The query as a user could run it, for all ranges at once */
char *
scan_query_text(const ScanQuery *query, const TidbTable *table)
{
	return sql_with_literals(assemble(query, table, NIL, table->engine, "", NULL), query->params);
}

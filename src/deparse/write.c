/*-------------------------------------------------------------------------
 *
 * write.c
 *	  INSERT, LOAD DATA, UPDATE and DELETE for a batch of rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* A batch's values as SQL, row after row */
typedef struct Literals
{
	int			nrows;
	int			width;
	int			first_column;	/* after the key and the guard */
	char	  **values;
} Literals;

static const char *
literal_at(const Literals *literals, int row, int position)
{
	return literals->values[row * literals->width + position];
}

static char *
name_at(List *columns, int position)
{
	return remote_quote_name(((RemoteColumn *) list_nth(columns, position))->name);
}

/* With no rows, there is one of question marks. */
static Literals
read_literals(const WriteShape *shape, const char *rows, int nrows)
{
	static const RemoteColumn guard = {.field = {REMOTE_TEXT}};
	List	   *layout = shape->operation == CMD_INSERT ? NIL : list_copy(shape->key);
	Literals	literals = {nrows};
	int			count = 0;
	ListCell   *cell;

	if (shape->guard)
		layout = lappend(layout, unconstify(RemoteColumn *, &guard));
	literals.first_column = list_length(layout);
	if (!shape->assignments)
		layout = list_concat(layout, shape->columns);

	literals.width = list_length(layout);
	literals.values = palloc((Size) nrows * literals.width * sizeof(char *));
	for (int row = 0; row < nrows; row++)
		foreach(cell, layout)
			literals.values[count++] = rows ?
				field_as_literal(&rows, &((RemoteColumn *) lfirst(cell))->field) : "?";
	return literals;
}

static void
append_names(StringInfo sql, List *columns)
{
	for (int i = 0; i < list_length(columns); i++)
		appendStringInfo(sql, "%s%s", i > 0 ? ", " : "", name_at(columns, i));
}

/* For each row, that many of its values */
static void
append_tuples(StringInfo sql, const Literals *literals, int from, int count, bool bracket)
{
	for (int row = 0; row < literals->nrows; row++)
	{
		appendStringInfoString(sql, row > 0 ? ", " : "");
		appendStringInfoString(sql, bracket ? "(" : "");
		for (int i = 0; i < count; i++)
		{
			appendStringInfoString(sql, i > 0 ? ", " : "");
			appendStringInfoString(sql, literal_at(literals, row, from + i));
		}
		appendStringInfoString(sql, bracket ? ")" : "");
	}
}

/* Where an INSERT's rows have the column, or -1 */
static int
inserted_position(const WriteShape *shape, const RemoteColumn *column)
{
	ListCell   *cell;

	foreach(cell, shape->columns)
		if (lfirst(cell) == column)
			return foreach_current_index(cell);
	return -1;
}

/* TiDB's VALUES() reverses the bytes of a BIT that has eight. */
static bool
is_garbled_by_values(const WriteShape *shape, const RemoteColumn *column)
{
	return column->field.type == REMOTE_BIT && column->field.size > 7 * BITS_PER_BYTE &&
		remote_dialect(shape->table->session)->is_tidb;
}

/* Then each row needs a statement of its own, which repeats those values. */
bool
upsert_needs_literals(const WriteShape *shape)
{
	ListCell   *cell;

	foreach(cell, shape->on_conflict == CONFLICT_UPDATE ? shape->columns : NIL)
		if (is_garbled_by_values(shape, lfirst(cell)))
			return true;
	return false;
}

/* The value that the clashing row brings for the column of that name */
static const char *
offered_value(const WriteShape *shape, const RemoteColumn *column, const char *name, char **first_row)
{
	int			position = is_garbled_by_values(shape, column) ? inserted_position(shape, column) : -1;

	if (position < 0 || !first_row)
		return psprintf("VALUES(%s)", name);
	return strcmp(first_row[position], "DEFAULT") == 0 ? psprintf("DEFAULT(%s)", name) : first_row[position];
}

/*
 * ON DUPLICATE KEY fires for any unique index, under the column's collation.
 * Unless the row that it has hit has the very same key, this makes it fail.
 */
static void
append_upsert(StringInfo sql, const WriteShape *shape, const char *prefix, char **first_row)
{
	char	   *first = psprintf("%s%s", prefix, name_at(shape->key, 0));
	ListCell   *cell;

	appendStringInfo(sql, "%s = IF(" UPSERT_TRIPWIRE " + (NOT (TRUE", first);
	foreach(cell, shape->key)
	{
		char	   *name = psprintf("%s%s", prefix, name_at(shape->key, foreach_current_index(cell)));

		appendStringInfo(sql, ((RemoteColumn *) lfirst(cell))->field.type == REMOTE_TEXT ?
						 " AND HEX(%s) <=> HEX(%s)" : " AND %s <=> %s",
						 name, offered_value(shape, lfirst(cell), name, first_row));
	}
	appendStringInfo(sql, ")), %s, %s)", first, first);

	foreach(cell, list_difference_ptr(shape->replaced, shape->key))
	{
		char	   *name = psprintf("%s%s", prefix, remote_quote_name(((RemoteColumn *) lfirst(cell))->name));

		appendStringInfo(sql, ", %s = %s", name, offered_value(shape, lfirst(cell), name, first_row));
	}
}

static void
append_idle_assignment(StringInfo sql, const WriteShape *shape, const char *prefix)
{
	const char *name = psprintf("%s%s", prefix, remote_quote_name(shape->idle_column->name));

	appendStringInfo(sql, "%s = %s", name, name);
}

/*
 * INSERT IGNORE would hide bad values as well as duplicates.  The prefix goes before
 * each of the table's columns.  first_row has literals, or is NULL for a SELECT.
 */
void
append_conflict_clause(StringInfo sql, const WriteShape *shape, const char *prefix, char **first_row)
{
	if (shape->on_conflict != CONFLICT_ERROR)
		appendStringInfoString(sql, " ON DUPLICATE KEY UPDATE ");
	if (shape->on_conflict == CONFLICT_IGNORE)
		append_idle_assignment(sql, shape, prefix);
	else if (shape->on_conflict == CONFLICT_UPDATE)
		append_upsert(sql, shape, prefix, first_row);
}

static void
append_insert(StringInfo sql, const WriteShape *shape, const Literals *literals)
{
	appendStringInfo(sql, "INSERT INTO %s (", shape->table->name);
	append_names(sql, shape->columns);
	appendStringInfoString(sql, ") VALUES ");
	append_tuples(sql, literals, 0, literals->width, true);
	append_conflict_clause(sql, shape, "", literals->values);
}

static bool
is_same_in_all_rows(const Literals *literals, int position)
{
	const char *first = literal_at(literals, 0, position);

	for (int row = 1; row < literals->nrows; row++)
	{
		const char *value = literal_at(literals, row, position);

		if (first && value ? strcmp(first, value) != 0 : first != value)
			return false;
	}
	return true;
}

/* Text that is equal under its collation may yet be the keys of two rows. */
static void
append_key_test(StringInfo sql, const WriteShape *shape, int position, const char *value)
{
	const RemoteColumn *column = list_nth(shape->key, position);
	const char *name = name_at(shape->key, position);

	appendStringInfo(sql, "%s = %s", name, value);
	if (!shape->has_loose_key || column->field.type != REMOTE_TEXT)
		return;

	/* TiDB stores all but the Chinese character sets as they are sent, even invalid bytes. */
	if (!remote_dialect(shape->table->session)->is_tidb || strncmp(column->collation, "gb", 2) == 0)
		name = psprintf("CONVERT(%s USING utf8mb4)", name);
	appendStringInfo(sql, " AND HEX(%s) = HEX(%s)", name, value);
}

/* Making text of a vector by itself, TiDB would take its dimensions for the length. */
static const char *
present_value(const RemoteColumn *column)
{
	const char *name = remote_quote_name(column->name);

	return column->field.type == REMOTE_VECTOR ? psprintf("VEC_AS_TEXT(%s)", name) : name;
}

/* Each row's own value for the column at that position */
static void
append_case(StringInfo sql, const WriteShape *shape, const Literals *literals, int position)
{
	appendStringInfoString(sql, "CASE");
	for (int row = 0; row < literals->nrows; row++)
	{
		const char *value = literal_at(literals, row, position);

		for (int i = 0; i < list_length(shape->key); i++)
		{
			appendStringInfoString(sql, i > 0 ? " AND " : " WHEN ");
			append_key_test(sql, shape, i, literal_at(literals, row, i));
		}
		appendStringInfo(sql, " THEN %s",
						 value ? value : present_value(list_nth(shape->columns, position - literals->first_column)));
	}
	appendStringInfoString(sql, " END");
}

static bool
has_integer_key(const WriteShape *shape)
{
	ListCell   *cell;

	foreach(cell, shape->key)
		if (((RemoteColumn *) lfirst(cell))->field.type != REMOTE_INTEGER)
			return false;
	return true;
}

/* Can every row's value for the column pass through text? */
static bool
has_text_form(const RemoteColumn *column, const Literals *literals, int position)
{
	RemoteType	type = column->field.type;

	for (int row = 0; row < literals->nrows; row++)
		if (!literal_at(literals, row, position))
			return false;
	return type != REMOTE_BINARY && type != REMOTE_BIT && type != REMOTE_YEAR;
}

/* The number of the batch's row that has this row's integer key.  Adding 0 sheds ZEROFILL. */
static void
append_row_number(StringInfo sql, const WriteShape *shape, const Literals *literals)
{
	int			nkeys = list_length(shape->key);

	if (nkeys == 1)
	{
		appendStringInfo(sql, "FIELD(%s, ", name_at(shape->key, 0));
		append_tuples(sql, literals, 0, 1, false);
	}
	else
	{
		appendStringInfoString(sql, "FIELD(CONCAT_WS(','");
		for (int i = 0; i < nkeys; i++)
			appendStringInfo(sql, ", %s + 0", name_at(shape->key, i));
		appendStringInfoChar(sql, ')');
		for (int row = 0; row < literals->nrows; row++)
			for (int i = 0; i < nkeys; i++)
				appendStringInfo(sql, "%s%s%s", i == 0 ? ", '" : ",", literal_at(literals, row, i), i == nkeys - 1 ? "'" : "");
	}
	appendStringInfoChar(sql, ')');
}

/* The same as a CASE, which costs TiDB as much to plan and search as the rest of the UPDATE */
static void
append_choice(StringInfo sql, const WriteShape *shape, const Literals *literals, int position)
{
	appendStringInfoString(sql, "ELT(");
	append_row_number(sql, shape, literals);
	for (int row = 0; row < literals->nrows; row++)
	{
		const char *value = literal_at(literals, row, position);

		/* has_text_form() has left text, NULL and numbers. */
		appendStringInfo(sql, value[0] == '\'' || strcmp(value, "NULL") == 0 ? ", %s" : ", '%s'", value);
	}
	appendStringInfoChar(sql, ')');
}

static void
append_update(StringInfo sql, const WriteShape *shape, const Literals *literals)
{
	int			start;

	appendStringInfo(sql, "UPDATE %s SET ", shape->table->name);
	start = sql->len;
	if (shape->assignments)
		appendStringInfoString(sql, shape->assignments);
	for (int i = 0; !shape->assignments && i < list_length(shape->columns); i++)
	{
		int			position = literals->first_column + i;
		const char *first = literal_at(literals, 0, position);
		bool		is_same = is_same_in_all_rows(literals, position);

		if (is_same && !first)
			continue;
		appendStringInfo(sql, "%s%s = %s", sql->len > start ? ", " : "", name_at(shape->columns, i),
						 is_same ? first : "");
		if (is_same)
			continue;
		if (has_integer_key(shape) && has_text_form(list_nth(shape->columns, i), literals, position))
			append_choice(sql, shape, literals, position);
		else
			append_case(sql, shape, literals, position);
	}

	/* The statement may set nothing but columns that the server generates. */
	if (sql->len == start)
		append_idle_assignment(sql, shape, "");
}

static void
append_where(StringInfo sql, const WriteShape *shape, const Literals *literals)
{
	int			nkeys = list_length(shape->key);

	if (nkeys > 0)
	{
		appendStringInfoString(sql, nkeys > 1 ? " WHERE (" : " WHERE ");
		append_names(sql, shape->key);
		appendStringInfoString(sql, nkeys > 1 ? ") IN (" : " IN (");
		append_tuples(sql, literals, 0, nkeys, nkeys > 1);
		appendStringInfoChar(sql, ')');
	}
	if (shape->guard)
	{
		appendStringInfo(sql, " AND %s IN (", shape->guard);
		append_tuples(sql, literals, nkeys, 1, false);
		appendStringInfoChar(sql, ')');
	}
	if (shape->filter)
		appendStringInfo(sql, " %s %s", nkeys > 0 ? "AND" : "WHERE", shape->filter);
}

/* rows is NULL for EXPLAIN, and for an UPDATE or DELETE that needs no key. */
char *
deparse_write(const WriteShape *shape, const char *rows, int nrows)
{
	Literals	literals = read_literals(shape, rows, rows ? nrows : 1);
	StringInfoData sql;

	initStringInfo(&sql);
	if (shape->operation == CMD_INSERT)
	{
		append_insert(&sql, shape, &literals);
		return sql.data;
	}

	if (shape->operation == CMD_UPDATE)
		append_update(&sql, shape, &literals);
	else
		appendStringInfo(&sql, "DELETE FROM %s", shape->table->name);
	append_where(&sql, shape, &literals);
	return sql.data;
}

/* An upsert's keys, laid out as those of an UPDATE */
static Literals
inserted_keys(const WriteShape *shape, const Literals *literals)
{
	Literals	keys = {literals->nrows, list_length(shape->key)};

	keys.values = palloc((Size) keys.nrows * keys.width * sizeof(char *));
	for (int i = 0; i < keys.width; i++)
	{
		int			position = inserted_position(shape, list_nth(shape->key, i));

		for (int row = 0; row < keys.nrows; row++)
		{
			char	   *value = position < 0 ? "NULL" : literals->values[row * literals->width + position];

			keys.values[row * keys.width + i] = strcmp(value, "DEFAULT") == 0 ? "NULL" : value;
		}
	}
	return keys;
}

/* A query that locks the rows which an UPDATE or upsert has just met */
char *
deparse_lock(const WriteShape *shape, const char *rows, int nrows)
{
	Literals	literals = read_literals(shape, rows, rows ? nrows : 1);
	StringInfoData sql;

	if (shape->operation == CMD_INSERT)
		literals = inserted_keys(shape, &literals);
	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT COUNT(*) FROM %s", shape->table->name);
	append_where(&sql, shape, &literals);
	appendStringInfoString(&sql, " FOR UPDATE");
	return sql.data;
}

/* The file's first line is skipped. */
char *
deparse_load(const WriteShape *shape)
{
	StringInfoData sql;
	StringInfoData conversions;
	ListCell   *cell;

	initStringInfo(&sql);
	initStringInfo(&conversions);
	appendStringInfo(&sql, "LOAD DATA LOCAL INFILE 'rows' INTO TABLE %s"
					 " CHARACTER SET utf8mb4 IGNORE 1 LINES (", shape->table->name);
	foreach(cell, shape->columns)
	{
		RemoteType	type = ((RemoteColumn *) lfirst(cell))->field.type;
		int			position = foreach_current_index(cell);
		char	   *name = name_at(shape->columns, position);

		if (type == REMOTE_BINARY || type == REMOTE_BIT)
		{
			appendStringInfo(&conversions,
							 type == REMOTE_BINARY ? "%s %s = UNHEX(@f%d)" : "%s %s = CAST(@f%d AS UNSIGNED)",
							 conversions.len > 0 ? "," : " SET", name, position);
			name = psprintf("@f%d", position);
		}
		appendStringInfo(&sql, "%s%s", position > 0 ? ", " : "", name);
	}
	appendStringInfo(&sql, ")%s", conversions.data);
	return sql.data;
}

/* TiDB may put a key's literal in the place of its column, so the text must not depend on the type. */
static const char *
guarded_value(const RemoteColumn *column)
{
	const char *value = present_value(column);

	switch (column->field.type)
	{
		case REMOTE_DATE:
			return psprintf("LEFT(CAST(%s AS CHAR(100)), 10)", value);
		case REMOTE_DATETIME:
		case REMOTE_TIMESTAMP:
		case REMOTE_TIME:
			return decimal_sql(value, DATETIME_DIGITS, MAX_TIME_SCALE);
		case REMOTE_FLOAT:
		case REMOTE_YEAR:
			return psprintf("%s + 0e0", value);
		default:
			return value;
	}
}

/* An expression that changes whenever one of the columns does */
char *
deparse_row_guard(List *columns)
{
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "MD5(CONCAT_WS(','");
	foreach(cell, columns)
		appendStringInfo(&sql, ", IFNULL(MD5(%s), '')", guarded_value(lfirst(cell)));
	appendStringInfoString(&sql, "))");
	return sql.data;
}

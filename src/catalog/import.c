/*-------------------------------------------------------------------------
 *
 * import.c
 *	  IMPORT FOREIGN SCHEMA.
 *
 * The tables are created here, and not handed back to PostgreSQL as commands,
 * which could not carry comments nor match names whose case differs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "private.h"
#include "types.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"

/* The columns of the two listings */
enum
{
	TABLE_NAME, TABLE_TYPE, TABLE_COMMENT, TABLE_FIELDS
};
enum
{
	COLUMN_TABLE, COLUMN_NAME, COLUMN_TYPE, COLUMN_NULLABLE, COLUMN_COMMENT,
	COLUMN_HAS_DEFAULT, COLUMN_DEFAULT, COLUMN_FIELDS
};

/* A remote name has up to 64 characters. */
#define REMOTE_NAME_SIZE (64 * MAX_MULTIBYTE_CHAR_LEN + 1)

typedef struct ImportedTable
{
	char		name[REMOTE_NAME_SIZE];
	char	  **row;
	bool		is_named;		/* in LIMIT TO or EXCEPT */
	List	   *columns;
} ImportedTable;

typedef struct Import
{
	ImportForeignSchemaStmt *stmt;
	RemoteSession *session;
	char	   *dbname;
	bool		not_null;
	bool		defaults;
	bool		tinyint1_as_boolean;
	bool		null_zero_dates;
} Import;

static char *
clipped(const char *name, int max_bytes)
{
	return pnstrdup(name, pg_mbcliplen(name, strlen(name), max_bytes));
}

/*
 * The rows, of a listing by name, that the user meant.  PostgreSQL has cut the
 * typed name short, and perhaps folded its case.
 */
static List *
rows_named(List *rows, const char *typed)
{
	char	   *wanted = remote_from_local(typed);
	List	   *same = NIL;
	List	   *similar = NIL;
	ListCell   *cell;

	foreach(cell, rows)
	{
		char	   *name = ((char **) lfirst(cell))[0];

		if (strcmp(name, wanted) == 0)
			return list_make1(lfirst(cell));
		if (!remote_name_after(name, wanted) || !remote_fits_local(name))
			continue;
		name = clipped(remote_to_local(name), NAMEDATALEN - 1);
		if (strcmp(name, typed) == 0)
			same = lappend(same, lfirst(cell));
		else if (remote_same_name(remote_from_local(name), wanted))
			similar = lappend(similar, lfirst(cell));
	}
	return same != NIL ? same : similar;
}

/* Run a listing whose values are never NULL. */
static List *
list_remote(const Import *import, int nfields, const char *sql)
{
	RemoteResult *result = remote_query(import->session, remote_past_snapshot(import->session), sql);
	ListCell   *cell;

	if (result->ncolumns != nfields)
		ereport(ERROR,
				errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("server \"%s\" sent a malformed listing",
					   import->stmt->server_name));
	foreach(cell, result->rows)
		for (int i = 0; i < nfields; i++)
			if (!((char **) lfirst(cell))[i])
				((char **) lfirst(cell))[i] = "";
	return result->rows;
}

static char *
find_database(const Import *import)
{
	List	   *found = rows_named(list_remote(import, 1, "SHOW DATABASES"),
								   import->stmt->remote_schema);

	if (found == NIL)
		ereport(ERROR,
				errcode(ERRCODE_FDW_SCHEMA_NOT_FOUND),
				errmsg("database \"%s\" does not exist on server \"%s\"",
					   import->stmt->remote_schema, import->stmt->server_name),
				errhint("A database is hidden from a remote user who has no privilege in it."));
	if (list_length(found) > 1)
		ereport(ERROR,
				errcode(ERRCODE_AMBIGUOUS_ALIAS),
				errmsg("more than one database on server \"%s\" matches \"%s\"",
					   import->stmt->server_name, import->stmt->remote_schema));
	return ((char **) linitial(found))[0];
}

static ImportedTable *
find_table(HTAB *by_name, const char *name)
{
	return hash_search(by_name, name, HASH_FIND, NULL);
}

/* The tables of the listing that LIMIT TO or EXCEPT leaves */
static List *
choose_tables(const Import *import, List *rows, HTAB *by_name)
{
	ImportForeignSchemaStmt *stmt = import->stmt;
	List	   *tables = NIL;
	ListCell   *cell;
	ListCell   *match;

	foreach(cell, stmt->table_list)
	{
		char	   *typed = lfirst_node(RangeVar, cell)->relname;
		ImportedTable *same = find_table(by_name, remote_from_local(typed));
		List	   *found = same ? list_make1(same->row) : rows_named(rows, typed);

		if (found == NIL)
			ereport(WARNING,
					errcode(ERRCODE_FDW_TABLE_NOT_FOUND),
					errmsg("table \"%s\" does not exist in remote database \"%s\"",
						   typed, stmt->remote_schema));
		foreach(match, found)
			find_table(by_name, ((char **) lfirst(match))[TABLE_NAME])->is_named = true;
	}
	foreach(cell, rows)
	{
		ImportedTable *table = find_table(by_name, ((char **) lfirst(cell))[TABLE_NAME]);

		if (table->is_named == (stmt->list_type == FDW_IMPORT_SCHEMA_LIMIT_TO))
			tables = lappend(tables, table);
	}
	return tables;
}

/* A server takes long to list the columns of thousands of tables, so a few are named. */
static char *
condition_on_names(List *tables)
{
	constexpr int most_names = 1000;
	List	   *literals = NIL;
	ListCell   *cell;

	if (list_length(tables) > most_names)
		return "TRUE";
	foreach(cell, tables)
	{
		char	   *name = ((ImportedTable *) lfirst(cell))->row[TABLE_NAME];

		literals = lappend(literals, remote_quote_text(name, strlen(name)));
	}
	return tables == NIL ? "FALSE" : psprintf("table_name IN (%s)", join_sql(literals, ", "));
}

/* The chosen tables, each with its columns */
static List *
read_tables(const Import *import)
{
	char	   *dbname = remote_quote_text(import->dbname, strlen(import->dbname));
	HASHCTL		control = {.keysize = REMOTE_NAME_SIZE, .entrysize = sizeof(ImportedTable),
	.hcxt = CurrentMemoryContext};
	HTAB	   *by_name = hash_create("imported tables", 64, &control,
									  HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	List	   *tables;
	List	   *rows;
	ListCell   *cell;

	rows = list_remote(import, TABLE_FIELDS,
					   psprintf("SELECT table_name, table_type, table_comment"
								" FROM information_schema.tables"
								" WHERE table_schema = %s AND table_type <> 'SEQUENCE'"
								" ORDER BY CAST(table_name AS BINARY)", dbname));
	foreach(cell, rows)
	{
		ImportedTable *table = hash_search(by_name, ((char **) lfirst(cell))[TABLE_NAME],
										   HASH_ENTER, NULL);

		table->row = lfirst(cell);
		table->is_named = false;
		table->columns = NIL;
	}
	tables = choose_tables(import, rows, by_name);

	/* In a view, TiDB calls both computed text and computed bytes var_string. */
	rows = list_remote(import, COLUMN_FIELDS,
					   psprintf("SELECT table_name, column_name,"
								" IF(column_type LIKE 'var_string%%', data_type, column_type),"
								" is_nullable, column_comment,"
								" column_default IS NOT NULL AND extra NOT LIKE '%%GENERATED%%' AND"
								" LOCATE(x'00', CAST(column_default AS BINARY)) = 0, column_default"
								" FROM information_schema.columns"
								" WHERE table_schema = %s AND %s ORDER BY ordinal_position", dbname,
								import->stmt->list_type == FDW_IMPORT_SCHEMA_LIMIT_TO ? condition_on_names(tables) : "TRUE"));
	foreach(cell, rows)
	{
		ImportedTable *table = find_table(by_name, ((char **) lfirst(cell))[COLUMN_TABLE]);

		if (table)
			table->columns = lappend(table->columns, lfirst(cell));
	}
	return tables;
}

/* No option could name the others, and EXCEPT could not leave them out. */
static List *
tables_with_spellable_names(List *tables)
{
	ListCell   *cell;

	foreach(cell, tables)
	{
		ImportedTable *table = lfirst(cell);
		bool		fits = remote_fits_local(table->row[TABLE_NAME]);
		ListCell   *column;

		foreach(column, table->columns)
			fits = fits && remote_fits_local(((char **) lfirst(column))[COLUMN_NAME]);
		if (fits)
			continue;
		ereport(WARNING,
				errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				errmsg("skipping \"%s\", which has a name that encoding \"%s\" cannot spell",
					   remote_to_message(table->row[TABLE_NAME]), GetDatabaseEncodingName()),
				errhint("Use a UTF8 database, or a remote view that renames the table and its columns."));
		tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

/*
 * Local names for remote ones.  A name that is too long, or that of a system
 * column, is changed into one that no other has.
 */
static List *
local_names(List *remote_names, bool are_columns)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, remote_names)
		names = lappend(names, makeString(remote_to_local(lfirst(cell))));

	foreach(cell, names)
	{
		char	   *wanted = strVal(lfirst(cell));
		String	   *name = makeString(clipped(wanted, NAMEDATALEN - 1));
		int			number = 0;

		if (strlen(wanted) < NAMEDATALEN && !(are_columns && SystemAttributeByName(wanted)))
			continue;
		while (list_member(names, name))
		{
			char	   *suffix = psprintf("_%d", ++number);

			name = makeString(psprintf("%s%s", clipped(wanted, NAMEDATALEN - 1 - strlen(suffix)),
									   suffix));
		}
		lfirst(cell) = name;
		ereport(NOTICE,
				errmsg(are_columns ? "column \"%s\" is imported as \"%s\"" :
					   "table \"%s\" is imported as \"%s\"", wanted, strVal(name)));
	}
	return names;
}

static char *
local_literal(const char *remote_text)
{
	return quote_literal_cstr(remote_to_local(remote_text));
}

static char *
comment_literal(const char *remote_text)
{
	return quote_literal_cstr(remote_to_message(remote_text));
}

static void
append_column(StringInfo sql, const Import *import, char **column, const char *name,
			  bool is_view)
{
	RemoteField field = parse_remote_type(column[COLUMN_TYPE]);
	bool		is_flag = import->tinyint1_as_boolean &&
		strncmp(column[COLUMN_TYPE], "tinyint(1)", strlen("tinyint(1)")) == 0;

	appendStringInfo(sql, "%s %s OPTIONS (column_name %s)", name,
					 is_flag ? "boolean" : imported_type_name(&field),
					 local_literal(column[COLUMN_NAME]));

	if (import->defaults && !is_view && strcmp(column[COLUMN_HAS_DEFAULT], "1") == 0)
	{
		char	   *value = constant_default(column[COLUMN_DEFAULT], &field,
											 remote_dialect(import->session));

		/* The server fills in a default that is left out. */
		if (value && remote_fits_local(value) &&
			(!is_flag || strcmp(value, "0") == 0 || strcmp(value, "1") == 0))
			appendStringInfo(sql, " DEFAULT %s", local_literal(value));
	}

	/* A view can claim NOT NULL for the nullable side of an outer join. */
	if (import->not_null && !is_view && strcmp(column[COLUMN_NULLABLE], "NO") == 0 &&
		!(import->null_zero_dates && remote_type_has_date(field.type)))
		appendStringInfoString(sql, " NOT NULL");
}

/* The commands that create the foreign table and its comments */
static char *
table_commands(const Import *import, const ImportedTable *table, const char *local_name)
{
	char	   *name = quote_qualified_identifier(import->stmt->local_schema, local_name);
	bool		is_view = strstr(table->row[TABLE_TYPE], "VIEW") != NULL;
	List	   *names = NIL;
	StringInfoData sql;
	StringInfoData comments;
	ListCell   *cell;

	foreach(cell, table->columns)
		names = lappend(names, ((char **) lfirst(cell))[COLUMN_NAME]);
	names = local_names(names, true);

	initStringInfo(&sql);
	initStringInfo(&comments);
	appendStringInfo(&sql, "CREATE FOREIGN TABLE %s (", name);
	foreach(cell, table->columns)
	{
		char	  **column = lfirst(cell);
		int			position = foreach_current_index(cell);
		const char *column_name = quote_identifier(strVal(list_nth(names, position)));

		appendStringInfoString(&sql, position > 0 ? ", " : "");
		append_column(&sql, import, column, column_name, is_view);
		if (column[COLUMN_COMMENT][0])
			appendStringInfo(&comments, "COMMENT ON COLUMN %s.%s IS %s;", name, column_name,
							 comment_literal(column[COLUMN_COMMENT]));
	}
	appendStringInfo(&sql, ") SERVER %s OPTIONS (dbname %s, table_name %s);%s",
					 quote_identifier(import->stmt->server_name),
					 local_literal(import->dbname), local_literal(table->row[TABLE_NAME]),
					 comments.data);

	/* A view's comment is just the word VIEW. */
	if (!is_view && table->row[TABLE_COMMENT][0])
		appendStringInfo(&sql, "COMMENT ON FOREIGN TABLE %s IS %s;", name,
						 comment_literal(table->row[TABLE_COMMENT]));
	return sql.data;
}

List *
tidbImportForeignSchema(ImportForeignSchemaStmt *stmt, Oid serverid)
{
	Import		import = {stmt};
	List	   *tables;
	List	   *names = NIL;
	ListCell   *cell;

	check_options(stmt->options, ON_IMPORT);
	import.not_null = option_number(stmt->options, "import_not_null", true);
	import.defaults = option_number(stmt->options, "import_default", true);
	import.tinyint1_as_boolean = option_number(stmt->options, "import_tinyint1_as_boolean", false);
	import.null_zero_dates = option_number(GetForeignServer(serverid)->options, "zero_dates", false);
	import.session = server_session(serverid, GetUserId());
	import.dbname = find_database(&import);

	tables = tables_with_spellable_names(read_tables(&import));
	foreach(cell, tables)
		names = lappend(names, ((ImportedTable *) lfirst(cell))->row[TABLE_NAME]);
	names = local_names(names, false);

	foreach(cell, tables)
	{
		ImportedTable *table = lfirst(cell);
		char	   *name = strVal(list_nth(names, foreach_current_index(cell)));

		if (table->columns == NIL)
		{
			ereport(WARNING,
					errmsg("skipping \"%s\", whose columns cannot be read", name),
					errhint("It may be a view of a table that no longer exists."));
			continue;
		}
		SPI_connect();
		if (SPI_execute(table_commands(&import, table, name), false, 0) != SPI_OK_UTILITY)
			elog(ERROR, "could not create foreign table \"%s\"", name);
		SPI_finish();
	}
	return NIL;
}

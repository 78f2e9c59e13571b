/*-------------------------------------------------------------------------
 *
 * sql.c
 *	  Pieces of SQL about a pair's rows and keys.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "private.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

/* A function takes only so many arguments, so a hash of the first goes before the rest. */
char *
hash_sql(const Pair *pair, Side side, List *columns)
{
	StringInfoData args;
	ListCell   *cell;

	initStringInfo(&args);
	foreach(cell, columns)
	{
		if (args.len > 0 && foreach_current_index(cell) % (FUNC_MAX_ARGS - 1) == 0)
		{
			char	   *first = psprintf("%s.tidb_fdw_hash(%s)", pair->schema, args.data);

			resetStringInfo(&args);
			appendStringInfoString(&args, first);
		}
		appendStringInfo(&args, "%s%s", args.len > 0 ? ", " : "", ((Column *) lfirst(cell))->value[side]);
	}
	return psprintf("%s.tidb_fdw_hash(%s)", pair->schema, args.data);
}

/* The same for equal keys, on either side and wherever it is computed */
char *
key_hash_sql(const Pair *pair, Side side)
{
	StringInfoData args;
	ListCell   *cell;

	initStringInfo(&args);
	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);
		bool		is_whole = side == SOURCE && !column->is_converted && column->types[side] != NUMERICOID;

		if (!column->has_variants || column->value_type == NUMERICOID)
			appendStringInfo(&args, column->has_variants && !is_whole ? "%strim_scale(%s)" : "%s%s",
							 args.len > 0 ? ", " : "", column->value[side]);
	}
	return psprintf("%s.tidb_fdw_key_hash(%s)", pair->schema, args.len > 0 ? args.data : "0");
}

char *
from_sql(const Pair *pair, Side side)
{
	return psprintf("%s %c", pair->names[side], side == SOURCE ? 's' : 't');
}

/* The text once for each key column, with its number from 1 for each "#" */
char *
key_list_sql(const Pair *pair, const char *text, const char *separator)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int number = 1; number <= list_length(pair->key); number++)
	{
		appendStringInfoString(&sql, number > 1 ? separator : "");
		for (const char *c = text; *c; c++)
			appendStringInfo(&sql, *c == '#' ? "%d" : "%c", *c == '#' ? number : *c);
	}
	return sql.data;
}

/* Outputs k1 and so on, which are equal only if they are the very same */
char *
key_values_sql(const Pair *pair, Side side)
{
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);

		appendStringInfo(&sql, "%s%s%s AS k%d", sql.len > 0 ? ", " : "", column->value[side],
						 type_is_collatable(column->value_type) ? " COLLATE \"C\"" : "", foreach_current_index(cell) + 1);
	}
	return sql.data;
}

/* Does the side hold its row's key equal to that in alias.k1 and so on?  An index can serve this. */
char *
key_clash_sql(const Pair *pair, Side side, const char *alias)
{
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);
		bool		is_converted = side == SOURCE && column->is_converted;
		Oid			type = is_converted ? column->value_type : column->types[side];
		bool		needs_cast = type != column->value_type && column->value_type != INT8OID;

		appendStringInfo(&sql, "%s%s = %s.k%d%s%s", sql.len > 0 ? " AND " : "",
						 is_converted ? column->value[side] : column->sql[side], alias, foreach_current_index(cell) + 1,
						 needs_cast ? "::" : "", needs_cast ? format_type_with_typemod(type, -1) : "");
	}
	return sql.data;
}

/* Does the row have that very key?  To delete 'a' must not take 'A' along. */
char *
key_match_sql(const Pair *pair, Side side, const char *alias)
{
	char	   *sql = key_clash_sql(pair, side, alias);
	ListCell   *cell;

	foreach(cell, pair->key)
		if (((Column *) lfirst(cell))->ignores_case[side])
			sql = psprintf("%s AND %s COLLATE \"C\" = %s.k%d", sql, ((Column *) lfirst(cell))->value[side], alias,
						   foreach_current_index(cell) + 1);
	return sql;
}

/* The rows k of some Keys */
char *
keys_from_sql(const Pair *pair)
{
	return psprintf("unnest(%s) k (%s)", key_list_sql(pair, "$#", ", "), key_list_sql(pair, "k#", ", "));
}

/* The key in alias.k1 and so on as a jsonb object; with no alias, the source's own */
char *
key_json_sql(const Pair *pair, const char *alias)
{
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);

		appendStringInfo(&sql, "%s%s, %s", sql.len > 0 ? ", " : "", quote_literal_cstr(column->name),
						 alias ? psprintf("%s.k%d", alias, foreach_current_index(cell) + 1) : column->sql[SOURCE]);
	}
	return psprintf("jsonb_build_object(%s)", sql.data);
}

/* The keys of the changes that have any of those differences.  count is 0 for none. */
Keys
keys_of(const Pair *pair, List *changes, int differences)
{
	Keys		keys = {0};
	ListCell   *column;
	ListCell   *cell;

	foreach(column, pair->key)
	{
		Oid			type = ((Column *) lfirst(column))->value_type;
		ArrayBuildState *array = NULL;

		foreach(cell, changes)
		{
			Change	   *change = lfirst(cell);

			if (change->difference & differences)
				array = accumArrayResult(array, change->key[keys.count], false, type, CurrentMemoryContext);
		}
		if (!array)
			break;
		keys.types[keys.count] = get_array_type(type);
		keys.arrays[keys.count++] = makeArrayResult(array, CurrentMemoryContext);
	}
	return keys;
}

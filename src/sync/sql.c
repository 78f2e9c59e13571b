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

/* The columns to select from the source, or to insert into the target */
char *
columns_sql(const Pair *pair, Side side)
{
	List	   *names = NIL;
	ListCell   *cell;

	foreach(cell, pair->columns)
		names = lappend(names, ((Column *) lfirst(cell))->quoted[side]);
	return join_sql(names, ", ");
}

static char *
call_sql(const Pair *pair, const char *function, List *args)
{
	return psprintf("%s.%s(%s)", pair->schema, function, join_sql(args, ", "));
}

/* A function takes only so many arguments, so a hash of the first goes before the rest. */
char *
hash_sql(const Pair *pair, Side side)
{
	List	   *args = NIL;
	ListCell   *cell;

	foreach(cell, pair->columns)
	{
		if (list_length(args) == FUNC_MAX_ARGS)
			args = list_make1(call_sql(pair, "tidb_fdw_hash", args));
		args = lappend(args, ((Column *) lfirst(cell))->value[side]);
	}
	return call_sql(pair, "tidb_fdw_hash", args);
}

/* An aggregate that differs between the sides if their rows do */
char *
sum_sql(const Pair *pair, Side side)
{
	return pair->skips_values ? psprintf("%d::numeric", side) : psprintf("sum(%s)", hash_sql(pair, side));
}

/* The same for equal keys, on either side and wherever it is computed */
char *
key_hash_sql(const Pair *pair, Side side)
{
	List	   *args = NIL;
	ListCell   *cell;

	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);
		bool		is_whole = side == SOURCE && !column->is_converted && column->types[side] != NUMERICOID;

		if (!column->has_variants || (column->value_type == NUMERICOID && is_whole))
			args = lappend(args, column->value[side]);
		else if (column->value_type == NUMERICOID)
			args = lappend(args, psprintf("trim_scale(%s)", column->value[side]));
	}
	return call_sql(pair, "tidb_fdw_key_hash", args != NIL ? args : list_make1("0"));
}

char *
from_sql(const Pair *pair, Side side)
{
	if (side == TARGET)
		return psprintf("%s t", pair->names[TARGET]);
	return psprintf("%s s", pair->fetched ? pair->fetched->md.name : pair->names[SOURCE]);
}

/* A list with the text once for each key column, with its number from 1 for each "#" */
char *
key_list_sql(const Pair *pair, const char *text)
{
	List	   *items = NIL;

	for (int number = 1; number <= list_length(pair->key); number++)
	{
		StringInfo	item = makeStringInfo();

		for (const char *c = text; *c; c++)
			appendStringInfo(item, *c == '#' ? "%d" : "%c", *c == '#' ? number : *c);
		items = lappend(items, item->data);
	}
	return join_sql(items, ", ");
}

/* Outputs k1 and so on, which are equal only if they are the very same */
char *
key_values_sql(const Pair *pair, Side side)
{
	List	   *outputs = NIL;
	ListCell   *cell;

	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);

		outputs = lappend(outputs, psprintf("%s%s AS k%d", column->value[side],
											type_is_collatable(column->value_type) ? " COLLATE \"C\"" : "",
											foreach_current_index(cell) + 1));
	}
	return join_sql(outputs, ", ");
}

/* Does the side hold its row's key equal to that in alias.k1 and so on?  An index can serve this. */
char *
key_clash_sql(const Pair *pair, Side side, const char *alias)
{
	List	   *tests = NIL;
	ListCell   *cell;

	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);
		bool		is_converted = side == SOURCE && column->is_converted;
		Oid			type = is_converted ? column->value_type : column->types[side];
		bool		needs_cast = type != column->value_type && column->value_type != INT8OID;

		tests = lappend(tests, psprintf("%s = %s.k%d%s%s", is_converted ? column->value[side] : column->sql[side],
										alias, foreach_current_index(cell) + 1, needs_cast ? "::" : "",
										needs_cast ? format_type_with_typemod(type, -1) : ""));
	}
	return join_sql(tests, " AND ");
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
	return psprintf("unnest(%s) k (%s)", key_list_sql(pair, "$#"), key_list_sql(pair, "k#"));
}

/* The key in alias.k1 and so on as a jsonb object; with no alias, the source's own */
char *
key_json_sql(const Pair *pair, const char *alias)
{
	List	   *args = NIL;
	ListCell   *cell;

	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);

		args = lappend(args, quote_literal_cstr(column->name));
		args = lappend(args, alias ? psprintf("%s.k%d", alias, foreach_current_index(cell) + 1) : column->sql[SOURCE]);
	}
	return psprintf("jsonb_build_object(%s)", join_sql(args, ", "));
}

/* The keys of the changes that have any of those differences.  count is 0 for none. */
Keys
keys_of(const Pair *pair, List *changes, int differences)
{
	Keys		keys = {};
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

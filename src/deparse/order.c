/*-------------------------------------------------------------------------
 *
 * order.c
 *	  ORDER BY, for a scan that needs only its first rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

static char *
write_sort_key(Deparser *deparser, List *key)
{
	Var		   *var = list_nth(key, SORT_KEY_VAR);
	bool		descending = boolVal(list_nth(key, SORT_KEY_DESCENDING));
	bool		nulls_first = boolVal(list_nth(key, SORT_KEY_NULLS_FIRST));
	Term	   *term = column_term(deparser, var);
	const char *direction = descending ? " DESC" : "";
	const char *sql;

	if (!term || term->kind == KIND_OPAQUE || term->kind == KIND_BYTES)
		return NULL;
	sql = term->kind == KIND_TEXT ? text_sort_sql(deparser, term, var->varcollid) : term->sql;
	if (!sql)
		return NULL;

	/* Remotely NULL is the lowest value.  Saying otherwise puts indexes out of reach. */
	if (nulls_first != descending)
		return psprintf("%s%s", sql, direction);
	if (term->column && term->column->field.not_null && term->sql == term->column_sql &&
		deparser->description->row_key != NIL)
	{
		deparser->assumed_not_null = bms_add_member(deparser->assumed_not_null, var->varattno);
		return psprintf("%s%s", sql, direction);
	}
	return psprintf("%s IS NULL%s, %s%s", term->sql, direction, sql, direction);
}

/* The list for ORDER BY, or NULL if the server would sort otherwise */
char *
deparse_order(Deparser *deparser, List *sort_keys)
{
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	foreach(cell, sort_keys)
	{
		char	   *key = write_sort_key(deparser, lfirst(cell));

		if (!key)
			return NULL;
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "", key);
	}
	return sql.data;
}

/*-------------------------------------------------------------------------
 *
 * order.c
 *	  The keys of ORDER BY, GROUP BY and their kin.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

/* SQL that is equal for just the rows in which the term is, or NULL */
const char *
key_sql(Deparser *deparser, const Term *term, Oid collation)
{
	const char *sql = term->kind == KIND_TEXT ? text_key_sql(deparser, term, collation) : typed_sql(term);

	if (!sql || term->kind == KIND_OPAQUE || (term->kind == KIND_BYTES && !writes_for_tidb(deparser)))
		return refuse(deparser, "a key that the server would compare otherwise");
	return sql;
}

/* Add the keys of the open SELECT's clauses.  A value would be read as a position. */
bool
write_keys(Deparser *deparser, List *clauses, List **keys)
{
	ListCell   *cell;

	foreach(cell, clauses)
	{
		Node	   *expr = get_sortgroupclause_expr(lfirst(cell), deparser->statement->select->query->targetList);
		Term	   *term = write_expr(deparser, (Expr *) expr, false);
		const char *sql = term ? key_sql(deparser, term, exprCollation(expr)) : NULL;

		if (!sql)
			return false;
		if (!term->is_operand)
			*keys = lappend(*keys, unconstify(char *, sql));
	}
	return true;
}

/* Return false unless the clause asks for the type's own order, or its reverse. */
bool
read_sort_direction(const SortGroupClause *clause, Oid type, bool *descending)
{
	TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	*descending = clause->sortop == entry->gt_opr;
	return *descending || clause->sortop == entry->lt_opr;
}

/* Remotely NULL is the lowest value.  Saying otherwise puts indexes out of reach. */
static char *
write_sort_key(Deparser *deparser, const Term *term, Oid collation, bool descending, bool nulls_lowest)
{
	const char *direction = descending ? " DESC" : "";
	const char *sql = term->kind == KIND_TEXT ? text_sort_sql(deparser, term, collation) : term->sql;

	if (!sql || term->kind == KIND_OPAQUE || term->kind == KIND_BYTES)
		return refuse(deparser, sql ? "a key that the server would sort otherwise" :
					  "the order of text under its collation");
	if (nulls_lowest)
		return psprintf("%s%s", sql, direction);
	return psprintf("%s IS NULL%s, %s%s", term->sql, direction, sql, direction);
}

/* The list for the open SELECT's clauses.  It is empty if no key varies. */
char *
write_order(Deparser *deparser, List *clauses)
{
	List	   *keys = NIL;
	ListCell   *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		Node	   *expr = get_sortgroupclause_expr(clause, deparser->statement->select->query->targetList);
		Term	   *term = write_expr(deparser, (Expr *) expr, false);
		bool		descending;

		if (!term)
			return NULL;
		if (!read_sort_direction(clause, exprType(expr), &descending))
			return refuse(deparser, "ORDER BY ... USING");
		if (term->is_operand)
			continue;
		keys = lappend(keys, write_sort_key(deparser, term, exprCollation(expr), descending,
											clause->nulls_first != descending));
		if (!llast(keys))
			return NULL;
	}
	return join_sql(keys, ", ");
}

static char *
write_scan_sort_key(Deparser *deparser, List *key)
{
	Var		   *var = list_nth(key, SORT_KEY_VAR);
	bool		descending = boolVal(list_nth(key, SORT_KEY_DESCENDING));
	bool		nulls_lowest = boolVal(list_nth(key, SORT_KEY_NULLS_FIRST)) != descending;
	Term	   *term = column_term(deparser, var);

	if (!term)
		return NULL;
	if (!nulls_lowest && term->column && term->column->field.not_null &&
		term->sql == term->column_sql && deparser->description->row_key != NIL)
	{
		deparser->assumed_not_null = bms_add_member(deparser->assumed_not_null, var->varattno);
		nulls_lowest = true;
	}
	return write_sort_key(deparser, term, var->varcollid, descending, nulls_lowest);
}

/* The list for a scan's ORDER BY, or NULL if the server would sort otherwise */
char *
deparse_order(Deparser *deparser, List *sort_keys)
{
	List	   *keys = NIL;
	ListCell   *cell;

	foreach(cell, sort_keys)
	{
		keys = lappend(keys, write_scan_sort_key(deparser, lfirst(cell)));
		if (!llast(keys))
			return NULL;
	}
	return join_sql(keys, ", ");
}

/*-------------------------------------------------------------------------
 *
 * order.c
 *	  The keys of ORDER BY, GROUP BY and their kin.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

typedef struct SortKey
{
	Term	   *term;
	Oid			collation;
	bool		nulls_first;
	bool		descending;
} SortKey;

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

/* A term that sorts the other way round, or NULL */
static Term *
reversed(const Term *term)
{
	const char *sql = term->sql;

	if (term->kind & (KIND_DATETIME | KIND_DURATION))
		sql = decimal_sql(sql, DATETIME_DIGITS, MAX_TIME_SCALE);
	else if (term->kind == KIND_EXACT)
		sql = signed_sql(term, term->whole_digits);
	else if (term->kind != KIND_FLOAT && term->kind != KIND_BOOLEAN)
		return NULL;
	return make_term(KIND_FLOAT, FLOAT8OID, psprintf("(- %s)", sql));
}

/* Give all keys the direction of any that is text, or else of the first. */
static bool
align_keys(List *keys)
{
	SortKey    *model = NULL;
	ListCell   *cell;

	foreach(cell, keys)
		if (!model || ((SortKey *) lfirst(cell))->term->kind == KIND_TEXT)
			model = lfirst(cell);
	foreach(cell, keys)
	{
		SortKey    *key = lfirst(cell);

		if (key->descending != model->descending && !(key->term = reversed(key->term)))
			return false;
		key->descending = model->descending;
	}
	return true;
}

/*
 * The list for the open SELECT's clauses.  It is empty if no key varies.  To find the
 * ends of a RANGE frame, TiDB takes all keys to have the direction of the first.
 */
char *
write_order(Deparser *deparser, List *clauses, bool bounds_range)
{
	List	   *keys = NIL;
	List	   *sqls = NIL;
	ListCell   *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		Node	   *expr = get_sortgroupclause_expr(clause, deparser->statement->select->query->targetList);
		SortKey    *key = palloc(sizeof(SortKey));

		*key = (SortKey) {write_expr(deparser, (Expr *) expr, false), exprCollation(expr), clause->nulls_first};
		if (!key->term)
			return NULL;
		if (!read_sort_direction(clause, exprType(expr), &key->descending))
			return refuse(deparser, "ORDER BY ... USING");
		if (!key->term->is_operand)
			keys = lappend(keys, key);
	}
	if (bounds_range && !align_keys(keys))
		return refuse(deparser, "a window that sorts text in both directions");

	foreach(cell, keys)
	{
		SortKey    *key = lfirst(cell);

		sqls = lappend(sqls, write_sort_key(deparser, key->term, key->collation, key->descending,
											key->nulls_first != key->descending));
		if (!llast(sqls))
			return NULL;
	}
	return join_sql(sqls, ", ");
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

/* The filter of a scan with that order and limit.  No index has the exact order of text, so it may get a bound. */
char *
deparse_limited_filter(Deparser *deparser, List *sort_keys, char *filter, int64 limit)
{
	List	   *key = linitial(sort_keys);
	Term	   *term = column_term(deparser, list_nth(key, SORT_KEY_VAR));
	char	   *bound = term->kind != KIND_TEXT ? NULL :
		text_limit_bound(deparser, term, boolVal(list_nth(key, SORT_KEY_DESCENDING)), filter, limit);

	return both_conditions(filter, bound);
}

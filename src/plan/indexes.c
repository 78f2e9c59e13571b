/*-------------------------------------------------------------------------
 *
 * indexes.c
 *	  What the remote indexes say of a scan, without asking the server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

/* The guesses for an array, and for an index, of which nothing is known */
#define UNKNOWN_ARRAY_LENGTH 10
#define UNKNOWN_ROWS_PER_VALUE 10
#define UNKNOWN_DISTINCT 1000

static get_relation_stats_hook_type next_stats_hook;

/* A clause seen as "column op operand" */
typedef struct ColumnTest
{
	const RemoteColumn *column;
	RegProcedure estimator;		/* F_EQSEL and so on, which tell what op does */
	Expr	   *operand;
	bool		is_array;
} ColumnTest;

const RemoteColumn *
remote_column_of(RelOptInfo *rel, Expr *expr)
{
	TidbRel    *info = rel->fdw_private;
	Var		   *var = (Var *) strip_implicit_coercions((Node *) expr);

	if (!IsA(var, Var) || var->varno != rel->relid || var->varattno <= 0)
		return NULL;
	return find_remote_column(info->description, remote_column_name(info->table, var->varattno));
}

static ColumnTest
read_test(RelOptInfo *rel, Expr *clause)
{
	ColumnTest	test = {.is_array = IsA(clause, ScalarArrayOpExpr)};
	List	   *args;
	Oid			operator;

	if (test.is_array && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		args = ((ScalarArrayOpExpr *) clause)->args;
		operator = ((ScalarArrayOpExpr *) clause)->opno;
	}
	else if (is_opclause(clause))
	{
		args = ((OpExpr *) clause)->args;
		operator = ((OpExpr *) clause)->opno;
	}
	else
		return test;

	if (!is_operand(llast(args), rel->relid))
	{
		args = list_make2(llast(args), linitial(args));
		operator = get_commutator(operator);
	}
	if (OidIsValid(operator) && is_operand(llast(args), rel->relid))
	{
		test.column = remote_column_of(rel, linitial(args));
		test.estimator = get_oprrest(operator);
		test.operand = llast(args);
	}
	return test;
}

static double
integer_value(const Const *value)
{
	if (!IsA(value, Const) || value->constisnull)
		return NAN;
	if (value->consttype == INT4OID)
		return DatumGetInt32(value->constvalue);
	return value->consttype == INT8OID ? (double) DatumGetInt64(value->constvalue) : NAN;
}

/* How many values the restrictions leave the column; infinity if they don't say */
static double
values_allowed(PlannerInfo *root, RelOptInfo *rel, List *restrictions, const RemoteColumn *column)
{
	double		count = INFINITY;
	double		lowest = -INFINITY;
	double		highest = INFINITY;
	ListCell   *cell;

	foreach(cell, restrictions)
	{
		ColumnTest	test = read_test(rel, lfirst_node(RestrictInfo, cell)->clause);
		Const	   *value;

		if (!test.column || test.column != column)
			continue;
		if (test.estimator == F_EQSEL && !test.is_array)
			return 1;

		value = (Const *) estimate_expression_value(root, (Node *) test.operand);
		if (test.estimator == F_EQSEL && IsA(value, Const) && !value->constisnull)
		{
			ArrayType  *array = DatumGetArrayTypeP(value->constvalue);

			count = fmin(count, ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)));
		}
		else if (test.estimator == F_EQSEL)
			count = fmin(count, UNKNOWN_ARRAY_LENGTH);
		else if (test.estimator == F_SCALARGTSEL || test.estimator == F_SCALARGESEL)
			lowest = fmax(lowest, integer_value(value));
		else if (test.estimator == F_SCALARLTSEL || test.estimator == F_SCALARLESEL)
			highest = fmin(highest, integer_value(value));
	}
	return column->field.type == REMOTE_INTEGER ? fmin(count, fmax(highest - lowest + 1, 0)) : count;
}

/* The most rows that a unique index lets through; infinity if there is none */
double
unique_lookup_rows(PlannerInfo *root, RelOptInfo *rel, List *restrictions)
{
	TidbRel    *info = rel->fdw_private;
	double		fewest = INFINITY;
	ListCell   *cell;
	ListCell   *column;

	foreach(cell, info->description->indexes)
	{
		RemoteIndex *index = lfirst(cell);
		double		rows = 1;

		if (!index->is_unique)
			continue;
		foreach(column, index->columns)
			rows *= values_allowed(root, rel, restrictions, lfirst(column));
		fewest = fmin(fewest, rows);
	}
	return fewest;
}

/* The rows that any index is likely to let through, or infinity */
double
index_lookup_rows(PlannerInfo *root, RelOptInfo *rel, List *restrictions)
{
	TidbRel    *info = rel->fdw_private;
	double		fewest = unique_lookup_rows(root, rel, restrictions);
	ListCell   *cell;

	foreach(cell, info->description->indexes)
	{
		RemoteIndex *index = lfirst(cell);

		if (index->columns != NIL)
			fewest = fmin(fewest,
						  values_allowed(root, rel, restrictions, linitial(index->columns)) *
						  (index->distinct > 0 ? fmax(rel->tuples / index->distinct, 1) :
						   fmax(rel->tuples / UNKNOWN_DISTINCT, UNKNOWN_ROWS_PER_VALUE)));
	}
	return fewest;
}

static OpExpr *
key_on_column(RelOptInfo *rel, List *keys, const RemoteColumn *column)
{
	ListCell   *cell;

	foreach(cell, keys)
		if (remote_column_of(rel, linitial(lfirst_node(OpExpr, cell)->args)) == column)
			return lfirst(cell);
	return NULL;
}

/* A unique index's count of values tells how large the table was when it was taken. */
static double
growth_since_statistics(RelOptInfo *rel)
{
	TidbRel    *info = rel->fdw_private;
	ListCell   *cell;

	foreach(cell, info->description->indexes)
	{
		RemoteIndex *index = lfirst(cell);

		if (index->is_unique && list_length(index->columns) == 1 && index->distinct > 0)
			return fmax(rel->tuples / index->distinct, 1);
	}
	return 1;
}

static KeyIndex
match_keys(PlannerInfo *root, RelOptInfo *rel, List *keys, const RemoteIndex *index)
{
	TidbRel    *info = rel->fdw_private;
	KeyIndex	match = {.is_unique = index->is_unique};
	ListCell   *cell;

	foreach(cell, index->columns)
	{
		OpExpr	   *key = key_on_column(rel, keys, lfirst(cell));

		if (key)
		{
			match.starts_with_key |= foreach_current_index(cell) == 0;
			match.keys = lappend(match.keys, key);
		}
		else if (values_allowed(root, rel, info->pushed, lfirst(cell)) > 1)
		{
			match.is_unique = false;
			break;
		}
	}

	if (match.is_unique)
		match.distinct = fmax(match.starts_with_key ? rel->tuples : info->fetched_rows, 1);
	else if (match.starts_with_key && list_length(match.keys) == 1)
		match.distinct = index->distinct * growth_since_statistics(rel);
	return match;
}

static bool
serves_better(const KeyIndex *a, const KeyIndex *b)
{
	if (a->is_unique != b->is_unique)
		return a->is_unique;
	if (list_length(a->keys) != list_length(b->keys))
		return a->is_unique == (list_length(a->keys) < list_length(b->keys));
	return a->distinct > b->distinct;
}

/* The best index for a join's keys, which are OpExprs with the foreign side first */
KeyIndex
index_for_keys(PlannerInfo *root, RelOptInfo *rel, List *keys)
{
	TidbRel    *info = rel->fdw_private;
	KeyIndex	best = {NIL};
	ListCell   *cell;

	foreach(cell, info->description->indexes)
	{
		KeyIndex	match = match_keys(root, rel, keys, lfirst(cell));

		if (match.keys != NIL && serves_better(&match, &best))
			best = match;
	}
	return best;
}

/* Is a pushed clause about just the first column of an index but the row key? */
bool
filters_on_secondary_index(RelOptInfo *rel)
{
	TidbRel    *info = rel->fdw_private;
	List	   *row_key = info->description->row_key;
	ListCell   *cell;

	foreach(cell, info->pushed)
	{
		List	   *vars = list_union(NIL, pull_var_clause((Node *) lfirst_node(RestrictInfo, cell)->clause,
														   PVC_RECURSE_PLACEHOLDERS));
		const RemoteColumn *column = list_length(vars) == 1 ?
			remote_column_of(rel, linitial(vars)) : NULL;

		if (index_led_by(info->description, column) && (row_key == NIL || column != linitial(row_key)))
			return true;
	}
	return false;
}

/* Without statistics the planner would take even a key to have 200 values. */
static bool
note_unique_column(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
				   VariableStatData *column)
{
	TidbRel    *info = column->rel ? tidb_rel(column->rel) : NULL;

	if (info && info->table && rte->relid == info->table->relid && attnum > 0)
	{
		RemoteColumn *remote = find_remote_column(info->description,
												  remote_column_name(info->table, attnum));

		column->isunique = remote && key_is_unique(info->description, list_make1(remote));
	}
	return next_stats_hook && next_stats_hook(root, rte, attnum, column);
}

void
indexes_init(void)
{
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = note_unique_column;
}

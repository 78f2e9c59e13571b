/*-------------------------------------------------------------------------
 *
 * estimate.c
 *	  Which clauses are pushed, and how many rows a scan returns.
 *
 * Asking TiDB for an estimate costs as much as a small query.  By default it is
 * asked only where the answer could decide on a parallel scan.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "private.h"

/* No plan for so few rows depends on their exact number. */
#define FEW_ROWS 1000
#define SMALL_TABLE_ROWS 20000

/* TiDB is taken to prefer a secondary index for less of a table than this. */
#define INDEX_SELECTIVITY 0.1

#define UNKNOWN_TABLE_ROWS 10000

/* The queries about so many fit in a socket's buffers, so sending them never waits on their answers. */
#define MAX_TABLES_AHEAD 16

bool
can_push(RelOptInfo *rel, RestrictInfo *restriction)
{
	TidbRel    *info = rel->fdw_private;
	Deparser	deparser = {info->table, info->description, rel->relid,.is_trial = true};

	if (!pushdown_enabled || restriction->pseudoconstant)
		return false;
	if (!restriction_is_securely_promotable(restriction, rel))
		deparser.obstacle = "row security";
	else if (deparse_filter(&deparser, restriction->clause))
		return true;
	if (list_member_ptr(rel->baserestrictinfo, restriction))
		note_obstacle(rel, "filter", deparser.obstacle ? deparser.obstacle : "its type or size");
	return false;
}

static bool
may_be_joined(PlannerInfo *root)
{
	return root->parent_root || bms_membership(root->all_baserels) != BMS_SINGLETON;
}

Const *
estimate_operand(Expr *operand, void *root)
{
	Node	   *value = estimate_expression_value(root, (Node *) operand);

	return IsA(value, Const) ? (Const *) value : NULL;
}

/* TiDB's selectivity for the pushed clauses, or -1 */
static double
remote_selectivity(PlannerInfo *root, RelOptInfo *rel)
{
	TidbRel    *info = rel->fdw_private;
	Deparser	deparser = {info->table, info->description, rel->relid, estimate_operand, root,.is_trial = true};
	bool		all_written;
	char	   *filter = deparse_filters(&deparser, extract_actual_clauses(info->pushed, false),
										 &all_written);

	if (!filter || list_member_ptr(deparser.params, NULL))
		return -1;
	return estimate_selectivity(info->table, sql_with_literals(filter, deparser.params));
}

static double
estimate_fetched_rows(PlannerInfo *root, RelOptInfo *rel, bool is_analyzed)
{
	TidbRel    *info = rel->fdw_private;
	RemoteEstimates estimates = info->table->estimates;
	double		by_index = index_lookup_rows(root, rel, info->pushed);
	double		selectivity = -1;

	if (info->pushed == NIL)
		return rel->tuples;

	/* A value may be far more common than the average, which only a join minds. */
	if (estimates != ESTIMATES_ALWAYS && !is_analyzed && isfinite(by_index) &&
		(may_be_joined(root) ? unique_lookup_rows(root, rel, info->pushed) <= FEW_ROWS ||
		 rel->tuples <= SMALL_TABLE_ROWS : by_index <= FEW_ROWS))
		return fmin(by_index, rel->tuples);

	if (estimates == ESTIMATES_ALWAYS ||
		(estimates == ESTIMATES_WHEN_USEFUL && !is_analyzed && rel->tuples > SMALL_TABLE_ROWS))
		selectivity = remote_selectivity(root, rel);
	if (selectivity < 0)
		selectivity = clauselist_selectivity(root, info->pushed, rel->relid, JOIN_INNER, NULL);
	return fmin(rel->tuples * selectivity, unique_lookup_rows(root, rel, info->pushed));
}

/* The rows of a query that is sure to be small, whatever the table's size */
static double
small_query_rows(PlannerInfo *root, RelOptInfo *rel)
{
	TidbRel    *info = rel->fdw_private;
	double		rows = INFINITY;

	if (may_be_joined(root) || info->table->estimates == ESTIMATES_ALWAYS)
		return rows;
	if (info->is_limited && root->limit_tuples > 0)
		rows = root->limit_tuples;
	return fmin(rows, unique_lookup_rows(root, rel, info->pushed));
}

/* The relation's table, and those of later relations that the same session must describe too */
static List *
undescribed_tables(PlannerInfo *root, RelOptInfo *rel, const RemoteSession *session)
{
	List	   *tables = NIL;
	List	   *relids = NIL;

	for (int i = (int) rel->relid; i < root->simple_rel_array_size && list_length(tables) < MAX_TABLES_AHEAD; i++)
	{
		RelOptInfo *other = root->simple_rel_array[i];
		RangeTblEntry *entry = root->simple_rte_array[i];
		TidbTable  *table;

		if (!other || other->serverid != rel->serverid || other->userid != rel->userid ||
			list_member_oid(relids, entry->relid) || IS_DUMMY_REL(other) || relation_excluded_by_constraints(root, other, entry))
			continue;
		table = tidb_table(entry->relid, other->userid);
		if (table->session != session || table->is_query || has_recent_description(table))
			break;
		tables = lappend(tables, table);
		relids = lappend_oid(relids, entry->relid);
	}
	return tables;
}

/* One round trip serves a query's tables.  A lone table with a filter or a limit may need no size. */
static void
describe_ahead(PlannerInfo *root, RelOptInfo *rel, const TidbTable *table)
{
	List	   *tables = has_recent_description(table) ? NIL : undescribed_tables(root, rel, table->session);

	if (tables != NIL)
		survey_ahead(tables, may_be_joined(root) || (rel->baserestrictinfo == NIL && root->limit_tuples < 0));
}

void
tidbGetForeignRelSize(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	TidbRel    *info = palloc0(sizeof(TidbRel));
	bool		is_analyzed = rel->tuples >= 0;
	ListCell   *cell;

	refuse_ctid(root, rel);
	rel->fdw_private = info;
	info->table = tidb_table(relid, rel->userid);
	describe_ahead(root, rel, info->table);
	info->description = describe_table(info->table, true);
	foreach(cell, rel->baserestrictinfo)
	{
		if (can_push(rel, lfirst(cell)))
			info->pushed = lappend(info->pushed, lfirst(cell));
		else
			info->local = lappend(info->local, lfirst(cell));
	}

	info->is_limited = limit_applies_to_scan(root, rel, &info->sort_keys);
	info->fetched_rows = small_query_rows(root, rel);
	if (info->fetched_rows <= FEW_ROWS)
		rel->tuples = fmax(rel->tuples, info->fetched_rows);
	else
	{
		if (info->table->estimates != ESTIMATES_NEVER)
			rel->tuples = estimate_table_rows(info->table, may_be_joined(root));
		else if (!is_analyzed)
			rel->tuples = UNKNOWN_TABLE_ROWS;
		info->fetched_rows = estimate_fetched_rows(root, rel, is_analyzed);
		info->uses_index = info->fetched_rows < rel->tuples * INDEX_SELECTIVITY &&
			filters_on_secondary_index(rel);
	}

	rel->rows = clamp_row_est(info->fetched_rows *
							  clauselist_selectivity(root, info->local, rel->relid, JOIN_INNER, NULL));
}

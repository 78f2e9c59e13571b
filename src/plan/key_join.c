/*-------------------------------------------------------------------------
 *
 * key_join.c
 *	  Joins that fetch only the foreign rows whose keys the other side has.
 *
 * The plan is an ordinary hash join, under a node that reads the other side first:
 *
 *	TiDB Key Join
 *	  ->  the other side, here called local
 *	  ->  Hash Join of
 *			->  Foreign Scan, which is given the keys
 *			->  TiDB Key Rows, which returns the local rows again
 *
 * So the local side runs once, whatever it is, and the join's meaning is left to
 * PostgreSQL.  No other join method would survive an estimate that is far too low.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "private.h"
#include "scan.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

/* Keys to a query: for an index's first column, for its others, and with no index */
#define LEADING_BATCH 1000
#define FURTHER_BATCH 100
#define UNINDEXED_BATCH 20000

/* So many are sent whatever the table's size, which may be long out of date. */
#define FEW_KEYS 3000

/*
 * What a key costs, in multiples of cpu_tuple_cost: TiDB's work to look it up, and
 * what a path is charged.  That is less, as the executor has the true number of
 * keys and can still read the whole table, while a full scan has no such way out.
 */
#define KEY_TUPLES 400
#define CHARGED_KEY_TUPLES 40

/* Storing a local row and sorting its key, in multiples of cpu_operator_cost */
#define LOCAL_ROW_OPERATORS 12

static set_join_pathlist_hook_type next_join_hook;

/* One way round of one join */
typedef struct KeyJoin
{
	PlannerInfo *root;
	RelOptInfo *foreign;
	RelOptInfo *local;
	List	   *hash_clauses;	/* RestrictInfos */
	List	   *keys;			/* OpExprs, each with the foreign side first */
} KeyJoin;

static Plan *
make_custom_scan(const CustomScanMethods *methods, CustomPath *path, List *tlist, List *input_tlist)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->methods = methods;
	scan->flags = path->flags;
	scan->scan.plan.targetlist = tlist;
	scan->custom_scan_tlist = copyObjectImpl(input_tlist);
	scan->custom_exprs = path->custom_private;
	return &scan->scan.plan;
}

/* As outer and inner plans the two children are told of changed parameters. */
static Plan *
plan_key_join(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			  List *children)
{
	Plan	   *join = lsecond(children);
	Plan	   *plan = make_custom_scan(&key_join_methods, path, tlist, join->targetlist);

	outerPlan(plan) = linitial(children);
	innerPlan(plan) = join;
	return plan;
}

/* The local side's own plan has applied the clauses. */
static Plan *
plan_key_rows(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			  List *children)
{
	return make_custom_scan(&key_rows_methods, path, tlist, tlist);
}

static const CustomPathMethods key_join_path_methods = {"TiDB Key Join", plan_key_join};
static const CustomPathMethods key_rows_path_methods = {"TiDB Key Rows", plan_key_rows};

/* A path with the same result as the model, still to be costed */
static CustomPath *
make_custom_path(const CustomPathMethods *methods, const Path *model)
{
	CustomPath *path = makeNode(CustomPath);

	path->methods = methods;
	path->path.pathtype = T_CustomScan;
	path->path.parent = model->parent;
	path->path.pathtarget = model->pathtarget;
	path->path.rows = model->rows;
	return path;
}

static List *
key_sides(List *keys, int side)
{
	List	   *exprs = NIL;
	ListCell   *cell;

	foreach(cell, keys)
		exprs = lappend(exprs, list_nth(lfirst_node(OpExpr, cell)->args, side));
	return exprs;
}

/* The number of distinct values among the rows.  With no statistics, all differ. */
static double
distinct_values(PlannerInfo *root, List *exprs, double rows)
{
	EstimationInfo estimation;
	double		groups = estimate_num_groups(root, exprs, rows, NULL, &estimation);

	return (estimation.flags & SELFLAG_USED_DEFAULT) ? clamp_row_est(rows) : groups;
}

/* Note the clause if a hash join can use it, and as a key if it can also be sent. */
static void
consider_clause(KeyJoin *join, RestrictInfo *restriction)
{
	OpExpr	   *key = (OpExpr *) restriction->clause;
	Relids		left = restriction->left_relids;
	Relids		right = restriction->right_relids;

	if (!restriction->can_join || !OidIsValid(restriction->hashjoinoperator) ||
		!OidIsValid(get_commutator(key->opno)))
		return;

	if (bms_is_subset(right, join->foreign->relids) && bms_is_subset(left, join->local->relids))
		key = (OpExpr *) make_opclause(get_commutator(key->opno), BOOLOID, false,
									   lsecond(key->args), linitial(key->args),
									   InvalidOid, key->inputcollid);
	else if (!bms_is_subset(left, join->foreign->relids) || !bms_is_subset(right, join->local->relids))
		return;

	join->hash_clauses = lappend(join->hash_clauses, restriction);
	if (restriction->mergeopfamilies != NIL && can_push(join->foreign, restriction))
		join->keys = lappend(join->keys, key);
}

/* The keys with a placeholder for each local side */
static List *
make_key_tests(List *keys)
{
	List	   *tests = copyObjectImpl(keys);
	ListCell   *cell;

	foreach(cell, tests)
	{
		OpExpr	   *test = lfirst(cell);
		Param	   *value = makeNode(Param);
		Oid			left_type;

		value->paramkind = PARAM_EXTERN;
		value->paramtypmod = -1;
		op_input_types(test->opno, &left_type, &value->paramtype);
		lsecond(test->args) = value;
	}
	return tests;
}

/* Leave in join->keys those to send.  Return NULL if there would be too many. */
static Path *
make_keyed_scan(KeyJoin *join)
{
	PlannerInfo *root = join->root;
	RelOptInfo *rel = join->foreign;
	TidbRel    *info = rel->fdw_private;
	KeyIndex	index = index_for_keys(root, rel, join->keys);
	ForeignPath *path = make_base_path(root, rel, NULL);
	int			batch = UNINDEXED_BATCH;
	double		nkeys;
	double		share;
	double		read_rows;
	double		max_keys;
	Cost		whole_table;

	if (index.keys != NIL)
	{
		join->keys = index.keys;
		batch = list_length(index.keys) == 1 && index.starts_with_key ? LEADING_BATCH : FURTHER_BATCH;
	}
	if (index.distinct <= 0)
		index.distinct = distinct_values(root, key_sides(join->keys, 0), rel->rows);

	nkeys = distinct_values(root, key_sides(join->keys, 1), join->local->rows);
	share = fmin(nkeys / index.distinct, 1);
	read_rows = scan_read_rows(root, rel);

	path->path.rows = rel->rows;
	cost_scan(root, rel, &path->path, read_rows, info->fetched_rows, 1);
	whole_table = path->path.total_cost;

	/* With no index, each query reads all the rows and tests each. */
	if (index.keys != NIL)
		max_keys = whole_table / (cpu_tuple_cost * KEY_TUPLES + whole_table / index.distinct);
	else
		max_keys = whole_table / (cpu_tuple_cost * (KEY_TUPLES + 2 * read_rows / batch));
	max_keys = fmin(fmax(max_keys, FEW_KEYS), PG_INT32_MAX);
	if (nkeys > max_keys)
		return NULL;

	path->path.rows = clamp_row_est(rel->rows * share);
	cost_scan(root, rel, &path->path,
			  index.keys != NIL ? read_rows * share : read_rows * ceil(nkeys / batch),
			  info->fetched_rows * share, 1);
	path->path.total_cost += cpu_tuple_cost *
		(CHARGED_KEY_TUPLES * nkeys + ROUND_TRIP_TUPLES * (ceil(nkeys / batch) - 1));
	path->fdw_private = list_make2(make_key_tests(join->keys),
								   list_make3_int(batch, (int) max_keys, index.keys != NIL));
	return &path->path;
}

static void
add_key_join(KeyJoin *join, RelOptInfo *joinrel, bool foreign_is_outer, JoinType type,
			 JoinPathExtraData *extra)
{
	Path	   *local = join->local->cheapest_total_path;
	Path	   *scan = make_keyed_scan(join);
	CustomPath *rows;
	CustomPath *top;
	Path	   *outer;
	Path	   *inner;
	Path	   *hash_join;
	JoinCostWorkspace workspace;
	Cost		reading;

	if (!scan)
		return;

	rows = make_custom_path(&key_rows_path_methods, local);
	rows->custom_private = key_sides(join->keys, 1);
	rows->path.total_cost = cpu_operator_cost * local->rows;

	outer = foreign_is_outer ? scan : &rows->path;
	inner = foreign_is_outer ? &rows->path : scan;
	initial_cost_hashjoin(join->root, &workspace, type, join->hash_clauses, outer, inner, extra, false);
	hash_join = (Path *) create_hashjoin_path(join->root, joinrel, type, &workspace, extra, outer, inner,
											  false, extra->restrictlist, NULL, join->hash_clauses);

	reading = local->total_cost + LOCAL_ROW_OPERATORS * cpu_operator_cost * local->rows;
	top = make_custom_path(&key_join_path_methods, hash_join);
	top->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	top->custom_paths = list_make2(local, hash_join);
	top->path.startup_cost = reading + hash_join->startup_cost;
	top->path.total_cost = reading + hash_join->total_cost;
	inherit_disabled_nodes(&top->path, local, hash_join);
	add_path(joinrel, &top->path);
}

static bool
is_tidb_table(PlannerInfo *root, RelOptInfo *rel)
{
	return rel->reloptkind == RELOPT_BASEREL && rel->rtekind == RTE_RELATION &&
		!root->simple_rte_array[rel->relid]->inh && tidb_rel(rel);
}

static void
consider_key_join(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *foreign, RelOptInfo *local,
				  bool foreign_is_outer, JoinType type, JoinPathExtraData *extra)
{
	KeyJoin		join = {root, foreign, local};
	ListCell   *cell;

	if (!is_tidb_table(root, foreign) || !bms_is_empty(foreign->lateral_relids) ||
		local->cheapest_total_path->param_info || IS_DUMMY_REL(local) || IS_DUMMY_REL(foreign))
		return;

	/* A WHERE clause has no say in which rows an outer join matches. */
	foreach(cell, extra->restrictlist)
		if (!IS_OUTER_JOIN(type) || !RINFO_IS_PUSHED_DOWN(lfirst_node(RestrictInfo, cell), joinrel->relids))
			consider_clause(&join, lfirst(cell));
	if (join.keys != NIL)
		add_key_join(&join, joinrel, foreign_is_outer, type, extra);
}

/* A side can be cut down to the other's keys if its unmatched rows are dropped. */
static void
add_key_joins(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outer, RelOptInfo *inner,
			  JoinType type, JoinPathExtraData *extra)
{
	bool		drops_both = type == JOIN_INNER || type == JOIN_SEMI || join_is_right_semi(type);

	if (next_join_hook)
		next_join_hook(root, joinrel, outer, inner, type, extra);

	/* A custom scan cannot pass on the row identities of an inherited target. */
	if (!pushdown_enabled || joinrel->reloptkind != RELOPT_JOINREL || !bms_is_empty(joinrel->lateral_relids) ||
		root->row_identity_vars != NIL)
		return;

	if (drops_both || type == JOIN_RIGHT || join_is_right_anti(type))
		consider_key_join(root, joinrel, outer, inner, true, type, extra);
	if (drops_both || type == JOIN_LEFT || type == JOIN_ANTI)
		consider_key_join(root, joinrel, inner, outer, false, type, extra);
}

void
key_join_init(void)
{
	RegisterCustomScanMethods(&key_join_methods);
	RegisterCustomScanMethods(&key_rows_methods);
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_key_joins;
}

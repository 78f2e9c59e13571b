/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the planner knows of a foreign table.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_PLAN_PRIVATE_H
#define TIDB_FDW_PLAN_PRIVATE_H

#include "deparse.h"
#include "plan.h"

/* A query's fixed cost, in multiples of cpu_tuple_cost */
#define ROUND_TRIP_TUPLES 5000

#define OTHER_CONNECTION "another server or user mapping"

/* A relation of the planner's that the server can compute */
typedef struct RemoteRel
{
	Query	   *query;			/* see QueryRequest */
	TidbTable  *table;			/* any of its tables */
	List	   *users;			/* that they are read as */
	List	   *filter;			/* clauses that are left to PostgreSQL */
	List	   *nullable_sides; /* of its outer joins, lowest first */
	Cost		cost;			/* of the server's work */
	Cost		read_cost;		/* of its tables, each by its own filter */
	Cost		repeated_cost;	/* of what a local plan gets for free */
	bool		has_lookup;		/* does an index serve one of those filters? */
	bool		has_inner_order;	/* from a subquery, which the server would drop */
	bool		is_repeatable;	/* would it give the same rows twice? */
	bool		lacks_run_conditions;	/* which only a parent query can add */
	bool		has_outputs;	/* is it known that its relation's can be written? */
} RemoteRel;

/*
 * In RelOptInfo.fdw_private.  Joins, subqueries and upper relations have one too,
 * with only its first three fields.
 */
typedef struct TidbRel
{
	RemoteRel  *remote;			/* see remote_rel() */
	const char *obstacle;		/* what stays local above it, and why */
	RelOptInfo *input;			/* of a last step that has no path of its own */

	TidbTable  *table;
	const TableDescription *description;
	List	   *pushed;			/* RestrictInfos */
	List	   *local;
	double		fetched_rows;	/* that meet the pushed clauses */
	bool		is_limited;		/* may it stop at the query's LIMIT? */
	List	   *sort_keys;		/* that it must then sort by */
	bool		uses_index;		/* other than the row key's */
	bool		is_streamed;	/* is its plain scan read in ranges? */
	bool		may_be_async;	/* does the query let it run beside others? */
} TidbRel;

/* How an index can serve a join */
typedef struct KeyIndex
{
	List	   *keys;			/* that it looks up, in its order; NIL for none */
	bool		starts_with_key;
	bool		is_unique;		/* does a key find one row at most? */
	double		distinct;		/* keys that the table has; 0 if unknown */
} KeyIndex;

/* paths.c */
extern void cost_scan(PlannerInfo *root, RelOptInfo *rel, Path *path, double read_rows,
					  double fetched_rows, double processes);
extern Cost single_query_cost(const TidbTable *table, double rows, int ncolumns, int width);
extern double scan_read_rows(PlannerInfo *root, RelOptInfo *rel);

/* pushdown.c */
extern bool pushdown_enabled;

/* estimate.c */
extern bool can_push(RelOptInfo *rel, RestrictInfo *restriction);
extern Const *estimate_operand(Expr *operand, void *root);

/* remote_rel.c */
extern TidbRel *tidb_rel(RelOptInfo *rel);
extern RemoteRel *remote_rel(PlannerInfo *root, RelOptInfo *rel);
extern void set_remote_rel(RelOptInfo *rel, RemoteRel *remote);
extern RemoteRel *copy_remote_rel(const RemoteRel *remote);
extern bool absorb_remote_rel(RemoteRel *remote, const RemoteRel *part);
extern Query *query_of_entry(Index varno, RangeTblEntry *entry);
extern const char *remote_obstacle(PlannerInfo *root, const RemoteRel *remote, List *outputs);
extern const char *add_remote_clauses(PlannerInfo *root, RemoteRel *remote, List *clauses);
extern void note_obstacle(RelOptInfo *rel, const char *step, const char *obstacle);
extern Node *obstacle_node(RelOptInfo *rel);

/* subqueries.c */
extern Node *remote_expr(PlannerInfo *root, RemoteRel *remote, Node *expr);
extern RemoteRel *nested_query(PlannerInfo *subroot);
extern List *run_conditions(PlannerInfo *subroot, Index varno);
extern RemoteRel *remote_subquery(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry);
extern RemoteRel *remote_append(PlannerInfo *root, RelOptInfo *rel);
extern RemoteRel *remote_set_operation(PlannerInfo *root, const char **obstacle);
extern RemoteRel *as_derived_table(RelOptInfo *rel, const RemoteRel *remote);

/* placeholders.c */
extern void add_nullable_side(RemoteRel *remote, Relids relids, List *join_clauses);
extern Expr *placeholder_value(PlannerInfo *root, const RemoteRel *remote, PlaceHolderVar *placeholder);

/* whole.c */
extern void limit_remote_cost(RemoteRel *remote, RelOptInfo *rel);
extern Path *make_whole_path(PlannerInfo *root, RelOptInfo *rel, RemoteRel *remote, Path *local, List *outputs,
							 bool feeds_insert);
extern const char *add_whole_path(PlannerInfo *root, RelOptInfo *rel, RemoteRel *remote, List *pathkeys);

/* upper.c */
extern void push_upper_step(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output);

/* modify.c */
extern void refuse_ctid(PlannerInfo *root, const RelOptInfo *rel);

/* limit.c */
extern bool limit_applies_to_scan(PlannerInfo *root, RelOptInfo *rel, List **sort_keys);

/* indexes.c */
extern const RemoteColumn *remote_column_of(RelOptInfo *rel, Expr *expr);
extern KeyIndex index_for_keys(PlannerInfo *root, RelOptInfo *rel, List *keys);
extern bool filters_on_secondary_index(RelOptInfo *rel);
extern double unique_lookup_rows(PlannerInfo *root, RelOptInfo *rel, List *restrictions);
extern double index_lookup_rows(PlannerInfo *root, RelOptInfo *rel, List *restrictions);

#endif							/* TIDB_FDW_PLAN_PRIVATE_H */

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

/* In RelOptInfo.fdw_private */
typedef struct TidbRel
{
	TidbTable  *table;
	const TableDescription *description;
	List	   *pushed;			/* RestrictInfos */
	List	   *local;
	double		fetched_rows;	/* that meet the pushed clauses */
	bool		is_limited;		/* may it stop at the query's LIMIT? */
	List	   *sort_keys;		/* that it must then sort by */
	bool		uses_index;		/* other than the row key's */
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
extern double scan_read_rows(PlannerInfo *root, RelOptInfo *rel);

/* estimate.c */
extern bool can_push(RelOptInfo *rel, RestrictInfo *restriction);

/* limit.c */
extern bool limit_applies_to_scan(PlannerInfo *root, RelOptInfo *rel, List **sort_keys);

/* indexes.c */
extern const RemoteColumn *remote_column_of(RelOptInfo *rel, Expr *expr);
extern KeyIndex index_for_keys(PlannerInfo *root, RelOptInfo *rel, List *keys);
extern bool filters_on_secondary_index(RelOptInfo *rel);
extern double unique_lookup_rows(PlannerInfo *root, RelOptInfo *rel, List *restrictions);
extern double index_lookup_rows(PlannerInfo *root, RelOptInfo *rel, List *restrictions);

#endif							/* TIDB_FDW_PLAN_PRIVATE_H */

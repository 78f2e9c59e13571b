/*-------------------------------------------------------------------------
 *
 * plan.h
 *	  Paths, costs, and the choice of what is pushed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_PLAN_H
#define TIDB_FDW_PLAN_H

#include "foreign/fdwapi.h"

/* estimate.c */
extern void tidbGetForeignRelSize(PlannerInfo *root, RelOptInfo *rel, Oid relid);

/* pushdown.c */
extern void pushdown_init(void);

/* indexes.c */
extern void indexes_init(void);

/* key_join.c */
extern void key_join_init(void);

/* paths.c */
extern bool tidbIsForeignScanParallelSafe(PlannerInfo *root, RelOptInfo *rel,
										  RangeTblEntry *rte);
extern bool tidbIsForeignPathAsyncCapable(ForeignPath *path);
extern void tidbGetForeignPaths(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern ForeignScan *tidbGetForeignPlan(PlannerInfo *root, RelOptInfo *rel, Oid relid,
									   ForeignPath *path, List *tlist,
									   List *scan_clauses, Plan *outer_plan);

/* modify.c */
extern int	tidbIsForeignRelUpdatable(Relation relation);
extern void tidbAddForeignUpdateTargets(PlannerInfo *root, Index varno,
										RangeTblEntry *rte, Relation relation);
extern List *tidbPlanForeignModify(PlannerInfo *root, ModifyTable *plan, Index varno,
								   int subplan_index);

#endif							/* TIDB_FDW_PLAN_H */

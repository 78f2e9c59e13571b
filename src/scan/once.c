/*-------------------------------------------------------------------------
 *
 * once.c
 *	  Whether a scan is sure to run just one remote query.
 *
 * Such a scan needs no snapshot of its own, which would cost two round trips.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "private.h"

static bool reaches_once(const Plan *plan, const Plan *scan);

static bool
any_reaches_once(const List *plans, const Plan *scan)
{
	ListCell   *cell;

	foreach(cell, plans)
		if (reaches_once(lfirst(cell), scan))
			return true;
	return false;
}

/* Is the scan below the plan, along edges that are not rescanned on their own? */
static bool
reaches_once(const Plan *plan, const Plan *scan)
{
	if (!plan || plan == scan)
		return plan != NULL;

	switch (nodeTag(plan))
	{
		case T_SubqueryScan:
			return reaches_once(((const SubqueryScan *) plan)->subplan, scan);
		case T_Append:
			return any_reaches_once(((const Append *) plan)->appendplans, scan);
		case T_MergeAppend:
			return any_reaches_once(((const MergeAppend *) plan)->mergeplans, scan);
		case T_CustomScan:
			if (((const CustomScan *) plan)->methods != &key_join_methods)
				return false;
			return reaches_once(outerPlan(plan), scan) || reaches_once(innerPlan(plan), scan);
		case T_HashJoin:
		case T_MergeJoin:
			return reaches_once(outerPlan(plan), scan) || reaches_once(innerPlan(plan), scan);
		case T_ForeignScan:
			return false;
		default:
			return reaches_once(outerPlan(plan), scan);
	}
}

bool
scan_runs_once(PlanState *node)
{
	EState	   *estate = node->state;
	PlannedStmt *statement = estate->es_plannedstmt;

	/* invalItems lists users' functions, any of which might read the server. */
	return statement->invalItems == NIL &&
		!(estate->es_top_eflags & EXEC_FLAG_REWIND) &&
		reaches_once(statement->planTree, node->plan);
}

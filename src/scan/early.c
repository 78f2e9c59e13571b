/*-------------------------------------------------------------------------
 *
 * early.c
 *	  Which parts of a plan can be run ahead of their turn, in the middle of a write.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "private.h"

/* Could running it come to write?  Then it may be what is writing now. */
static bool
reaches_writer(PlanState *plan, void *arg)
{
	if (IsA(plan, ModifyTableState) || IsA(plan, WorkTableScanState))
		return true;
	if (IsA(plan, CteScanState) && reaches_writer(((CteScanState *) plan)->cteplanstate, arg))
		return true;
	return planstate_tree_walker(plan, reaches_writer, arg);
}

/* One with no type only signals rescans.  One with no plan may be a join's, which has yet to set it. */
static bool
can_have_value_early(EState *estate, int paramid)
{
	SubPlanState *source = estate->es_param_exec_vals[paramid].execPlan;

	if (!OidIsValid(list_nth_oid(estate->es_plannedstmt->paramExecTypes, paramid)))
		return true;
	return source && can_run_early(source->planstate);
}

bool
can_run_early(PlanState *plan)
{
	int			paramid = -1;

	/* invalItems lists users' functions, which may do anything. */
	if (plan->state->es_plannedstmt->invalItems != NIL || reaches_writer(plan, NULL))
		return false;
	while ((paramid = bms_next_member(plan->plan->extParam, paramid)) >= 0)
		if (!can_have_value_early(plan->state, paramid))
			return false;
	return true;
}

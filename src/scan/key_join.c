/*-------------------------------------------------------------------------
 *
 * key_join.c
 *	  Reading a join's local side before its foreign scan starts.
 *
 * See plan/key_join.c for the shape of the plan.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/ruleutils.h"

typedef struct KeyRowsState
{
	CustomScanState node;
	List	   *keys;			/* ExprStates over the scan slot */
	Tuplestorestate *rows;
	TupleTableSlot *stored;
} KeyRowsState;

struct KeyJoinState
{
	CustomScanState node;
	KeyRowsState *rows;
	TidbScan   *scan;
	bool		has_read;		/* the local side, with the present parameters? */
};

/* Make the row the node's scan tuple, whose expressions expect a virtual one. */
static TupleTableSlot *
take_row(CustomScanState *node, TupleTableSlot *row)
{
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	int			natts = slot->tts_tupleDescriptor->natts;

	ResetExprContext(node->ss.ps.ps_ExprContext);
	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, natts * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, natts * sizeof(bool));
	node->ss.ps.ps_ExprContext->ecxt_scantuple = slot;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
return_row(CustomScanState *node, TupleTableSlot *row)
{
	if (TupIsNull(row))
		return NULL;
	row = take_row(node, row);
	return node->ss.ps.ps_ProjInfo ? ExecProject(node->ss.ps.ps_ProjInfo) : row;
}

static void
begin_key_rows(CustomScanState *node, EState *estate, int eflags)
{
	KeyRowsState *state = (KeyRowsState *) node;

	state->keys = ExecInitExprList(((CustomScan *) node->ss.ps.plan)->custom_exprs, &node->ss.ps);
	state->rows = tuplestore_begin_heap(false, false, work_mem);
	state->stored = ExecInitExtraTupleSlot(estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
										   &TTSOpsMinimalTuple);
}

static TupleTableSlot *
next_key_row(CustomScanState *node)
{
	KeyRowsState *state = (KeyRowsState *) node;

	tuplestore_gettupleslot(state->rows, true, false, state->stored);
	return return_row(node, state->stored);
}

static void
end_key_rows(CustomScanState *node)
{
	tuplestore_end(((KeyRowsState *) node)->rows);
}

static void
rescan_key_rows(CustomScanState *node)
{
	tuplestore_rescan(((KeyRowsState *) node)->rows);
}

static void
explain_key_rows(CustomScanState *node, List *ancestors, ExplainState *es)
{
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List	   *context = set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, ancestors);
	List	   *keys = NIL;
	ListCell   *cell;

	foreach(cell, plan->custom_exprs)
		keys = lappend(keys, deparse_expression(lfirst(cell), context, true, false));
	ExplainPropertyList("Keys", keys, es);
}

/* The join's subtree has just the two leaves. */
static void
find_leaves(KeyJoinState *state, PlanState *plan)
{
	if (!plan)
		return;
	if (IsA(plan, CustomScanState))
		state->rows = (KeyRowsState *) plan;
	else if (IsA(plan, ForeignScanState))
		state->scan = ((ForeignScanState *) plan)->fdw_state;
	find_leaves(state, outerPlanState(plan));
	find_leaves(state, innerPlanState(plan));
}

static void
begin_key_join(CustomScanState *node, EState *estate, int eflags)
{
	KeyJoinState *state = (KeyJoinState *) node;
	Plan	   *plan = node->ss.ps.plan;

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags & ~EXEC_FLAG_REWIND);
	innerPlanState(node) = ExecInitNode(innerPlan(plan), estate, eflags);
	find_leaves(state, innerPlanState(node));
	state->scan->join = state;
}

static void
read_local_side(KeyJoinState *state)
{
	KeyRowsState *rows = state->rows;

	ExecClearTuple(rows->stored);
	tuplestore_clear(rows->rows);
	keys_begin(state->scan->keys);
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(state));

		if (TupIsNull(row))
			break;
		tuplestore_puttupleslot(rows->rows, take_row(&rows->node, row));
		keys_add(state->scan->keys, rows->keys, rows->node.ss.ps.ps_ExprContext);
	}
	keys_finish(state->scan->keys);
	state->has_read = true;
}

/* Give the scan its keys ahead of the join's turn, if the plan allows that. */
bool
gather_keys_early(KeyJoinState *state)
{
	MemoryContext old;

	if (state->has_read || !can_run_early(&state->node.ss.ps))
		return state->has_read;
	old = MemoryContextSwitchTo(state->node.ss.ps.state->es_query_cxt);
	read_local_side(state);
	MemoryContextSwitchTo(old);
	return true;
}

static TupleTableSlot *
next_joined_row(CustomScanState *node)
{
	KeyJoinState *state = (KeyJoinState *) node;

	if (!state->has_read)
		read_local_side(state);
	return return_row(node, ExecProcNode(innerPlanState(node)));
}

static void
end_key_join(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
	ExecEndNode(innerPlanState(node));
}

static void
mark_changed(PlanState *plan, const Bitmapset *parameters)
{
	if (!plan)
		return;
	plan->chgParam = bms_add_members(plan->chgParam, parameters);
	mark_changed(outerPlanState(plan), parameters);
	mark_changed(innerPlanState(plan), parameters);
}

static void
rescan_key_join(CustomScanState *node)
{
	KeyJoinState *state = (KeyJoinState *) node;
	Bitmapset  *changed = node->ss.ps.chgParam;
	PlanState  *local = outerPlanState(node);
	PlanState  *join = innerPlanState(node);

	if (bms_overlap(changed, local->plan->allParam) ||
		bms_overlap(changed, state->rows->node.ss.ps.plan->allParam))
	{
		state->has_read = false;
		if (!local->chgParam)
			ExecReScan(local);

		/* The join does not know that it depends on them, and would keep its table. */
		mark_changed(join, changed);
	}
	if (!join->chgParam)
		ExecReScan(join);
}

static const CustomExecMethods key_rows_exec_methods = {
	.CustomName = "TiDB Key Rows",
	.BeginCustomScan = begin_key_rows,
	.ExecCustomScan = next_key_row,
	.EndCustomScan = end_key_rows,
	.ReScanCustomScan = rescan_key_rows,
	.ExplainCustomScan = explain_key_rows,
};

static const CustomExecMethods key_join_exec_methods = {
	.CustomName = "TiDB Key Join",
	.BeginCustomScan = begin_key_join,
	.ExecCustomScan = next_joined_row,
	.EndCustomScan = end_key_join,
	.ReScanCustomScan = rescan_key_join,
};

static Node *
create_state(CustomScan *plan)
{
	bool		is_join = plan->methods == &key_join_methods;
	CustomScanState *state = palloc0(is_join ? sizeof(KeyJoinState) : sizeof(KeyRowsState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = is_join ? &key_join_exec_methods : &key_rows_exec_methods;
	return (Node *) state;
}

const CustomScanMethods key_join_methods = {"TiDB Key Join", create_state};
const CustomScanMethods key_rows_methods = {"TiDB Key Rows", create_state};

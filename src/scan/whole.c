/*-------------------------------------------------------------------------
 *
 * whole.c
 *	  Running a whole query, or a part of one, on the server.
 *
 * The plan holds the query as a tree.  Its SQL is written when the values of its
 * operands are known.  If that fails, or the server does, the node runs the plan that
 * PostgreSQL would have used without it.  So an error in the data, such as a division
 * by zero, is always raised by PostgreSQL itself, and only where it should be.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

typedef struct WholeQuery
{
	CustomScanState node;
	List	   *plan;			/* its custom_private */
	int			eflags;
	Oid			opener;			/* another role may fetch from a cursor */
	TidbTable  *table;
	RemoteStream *stream;		/* NULL if it is only explained, or feeds an INSERT */
	ScanTarget *target;
	Operands	operands;
	ScanCounters counters;
	Monitor    *monitor;		/* if it has a stream */
	bool		is_overtaken;	/* by a write that it must not see */
	char	   *local_reason;	/* why it last ran locally */

	/* For this pass */
	MemoryContext context;
	bool		started;
	bool		runs_locally;
	WrittenQuery written;
	RowDecoder *decoder;
	TupleTableSlot *remote_slot;
	ExprContext *econtext;
	ExprState  *filter;
	ProjectionInfo *projection; /* NULL if the remote rows are just those wanted */
} WholeQuery;

/* EXPLAIN must not run other parts of the plan, and may have no parameters. */
static Const *
evaluate_for_explain(Expr *operand, void *arg)
{
	Operands   *operands = arg;

	return needs_other_nodes((Node *) operand, operands->node->state->es_param_list_info ? NULL : operand) ? NULL :
		evaluate_operand(operand, operands);
}

static Oid
user_at(const WholeQuery *whole, int position)
{
	Oid			userid = list_nth_oid(list_nth(whole->plan, WHOLE_PRIVATE_USERS), position);

	return OidIsValid(userid) ? userid : whole->opener;
}

/* Return why the server cannot be asked, or NULL.  A cached plan may have a new user. */
const char *
read_query_request(PlanState *plan, QueryRequest *request, List **outputs)
{
	WholeQuery *whole = (WholeQuery *) plan;

	*request = (QueryRequest) {list_nth(whole->plan, WHOLE_PRIVATE_QUERY), whole->table, user_at(whole, 0),
	whole->eflags & EXEC_FLAG_EXPLAIN_ONLY ? evaluate_for_explain : evaluate_operand, &whole->operands,
	.may_cut = boolVal(list_nth(whole->plan, WHOLE_PRIVATE_MAY_CUT))};
	*outputs = list_nth(whole->plan, WHOLE_PRIVATE_OUTPUTS);
	for (int i = 1; i < list_length(list_nth(whole->plan, WHOLE_PRIVATE_USERS)); i++)
		if (tidb_table(whole->table->relid, user_at(whole, i))->session != whole->table->session)
			return "tables that are read through different user mappings";
	return NULL;
}

static const char *
write_query(WholeQuery *whole)
{
	QueryRequest request;
	List	   *outputs;
	const char *obstacle = read_query_request(&whole->node.ss.ps, &request, &outputs);

	if (obstacle)
		return obstacle;
	whole->written = deparse_query(&request, list_make2(outputs, list_nth(whole->plan, WHOLE_PRIVATE_FILTER)));
	return whole->written.obstacle;
}

static bool
is_same_as_result(List *outputs, TupleDesc desc)
{
	ListCell   *cell;

	foreach(cell, outputs)
		if (!IsA(lfirst(cell), Var) || ((Var *) lfirst(cell))->varattno != foreach_current_index(cell) + 1)
			return false;
	return list_length(outputs) == desc->natts;
}

static void
prepare_rows(WholeQuery *whole)
{
	WrittenQuery *written = &whole->written;
	DecodeTarget target = {.desc = written->desc,.table_names = written->table_names};
	List	   *outputs = linitial(written->finished);
	List	   *tlist = NIL;
	ListCell   *cell;

	for (int attnum = 1; attnum <= written->desc->natts; attnum++)
		target.attnums = lappend_int(target.attnums, attnum);
	whole->decoder = decoder_create(&target, remote_stream_fields(whole->stream), written->remote.ncolumns);
	whole->filter = ExecInitQual(lsecond(written->finished), NULL);
	whole->projection = NULL;
	whole->remote_slot = whole->node.ss.ss_ScanTupleSlot;
	if (is_same_as_result(outputs, written->desc))
		return;

	foreach(cell, outputs)
		tlist = lappend(tlist, makeTargetEntry(lfirst(cell), foreach_current_index(cell) + 1, NULL, false));
	whole->remote_slot = MakeSingleTupleTableSlot(written->desc, &TTSOpsVirtual);
	whole->projection = ExecBuildProjectionInfo(tlist, whole->econtext, whole->node.ss.ss_ScanTupleSlot, NULL, NULL);
}

/* Start the remote query, or return why it must run locally. */
static const char *
ask_server(WholeQuery *whole)
{
	WrittenQuery *written = &whole->written;
	const char *obstacle;
	ListCell   *cell;

	for (bool is_fresh = false;; is_fresh = true)
	{
		RemoteColumn *changed = NULL;

		/* Computing an operand may write a table. */
		obstacle = write_query(whole);
		if (whole->is_overtaken)
			raise_overtaken(get_rel_name(whole->table->relid));
		if (obstacle)
			return obstacle;
		whole->counters.ranges++;
		monitor_start(whole->monitor);
		if (!remote_stream_start(whole->stream, &written->remote, scan_runs_once(&whole->node.ss.ps)))
			return describe_failure(remote_stream_failure(whole->stream));
		changed = misdescribed_witness(written, remote_stream_fields(whole->stream));
		if (!changed)
			break;

		remote_stream_stop(whole->stream);
		changed->is_misdescribed = is_fresh;
		foreach(cell, is_fresh ? NIL : written->tables)
			describe_table_at(lfirst(cell), remote_stream_snapshot(whole->stream));
	}

	/* Once a row has been returned, it is too late to start over. */
	if (written->may_fail && !remote_stream_store(whole->stream))
		return describe_failure(remote_stream_failure(whole->stream));
	prepare_rows(whole);
	return NULL;
}

static void
start_local_plan(WholeQuery *whole, const char *reason)
{
	PlanState  *node = &whole->node.ss.ps;
	MemoryContext old = MemoryContextSwitchTo(node->state->es_query_cxt);

	whole->runs_locally = true;
	if (!whole->local_reason)
		whole->local_reason = pstrdup(reason);
	if (!outerPlanState(node))
	{
		Oid			userid;
		int			security;

		/* As it would have been at the start.  An error's abort restores the user. */
		GetUserIdAndSecContext(&userid, &security);
		SetUserIdAndSecContext(whole->opener, security | SECURITY_LOCAL_USERID_CHANGE);

		/* A CTE that has begun takes no new reader with a flag that its others lack. */
		outerPlanState(node) = ExecInitNode(outerPlan(node->plan), node->state, whole->eflags & ~EXEC_FLAG_SKIP_TRIGGERS);
		SetUserIdAndSecContext(userid, security);
	}
	MemoryContextSwitchTo(old);
}

static void
start_pass(WholeQuery *whole)
{
	MemoryContext old = MemoryContextSwitchTo(whole->context);
	const char *reason = "a writer of another kind";

	if (whole->is_overtaken)
		raise_overtaken(get_rel_name(whole->table->relid));
	whole->started = true;
	if (whole->target)
	{
		whole->target->started = true;
		whole->target->is_replaced = whole->target->start(whole->target->arg);
		reason = whole->target->obstacle;
	}
	else if (whole->stream)
		reason = ask_server(whole);
	MemoryContextSwitchTo(old);

	if (reason && whole->stream)
	{
		remote_stream_stop(whole->stream);
		monitor_finish(whole->monitor);
	}
	if (reason)
		start_local_plan(whole, reason);
}

static TupleTableSlot *
next_local_row(WholeQuery *whole)
{
	TupleTableSlot *slot = ExecClearTuple(whole->node.ss.ss_ScanTupleSlot);
	TupleTableSlot *local = ExecProcNode(outerPlanState(whole));
	int			natts = slot->tts_tupleDescriptor->natts;

	if (TupIsNull(local))
		return slot;
	slot_getallattrs(local);
	memcpy(slot->tts_values, local->tts_values, natts * sizeof(Datum));
	memcpy(slot->tts_isnull, local->tts_isnull, natts * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	WholeQuery *whole = (WholeQuery *) node;
	ExprContext *econtext = whole->econtext;
	RemoteRow	row;

	if (unlikely(!whole->started))
		start_pass(whole);
	if (unlikely(whole->runs_locally))
		return next_local_row(whole);

	while (whole->stream && remote_stream_next(whole->stream, &row))
	{
		TupleTableSlot *slot = ExecClearTuple(whole->remote_slot);
		MemoryContext old;

		whole->counters.rows++;
		whole->counters.bytes += row.end - row.data;
		monitor_count_row(whole->monitor, row.end - row.data);
		ResetExprContext(econtext);
		old = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
		decode_row(whole->decoder, &row, slot->tts_values, slot->tts_isnull);
		MemoryContextSwitchTo(old);

		econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
		if (ExecQual(whole->filter, econtext))
			return whole->projection ? ExecProject(whole->projection) : slot;
		CHECK_FOR_INTERRUPTS();
	}
	if (whole->stream)
		monitor_finish(whole->monitor);
	return ExecClearTuple(node->ss_ScanTupleSlot);
}

/* No row is locked, so none is ever checked again. */
static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	return true;
}

static TupleTableSlot *
exec_whole(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, recheck_row);
}

/* This is the last chance to read the tables as the statement must see them. */
static void
read_before_write(void *arg, const void *writer)
{
	WholeQuery *whole = arg;

	if (whole->is_overtaken || whole->node.ss.ps.state->es_finished)
		return;
	if (!whole->started && !needs_other_nodes(list_nth(whole->plan, WHOLE_PRIVATE_QUERY), NULL) &&
		!needs_other_nodes(list_nth(whole->plan, WHOLE_PRIVATE_OUTPUTS), NULL))
	{
		MemoryContext old = MemoryContextSwitchTo(whole->context);

		whole->started = ask_server(whole) == NULL;
		MemoryContextSwitchTo(old);
	}
	whole->is_overtaken = true;
}

static bool
collect_tables(Node *node, void *arg)
{
	List	  **relids = arg;

	if (node && IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			*relids = list_append_unique_oid(*relids, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, collect_tables, arg, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, collect_tables, arg);
}

/*
 * EXPLAIN can print a window function or a set operation's column only as part of
 * the node that computes it, while the planner has needed them spelt out.  It looks
 * into plans that have not been started, too.
 */
static void
make_printable(Plan *plan)
{
	CustomScan *scan = (CustomScan *) plan;

	if (!plan)
		return;
	check_stack_depth();
	if (IsA(plan, CustomScan) && scan->methods == &whole_query_methods)
		scan->custom_scan_tlist = list_nth(scan->custom_private, WHOLE_PRIVATE_SHOWN);
	else if (IsA(plan, SubqueryScan))
		make_printable(((SubqueryScan *) plan)->subplan);
	else if (IsA(plan, Append))
		make_printable(linitial(((Append *) plan)->appendplans));
	else if (IsA(plan, MergeAppend))
		make_printable(linitial(((MergeAppend *) plan)->mergeplans));
	make_printable(outerPlan(plan));
	make_printable(innerPlan(plan));
}

static void
begin_whole(CustomScanState *node, EState *estate, int eflags)
{
	WholeQuery *whole = (WholeQuery *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List	   *relids = NIL;
	List	   *names = NIL;
	ListCell   *cell;

	make_printable(&plan->scan.plan);
	collect_tables(list_nth(plan->custom_private, WHOLE_PRIVATE_QUERY), &relids);
	if (relids == NIL)
		elog(ERROR, "remote query has no table");
	whole->plan = plan->custom_private;
	whole->eflags = eflags;
	whole->opener = GetUserId();
	whole->table = tidb_table(linitial_oid(relids), user_at(whole, 0));
	whole->operands.node = &node->ss.ps;
	whole->context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw query", ALLOCSET_DEFAULT_SIZES);
	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) || boolVal(list_nth(whole->plan, WHOLE_PRIVATE_FEEDS_INSERT)))
		return;

	foreach(cell, relids)
		names = lappend(names, tidb_table(lfirst_oid(cell), user_at(whole, 0))->name);
	whole->econtext = CreateExprContext(estate);
	whole->monitor = monitor_create("query", DIRECTION_READ, whole->table->relid, plan->scan.plan.plan_rows);
	whole->stream = remote_stream_open(whole->table->session, estate->es_snapshot);
	remote_stream_report_to(whole->stream, whole->monitor);
	whole->is_overtaken = !remote_stream_watch(whole->stream, names, read_before_write, whole);
}

static void
rescan_whole(CustomScanState *node)
{
	WholeQuery *whole = (WholeQuery *) node;
	PlanState  *local = outerPlanState(node);

	if (whole->stream)
		remote_stream_stop(whole->stream);
	if (local && !local->chgParam)
		ExecReScan(local);
	ExecScanReScan(&node->ss);
	whole->started = whole->runs_locally = false;
	whole->written = (WrittenQuery) {};
	MemoryContextReset(whole->context);
}

static void
end_whole(CustomScanState *node)
{
	WholeQuery *whole = (WholeQuery *) node;

	ExecEndNode(outerPlanState(node));
	if (whole->stream)
		remote_stream_close(whole->stream);
}

static void
explain_whole(CustomScanState *node, List *ancestors, ExplainState *es)
{
	WholeQuery *whole = (WholeQuery *) node;
	const char *reason = whole->target ? whole->target->obstacle : NULL;

	/* If no query was run, the values of parameters may never have been set. */
	if (!boolVal(list_nth(whole->plan, WHOLE_PRIVATE_FEEDS_INSERT)) && !whole->written.text)
	{
		int			eflags = whole->eflags;

		whole->eflags |= EXEC_FLAG_EXPLAIN_ONLY;
		reason = write_query(whole);
		whole->eflags = eflags;
	}
	if (reason && (whole->eflags & EXEC_FLAG_EXPLAIN_ONLY))
		start_local_plan(whole, reason);

	if (whole->written.text)
		explain_remote_query(whole->table, whole->written.text, whole->written.remote.database, es);
	if (whole->local_reason)
		ExplainPropertyText("Ran Locally", whole->local_reason, es);
	explain_obstacle(list_nth(whole->plan, WHOLE_PRIVATE_OBSTACLE), es);
	if (es->analyze && whole->stream)
	{
		ExplainPropertyUInteger("Remote Queries", NULL, whole->counters.ranges, es);
		ExplainPropertyUInteger("Remote Rows", NULL, whole->counters.rows, es);
		ExplainPropertyUInteger("Remote Bytes", NULL, whole->counters.bytes, es);
	}
}

static const CustomExecMethods exec_methods = {
	.CustomName = "TiDB Query",
	.BeginCustomScan = begin_whole,
	.ExecCustomScan = exec_whole,
	.EndCustomScan = end_whole,
	.ReScanCustomScan = rescan_whole,
	.ExplainCustomScan = explain_whole,
};

static Node *
create_state(CustomScan *plan)
{
	WholeQuery *whole = (WholeQuery *) newNode(sizeof(WholeQuery), T_CustomScanState);

	whole->node.methods = &exec_methods;
	return (Node *) whole;
}

const CustomScanMethods whole_query_methods = {"TiDB Query", create_state};

/* Return false unless the plan is one that an INSERT may take over. */
bool
attach_query_target(PlanState *plan, ScanTarget *target)
{
	WholeQuery *whole = (WholeQuery *) plan;

	if (!IsA(plan, CustomScanState) || whole->node.methods != &exec_methods ||
		!boolVal(list_nth(whole->plan, WHOLE_PRIVATE_FEEDS_INSERT)))
		return false;
	whole->target = target;
	return true;
}

/*-------------------------------------------------------------------------
 *
 * scan.c
 *	  Reading a foreign table, range by range.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/rel.h"

static void read_before_write(void *scan, const void *writer);
static void read_ahead(TidbScan *scan);

static bool
has_lock_clause(const TidbScan *scan)
{
	return strVal(list_nth(scan->plan->fdw_private, SCAN_PRIVATE_LOCK))[0] != '\0';
}

static TupleDesc
ctid_descriptor(void)
{
	TupleDesc	desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, "ctid", TIDOID, -1, 0);
	return desc;
}

void
tidbBeginForeignScan(ForeignScanState *node, int eflags)
{
	TidbScan   *scan = palloc0(sizeof(TidbScan));
	EState	   *estate = node->ss.ps.state;
	ForeignScan *plan = castNode(ForeignScan, node->ss.ps.plan);

	node->fdw_state = scan;
	scan->node = node;
	scan->operands.node = &node->ss.ps;
	scan->plan = plan;
	scan->table = tidb_table(RelationGetRelid(node->ss.ss_currentRelation),
							 scan_check_as_user(plan, exec_rt_fetch(plan->scan.scanrelid, estate)));
	scan->query_context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw query",
												ALLOCSET_DEFAULT_SIZES);
	if (list_nth(plan->fdw_private, SCAN_PRIVATE_KEYS) != NIL)
	{
		scan->keys = keys_create(plan, estate);
		scan->ahead = tuplestore_begin_heap(false, false, work_mem);
		scan->ahead_slot = ExecInitExtraTupleSlot(estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
												  &TTSOpsMinimalTuple);
		scan->ctid_slot = ExecInitExtraTupleSlot(estate, ctid_descriptor(), &TTSOpsMinimalTuple);
	}
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	scan->decoder_context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw decoder",
												  ALLOCSET_DEFAULT_SIZES);

	/* The node's own slot would form a heap tuple on the way to any other. */
	scan->slot = ExecInitExtraTupleSlot(estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
										&TTSOpsVirtual);
	scan->monitor = monitor_create("scan", DIRECTION_READ, scan->table->relid, plan->scan.plan.plan_rows);
	scan->stream = remote_stream_open(scan->table->session, estate->es_snapshot);
	remote_stream_report_to(scan->stream, scan->monitor);
	scan->is_overtaken = !remote_stream_watch(scan->stream, list_make1(scan->table->name), read_before_write, scan);
	remote_stream_expect_locks(scan->stream, has_lock_clause(scan));
}

static void
prepare_decoder(TidbScan *scan)
{
	const RemoteField *fields = remote_stream_fields(scan->stream);
	int			nfields = list_length(scan->query->expected);
	DecodeTarget target = {
		RelationGetRelationName(scan->node->ss.ss_currentRelation),
		scan->slot->tts_tupleDescriptor, scan->attnums, scan->table->null_zero_dates
	};
	MemoryContext old;

	if (scan->decoder && scan->ndecoded == list_length(scan->attnums) &&
		decoder_fits(scan->decoder, fields, nfields))
		return;

	ExecStoreAllNullTuple(scan->slot);
	MemoryContextReset(scan->decoder_context);
	old = MemoryContextSwitchTo(scan->decoder_context);
	scan->decoder = decoder_create(&target, fields, nfields);
	scan->ndecoded = list_length(scan->attnums);
	MemoryContextSwitchTo(old);
}

void
raise_overtaken(const char *table_name)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read foreign table \"%s\" again as it was when the query began", table_name),
			errdetail("The same transaction has changed the table since."),
			errhint("Read the table in a MATERIALIZED WITH query, or into a temporary table. To change or lock its rows, use a statement of its own."));
}

static bool
is_only_query(TidbScan *scan)
{
	return !scan->is_split && !(scan->keys && keys_remain(scan->keys)) && scan_runs_once(&scan->node->ss.ps);
}

static void
prepare_query(TidbScan *scan)
{
	monitor_start(scan->monitor);
	if (!scan->query)
		write_scan_query(scan, NULL);

	/* Computing an operand may have written the table too.  Ranges are read outside the transaction. */
	if (scan->is_overtaken && !(scan->is_split && !scan->leader_only))
		raise_overtaken(RelationGetRelationName(scan->node->ss.ss_currentRelation));
	if (scan->query->lock)
		remote_stream_lock_rows(scan->stream);
}

/* Have the server start on a scan that is one query.  Its first row takes up the answer. */
void
send_scan_query(TidbScan *scan)
{
	RemoteQuery query;

	prepare_query(scan);
	query = range_query(scan, "");
	remote_stream_send(scan->stream, &query, is_only_query(scan));
	scan->is_sent = true;
}

static bool
run_range_query(TidbScan *scan, const char *range)
{
	RemoteQuery query;

	if (scan->is_sent)
	{
		scan->is_sent = false;
		return remote_stream_await(scan->stream);
	}
	prepare_query(scan);
	query = range_query(scan, range);
	return remote_stream_start(scan->stream, &query, is_only_query(scan));
}

static void
start_range(TidbScan *scan, const char *range)
{
	TableDescription *fresh = NULL;

	/* Until the filter and the table agree, each pass trusts one thing less. */
	for (;;)
	{
		RemoteColumn *changed = NULL;

		if (run_range_query(scan, range))
		{
			changed = misdescribed_column(scan->query, remote_stream_fields(scan->stream));
			if (!changed)
				break;
			remote_stream_stop(scan->stream);
		}
		else if (fresh || !(scan->query->filter || scan->query->order) || !remote_stream_was_refused(scan->stream))
			remote_stream_raise(scan->stream);

		if (fresh)
			changed->is_misdescribed = true;
		else
			fresh = describe_table_at(scan->table, remote_stream_snapshot(scan->stream));
		write_scan_query(scan, fresh);
	}
	prepare_decoder(scan);
	scan->counters.ranges++;
	if (scan->keys)
		scan->keys_sent += keys_in_batch(scan->keys);
}

static void
start_target(TidbScan *scan)
{
	ScanTarget *target = scan->target;

	target->started = true;
	target->is_replaced = target->start(target->arg);
	remote_stream_expect_locks(scan->stream, target->lock_rows);
}

/*
 * A scan that locks or changes rows passes over those that its transaction has deleted,
 * as on a local table.  A writer knows its own rows by their keys.  NULL is TRUNCATE.
 */
static bool
minds_write(const TidbScan *scan, const ScanTarget *writer)
{
	if (!scan->target && !has_lock_clause(scan))
		return true;
	if (!writer || writer->deletes)
		return false;
	return writer != scan->target || writer->changes_key;
}

/* Rows that are to be locked or changed would be out of date after the write of another statement. */
static bool
can_start_early(const TidbScan *scan, bool is_same_statement)
{
	if (scan->started || scan->shared || (!is_same_statement && (scan->target || has_lock_clause(scan))))
		return false;
	return !needs_other_nodes((Node *) list_make2(scan->plan->fdw_recheck_quals, scan->plan->fdw_exprs), NULL) ||
		(is_same_statement && can_run_early(&scan->node->ss.ps));
}

static void
start_as_one_query(TidbScan *scan)
{
	if (scan->target && !scan->target->started)
		start_target(scan);
	if (scan->keys)
		(void) keys_give_up(scan->keys);
	scan->is_split = false;
	start_range(scan, claim_range(scan));
	scan->started = scan->reading = true;
}

/* This is the last chance to read the table as the statement must see it. */
static void
read_before_write(void *arg, const void *by)
{
	TidbScan   *scan = arg;
	const ScanTarget *writer = by;
	EState	   *estate = scan->node->ss.ps.state;
	bool		is_same_statement = writer && writer->estate == estate;

	if (scan->is_overtaken || estate->es_finished || !minds_write(scan, writer))
		return;

	if (scan->target)
		scan->target->is_overtaken = true;
	if (can_start_early(scan, is_same_statement))
	{
		if (scan->join && is_same_statement && gather_keys_early(scan->join))
			read_ahead(scan);
		else
			start_as_one_query(scan);
	}
	scan->is_overtaken = true;
}

static bool
start_next_batch(TidbScan *scan)
{
	if (!keys_next_batch(scan->keys))
		return false;

	/* A later batch could meet a row again, under its new key. */
	if (scan->target && scan->target->changes_key && keys_remain(scan->keys))
		scan->key_filter = keys_give_up(scan->keys);
	scan->query = NULL;
	start_range(scan, "");
	return true;
}

static bool
start_next_range(TidbScan *scan)
{
	const char *range;
	int			streams;

	if (!scan->started)
	{
		if (!join_shared_scan(scan))
			return false;
		begin_ranges(scan);
	}
	scan->started = true;
	range = claim_range(scan);
	if (scan->target && !scan->target->started)
		start_target(scan);
	if (scan->target && scan->target->is_replaced)
		return false;
	if (scan->keys)
		return start_next_batch(scan);
	if (!range)
		return false;

	start_range(scan, range);
	streams = scan->is_split && !scan->leader_only ? share_of_streams(scan, planned_streams(scan)) : 1;
	if (streams > 1)
		streams_begin(scan, streams);
	return true;
}

static inline bool
must_yield(TidbScan *scan)
{
	if (unlikely(scan->must_not_wait))
		scan->would_wait = !remote_stream_is_ready(scan->stream);
	return scan->would_wait;
}

static pg_attribute_always_inline TupleTableSlot *
next_row(TidbScan *scan)
{
	ForeignScanState *node = scan->node;
	ExprContext *econtext = node->ss.ps.ps_ExprContext;
	TupleTableSlot *slot = scan->slot;
	RemoteRow	row;
	bool		is_streaming;

	for (;;)
	{
		if (!scan->reading && !must_yield(scan))
			scan->reading = start_next_range(scan);
		ExecClearTuple(slot);
		if (!scan->reading || must_yield(scan))
		{
			if (!scan->would_wait)
				monitor_finish(scan->monitor);
			return slot;
		}

		is_streaming = scan->is_streaming;
		scan->reading = is_streaming ? streams_next(scan, &row) : remote_stream_next(scan->stream, &row);
		if (scan->reading)
		{
			scan->counters.rows++;
			scan->counters.bytes += row.end - row.data;
			if (unlikely(scan->target != NULL))
				slot->tts_tid = remember_row_key(scan, &row);
			decode_row(scan->decoder, &row, slot->tts_values, slot->tts_isnull);
			ExecStoreVirtualTuple(slot);
			monitor_count_row(scan->monitor, row.end - row.data);

			econtext->ecxt_scantuple = slot;
			if ((likely(!scan->recheck) || ExecQual(node->fdw_recheck_quals, econtext)) &&
				ExecQual(scan->key_filter, econtext))
				return slot;
			InstrCountFiltered1(node, 1);
		}
		else if (!is_streaming)
			monitor_count_range(scan->monitor);
		ResetExprContext(econtext);
		CHECK_FOR_INTERRUPTS();
	}
}

static bool
is_in_cursor(const TidbScan *scan)
{
	return ActivePortal && ActivePortal->name[0] != '\0' && ActivePortal->queryDesc &&
		ActivePortal->queryDesc->estate == scan->node->ss.ps.state;
}

/*
 * Nothing hides a transaction's later writes from a batch that runs in it.  So there all batches
 * are read at once, before a trigger or a cursor's caller can write.  Only a plain FOR UPDATE is
 * not, since it may be meant to lock just the first rows.
 */
static bool
must_read_ahead(TidbScan *scan)
{
	return !scan->started && (!has_lock_clause(scan) || is_in_cursor(scan)) &&
		remote_statement_reads_writes(scan->table->session, scan->node->ss.ps.state->es_snapshot);
}

static void
read_ahead(TidbScan *scan)
{
	ExprContext *econtext = scan->node->ss.ps.ps_ExprContext;
	MemoryContext old = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	Datum		ctid = PointerGetDatum(&scan->slot->tts_tid);
	bool		isnull = false;

	while (!TTS_EMPTY(next_row(scan)))
	{
		if (scan->target)
			tuplestore_putvalues(scan->ahead, scan->ctid_slot->tts_tupleDescriptor, &ctid, &isnull);
		tuplestore_puttupleslot(scan->ahead, scan->slot);
		ResetExprContext(econtext);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(old);
	scan->has_read_ahead = true;
}

static TupleTableSlot *
next_row_read_ahead(TidbScan *scan)
{
	/* The slot frees a row that came from disk, so that must outlast this call. */
	MemoryContext old = MemoryContextSwitchTo(scan->node->ss.ps.state->es_query_cxt);
	bool		has_ctid = scan->target && tuplestore_gettupleslot(scan->ahead, true, false, scan->ctid_slot);
	bool		isnull;

	tuplestore_gettupleslot(scan->ahead, true, false, scan->ahead_slot);
	if (has_ctid)
		scan->ahead_slot->tts_tid = *(ItemPointer) DatumGetPointer(slot_getattr(scan->ctid_slot, 1, &isnull));
	MemoryContextSwitchTo(old);
	return scan->ahead_slot;
}

TupleTableSlot *
tidbIterateForeignScan(ForeignScanState *node)
{
	TidbScan   *scan = node->fdw_state;

	if (unlikely(scan->keys != NULL) && must_read_ahead(scan))
		read_ahead(scan);
	return likely(!scan->has_read_ahead) ? next_row(scan) : next_row_read_ahead(scan);
}

void
tidbReScanForeignScan(ForeignScanState *node)
{
	TidbScan   *scan = node->fdw_state;

	/* Starting and stopping several queries would cost more than the few rows wanted. */
	scan->ends_early |= scan->reading;

	streams_stop(scan);
	remote_stream_stop(scan->stream);
	scan->started = scan->is_sent = scan->is_split = false;
	scan->next_range = 0;
	scan->reading = false;
	scan->query = NULL;
	if (scan->keys)
	{
		keys_rewind(scan->keys);
		scan->key_filter = NULL;
		ExecClearTuple(scan->ahead_slot);
		ExecClearTuple(scan->ctid_slot);
		tuplestore_clear(scan->ahead);
		scan->has_read_ahead = false;
	}
}

void
tidbEndForeignScan(ForeignScanState *node)
{
	TidbScan   *scan = node->fdw_state;

	if (scan->target)
		forget_row_keys(scan->target);
	if (scan->keys)
	{
		keys_end(scan->keys);
		tuplestore_end(scan->ahead);
	}
	streams_end(scan);
	if (scan->stream)
		remote_stream_close(scan->stream);
}

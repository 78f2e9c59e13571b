/*-------------------------------------------------------------------------
 *
 * channel.c
 *	  The order and timing of a statement's batches, and of its commits.
 *
 * One batch is in flight while the next fills.  In a chunked write, so is a COMMIT.
 *
 * A statement must not read its own writes.  Where its scans have to run in the
 * transaction that it writes in, its batches are held back until its end.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "private.h"
#include "storage/latch.h"
#include "utils/rel.h"

#define MAX_BUFFERED_BYTES (2 * 1024 * 1024)

/* For each chunk; the pauses double, and add up to about ten seconds. */
#define MAX_REPLAYS 10
#define FIRST_PAUSE_MS 10

static dlist_head channels = DLIST_STATIC_INIT(channels);

/* Its file belongs to the current resource owner. */
static void
open_log(Channel *channel)
{
	MemoryContext old = MemoryContextSwitchTo(channel->estate->es_query_cxt);
	TupleDesc	desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, "batch", BYTEAOID, -1, 0);
	channel->log_slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	channel->log = tuplestore_begin_heap(false, false, work_mem);
	MemoryContextSwitchTo(old);
}

static void
log_batch(Channel *channel, const Batch *batch)
{
	MemoryContext old = MemoryContextSwitchTo(channel->estate->es_query_cxt);
	Size		size = VARHDRSZ + sizeof(Batch) + batch->text.len + 1;
	bytea	   *entry = palloc(size);
	Datum		value = PointerGetDatum(entry);
	bool		isnull = false;

	if (!channel->log)
		open_log(channel);
	SET_VARSIZE(entry, size);
	memcpy(VARDATA(entry), batch, sizeof(Batch));
	memcpy(VARDATA(entry) + sizeof(Batch), batch->text.data, batch->text.len + 1);
	tuplestore_putvalues(channel->log, channel->log_slot->tts_tupleDescriptor, &value, &isnull);
	pfree(entry);
	MemoryContextSwitchTo(old);
}

static void
drop_batch_in_flight(Channel *channel)
{
	if (channel->in_flight.writer)
		pfree(channel->in_flight.text.data);
	channel->in_flight.writer = NULL;
}

/* A batch that fails stays in flight, for the error to describe. */
static bool
finish_batch_in_flight(Channel *channel)
{
	if (channel->in_flight.writer &&
		!batch_finish(channel->transaction, &channel->in_flight, &channel->outcome))
		return false;
	drop_batch_in_flight(channel);
	return true;
}

/* Call just before a batch is first sent.  A statement's rows are known only afterwards. */
static void
count_batch(Channel *channel, const Batch *batch)
{
	if (!batch->is_statement)
		monitor_count_rows(channel->monitor, batch->nrows, batch->text.len - strlen(BATCH_HEADER));
}

/* Send all that is in the log, and wait for it. */
static bool
send_log(Channel *channel)
{
	MemoryContext old = MemoryContextSwitchTo(channel->estate->es_query_cxt);
	bool		ok = true;

	tuplestore_rescan(channel->log);
	while (ok && tuplestore_gettupleslot(channel->log, true, false, channel->log_slot))
	{
		bool		isnull;
		char	   *entry = VARDATA_ANY(DatumGetPointer(slot_getattr(channel->log_slot, 1, &isnull)));

		memcpy(&channel->in_flight, entry, sizeof(Batch));
		channel->in_flight.text.data = pstrdup(entry + sizeof(Batch));
		if (channel->is_holding_back)
			count_batch(channel, &channel->in_flight);
		batch_send(channel->transaction, &channel->in_flight);
		ok = finish_batch_in_flight(channel);
	}
	ExecClearTuple(channel->log_slot);
	MemoryContextSwitchTo(old);
	return ok;
}

static void settle_for_other(void *channel, bool flush);

static void
begin_chunk(Channel *channel)
{
	channel->transaction = remote_begin_apart(channel->session, channel->is_optimistic);
	remote_add_writer(channel->transaction, channel->command, settle_for_other, channel);
}

static void
end_chunk(Channel *channel)
{
	remote_end_apart(channel->transaction);
	channel->transaction = NULL;
}

static void
pause_before_replay(int replays)
{
	long		pause = FIRST_PAUSE_MS << replays;

	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 pg_prng_uint64_range(&pg_global_prng_state, pause / 2, 3 * pause / 2),
					 monitor_wait_event(WAIT_RETRY));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* After a failure: write the chunk again if that is safe, else raise the error. */
static void
recover(Channel *channel)
{
	do
	{
		if (!channel->may_replay || channel->replays == MAX_REPLAYS ||
			remote_failure(&channel->outcome.error) != FAILURE_CONFLICT)
			batch_raise(channel->session, &channel->in_flight, &channel->outcome.error);

		drop_batch_in_flight(channel);
		end_chunk(channel);
		monitor_count_retry(channel->monitor);
		pause_before_replay(channel->replays++);
		begin_chunk(channel);
	} while (!send_log(channel));
}

static void
send_commit(Channel *channel, uint64 nrows)
{
	progress_watch_errors();
	remote_send_commit(channel->transaction);
	channel->progress->unanswered = channel->transaction;
	channel->progress->committing = nrows;
}

static void
finish_commit(Channel *channel)
{
	Progress   *progress = channel->progress;

	for (;;)
	{
		CommitResult result = progress_await_commit(progress);

		if (result == COMMIT_IN_DOUBT)
		{
			remote_drop_interrupt();
			ereport(ERROR,
					errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
					errmsg("lost connection to server \"%s\" during COMMIT", progress->server_name),
					errhint("Look at the remote table before writing those rows again."));
		}
		remote_check_interrupts();
		if (result == COMMIT_DONE)
			break;
		channel->outcome.error = progress->error;
		recover(channel);
		send_commit(channel, channel->statement_writer ?
					inserted_rows(channel->statement_writer, &channel->outcome) : progress->committing);
	}

	end_chunk(channel);
	monitor_set_committed(channel->monitor, progress->committed);
	channel->is_committing = false;
	channel->replays = 0;
	if (channel->log)
		tuplestore_clear(channel->log);
}

/* Wait for whatever has been sent. */
static void
settle(Channel *channel)
{
	if (channel->is_committing)
		finish_commit(channel);
	else if (!finish_batch_in_flight(channel))
		recover(channel);
}

/* An error may be caught outside the statement whose rows it has cost. */
static void
enter(Channel *channel)
{
	if (channel->is_busy)
		ereport(ERROR,
				errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
				errmsg("rows buffered for a foreign table were lost in an error that was caught"));
	channel->is_busy = true;
}

static void
leave(Channel *channel)
{
	channel->is_busy = false;
}

static void
make_ready(Channel *channel)
{
	settle(channel);
	if (!channel->transaction)
		begin_chunk(channel);
}

/* Send the writer's batch without waiting for it, or hold it back. */
static void
dispatch(Channel *channel, Writer *writer, bool may_hold_back)
{
	Batch		batch = writer->batch;

	if (batch.nrows == 0)
		return;
	writer->batch = (Batch) {writer};
	channel->buffered_bytes -= batch.text.len - strlen(BATCH_HEADER);

	if (may_hold_back && channel->commit_rows == 0 && !channel->is_holding_back)
		channel->is_holding_back =
			remote_statement_reads_writes(channel->session, channel->estate->es_snapshot);
	if (channel->is_holding_back)
	{
		log_batch(channel, &batch);
		pfree(batch.text.data);
		return;
	}

	make_ready(channel);
	count_batch(channel, &batch);
	if (channel->may_replay)
		log_batch(channel, &batch);
	channel->in_flight = batch;
	batch_send(channel->transaction, &channel->in_flight);
}

static void
dispatch_all(Channel *channel, bool may_hold_back)
{
	ListCell   *cell;

	foreach(cell, channel->writers)
		dispatch(channel, lfirst(cell), may_hold_back);
}

/* Write every row that has been added, and wait for that. */
void
channel_flush(Channel *channel)
{
	enter(channel);
	dispatch_all(channel, false);
	settle(channel);
	if (channel->is_holding_back)
	{
		if (!send_log(channel))
			recover(channel);
		tuplestore_clear(channel->log);
		channel->is_holding_back = false;
	}
	leave(channel);
}

static void
commit_chunk(Channel *channel)
{
	channel_flush(channel);
	enter(channel);
	send_commit(channel, channel->chunk_rows);
	channel->is_committing = true;
	channel->chunk_rows = 0;
	leave(channel);
}

/* Run an INSERT ... SELECT as one chunk, and return its rows once it has committed. */
uint64
channel_commit_statement(Writer *writer, const char *sql)
{
	Channel    *channel = writer->channel;
	MemoryContext old = MemoryContextSwitchTo(channel->estate->es_query_cxt);

	writer->batch = (Batch) {writer, 1,.is_statement = true};
	initStringInfo(&writer->batch.text);
	appendStringInfo(&writer->batch.text, BATCH_HEADER "%s", sql);
	MemoryContextSwitchTo(old);

	channel->statement_writer = writer;
	channel->buffered_bytes += strlen(sql);
	channel_flush(channel);
	channel->chunk_rows = inserted_rows(writer, &channel->outcome);
	commit_chunk(channel);
	channel_flush(channel);

	/* Here, a pause holds no locks. */
	monitor_count_range(channel->monitor);
	monitor_count_rows(channel->monitor, inserted_rows(writer, &channel->outcome), 0);
	return inserted_rows(writer, &channel->outcome);
}

/* Are AFTER triggers running?  COPY gives no sign, so there it is enough that they may be. */
static bool
may_have_all_rows(const Channel *channel)
{
	const Writer *writer = linitial(channel->writers);
	const TriggerDesc *triggers = writer->state->rootResultRelInfo->ri_TrigDesc;

	if (writer->state->ps.plan)
		return writer->state->mt_done;
	return writer->reads_back || (triggers && triggers->trig_insert_after_statement);
}

static void
settle_for_other(void *arg, bool flush)
{
	Channel    *channel = arg;

	if (flush && channel->commit_rows == 0)
		channel_flush(channel);
	else if (flush)
	{
		/* Others see only what is committed, and the last chunk need not be full. */
		if (!may_have_all_rows(channel))
			return;
		if (channel->chunk_rows > 0)
			commit_chunk(channel);
		channel_flush(channel);
	}
	else if (channel->in_flight.writer && !channel->is_busy)
	{
		enter(channel);
		settle(channel);
		leave(channel);
	}
}

/* The transaction that the next batch will be written in */
RemoteTransaction *
channel_transaction(Channel *channel)
{
	enter(channel);
	make_ready(channel);
	leave(channel);
	return channel->transaction;
}

/* The writer has added a row of that size to its batch. */
void
channel_row_added(Writer *writer, Size bytes)
{
	Channel    *channel = writer->channel;
	bool		may_hold_back = !writer->reads_back && writer->shape.on_conflict != CONFLICT_IGNORE;

	writer->batch.nrows++;
	channel->buffered_bytes += bytes;
	enter(channel);

	/* Readers find buffered rows through their transaction. */
	if (!channel->transaction)
		begin_chunk(channel);
	if (channel->buffered_bytes >= MAX_BUFFERED_BYTES)
		dispatch_all(channel, may_hold_back);
	else if (writer->batch.nrows >= Min(writer->max_batch_rows, monitor_batch_rows(channel->monitor)))
		dispatch(channel, writer, may_hold_back);
	leave(channel);
}

/* The row before has passed all checks, so a full chunk can commit. */
void
channel_row_coming(Channel *channel)
{
	if (channel->commit_rows > 0 && channel->chunk_rows == channel->commit_rows)
		commit_chunk(channel);
}

/* A row that is read back has yet to pass check options and RETURNING. */
void
channel_row_done(Writer *writer)
{
	Channel    *channel = writer->channel;

	if (channel->commit_rows > 0)
		channel->chunk_rows++;
	if (!writer->reads_back)
		channel_row_coming(channel);
}

static void
forget_channel(void *channel)
{
	dlist_delete(&((Channel *) channel)->node);
}

/* COPY has no plan, and so no estimate. */
static Monitor *
monitor_write(const ModifyTableState *state)
{
	Monitor    *monitor =
		monitor_create(state->operation == CMD_UPDATE ? "update" : state->operation == CMD_DELETE ? "delete" : "insert",
					   DIRECTION_WRITE, RelationGetRelid(state->rootResultRelInfo->ri_RelationDesc),
					   state->ps.plan ? outerPlan(state->ps.plan)->plan_rows : 0);

	monitor_start(monitor);
	return monitor;
}

static Channel *
open_channel(Writer *writer, const char *server_name)
{
	Channel    *channel = palloc0(sizeof(Channel));

	channel->estate = writer->state->ps.state;
	channel->command = GetCurrentCommandId(true);
	channel->session = writer->table->session;
	channel->commit_rows = writer->commit_rows;
	channel->monitor = monitor_write(writer->state);
	if (channel->commit_rows == 0)
	{
		channel->transaction = remote_transaction(channel->session);
		remote_add_writer(channel->transaction, channel->command, settle_for_other, channel);
	}
	else
	{
		remote_allow_commits(channel->session);
		open_log(channel);
		channel->may_replay = channel->is_optimistic = true;
		channel->progress = progress_start(server_name);
		channel->progress->is_running = true;
		monitor_set_committed(channel->monitor, 0);
		progress_watch_errors();
	}

	dlist_push_head(&channels, &channel->node);
	channel->on_free = (MemoryContextCallback) {forget_channel, channel};
	MemoryContextRegisterResetCallback(channel->estate->es_query_cxt, &channel->on_free);
	return channel;
}

/* Partitions share a channel, so that their chunks follow the order of the input. */
Channel *
channel_join(Writer *writer, const char *server_name)
{
	Channel    *channel = NULL;
	dlist_iter	iter;

	dlist_foreach(iter, &channels)
	{
		Channel    *open = dlist_container(Channel, node, iter.cur);

		if (open->estate == writer->state->ps.state && open->session == writer->table->session &&
			open->commit_rows == writer->commit_rows)
			channel = open;
	}
	if (!channel)
		channel = open_channel(writer, server_name);

	/* What the statement has been told of a row could be untrue after a replay. */
	if (writer->reads_back || writer->shape.on_conflict == CONFLICT_IGNORE)
		channel->may_replay = false;

	/* Rows that exist may be in use, and waiting for them beats starting over. */
	if (!channel->may_replay || writer->shape.operation != CMD_INSERT ||
		writer->shape.on_conflict != CONFLICT_ERROR)
		channel->is_optimistic = false;

	channel->writers = lappend(channel->writers, writer);
	channel->nopen++;
	return channel;
}

/* Writers end only when the statement has no more rows for any of them. */
void
channel_leave(Channel *channel)
{
	if (channel->chunk_rows > 0)
		commit_chunk(channel);
	channel_flush(channel);
	if (--channel->nopen > 0)
		return;

	if (channel->log)
		tuplestore_end(channel->log);
	if (channel->commit_rows == 0)
		remote_remove_writer(channel->transaction, channel);
	else
	{
		if (channel->transaction)
			end_chunk(channel);
		channel->progress->is_running = false;
	}
}

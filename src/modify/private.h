/*-------------------------------------------------------------------------
 *
 * private.h
 *	  The state of a write.
 *
 * A Writer turns one table's rows into batches.  A Channel carries the batches of
 * a statement's writers to one server, and decides when they commit.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_MODIFY_PRIVATE_H
#define TIDB_FDW_MODIFY_PRIVATE_H

#include "lib/ilist.h"
#include "modify.h"
#include "scan.h"
#include "types.h"
#include "utils/hsearch.h"
#include "utils/tuplestore.h"

/*
 * The line with which every batch starts.  TiDB would drop a byte order mark
 * from the start of a file.
 */
#define BATCH_HEADER "-\n"

typedef struct Writer Writer;

typedef struct Batch
{
	Writer	   *writer;
	int			nrows;
	bool		has_defaults;	/* any DEFAULT_FIELD? */
	bool		is_load;		/* was it sent as LOAD DATA? */
	bool		is_statement;	/* is its text an INSERT ... SELECT? */
	RemoteOutcome outcome;		/* of that */
	StringInfoData text;
} Batch;

#define batch_rows(batch) ((batch)->text.data + strlen(BATCH_HEADER))

/* What a statement has committed ahead of PostgreSQL's transaction */
typedef struct Progress
{
	const char *server_name;
	int			level;
	bool		is_running;
	uint64		committed;
	const char *truncated;		/* a table's name, in place of a count */

	/* The last COMMIT that was sent */
	RemoteTransaction *unanswered;
	uint64		committing;		/* its rows, until they count as committed */
	CommitResult result;
	RemoteError error;
} Progress;

typedef struct Channel
{
	dlist_node	node;
	EState	   *estate;
	CommandId	command;
	RemoteSession *session;
	RemoteTransaction *transaction; /* NULL between chunks */
	List	   *writers;
	int			nopen;			/* of them */
	MemoryContextCallback on_free;
	Monitor    *monitor;

	Size		buffered_bytes; /* in all its writers' batches */
	Batch		in_flight;		/* if it has a writer */
	RemoteOutcome outcome;		/* of the last batch */
	bool		is_busy;		/* or an error has cut its work short */

	/* Batches that are held back, or that a conflict would have us send again */
	Tuplestorestate *log;
	TupleTableSlot *log_slot;
	bool		is_holding_back;

	/* If it commits in chunks */
	int			commit_rows;
	bool		may_replay;
	bool		is_optimistic;
	int			chunk_rows;
	bool		is_committing;
	int			replays;
	Progress   *progress;
	Writer	   *statement_writer;	/* if each chunk is one INSERT ... SELECT */
} Channel;

typedef struct WrittenColumn
{
	AttrNumber	attnum;
	const RemoteColumn *remote;
	bool		null_is_default;	/* the statement has given it no value */
	bool		only_if_changed;	/* by a BEFORE UPDATE trigger */
	ColumnEncoder encoder;
} WrittenColumn;

/* Long enough that two keys never share one */
typedef struct KeyDigest
{
	uint64		first;
	uint64		second;
} KeyDigest;

typedef struct SeenKey
{
	KeyDigest	digest;
	uint64		guard;			/* a hash of the one that came with it */
} SeenKey;

struct Writer
{
	ModifyTableState *state;
	ResultRelInfo *target;
	TidbTable  *table;
	const TableDescription *description;
	int			commit_rows;
	WriteShape	shape;
	List	   *columns;		/* of WrittenColumn, as in the shape */
	List	   *generated;		/* attnums that must be given no value */
	MemoryContext row_context;

	Channel    *channel;		/* NULL if the plan is only explained */
	Batch		batch;
	int			max_batch_rows;
	bool		knows_may_load;
	bool		may_load;
	uint64		affected;		/* by all its batches so far */

	/* If the statement looks at each row as it was stored */
	bool		reads_back;
	RemoteStream *read_stream;

	ScanTarget	scan_target;

	/* For INSERT ... SELECT */
	PlanState  *query;			/* that it may take over, or NULL */
	WrittenInsert statement;

	/* For UPDATE and DELETE */
	ForeignScanState *scan;
	List	   *set_attnums;	/* in the order of the plan's targets */
	AttrNumber	ctid_attnum;
	HTAB	   *seen_keys;		/* of SeenKey, if a key can come twice */
};

#define writer_table_name(writer) RelationGetRelationName((writer)->target->ri_RelationDesc)

/* One remote statement that does it all could not be held to a rate. */
#define needs_paced_batches(writer) \
	((writer)->commit_rows == 0 && monitor_is_throttled((writer)->channel ? (writer)->channel->monitor : NULL))

/* channel.c */
extern Channel *channel_join(Writer *writer, const char *server_name);
extern void channel_leave(Channel *channel);
extern RemoteTransaction *channel_transaction(Channel *channel);
extern void channel_row_coming(Channel *channel);
extern void channel_row_added(Writer *writer, Size bytes);
extern void channel_row_done(Writer *writer);
extern void channel_flush(Channel *channel);
extern uint64 channel_commit_statement(Writer *writer, const char *sql);

/* batch.c */
extern void announce_write(RemoteTransaction *transaction, const Writer *writer);
extern void batch_send(RemoteTransaction *transaction, Batch *batch);
extern bool batch_finish(RemoteTransaction *transaction, Batch *batch, RemoteOutcome *outcome);
[[noreturn]] extern void batch_raise(RemoteSession *session, const Batch *batch,
									 const RemoteError *error);
[[noreturn]] extern void raise_ambiguous_key(const Writer *writer);
extern void claim_unchanged_rows(RemoteTransaction *transaction, const Writer *writer,
								 const char *rows, int nrows);
extern void check_no_value_changed(RemoteTransaction *transaction, const RemoteOutcome *outcome);

/* progress.c */
extern Progress *progress_start(const char *server_name);
extern void progress_watch_errors(void);
extern CommitResult progress_await_commit(Progress *progress);

/* rows.c */
[[noreturn]] extern void raise_generated_column(const Writer *writer, AttrNumber attnum);

/* strategy.c */
extern bool start_changing_rows(void *writer);

/* insert_select.c */
extern bool run_insert_select(RemoteTransaction *transaction, const Writer *writer, const char *sql,
							  RemoteOutcome *outcome);
extern uint64 inserted_rows(const Writer *writer, const RemoteOutcome *outcome);
extern bool start_insert_select(void *writer);
extern bool explain_insert_select(Writer *writer, ExplainState *es);

/* read_back.c */
extern void read_back(Writer *writer, const char *key, TupleTableSlot *slot);

#endif							/* TIDB_FDW_MODIFY_PRIVATE_H */

/*-------------------------------------------------------------------------
 *
 * private.h
 *	  The state of a scan.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_SCAN_PRIVATE_H
#define TIDB_FDW_SCAN_PRIVATE_H

#include "deparse.h"
#include "scan.h"
#include "types.h"

typedef struct ScanCounters
{
	uint64		ranges;
	uint64		rows;
	uint64		bytes;
	uint64		retries;
} ScanCounters;

/* What computes a node's operands */
typedef struct Operands
{
	PlanState  *node;
	List	   *compiled;
} Operands;

typedef struct SharedScan SharedScan;
typedef struct JoinKeys JoinKeys;
typedef struct KeyJoinState KeyJoinState;
typedef struct Streams Streams;

typedef struct TidbScan
{
	ForeignScanState *node;
	ForeignScan *plan;
	TidbTable  *table;
	RemoteStream *stream;		/* NULL if the plan is only explained */
	TupleTableSlot *slot;
	ScanTarget *target;			/* if its rows are to be changed */
	Operands	operands;

	/* The query for this pass's operands; NULL until it is written */
	MemoryContext query_context;
	ScanQuery  *query;
	List	   *attnums;		/* what it returns */
	bool		recheck;		/* has a clause had to stay local? */

	MemoryContext decoder_context;
	RowDecoder *decoder;
	int			ndecoded;		/* length of the attnums it was made for */

	bool		started;		/* has this pass claimed a range? */
	bool		reading;		/* is a result open? */
	bool		is_overtaken;	/* by a write that it must not see */

	/* If a join gives it keys */
	JoinKeys   *keys;
	KeyJoinState *join;
	ExprState  *key_filter;		/* see keys_give_up() */
	uint64		keys_sent;
	Tuplestorestate *ahead;		/* see read_ahead() */
	TupleTableSlot *ahead_slot;
	TupleTableSlot *ctid_slot;	/* for a target: its ctid comes before each row */
	bool		has_read_ahead;

	/* If this pass reads ranges */
	TableSplits splits;			/* a worker's has no list of them */
	MemoryContext splits_context;
	Streams    *streams;		/* NULL until it has had more than one */
	int			most_streams;	/* that this process has read at once */
	int			next_range;		/* in the list, unless they are shared */
	bool		is_split;
	bool		is_streaming;	/* are the streams in use now? */
	bool		ends_early;		/* has a pass been abandoned? */

	/* Below an Append that runs it beside other scans */
	bool		is_sent;		/* is its query's header yet to be read? */
	bool		must_not_wait;
	bool		would_wait;		/* is that why it has returned no row? */

	/* In a parallel scan */
	struct ParallelContext *workers;	/* in the leader */
	SharedScan *shared;
	uint64		tso;
	bool		leader_only;	/* workers could not join the snapshot */

	ScanCounters counters;		/* not yet added to the shared ones */
	Monitor    *monitor;
} TidbScan;

/* query.c */
extern void write_scan_query(TidbScan *scan, const TableDescription *description);
extern RemoteQuery range_query(TidbScan *scan, const char *range);
extern void split_scan(TidbScan *scan, RemoteSnapshot *snapshot, int processes);

/* ranges.c */
extern int	planned_streams(const TidbScan *scan);
extern int	readers_to_split_for(const TidbScan *scan, int processes);
extern void divide_scan(TidbScan *scan, int processes);
extern void begin_ranges(TidbScan *scan);
extern bool ranges_remain(TidbScan *scan);
extern const char *claim_range(TidbScan *scan);

/* streams.c */
extern void streams_begin(TidbScan *scan, int count);
extern bool streams_next(TidbScan *scan, RemoteRow *row);
extern void streams_stop(TidbScan *scan);
extern void streams_end(TidbScan *scan);

/* early.c */
extern bool can_run_early(PlanState *plan);

/* key_join.c */
extern bool gather_keys_early(KeyJoinState *state);

/* keys.c */
extern JoinKeys *keys_create(ForeignScan *plan, EState *estate);
extern void keys_end(JoinKeys *keys);
extern void keys_begin(JoinKeys *keys);
extern void keys_add(JoinKeys *keys, List *exprs, ExprContext *econtext);
extern void keys_finish(JoinKeys *keys);
extern void keys_rewind(JoinKeys *keys);
extern bool keys_remain(const JoinKeys *keys);
extern int	keys_in_batch(const JoinKeys *keys);
extern bool keys_next_batch(JoinKeys *keys);
extern ExprState *keys_give_up(JoinKeys *keys);
extern Expr *keys_condition(const JoinKeys *keys, bool with_values);

/* target.c */
extern ItemPointerData remember_row_key(TidbScan *scan, const RemoteRow *row);
extern void forget_row_keys(ScanTarget *target);

/* operands.c */
extern Const *evaluate_operand(Expr *operand, void *operands);

/* explain.c */
extern void explain_remote_query(const TidbTable *table, const char *sql, const char *database, ExplainState *es);
extern void explain_obstacle(Node *obstacle, ExplainState *es);

/* scan.c */
extern void send_scan_query(TidbScan *scan);
[[noreturn]] extern void raise_overtaken(const char *table_name);

/* once.c */
extern bool scan_runs_once(PlanState *node);

/* parallel.c */
extern bool join_shared_scan(TidbScan *scan);
extern int	share_of_streams(const TidbScan *scan, int streams);
extern bool shared_ranges_remain(TidbScan *scan);
extern const char *claim_shared_range(TidbScan *scan);

#endif							/* TIDB_FDW_SCAN_PRIVATE_H */

/*-------------------------------------------------------------------------
 *
 * private.h
 *	  The state of a job that makes one table equal another.
 *
 * A job works through SQL on the two tables, so it has its owner's rights, and all that
 * makes scans and writes exact and fast.  It keeps no position: a run compares both
 * sides, and what an earlier one has copied is found equal.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_SYNC_PRIVATE_H
#define TIDB_FDW_SYNC_PRIVATE_H

#include "deparse.h"
#include "executor/spi.h"
#include "monitor.h"
#include "storage/lock.h"
#include "utils/tuplestore.h"

typedef enum Side
{
	SOURCE,
	TARGET,
	NSIDES,
} Side;

/* How a key column's values can be cut into even parts that an index can find */
typedef enum Scale
{
	SCALE_NONE,
	SCALE_INTEGER,
	SCALE_TIME,
} Scale;

/* A column that both sides have.  SQL calls the source s and the target t. */
typedef struct Column
{
	char	   *name;			/* the target's */
	AttrNumber	attnum;
	char	   *quoted[NSIDES];	/* its name */
	char	   *sql[NSIDES];	/* the same after the side's alias */
	Oid			types[NSIDES];	/* below any domain */
	char	   *value[NSIDES];	/* the value that it has, or would have, in the target */
	Oid			value_type;		/* that can hold either */
	bool		is_identity;	/* that no UPDATE can set? */
	bool		is_converted;	/* does the source's value differ from its column? */
	bool		ignores_case[NSIDES];	/* or anything else: may "=" hold for different text? */
	bool		has_variants;	/* may equal values hash differently, as 1.0 and 1.00 do? */
	Scale		scale;
} Column;

/* A source and a target, and how their rows correspond */
typedef struct Pair
{
	Oid			relids[NSIDES];
	char	   *names[NSIDES];	/* as SQL */
	bool		is_foreign[NSIDES];
	const char *schema;			/* the extension's, as SQL */
	List	   *columns;		/* that are copied */
	List	   *key;			/* some of them */
	bool		key_is_enforced;	/* by the target */
	bool		skips_values;	/* are all rows taken to differ, since some cannot be hashed? */
	EphemeralNamedRelation fetched; /* a micro-batch's rows, which stand in for the source; or NULL */
} Pair;

/* The rows that meet a condition on their key, on both sides */
typedef struct Range
{
	char	   *conditions[NSIDES];
	int64		rows[NSIDES];
	bool		has_index;		/* can its rows be found without reading others? */
	bool		is_micro_batch; /* is it just some of the source's rows, and uncounted? */
} Range;

typedef enum Difference
{
	MISSING = 1 << 0,
	EXTRA = 1 << 1,
	DIFFERENT = 1 << 2,			/* or so it seems */
	DOUBLED = MISSING | EXTRA,	/* to be deleted, and inserted again */
} Difference;

typedef struct Change
{
	Difference	difference;
	Datum		key[FLEXIBLE_ARRAY_MEMBER];
} Change;

/* Differences that have been found, and are still to be read */
typedef struct Changes
{
	const Pair *pair;
	Tuplestorestate *store;
	TupleTableSlot *slot;
} Changes;

/* An array of values for each key column, as $1 and so on */
typedef struct Keys
{
	int			count;
	Oid			types[INDEX_MAX_KEYS];
	Datum		arrays[INDEX_MAX_KEYS];
} Keys;

/* The arguments of tidb_fdw_sync(), and what earlier runs have left */
typedef struct Job
{
	int64		id;
	Oid			schema;			/* the extension's */
	Oid			source;
	Oid			target;
	char	   *key;			/* or NULL, as for each pointer here */
	bool		overwrite;
	bool		atomic;
	bool		recheck;
	char	   *watermark;
	char	   *lag;			/* an interval */
	int			max_errors;
	int			range_rows;
	bool		owns_target;	/* has a run found it empty, or been told to overwrite it? */
	char	   *read_from;		/* the watermark from which rows may be new */
	bool		is_detached;	/* in a worker of its own, with no client? */
} Job;

typedef struct Counters
{
	int64		ranges;
	int64		inserted;
	int64		updated;
	int64		deleted;
	int64		rejected;
} Counters;

/* How a range that the target lacks is read from a foreign source */
typedef enum Pace
{
	PACE_SPLIT,					/* over several streams, if it is large */
	PACE_WHOLE,					/* as one query */
	PACE_SPLIT_FOR_GOOD,		/* since one query could not keep up */
} Pace;

typedef struct Run
{
	Job		   *job;
	Pair	   *pair;
	Counters	counters;
	Counters	committed;
	MemoryContext context;
	Monitor    *monitor;
	TimestampTz reported_at;
	Changes		changes;
	List	   *postponed;		/* Changes that others may yet make room for */
	Pace		pace;
	char	   *high_mark;		/* as it was before the last pass */
	bool		has_rejects;	/* from earlier runs, which this one may meet again */

	/* See step.c */
	bool		can_commit;
	bool		has_snapshot;
	int			level;
	ResourceOwner owner;
} Run;

/* pair.c */
extern Pair *make_pair(Oid source, Oid target, const char *key, Oid schema);
extern Column *find_column(const Pair *pair, const char *name, const char *purpose);
extern void lock_pair(const Pair *pair);

/* sql.c */
extern char *columns_sql(const Pair *pair, Side side);
extern char *hash_sql(const Pair *pair, Side side);
extern char *sum_sql(const Pair *pair, Side side);
extern char *key_hash_sql(const Pair *pair, Side side);
extern char *from_sql(const Pair *pair, Side side);
extern char *key_list_sql(const Pair *pair, const char *text);
extern char *key_values_sql(const Pair *pair, Side side);
extern char *key_match_sql(const Pair *pair, Side side, const char *alias);
extern char *key_clash_sql(const Pair *pair, Side side, const char *alias);
extern char *keys_from_sql(const Pair *pair);
extern char *key_json_sql(const Pair *pair, const char *alias);
extern Keys keys_of(const Pair *pair, List *changes, int differences);

/* step.c */
extern uint64 run_sql(const char *sql, const Keys *keys, bool read_only);
extern char *result_text(uint64 row, int column);
extern char *query_text(const char *sql, const Keys *keys, bool read_only);
extern void set_for_now(const char *name, const char *value);
extern EphemeralNamedRelation name_rows(const Run *run, const char *name, Tuplestorestate *rows, TupleDesc desc);
extern void drop_rows(EphemeralNamedRelation relation);
extern void begin_steps(Run *run);
extern void commit_step(Run *run);
extern void end_steps(Run *run);
extern void abandon_step(Run *run);
extern void restart_steps(Run *run);
extern ErrorData *try_in_step(void (*action) (Run *run, void *arg), Run *run, void *arg);

/* compare.c */
extern List *differing_ranges(const Pair *pair, int range_rows, bool read_only);
extern int64 count_rows(const Pair *pair, const Range *range, Side side, bool read_only);
[[noreturn]] extern void raise_null_key(const Pair *pair, Side side);

/* changes.c */
extern void find_changes(Changes *changes, const Range *range, bool read_only);
extern void find_new_rows(Run *run, const char *condition);
extern List *next_changes(Changes *changes);
extern void forget_changes(Changes *changes);

/* apply.c */
extern bool copy_range(Run *run, const Range *range);
extern void apply_changes(Run *run, List *changes, const Range *range);
extern void apply_postponed(Run *run);

/* refusal.c */
extern bool is_overflow(const ErrorData *error);
extern bool is_refusal(const ErrorData *error);
extern bool may_pass_later(const ErrorData *error);
extern bool deleting_may_cascade(const Pair *pair);
extern void reject_row(Run *run, Change *change, ErrorData *error);
extern void review_rejects(Run *run);
extern void forget_rejects_among(const Run *run, List *changes);

/* watermark.c */
extern const Column *watermark_column(const Pair *pair, const Job *job);
extern void fetch_new_rows(Run *run);
extern char *read_high_mark(const Run *run);
extern void advance_watermark(const Run *run);
extern char *watermark_condition(const Run *run);

/* jobs.c */
extern uint64 run_job_sql(Oid schema, const char *sql);
extern char *literal_or_null(const char *text);
extern LOCKTAG target_lock(Oid schema, Oid target);
extern void store_job(Job *job);
extern Job *load_job(Oid schema, int64 id);
extern void update_job(const Job *job, const char *assignments);
extern void store_counters(const Run *run);

/* run.c */
extern void check_job(const Job *job);
extern void run_job(Job *job, bool can_commit);

/* worker.c */
extern void start_worker(const Job *job);
extern PGDLLEXPORT void tidb_fdw_sync_main(Datum arg);

#endif							/* TIDB_FDW_SYNC_PRIVATE_H */

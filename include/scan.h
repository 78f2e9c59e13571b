/*-------------------------------------------------------------------------
 *
 * scan.h
 *	  Executing reads.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_SCAN_H
#define TIDB_FDW_SCAN_H

#include "deparse.h"
#include "nodes/extensible.h"

/*
 * A scan's plan holds nothing that can go stale, not even its SQL:
 *
 * fdw_private			see below
 * fdw_recheck_quals	the clauses to push
 * fdw_exprs			the query's LIMIT and OFFSET, if the scan may stop there;
 *						or "expression = placeholder" for each of a join's keys
 */
enum
{
	SCAN_PRIVATE_ATTNUMS,		/* that the plan above it needs */
	SCAN_PRIVATE_LOCK,			/* a String: FOR UPDATE and so on, or empty */
	SCAN_PRIVATE_SORT_KEYS,		/* for a LIMIT; see deparse_order() */
	SCAN_PRIVATE_OBSTACLE,		/* a String: what has stayed local and why */
	SCAN_PRIVATE_MEGABYTES,		/* an Integer; 0 unless it is worth streams */
	SCAN_PRIVATE_KEYS,			/* NIL, or for a join's keys these integers: */
};

enum
{
	KEYS_BATCH_SIZE,
	KEYS_MAX_COUNT,				/* for more, reading the table is faster */
	KEYS_HAVE_INDEX,
};

/*
 * A whole query's plan is a CustomScan.  Its outer plan gives the same rows locally,
 * and is started only if the server cannot.  This is its custom_private:
 */
enum
{
	WHOLE_PRIVATE_QUERY,		/* see QueryRequest */
	WHOLE_PRIVATE_USERS,		/* OIDs, of all roles that its tables are read as */
	WHOLE_PRIVATE_OUTPUTS,		/* an expression for each of custom_scan_tlist */
	WHOLE_PRIVATE_FILTER,		/* clauses that the rows must still meet */
	WHOLE_PRIVATE_SHOWN,		/* custom_scan_tlist in terms of the outer plan */
	WHOLE_PRIVATE_FEEDS_INSERT, /* a Boolean: is it only for a writer to take over? */
	WHOLE_PRIVATE_OBSTACLE,
	WHOLE_PRIVATE_MAY_CUT,		/* a Boolean; see QueryRequest */
};

/* Up to this many rows, one query with a LIMIT beats reading in parallel. */
#define MAX_SMALL_LIMIT 100000

typedef struct RowKeys RowKeys;

/* How a scan serves the UPDATE or DELETE whose table it reads, or a query its INSERT */
typedef struct ScanTarget
{
	/* Called before the first row.  Returns true if it has done all the work. */
	bool		(*start) (void *arg);
	void	   *arg;
	EState	   *estate;
	bool		deletes;
	bool		started;
	bool		is_overtaken;	/* by another's write, which it must not see */
	bool		is_replaced;
	const char *obstacle;		/* why an INSERT ... SELECT is not */

	bool		lock_rows;
	bool		changes_key;
	List	   *key_outputs;	/* SQL for the values that a row's ctid names */
	RowKeys    *keys;
} ScanTarget;

/* target.c */
extern ForeignScanState *attach_scan_target(PlanState *plan, Index varno, ScanTarget *target);
extern const char *target_row_key(ScanTarget *target, ItemPointer ctid);

/* scan.c */
extern void tidbBeginForeignScan(ForeignScanState *node, int eflags);
extern TupleTableSlot *tidbIterateForeignScan(ForeignScanState *node);
extern void tidbReScanForeignScan(ForeignScanState *node);
extern void tidbEndForeignScan(ForeignScanState *node);

/* query.c */
extern Deparser scan_deparser(ForeignScanState *node, const TableDescription *description);
extern List *scan_read_attnums(ForeignScanState *node);
extern List *scan_attnums(Relation relation, const Bitmapset *used);

/* whole.c */
extern const CustomScanMethods whole_query_methods;
extern bool attach_query_target(PlanState *plan, ScanTarget *target);
extern const char *read_query_request(PlanState *plan, QueryRequest *request, List **outputs);

/* key_join.c */
extern const CustomScanMethods key_join_methods;
extern const CustomScanMethods key_rows_methods;

/* parallel.c */
extern Size tidbEstimateDSMForeignScan(ForeignScanState *node, struct ParallelContext *pcxt);
extern void tidbInitializeDSMForeignScan(ForeignScanState *node, struct ParallelContext *pcxt,
										 void *coordinate);
extern void tidbReInitializeDSMForeignScan(ForeignScanState *node, struct ParallelContext *pcxt,
										   void *coordinate);
extern void tidbInitializeWorkerForeignScan(ForeignScanState *node, shm_toc *toc,
											void *coordinate);
extern void tidbShutdownForeignScan(ForeignScanState *node);

/* async.c */
extern void tidbForeignAsyncRequest(struct AsyncRequest *request);
extern void tidbForeignAsyncConfigureWait(struct AsyncRequest *request);

/* explain.c */
extern void tidbExplainForeignScan(ForeignScanState *node, ExplainState *es);
extern bool wants_remote_plans(const ExplainState *es);
extern void explain_remote_plan(const RemoteResult *plan, ExplainState *es);
extern void explain_init(void);
extern bool is_own_foreign_table(Relation relation);

/* operands.c */
extern bool needs_other_nodes(Node *node, void *arg);

/* analyze.c */
extern bool tidbAnalyzeForeignTable(Relation relation, AcquireSampleRowsFunc *func,
									BlockNumber *totalpages);

#endif							/* TIDB_FDW_SCAN_H */

/*-------------------------------------------------------------------------
 *
 * scan.h
 *	  Executing reads.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_SCAN_H
#define TIDB_FDW_SCAN_H

#include "compat.h"
#include "foreign/fdwapi.h"

/*
 * A scan's plan holds nothing that can go stale, not even its SQL:
 *
 * fdw_private			the attnums that the plan above it needs
 * fdw_recheck_quals	the clauses to push
 * fdw_exprs			the query's LIMIT and OFFSET, if the scan may stop there
 */

/* scan.c */
extern void tidbBeginForeignScan(ForeignScanState *node, int eflags);
extern TupleTableSlot *tidbIterateForeignScan(ForeignScanState *node);
extern void tidbReScanForeignScan(ForeignScanState *node);
extern void tidbEndForeignScan(ForeignScanState *node);

/* query.c */
extern List *scan_attnums(Relation relation, const Bitmapset *used);

/* parallel.c */
extern Size tidbEstimateDSMForeignScan(ForeignScanState *node, struct ParallelContext *pcxt);
extern void tidbInitializeDSMForeignScan(ForeignScanState *node, struct ParallelContext *pcxt,
										 void *coordinate);
extern void tidbReInitializeDSMForeignScan(ForeignScanState *node, struct ParallelContext *pcxt,
										   void *coordinate);
extern void tidbInitializeWorkerForeignScan(ForeignScanState *node, shm_toc *toc,
											void *coordinate);
extern void tidbShutdownForeignScan(ForeignScanState *node);

/* explain.c */
extern void tidbExplainForeignScan(ForeignScanState *node, ExplainState *es);

/* analyze.c */
extern bool tidbAnalyzeForeignTable(Relation relation, AcquireSampleRowsFunc *func,
									BlockNumber *totalpages);

#endif							/* TIDB_FDW_SCAN_H */

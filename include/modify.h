/*-------------------------------------------------------------------------
 *
 * modify.h
 *	  Executing writes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_MODIFY_H
#define TIDB_FDW_MODIFY_H

#include "compat.h"
#include "foreign/fdwapi.h"

/* begin.c */
extern void tidbBeginForeignModify(ModifyTableState *state, ResultRelInfo *target,
								   List *given_attnums, int subplan_index, int eflags);
extern void tidbBeginForeignInsert(ModifyTableState *state, ResultRelInfo *target);
extern void tidbEndForeignModify(EState *estate, ResultRelInfo *target);

/* rows.c */
extern int	tidbGetForeignModifyBatchSize(ResultRelInfo *target);
extern TupleTableSlot *tidbExecForeignInsert(EState *estate, ResultRelInfo *target,
											 TupleTableSlot *slot, TupleTableSlot *plan_slot);
extern TupleTableSlot **tidbExecForeignBatchInsert(EState *estate, ResultRelInfo *target,
												   TupleTableSlot **slots,
												   TupleTableSlot **plan_slots, int *nslots);
extern TupleTableSlot *tidbExecForeignUpdate(EState *estate, ResultRelInfo *target,
											 TupleTableSlot *slot, TupleTableSlot *plan_slot);
extern TupleTableSlot *tidbExecForeignDelete(EState *estate, ResultRelInfo *target,
											 TupleTableSlot *slot, TupleTableSlot *plan_slot);

/* strategy.c */
extern void tidbExplainForeignModify(ModifyTableState *state, ResultRelInfo *target,
									 List *given_attnums, int subplan_index, ExplainState *es);

/* truncate.c */
extern void tidbExecForeignTruncate(List *relations, DropBehavior behavior, bool restart_identity);

/* progress.c */
extern void progress_init(void);

#endif							/* TIDB_FDW_MODIFY_H */

/*-------------------------------------------------------------------------
 *
 * tidb_fdw.c
 *	  The foreign data wrapper's handler, and the library's set-up.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog.h"
#include "fmgr.h"
#include "modify.h"
#include "plan.h"
#include "scan.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_handler);
PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_validator);

void
_PG_init(void)
{
	monitor_init();
	remote_init();
	options_init();
	describe_init();
	progress_init();
	indexes_init();
	key_join_init();
	pushdown_init();
	explain_init();
	MarkGUCPrefixReserved("tidb_fdw");
}

Datum
tidb_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = tidbGetForeignRelSize;
	routine->GetForeignPaths = tidbGetForeignPaths;
	routine->GetForeignPlan = tidbGetForeignPlan;
	routine->IsForeignScanParallelSafe = tidbIsForeignScanParallelSafe;

	routine->BeginForeignScan = tidbBeginForeignScan;
	routine->IterateForeignScan = tidbIterateForeignScan;
	routine->ReScanForeignScan = tidbReScanForeignScan;
	routine->EndForeignScan = tidbEndForeignScan;
	routine->ExplainForeignScan = tidbExplainForeignScan;

	routine->EstimateDSMForeignScan = tidbEstimateDSMForeignScan;
	routine->InitializeDSMForeignScan = tidbInitializeDSMForeignScan;
	routine->ReInitializeDSMForeignScan = tidbReInitializeDSMForeignScan;
	routine->InitializeWorkerForeignScan = tidbInitializeWorkerForeignScan;
	routine->ShutdownForeignScan = tidbShutdownForeignScan;

	routine->IsForeignPathAsyncCapable = tidbIsForeignPathAsyncCapable;
	routine->ForeignAsyncRequest = tidbForeignAsyncRequest;
	routine->ForeignAsyncConfigureWait = tidbForeignAsyncConfigureWait;
	routine->ForeignAsyncNotify = tidbForeignAsyncRequest;

	routine->IsForeignRelUpdatable = tidbIsForeignRelUpdatable;
	routine->AddForeignUpdateTargets = tidbAddForeignUpdateTargets;
	routine->PlanForeignModify = tidbPlanForeignModify;

	routine->BeginForeignModify = tidbBeginForeignModify;
	routine->BeginForeignInsert = tidbBeginForeignInsert;
	routine->GetForeignModifyBatchSize = tidbGetForeignModifyBatchSize;
	routine->ExecForeignInsert = tidbExecForeignInsert;
	routine->ExecForeignBatchInsert = tidbExecForeignBatchInsert;
	routine->ExecForeignUpdate = tidbExecForeignUpdate;
	routine->ExecForeignDelete = tidbExecForeignDelete;
	routine->EndForeignModify = tidbEndForeignModify;
	routine->EndForeignInsert = tidbEndForeignModify;
	routine->ExplainForeignModify = tidbExplainForeignModify;
	routine->ExecForeignTruncate = tidbExecForeignTruncate;

	routine->AnalyzeForeignTable = tidbAnalyzeForeignTable;
	routine->ImportForeignSchema = tidbImportForeignSchema;

	PG_RETURN_POINTER(routine);
}

Datum
tidb_fdw_validator(PG_FUNCTION_ARGS)
{
	validate_options(untransformRelOptions(PG_GETARG_DATUM(0)), PG_GETARG_OID(1));
	PG_RETURN_VOID();
}

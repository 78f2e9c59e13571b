/*-------------------------------------------------------------------------
 *
 * step.c
 *	  Running SQL, and the transactions of a run.
 *
 * A step is the work between two commits.  It runs in a subtransaction, so that after
 * an error the job can still record it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "private.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

/* Return the rows that it has processed.  Its result lasts until the next call. */
uint64
run_sql(const char *sql, const Keys *keys, bool read_only)
{
	MemoryContext context = CurrentMemoryContext;
	Keys		none = {};
	Keys	   *args = keys ? unconstify(Keys *, keys) : &none;
	int			status;

	SPI_freetuptable(SPI_tuptable);
	status = SPI_execute_with_args(sql, args->count, args->types, args->arrays, NULL, read_only, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));
	MemoryContextSwitchTo(context);
	return SPI_processed;
}

/* A value of the last result, or NULL.  Rows count from 0 and columns from 1. */
char *
result_text(uint64 row, int column)
{
	return SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column);
}

/* The query's first value, or NULL */
char *
query_text(const char *sql, const Keys *keys, bool read_only)
{
	return run_sql(sql, keys, read_only) > 0 ? result_text(0, 1) : NULL;
}

/* Until the current level of settings ends */
void
set_for_now(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Let SQL read the rows.  SPI keeps its list of names in the memory context of the first. */
EphemeralNamedRelation
name_rows(const Run *run, const char *name, Tuplestorestate *rows, TupleDesc desc)
{
	MemoryContext old = MemoryContextSwitchTo(run->context);
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	relation->md.name = pstrdup(name);
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.tupdesc = CreateTupleDescCopy(desc);
	relation->md.enrtuples = (double) tuplestore_tuple_count(rows);
	relation->reldata = rows;
	SPI_register_relation(relation);
	MemoryContextSwitchTo(old);
	return relation;
}

void
drop_rows(EphemeralNamedRelation relation)
{
	SPI_unregister_relation(relation->md.name);
	tuplestore_end(relation->reldata);
}

static void
open_step(Run *run)
{
	MemoryContext context = CurrentMemoryContext;

	run->level = GetCurrentTransactionNestLevel();
	run->owner = CurrentResourceOwner;
	BeginInternalSubTransaction(NULL);

	/* Until the step ends.  Estimates that grow with the table would have small queries compiled. */
	set_for_now("jit", "off");
	MemoryContextSwitchTo(context);
}

static void
close_step(Run *run)
{
	MemoryContext context = CurrentMemoryContext;

	SPI_freetuptable(SPI_tuptable);
	ReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = run->owner;
}

static void
drop_snapshot(Run *run)
{
	if (run->has_snapshot)
		PopActiveSnapshot();
	run->has_snapshot = false;
}

/* A worker has no portal to give it a snapshot, so the run keeps one itself. */
static void
next_transaction(Run *run, void (*end) (void), int isolation)
{
	drop_snapshot(run);
	end();
	XactIsoLevel = isolation;
	PushActiveSnapshot(GetTransactionSnapshot());
	run->has_snapshot = true;
}

/* Commit what came before, if that is possible, and begin the first step. */
void
begin_steps(Run *run)
{
	if (run->can_commit)
		next_transaction(run, SPI_commit, run->job->atomic ? XACT_REPEATABLE_READ : XACT_READ_COMMITTED);
	open_step(run);
}

/* An atomic run is one step. */
void
commit_step(Run *run)
{
	if (run->job->atomic)
		return;
	close_step(run);
	next_transaction(run, SPI_commit, XACT_READ_COMMITTED);
	run->committed = run->counters;
	open_step(run);
	lock_pair(run->pair);
}

/* Commit the last step, and leave a transaction as a caller expects it. */
void
end_steps(Run *run)
{
	close_step(run);
	if (!run->can_commit)
		return;
	drop_snapshot(run);
	SPI_commit();
}

/* After an error.  A failed commit has left a new transaction, with no step. */
void
abandon_step(Run *run)
{
	MemoryContext context = CurrentMemoryContext;

	while (GetCurrentTransactionNestLevel() > run->level)
	{
		RollbackAndReleaseCurrentSubTransaction();
		CurrentResourceOwner = run->owner;
	}
	MemoryContextSwitchTo(context);
	SPI_tuptable = NULL;
}

/* Then begin one in a new transaction, since the old one cannot commit if its remote one is lost. */
void
restart_steps(Run *run)
{
	next_transaction(run, SPI_rollback, XACT_READ_COMMITTED);
	open_step(run);
}

/* Do it; or if a row is refused, undo it and return that error. */
ErrorData *
try_in_step(void (*action) (Run *run, void *arg), Run *run, void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	Counters	before = run->counters;
	ErrorData  *volatile error = NULL;

	SPI_freetuptable(SPI_tuptable);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		action(run, arg);
		SPI_freetuptable(SPI_tuptable);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		SPI_tuptable = NULL;
		run->counters = before;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error && !is_refusal(error))
		ReThrowError(error);
	return error;
}

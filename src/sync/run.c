/*-------------------------------------------------------------------------
 *
 * run.c
 *	  One run of a job, from its checks to its outcome.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#define REPORT_INTERVAL_MS 5000

/* A source that still changes after so many is simply in use. */
#define MAX_RECHECKS 3

static int64
changed_rows(const Counters *counters)
{
	return counters->inserted + counters->updated + counters->deleted;
}

static char *
counters_text(const Counters *counters)
{
	return psprintf(INT64_FORMAT " inserted, " INT64_FORMAT " updated, " INT64_FORMAT " deleted, " INT64_FORMAT " set aside",
					counters->inserted, counters->updated, counters->deleted, counters->rejected);
}

/* A view's or a table's privileges on single columns are checked when they are used. */
static void
check_privilege(Oid relid, AclMode mode)
{
	if (pg_class_aclcheck(relid, GetUserId(), mode) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), mode, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relid)), get_rel_name(relid));
}

/* What can be told before the job is stored, and before its lock keeps others out */
void
check_job(const Job *job)
{
	char		kind = get_rel_relkind(job->target);
	const Pair *pair;

	if (job->source == job->target)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("source and target are the same table"));
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("target must be a table or a foreign table"),
				errhint("The source comes first, and the target second."));
	check_privilege(job->source, ACL_SELECT);
	check_privilege(job->target, ACL_INSERT);
	if (kind == RELKIND_FOREIGN_TABLE)
		remote_require_present("synchronize a foreign table");
	pair = make_pair(job->source, job->target, job->key, job->schema);
	if (job->watermark)
		(void) watermark_column(pair, job);
	if (pair->is_foreign[TARGET] && table_write_options(job->target).on_conflict == CONFLICT_IGNORE)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("target must not have on_conflict 'ignore'"),
				errdetail("It would drop rows without a word."));
}

/* That must be committed before the first row is, or a second run would refuse it. */
static void
claim_target(Run *run)
{
	const Pair *pair = run->pair;

	if (run->job->owns_target)
		return;
	if (!run->job->overwrite && run_sql(psprintf("SELECT FROM %s LIMIT 1", pair->names[TARGET]), NULL, false) > 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s already holds rows", pair->names[TARGET]),
				errdetail("It has not been synchronized from %s before.", pair->names[SOURCE]),
				errhint("The source comes first, and the target second. To replace its rows, add overwrite => true."));
	update_job(run->job, "owns_target = true");
	commit_step(run);
}

static void
save_progress(Run *run)
{
	store_counters(run);
	commit_step(run);
	monitor_set_committed(run->monitor, changed_rows(&run->committed));
	if (!run->job->is_detached && TimestampDifferenceExceeds(run->reported_at, GetCurrentTimestamp(), REPORT_INTERVAL_MS))
	{
		ereport(NOTICE, errmsg("job " INT64_FORMAT " so far: %s", run->job->id, counters_text(&run->counters)),
				errhidecontext(true));
		run->reported_at = GetCurrentTimestamp();
	}
}

/* A range of hashed keys, or a backlog of new rows, may be too much for one commit. */
static void
apply_found_changes(Run *run, const Range *range)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	int64		uncommitted = 0;
	List	   *batch;

	while ((batch = next_changes(&run->changes)) != NIL)
	{
		if (uncommitted >= run->job->range_rows)
		{
			save_progress(run);
			uncommitted = 0;
		}
		apply_changes(run, batch, range);
		uncommitted += list_length(batch);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(old);
	forget_changes(&run->changes);
}

/* With no range, that of the watermark */
static void
mend_range(Run *run, const Range *range)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw range", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);

	if (!range)
	{
		Range		new_rows = {{watermark_condition(run), "true"},.has_index = true};

		find_new_rows(&run->changes, new_rows.conditions[SOURCE]);
		apply_found_changes(run, &new_rows);
	}
	else if (!copy_range(run, range))
	{
		find_changes(&run->changes, range, false);
		apply_found_changes(run, range);
	}
	run->counters.ranges++;
	save_progress(run);
	monitor_count_range(run->monitor);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

/* Return whether it has changed any row. */
static bool
run_pass(Run *run)
{
	int64		before = changed_rows(&run->counters);
	List	   *ranges = watermark_condition(run) ? list_make1(NULL) :
		differing_ranges(run->pair, run->job->range_rows, false);
	ListCell   *cell;

	review_rejects(run);
	monitor_expect_ranges(run->monitor, list_length(ranges));
	foreach(cell, ranges)
		mend_range(run, lfirst(cell));
	apply_postponed(run);
	return changed_rows(&run->counters) > before;
}

static void
synchronize(Run *run)
{
	Job		   *job = run->job;
	char	   *high_mark;

	run->pair = make_pair(job->source, job->target, job->key, job->schema);
	run->changes.pair = run->pair;
	high_mark = job->watermark ? read_high_mark(run) : NULL;
	claim_target(run);

	run_pass(run);
	for (int rechecks = 1; job->recheck && run_pass(run); rechecks++)
	{
		if (rechecks < MAX_RECHECKS)
			continue;
		ereport(WARNING, errmsg("%s was still changing after %d rechecks", run->pair->names[SOURCE], MAX_RECHECKS));
		break;
	}
	advance_watermark(run, high_mark);
	store_counters(run);
	update_job(job, "outcome = 'succeeded', finished_at = clock_timestamp()");
}

/* A second cancel must not keep the first from being recorded. */
static void
record_failure(Run *run, const ErrorData *error)
{
	HOLD_CANCEL_INTERRUPTS();
	restart_steps(run);
	update_job(run->job,
			   psprintf("outcome = '%s', finished_at = clock_timestamp(), sqlstate = '%s', error = concat_ws(E'\\n', %s, %s, %s)",
						error->sqlerrcode == ERRCODE_QUERY_CANCELED ? "cancelled" : "failed",
						unpack_sql_state(error->sqlerrcode), literal_or_null(error->message),
						literal_or_null(error->detail), literal_or_null(error->hint)));
	end_steps(run);

	/* Any error that was caught meanwhile has reset the count already. */
	QueryCancelHoldoffCount = 0;
}

/* The caller is connected to SPI, and holds the target's lock.  A worker holds off cancels. */
void
run_job(Job *job, bool can_commit)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw sync", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	Run		   *run = palloc(sizeof(Run));

	*run = (Run) {job,.context = context,.reported_at = GetCurrentTimestamp(),.can_commit = can_commit,
	.monitor = monitor_create("sync", DIRECTION_WRITE, job->target, 0)};
	monitor_start(run->monitor);
	begin_steps(run);
	PG_TRY();
	{
		if (job->is_detached)
			QueryCancelHoldoffCount = 0;
		synchronize(run);
		end_steps(run);
	}
	PG_CATCH();
	{
		ErrorData  *error;

		MemoryContextSwitchTo(old);
		error = CopyErrorData();
		FlushErrorState();
		forget_changes(&run->changes);
		abandon_step(run);
		if (is_overflow(error))
			error->hint = job->atomic ? "Leave out atomic => true." : "Lower the argument \"range_rows\".";

		/* In the caller's transaction, the error would undo its own record. */
		if (can_commit)
			record_failure(run, error);
		MemoryContextDelete(context);
		ReThrowError(error);
	}
	PG_END_TRY();

	if (!job->is_detached)
		ereport(NOTICE, errmsg("job " INT64_FORMAT " succeeded: %s", job->id, counters_text(&run->counters)),
				errhidecontext(true));
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

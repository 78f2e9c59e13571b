/*-------------------------------------------------------------------------
 *
 * jobs.c
 *	  The jobs' stored state, which only the extension's owner may touch.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/* Those that can change what a view or a cast gives, and the rate */
#define KEPT_SETTINGS \
	"'search_path', 'TimeZone', 'DateStyle', 'IntervalStyle', 'tidb_fdw.as_of', " \
	"'tidb_fdw.max_rows_per_second', 'tidb_fdw.streams'"

static char *
store_name(Oid schema)
{
	return quote_qualified_identifier(get_namespace_name(schema), "tidb_fdw_job_store");
}

/* Run SQL as the owner of the stores.  It must name no object of the user's. */
uint64
run_job_sql(Oid schema, const char *sql)
{
	Relation	store = table_open(get_relname_relid("tidb_fdw_job_store", schema), AccessShareLock);
	int			level = NewGUCNestLevel();
	Oid			user;
	int			context;
	uint64		rows;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(store->rd_rel->relowner, context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	set_for_now("search_path", "pg_catalog, pg_temp");
	table_close(store, NoLock);
	rows = run_sql(sql, NULL, false);
	AtEOXact_GUC(true, level);
	SetUserIdAndSecContext(user, context);
	return rows;
}

char *
literal_or_null(const char *text)
{
	return text ? quote_literal_cstr(text) : "NULL";
}

/*
 * Whoever runs a job holds this, so tidb_fdw_jobs can tell a run that has died.  Only a
 * user lock outlasts a rollback, and so is still held while a failure is recorded.
 */
LOCKTAG
target_lock(Oid schema, Oid target)
{
	LOCKTAG		tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, get_relname_relid("tidb_fdw_job_store", schema), target, 0);
	tag.locktag_lockmethodid = USER_LOCKMETHOD;
	return tag;
}

static void
read_state(Job *job)
{
	job->id = pg_strtoint64(result_text(0, 1));
	job->owns_target = result_text(0, 2)[0] == 't';
	job->read_from = result_text(0, 3);
}

/* Record the start of a run by this process, and fill in what earlier runs have left. */
void
store_job(Job *job)
{
	const char *store = store_name(job->schema);
	char	   *settings = query_text("SELECT pg_catalog.jsonb_object_agg(name, value)"
									  " FROM pg_catalog.unnest(ARRAY[" KEPT_SETTINGS "]) name,"
									  " pg_catalog.current_setting(name, true) value WHERE value IS NOT NULL", NULL, false);
	const char *keeps_marks = "j.watermark = excluded.watermark AND j.lag >= excluded.lag";

	run_job_sql(job->schema,
				psprintf("WITH gone AS (DELETE FROM %s WHERE id IN (SELECT id FROM %s j"
						 " WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = j.source)"
						 " OR NOT EXISTS (SELECT FROM pg_class WHERE oid = j.target) FOR UPDATE SKIP LOCKED) RETURNING id)"
						 " DELETE FROM %s.tidb_fdw_reject_store WHERE job IN (TABLE gone)",
						 store, store, quote_identifier(get_namespace_name(job->schema))));
	run_job_sql(job->schema,
				psprintf("INSERT INTO %s AS j (owner, source, target, key, overwrite, atomic, recheck, watermark, lag,"
						 " max_errors, range_rows, settings, pid) VALUES (%u, %u, %u, %s, '%d', '%d', '%d', %s, %s, %d, %d, %s, %d)"
						 " ON CONFLICT (owner, source, target) DO UPDATE SET (key, overwrite, atomic, recheck, watermark, lag,"
						 " max_errors, range_rows, settings, pid) = (excluded.key, excluded.overwrite, excluded.atomic,"
						 " excluded.recheck, excluded.watermark, excluded.lag, excluded.max_errors, excluded.range_rows,"
						 " excluded.settings, excluded.pid),"
						 " read_from = CASE WHEN %s THEN j.read_from END, held_mark = CASE WHEN %s THEN j.held_mark END,"
						 " held_since = CASE WHEN %s THEN j.held_since END,"
						 " (outcome, started_at, finished_at, ranges, inserted, updated, deleted, rejected, sqlstate, error) ="
						 " (DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT)"
						 " RETURNING id, owns_target, read_from",
						 store, GetUserId(), job->source, job->target, literal_or_null(job->key), job->overwrite, job->atomic,
						 job->recheck, literal_or_null(job->watermark), quote_literal_cstr(job->lag), job->max_errors,
						 job->range_rows, quote_literal_cstr(settings), MyProcPid, keeps_marks, keeps_marks, keeps_marks));
	read_state(job);
}

/* The job, if it has been handed to this process; with its settings put in force */
Job *
load_job(Oid schema, int64 id)
{
	Job		   *job = palloc0(sizeof(Job));
	char	   *settings;

	if (run_job_sql(schema, psprintf("SELECT id, owns_target, read_from, source::oid, target::oid, key, overwrite, atomic,"
									 " recheck, watermark, lag, max_errors, range_rows, settings FROM %s"
									 " WHERE id = " INT64_FORMAT " AND pid = %d AND outcome IS NULL",
									 store_name(schema), id, MyProcPid)) == 0)
		return NULL;

	*job = (Job) {0, schema, atooid(result_text(0, 4)), atooid(result_text(0, 5)), result_text(0, 6),
		result_text(0, 7)[0] == 't', result_text(0, 8)[0] == 't', result_text(0, 9)[0] == 't', result_text(0, 10),
	result_text(0, 11), pg_strtoint32(result_text(0, 12)), pg_strtoint32(result_text(0, 13))};
	job->is_detached = true;
	read_state(job);
	settings = result_text(0, 14);
	run_sql(psprintf("SELECT pg_catalog.set_config(key, value, false) FROM pg_catalog.jsonb_each_text(%s)",
					 quote_literal_cstr(settings)), NULL, false);
	return job;
}

void
update_job(const Job *job, const char *assignments)
{
	run_job_sql(job->schema, psprintf("UPDATE %s SET %s WHERE id = " INT64_FORMAT, store_name(job->schema), assignments, job->id));
}

void
store_counters(const Run *run)
{
	const Counters *counters = &run->counters;

	update_job(run->job, psprintf("ranges = " INT64_FORMAT ", inserted = " INT64_FORMAT ", updated = " INT64_FORMAT
								  ", deleted = " INT64_FORMAT ", rejected = " INT64_FORMAT, counters->ranges,
								  counters->inserted, counters->updated, counters->deleted, counters->rejected));
}

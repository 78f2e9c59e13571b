/*-------------------------------------------------------------------------
 *
 * refusal.c
 *	  Rows that the target will not take.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/builtins.h"

/* Has TiDB found a transaction too large?  Its SQLSTATE is that of a row too large. */
bool
is_overflow(const ErrorData *error)
{
	return error->hint && strcmp(error->hint, COMMIT_ROWS_HINT) == 0;
}

/* PostgreSQL calls it a missing feature that a numeric NaN or infinity is no integer. */
static bool
is_special_number(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED && error->message_id &&
		(strstr(error->message_id, "cannot convert NaN") || strstr(error->message_id, "cannot convert infinity"));
}

/* Is the error about a row's values, or a trigger's objection to them? */
bool
is_refusal(const ErrorData *error)
{
	int			category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		category == ERRCODE_WITH_CHECK_OPTION_VIOLATION || error->sqlerrcode == ERRCODE_RAISE_EXCEPTION ||
		(error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED && !is_overflow(error)) ||
		is_special_number(error);
}

/* Is it about another row, which the run may yet change? */
bool
may_pass_later(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION || error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION ||
		error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION;
}

/* Could deleting a row of the target change another table? */
bool
deleting_may_cascade(const Pair *pair)
{
	TidbTable  *table = pair->is_foreign[TARGET] ? tidb_table(pair->relids[TARGET], InvalidOid) : NULL;
	RemoteResult *keys;

	if (!table)
		return run_sql(psprintf("SELECT FROM pg_catalog.pg_constraint WHERE confdeltype NOT IN ('a', 'r') AND confrelid IN"
								" (SELECT %u::oid UNION SELECT relid FROM pg_catalog.pg_partition_tree(%u))",
								pair->relids[TARGET], pair->relids[TARGET]), NULL, false) > 0;
	keys = remote_try_query(table->session, NULL,
							psprintf("SELECT 1 FROM information_schema.referential_constraints"
									 " WHERE delete_rule NOT IN ('RESTRICT', 'NO ACTION')"
									 " AND LOCATE(LOWER(REPLACE(referenced_table_name, '`', '``')), LOWER(%s)) > 0 LIMIT 1",
									 remote_quote_text(table->name, strlen(table->name))));
	return !keys || keys->rows != NIL;
}

/* Pushed comparisons are exact, so the server must be asked in its own words. */
static char *
remote_twin(const Pair *pair, const Change *change)
{
	TidbTable  *table = tidb_table(pair->relids[TARGET], InvalidOid);
	List	   *outputs = NIL;
	List	   *tests = NIL;
	RemoteResult *twin;
	ListCell   *cell;

	foreach(cell, pair->key)
	{
		Column	   *column = lfirst(cell);
		char	   *name = remote_quote_name(remote_column_name(table, column->attnum));
		char	   *label = remote_from_local(column->name);
		RemoteParam *value = encode_value(change->key[foreach_current_index(cell)], column->value_type);

		if (!value)
			return NULL;
		outputs = lappend(outputs, psprintf("%s, %s", remote_quote_text(label, strlen(label)), name));
		tests = lappend(tests, psprintf("%s = %s", name, param_as_literal(value)));
	}
	twin = remote_try_query_in(remote_transaction(table->session),
							   psprintf("SELECT JSON_OBJECT(%s) AS twin FROM %s WHERE %s LIMIT 1", join_sql(outputs, ", "),
										table->name, join_sql(tests, " AND ")));
	return twin && twin->rows != NIL ? remote_to_message(remote_result_value(twin, linitial(twin->rows), "twin")) : NULL;
}

/* The key in the target that is equal to the change's under its collation, or NULL */
static char *
twin_key(const Pair *pair, const Change *change, const Keys *key)
{
	if (pair->is_foreign[TARGET])
		return remote_twin(pair, change);
	return query_text(psprintf("SELECT %s FROM (SELECT %s FROM %s, %s WHERE %s) twin", key_json_sql(pair, "twin"),
							   key_values_sql(pair, TARGET), from_sql(pair, TARGET), keys_from_sql(pair),
							   key_clash_sql(pair, TARGET, "k")), key, false);
}

/* Set the row aside if the job's budget allows that, or else raise its error. */
void
reject_row(Run *run, Change *change, ErrorData *error)
{
	const Pair *pair = run->pair;
	Keys		keys = keys_of(pair, list_make1(change), ~0);
	char	   *key = query_text(psprintf("SELECT %s FROM %s", key_json_sql(pair, "k"), keys_from_sql(pair)), &keys, false);
	char	   *twin = error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION && change->difference == MISSING ?
		twin_key(pair, change, &keys) : NULL;

	if (twin)
	{
		error->message = psprintf("keys %s and %s of %s are equal in %s", twin, key, pair->names[SOURCE], pair->names[TARGET]);
		error->detail = NULL;
	}
	if (run->counters.rejected >= run->job->max_errors)
	{
		error->detail = psprintf("%s%sThe row's key is %s.", error->detail ? error->detail : "", error->detail ? "\n" : "", key);
		error->hint = twin ? "Give the target's key a collation that tells them apart." : error->hint ? error->hint :
			"To set such rows aside and go on, raise the argument \"max_errors\".";
		error->context = error->internalquery = NULL;
		ReThrowError(error);
	}

	run->counters.rejected++;
	run_job_sql(run->job->schema,
				psprintf("INSERT INTO %s.tidb_fdw_reject_store VALUES (" INT64_FORMAT ", %s, '%s', %s)"
						 " ON CONFLICT (job, key) DO UPDATE SET sqlstate = excluded.sqlstate, reason = excluded.reason",
						 pair->schema,
						 run->job->id, quote_literal_cstr(key), unpack_sql_state(error->sqlerrcode),
						 quote_literal_cstr(error->message)));
}

static uint64
run_on_rejects(const Run *run, const char *verb, const char *rest)
{
	return run_job_sql(run->job->schema, psprintf("%s FROM %s.tidb_fdw_reject_store WHERE job = " INT64_FORMAT " %s",
												  verb, run->pair->schema, run->job->id, rest));
}

/* Before a pass.  A full one meets every refused row again, and a micro-batch only some. */
void
review_rejects(Run *run)
{
	if (watermark_condition(run))
		run->has_rejects = run_on_rejects(run, "SELECT", "LIMIT 1") > 0;
	else
		run_on_rejects(run, "DELETE", "");
	run->counters.rejected = 0;
}

/* Those that are refused again come back. */
void
forget_rejects_among(const Run *run, List *changes)
{
	Keys		keys = keys_of(run->pair, changes, ~0);
	char	   *array = query_text(psprintf("SELECT array_agg(%s) FROM %s", key_json_sql(run->pair, "k"),
											keys_from_sql(run->pair)), &keys, false);

	run_on_rejects(run, "DELETE", psprintf("AND key = ANY (%s)", quote_literal_cstr(array)));
}

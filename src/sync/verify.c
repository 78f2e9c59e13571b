/*-------------------------------------------------------------------------
 *
 * verify.c
 *	  tidb_fdw_verify(): the keys whose rows differ.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#define RANGE_ROWS 50000

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_verify);

static void
return_keys(ReturnSetInfo *result, const char *sql, const Keys *keys, const char *problem)
{
	uint64		count = keys->count > 0 ? run_sql(sql, keys, true) : 0;
	Datum		values[] = {0, CStringGetTextDatum(problem)};
	bool		nulls[] = {false, false};

	for (uint64 row = 0; row < count; row++)
	{
		values[0] = SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1, &nulls[0]);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
}

/* Materialized, so that both hashes are computed here */
static char *
hashed_rows_sql(const Pair *pair, Side side)
{
	return psprintf("MATERIALIZED (SELECT %s, %s AS hash FROM %s, %s WHERE %s)", key_list_sql(pair, "k.k#"),
					hash_sql(pair, side), from_sql(pair, side), keys_from_sql(pair),
					key_match_sql(pair, side, "k"));
}

/* A key that the target has twice is extra. */
static void
return_changes(ReturnSetInfo *result, const Pair *pair, List *changes)
{
	const char *all = psprintf("SELECT %s FROM %s", key_json_sql(pair, "k"), keys_from_sql(pair));
	Keys		keys;
	ListCell   *cell;

	foreach(cell, changes)
		if (((Change *) lfirst(cell))->difference == DOUBLED)
			((Change *) lfirst(cell))->difference = EXTRA;

	keys = keys_of(pair, changes, MISSING);
	return_keys(result, all, &keys, "missing");
	keys = keys_of(pair, changes, EXTRA);
	return_keys(result, all, &keys, "extra");
	keys = keys_of(pair, changes, DIFFERENT);
	return_keys(result, psprintf("WITH s AS %s, t AS %s SELECT %s FROM s FULL JOIN t USING (%s) WHERE s.hash IS DISTINCT FROM t.hash",
								 hashed_rows_sql(pair, SOURCE), hashed_rows_sql(pair, TARGET), key_json_sql(pair, "s"),
								 key_list_sql(pair, "k#")), &keys, "different");
}

static void
verify_range(ReturnSetInfo *result, Changes *changes, const Range *range)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw range", ALLOCSET_DEFAULT_SIZES);
	MemoryContext batch_context = AllocSetContextCreate(context, "tidb_fdw changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	List	   *batch;

	find_changes(changes, range, true);
	MemoryContextSwitchTo(batch_context);
	while ((batch = next_changes(changes)) != NIL)
	{
		return_changes(result, changes->pair, batch);
		MemoryContextReset(batch_context);
	}
	forget_changes(changes);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}

/* Every query reads the calling statement's snapshot. */
Datum
tidb_fdw_verify(PG_FUNCTION_ARGS)
{
	Changes    *changes = palloc0(sizeof(Changes));
	ListCell   *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("source and target must not be null"));
	SPI_connect();
	changes->pair = make_pair(PG_GETARG_OID(0), PG_GETARG_OID(1),
							  PG_ARGISNULL(2) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(2)),
							  get_func_namespace(fcinfo->flinfo->fn_oid));
	PG_TRY();
	{
		foreach(cell, differing_ranges(changes->pair, RANGE_ROWS, true))
			verify_range((ReturnSetInfo *) fcinfo->resultinfo, changes, lfirst(cell));
	}
	PG_FINALLY();
	{
		forget_changes(changes);
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}

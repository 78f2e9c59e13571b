/*-------------------------------------------------------------------------
 *
 * changes.c
 *	  Finding the keys whose rows differ, from a hash for each key on each side.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#define CHANGES_PER_BATCH 10000

/* Each key of the side that meets the condition, with its rows' count and hash */
static char *
digest_sql(const Pair *pair, Side side, const char *condition)
{
	return psprintf("SELECT %s, count(*) AS n, %s AS sum FROM %s WHERE %s GROUP BY %s", key_values_sql(pair, side),
					sum_sql(pair, side), from_sql(pair, side), condition, key_list_sql(pair, "#"));
}

/* Store the key, a count "n" and a value "sum" from each row of the query.  Return their types. */
static TupleDesc
store_keys(const Pair *pair, Tuplestorestate *store, Oid last_type, const char *rest, bool read_only)
{
	int			nkeys = list_length(pair->key);
	TupleDesc	desc = CreateTemplateTupleDesc(nkeys + 2);
	MemoryContext context = CurrentMemoryContext;
	SPIExecuteOptions options = {.read_only = read_only,.dest = CreateTuplestoreDestReceiver()};
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	foreach(cell, pair->key)
	{
		Oid			type = ((Column *) lfirst(cell))->value_type;
		int			number = foreach_current_index(cell) + 1;

		appendStringInfo(&sql, "k%d::%s, ", number, format_type_with_typemod(type, -1));
		TupleDescInitEntry(desc, number, psprintf("k%d", number), type, -1, 0);
	}
	TupleDescInitEntry(desc, nkeys + 1, "n", INT8OID, -1, 0);
	TupleDescInitEntry(desc, nkeys + 2, "sum", last_type, -1, 0);
	appendStringInfoString(&sql, rest);

	SetTuplestoreDestReceiverParams(options.dest, store, context, true, NULL, NULL);
	SPI_freetuptable(SPI_tuptable);
	if (SPI_execute_extended(sql.data, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql.data);
	MemoryContextSwitchTo(context);
	return desc;
}

/* The store outlasts commits.  It has each side's count of rows for each key that differs. */
static void
store_differences(Changes *changes, const char *source, const char *target, bool read_only)
{
	const char *rest = psprintf("coalesce(s.n, 0), coalesce(t.n, 0) FROM (%s) s FULL JOIN (%s) t USING (%s)"
								" WHERE s.sum IS DISTINCT FROM t.sum OR s.n > 1 OR t.n > 1",
								source, target, key_list_sql(changes->pair, "k#"));

	changes->store = tuplestore_begin_heap(false, true, work_mem);
	changes->slot = MakeSingleTupleTableSlot(store_keys(changes->pair, changes->store, INT8OID, rest, read_only),
											 &TTSOpsMinimalTuple);
}

void
find_changes(Changes *changes, const Range *range, bool read_only)
{
	store_differences(changes, digest_sql(changes->pair, SOURCE, range->conditions[SOURCE]),
					  digest_sql(changes->pair, TARGET, range->conditions[TARGET]), read_only);
}

/*
 * The same for the source's rows that meet the condition.  They are stored first, since
 * the planner must know how few they are to choose how to look them up in the target.
 */
void
find_new_rows(Run *run, const char *condition)
{
	const Pair *pair = run->pair;
	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);
	TupleDesc	desc = store_keys(pair, store, NUMERICOID,
								  psprintf("n, sum FROM (%s) s", digest_sql(pair, SOURCE, condition)), false);
	EphemeralNamedRelation new_keys = name_rows(run, "new_keys", store, desc);
	const char *is_new = psprintf("EXISTS (SELECT FROM new_keys k WHERE %s)", key_match_sql(pair, TARGET, "k"));

	PG_TRY();
	{
		store_differences(&run->changes, "TABLE new_keys", digest_sql(pair, TARGET, is_new), false);
	}
	PG_FINALLY();
	{
		drop_rows(new_keys);
	}
	PG_END_TRY();
}

[[noreturn]] static void
raise_doubled_key(const Pair *pair, Change *change)
{
	Keys		key = keys_of(pair, list_make1(change), ~0);
	uint64		count = run_sql(psprintf("SELECT %s FROM %s, %s WHERE %s LIMIT 2", key_json_sql(pair, NULL),
										 from_sql(pair, SOURCE), keys_from_sql(pair), key_match_sql(pair, SOURCE, "k")),
								&key, true);

	ereport(ERROR,
			errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("two rows of %s have the same key in %s", pair->names[SOURCE], pair->names[TARGET]),
			count == 2 ? errdetail("Their keys are %s and %s.", result_text(0, 1), result_text(1, 1)) : 0);
}

/* The next batch of Changes, or NIL */
List *
next_changes(Changes *changes)
{
	TupleTableSlot *slot = changes->slot;
	int			nkeys = list_length(changes->pair->key);
	List	   *batch = NIL;

	while (list_length(batch) < CHANGES_PER_BATCH && tuplestore_gettupleslot(changes->store, true, false, slot))
	{
		Change	   *change = palloc(offsetof(Change, key) + nkeys * sizeof(Datum));
		int64		rows[NSIDES];

		slot_getallattrs(slot);
		rows[SOURCE] = DatumGetInt64(slot->tts_values[nkeys]);
		rows[TARGET] = DatumGetInt64(slot->tts_values[nkeys + 1]);
		for (int i = 0; i < nkeys; i++)
		{
			Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, i);

			if (slot->tts_isnull[i])
				raise_null_key(changes->pair, rows[SOURCE] > 0 ? SOURCE : TARGET);
			change->key[i] = datumCopy(slot->tts_values[i], attribute->attbyval, attribute->attlen);
		}
		change->difference = rows[SOURCE] == 0 ? EXTRA : rows[TARGET] == 0 ? MISSING :
			rows[TARGET] > 1 ? DOUBLED : DIFFERENT;
		if (rows[SOURCE] > 1)
			raise_doubled_key(changes->pair, change);
		batch = lappend(batch, change);
		ExecClearTuple(slot);
	}
	return batch;
}

void
forget_changes(Changes *changes)
{
	if (changes->store)
		tuplestore_end(changes->store);
	changes->store = NULL;
}

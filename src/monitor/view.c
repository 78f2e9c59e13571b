/*-------------------------------------------------------------------------
 *
 * view.c
 *	  The rows of tidb_fdw_progress.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

/* Estimates can be too low, and only finished work is at 100. */
#define MAX_UNFINISHED_PERCENT 99

/* The pid and the database, as in PostgreSQL's progress views */
#define PUBLIC_COLUMNS 2

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_get_progress);

/* Or -1 if there is no telling */
static double
percent_done(const Entry *entry)
{
	double		fraction;

	if (entry->is_finished)
		return 100;
	if (entry->ranges_total > 1)
		fraction = (double) entry->ranges_done / entry->ranges_total;
	else if (entry->expected_rows > 0)
		fraction = entry->rows / entry->expected_rows;
	else
		return -1;
	return Min(floor(1000 * fraction) / 10, MAX_UNFINISHED_PERCENT);
}

static void
put_entry(ReturnSetInfo *result, const Slot *slot, const Entry *entry)
{
	bool		may_see = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		has_privs_of_role(GetUserId(), slot->role);
	double		percent = percent_done(entry);
	NullableDatum columns[] = {
		{Int32GetDatum(slot->pid)},
		{ObjectIdGetDatum(slot->database)},
		{ObjectIdGetDatum(entry->relid), !OidIsValid(entry->relid)},
		{CStringGetTextDatum(entry->operation)},
		{TimestampTzGetDatum(entry->started_at)},
		{Int64GetDatum(entry->ranges_total), entry->ranges_total == 0},
		{Int64GetDatum(entry->ranges_done)},
		{Int64GetDatum(entry->rows)},
		{Int64GetDatum(entry->bytes)},
		{Float8GetDatum(percent), percent < 0},
		{Int64GetDatum(entry->retries)},
		{Int64GetDatum(entry->committed), entry->committed < 0},
		{Int32GetDatum(slot_rate(slot)), slot_rate(slot) == 0},
	};
	Datum		values[lengthof(columns)];
	bool		nulls[lengthof(columns)];

	for (size_t i = 0; i < lengthof(columns); i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull || (i >= PUBLIC_COLUMNS && !may_see);
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
tidb_fdw_get_progress(PG_FUNCTION_ARGS)
{
	Slot	   *slots = attach_slots();

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < MaxBackends; i++)
	{
		Slot		copy;

		SpinLockAcquire(&slots[i].mutex);
		copy = slots[i];
		SpinLockRelease(&slots[i].mutex);
		for (int place = 0; place < MAX_ENTRIES; place++)
			if (copy.entries[place].id != 0)
				put_entry((ReturnSetInfo *) fcinfo->resultinfo, &copy, &copy.entries[place]);
	}
	PG_RETURN_VOID();
}

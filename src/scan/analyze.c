/*-------------------------------------------------------------------------
 *
 * analyze.c
 *	  The sample of rows for ANALYZE.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* Enough more than is wanted that chance seldom leaves the sample short */
#define OVERSAMPLING 1.1

/* A guess, which only weighs this table against its inheritance siblings */
#define ROWS_PER_PAGE 50

static double
count_rows(const TidbTable *table, RemoteSnapshot *snapshot)
{
	RemoteResult *result =
		remote_query_using(table->session, snapshot, table->database,
						   psprintf("SELECT COUNT(*) AS n FROM %s", table_as_from_item(table)), true);

	return result->rows == NIL ? 0 :
		strtod(remote_result_value(result, linitial(result->rows), "n"), NULL);
}

/* Start a query for about that fraction of the rows. */
static RowDecoder *
start_sample(Relation relation, TidbTable *table, RemoteStream *stream, double fraction)
{
	Deparser	deparser = {table};
	DecodeTarget target = {
		RelationGetRelationName(relation), RelationGetDescr(relation),
		scan_attnums(relation, bms_make_singleton(0 - FirstLowInvalidHeapAttributeNumber)),
		table->null_zero_dates
	};
	ScanQuery  *scan = deparse_scan(&deparser, target.attnums, NIL,
									fraction < 1 ? psprintf("RAND() < %e", fraction) : NULL);
	RemoteQuery query = scan_query_for_range(scan, table, SPLIT_NONE, "");

	query.reusable = false;
	if (!remote_stream_start(stream, &query, false))
		remote_stream_raise(stream);
	return decoder_create(&target, remote_stream_fields(stream), query.ncolumns);
}

static int
acquire_sample_rows(Relation relation, int elevel, HeapTuple *rows, int targrows,
					double *totalrows, double *totaldeadrows)
{
	TupleDesc	desc = RelationGetDescr(relation);
	TidbTable  *table = tidb_table(RelationGetRelid(relation), relation->rd_rel->relowner);
	RemoteStream *stream = remote_stream_open(table->session, GetActiveSnapshot());
	MemoryContext row_context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw sample row",
													  ALLOCSET_DEFAULT_SIZES);
	Datum	   *values = palloc0(desc->natts * sizeof(Datum));
	bool	   *nulls = memset(palloc(desc->natts), true, desc->natts);
	Monitor    *monitor = monitor_create("analyze", DIRECTION_READ, table->relid, targrows);
	RowDecoder *decoder;
	RemoteRow	row;
	uint64		seen = 0;

	monitor_start(monitor);
	*totaldeadrows = 0;
	*totalrows = count_rows(table, remote_stream_snapshot(stream));
	decoder = start_sample(relation, table, stream, OVERSAMPLING * targrows / Max(*totalrows, 1));

	/* Reservoir sampling cuts what comes back down to size. */
	for (; remote_stream_next(stream, &row); seen++)
	{
		bool		is_full = seen >= (uint64) targrows;
		uint64		place = is_full ? pg_prng_uint64_range(&pg_global_prng_state, 0, seen) : seen;
		MemoryContext old;

		CHECK_FOR_INTERRUPTS();
		monitor_count_row(monitor, row.end - row.data);
		if (place >= (uint64) targrows)
			continue;
		old = MemoryContextSwitchTo(row_context);
		decode_row(decoder, &row, values, nulls);
		MemoryContextSwitchTo(old);

		if (is_full)
			heap_freetuple(rows[place]);
		rows[place] = heap_form_tuple(desc, values, nulls);
		MemoryContextReset(row_context);
	}
	monitor_finish(monitor);
	remote_stream_close(stream);
	MemoryContextDelete(row_context);

	seen = Min(seen, (uint64) targrows);
	ereport(elevel,
			errmsg("\"%s\": remote table has %.0f rows, %d rows in sample",
				   RelationGetRelationName(relation), *totalrows, (int) seen));
	return seen;
}

bool
tidbAnalyzeForeignTable(Relation relation, AcquireSampleRowsFunc *func, BlockNumber *totalpages)
{
	TidbTable  *table = tidb_table(RelationGetRelid(relation), relation->rd_rel->relowner);

	describe_table_at(table, NULL);
	*totalpages = Min(estimate_table_rows(table, false) / ROWS_PER_PAGE + 1, PG_INT32_MAX);
	*func = acquire_sample_rows;
	return true;
}

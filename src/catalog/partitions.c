/*-------------------------------------------------------------------------
 *
 * partitions.c
 *	  Ranges made of the partitions of a TiDB table.
 *
 * Unless the table is partitioned by ranges of its key, TiDB would look into every partition
 * for each range of that key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* With fewer, ranges of the key share the work better, and cost little more. */
#define MIN_PARTITIONS 8

/* Names ignore case, but the catalog's collation might ignore accents too. */
static char *
name_test(const char *column, const char *name)
{
	char	   *literal = remote_quote_text(name, strlen(name));

	return psprintf("%s = %s AND HEX(LOWER(%s)) = HEX(LOWER(%s))", column, literal, column, literal);
}

/* The quoted names of the partitions, or NIL if one is too large a part of the table for that many processes */
static List *
even_partitions(const TidbTable *table, RemoteSnapshot *snapshot, int processes)
{
	RemoteResult *listing =
		remote_try_query(table->session, snapshot,
						 psprintf("SELECT partition_name, table_rows FROM information_schema.partitions WHERE %s AND %s"
								  " ORDER BY partition_ordinal_position",
								  name_test("table_schema", table->bare_schema), name_test("table_name", table->bare_name)));
	List	   *names = NIL;
	double		largest = 0;
	double		total = 0;
	ListCell   *cell;

	foreach(cell, listing ? listing->rows : NIL)
	{
		char	   *name = remote_result_value(listing, lfirst(cell), "partition_name");
		double		rows = strtod(remote_result_value(listing, lfirst(cell), "table_rows"), NULL);

		if (name[0] == '\0')
			return NIL;
		names = lappend(names, remote_quote_name(name));
		largest = Max(largest, rows);
		total += rows;
	}
	return largest * processes <= total ? names : NIL;
}

/*
 * Up to that many PARTITION clauses, or NIL.  Only a snapshot keeps the partitions as
 * they are listed.  Neighbours, which a filter tends to keep together, go to different ranges.
 */
List *
ranges_from_partitions(const TidbTable *table, RemoteSnapshot *snapshot, int processes, int wanted)
{
	List	   *names = remote_uses_timestamps(table->session) ? even_partitions(table, snapshot, processes) : NIL;
	List	   *ranges = NIL;

	if (list_length(names) < MIN_PARTITIONS)
		return NIL;
	for (int first = 0; first < Min(wanted, list_length(names)); first++)
	{
		List	   *members = NIL;

		for (int i = first; i < list_length(names); i += wanted)
			members = lappend(members, list_nth(names, i));
		ranges = lappend(ranges, psprintf("PARTITION (%s)", join_sql(members, ", ")));
	}
	return ranges;
}

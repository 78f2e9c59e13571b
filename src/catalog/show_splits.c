/*-------------------------------------------------------------------------
 *
 * show_splits.c
 *	  Ranges from SHOW TABLE ... SPLITS, which only a prototype of TiDB has.
 *
 * Its bounds are storage keys in hex: a table or partition id, a mark for row
 * data, and then the row's key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

#define TABLE_ID_DIGITS 18
#define ROWS_START "5f72"
#define ROWS_END "5f73"

static bool
is_row_key(const char *key)
{
	return strlen(key) > TABLE_ID_DIGITS && strlen(key) % 2 == 0 &&
		key[strspn(key, "0123456789abcdef")] == '\0';
}

/*
 * Return a TABLESPLIT clause for each split, or NIL.
 *
 * Only the inner starts are used.  The listed ends can stop short of the last
 * row, so each range is made to end where the next begins, and the outer ones
 * to reach the edges of their table or partition.
 */
List *
ranges_from_show_splits(const TidbTable *table, RemoteSnapshot *snapshot)
{
	RemoteDialect *dialect = remote_dialect(table->session);
	RemoteResult *splits;
	List	   *ranges = NIL;
	char	   *from = NULL;
	ListCell   *cell;

	if (!dialect->is_tidb || dialect->lacks_show_splits)
		return NIL;
	splits = remote_try_query(table->session, snapshot,
							  psprintf("SHOW TABLE %s SPLITS", table->name));
	if (!splits)
	{
		dialect->lacks_show_splits = true;
		return NIL;
	}

	foreach(cell, splits->rows)
	{
		ListCell   *next_cell = lnext(splits->rows, cell);
		char	   *start = remote_result_value(splits, lfirst(cell), "START");
		char	   *next = next_cell ?
			remote_result_value(splits, lfirst(next_cell), "START") : "";
		bool		is_last = strncmp(start, next, TABLE_ID_DIGITS) != 0;

		if (!is_row_key(start) || (!is_last && strcmp(start, next) >= 0))
			return NIL;
		if (!from)
			from = psprintf("%.*s" ROWS_START, TABLE_ID_DIGITS, start);
		ranges = lappend(ranges,
						 psprintf("TABLESPLIT('%s', '%s')", from,
								  is_last ? psprintf("%.*s" ROWS_END, TABLE_ID_DIGITS, start) : next));
		from = is_last ? NULL : next;
	}
	return ranges;
}

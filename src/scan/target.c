/*-------------------------------------------------------------------------
 *
 * target.c
 *	  The keys of the rows that a scan finds for an UPDATE or DELETE.
 *
 * A remote key may be of any length, and need not be among the foreign table's
 * columns.  So keys are written one after another, to a file if there are many,
 * and a row's ctid is its key's position.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "private.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#define MAX_BYTES_IN_MEMORY (1024 * 1024)

/* Offsets in a ctid start at 1. */
#define POSITIONS_PER_BLOCK 2048

struct RowKeys
{
	BufFile    *file;			/* the older keys */
	uint64		file_size;
	StringInfoData recent;
	StringInfoData found;
};

typedef struct ScanSearch
{
	Index		varno;
	ForeignScanState *found;
} ScanSearch;

static bool
find_scan(PlanState *state, void *arg)
{
	ScanSearch *search = arg;

	if (IsA(state, ForeignScanState) && ((Scan *) state->plan)->scanrelid == search->varno)
	{
		search->found = (ForeignScanState *) state;
		return true;
	}
	return planstate_tree_walker(state, find_scan, arg);
}

/* Return the scan of that relation, or NULL if the planner has found it empty. */
ForeignScanState *
attach_scan_target(PlanState *plan, Index varno, ScanTarget *target)
{
	ScanSearch	search = {varno};
	TidbScan   *scan;

	if (!find_scan(plan, &search))
		return NULL;

	target->keys = palloc0(sizeof(RowKeys));
	initStringInfo(&target->keys->recent);
	initStringInfo(&target->keys->found);
	scan = search.found->fdw_state;
	scan->target = target;
	if (scan->stream)
		remote_stream_expect_locks(scan->stream, true);
	return search.found;
}

static void
seek_file(RowKeys *keys, uint64 position)
{
	if (BufFileSeekBlock(keys->file, position / BLCKSZ) != 0 ||
		BufFileSeek(keys->file, 0, position % BLCKSZ, SEEK_CUR) != 0)
		elog(ERROR, "could not seek in the file of row keys");
}

static void
move_to_file(RowKeys *keys)
{
	if (!keys->file)
	{
		MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(keys));

		keys->file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(old);
	}
	seek_file(keys, keys->file_size);
	BufFileWrite(keys->file, keys->recent.data, keys->recent.len);
	keys->file_size += keys->recent.len;
	resetStringInfo(&keys->recent);
}

ItemPointerData
remember_row_key(TidbScan *scan, const RemoteRow *row)
{
	RowKeys    *keys = scan->target->keys;
	ItemPointerData ctid;
	uint64		position;

	if (keys->recent.len > MAX_BYTES_IN_MEMORY)
		move_to_file(keys);
	position = keys->file_size + keys->recent.len;
	decode_rest_as_fields(scan->decoder, row, list_length(scan->target->key_outputs),
						  &keys->recent);
	appendStringInfoChar(&keys->recent, '\0');

	ItemPointerSet(&ctid, position / POSITIONS_PER_BLOCK, position % POSITIONS_PER_BLOCK + 1);
	return ctid;
}

/* The row's key as fields that end in tabs, valid until the scan's next row */
const char *
target_row_key(ScanTarget *target, ItemPointer ctid)
{
	RowKeys    *keys = target->keys;
	uint64		position = (uint64) ItemPointerGetBlockNumber(ctid) * POSITIONS_PER_BLOCK +
		ItemPointerGetOffsetNumber(ctid) - 1;
	char		piece[64];
	size_t		length;

	if (position >= keys->file_size)
		return keys->recent.data + (position - keys->file_size);

	seek_file(keys, position);
	resetStringInfo(&keys->found);
	do
	{
		length = BufFileRead(keys->file, piece, sizeof(piece));
		appendBinaryStringInfo(&keys->found, piece, length);
	} while (length > 0 && !memchr(piece, '\0', length));
	return keys->found.data;
}

void
forget_row_keys(ScanTarget *target)
{
	if (target->keys->file)
		BufFileClose(target->keys->file);
}

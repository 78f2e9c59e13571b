/*-------------------------------------------------------------------------
 *
 * streams.c
 *	  Reading several ranges at once in one process.
 *
 * The scan's own stream reads the first range, which settles the query.  Helpers then take
 * further ranges as far as they get connections, and rows come from whichever has some.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/memutils.h"
#include "utils/rel.h"

struct Streams
{
	int			count;
	RemoteStream *all[MAX_STREAMS]; /* the scan's own, then helpers or NULLs */
	RemoteStream *busy[MAX_STREAMS];	/* those that have a range */
	bool		is_checked[MAX_STREAMS];	/* has that range's header been? */
	int			nbusy;
	int			current;
};

static void
give_out_ranges(TidbScan *scan)
{
	Streams    *streams = scan->streams;

	for (int i = 0; i < streams->count && ranges_remain(scan); i++)
	{
		const char *range;
		RemoteQuery query;

		if (streams->busy[i])
			continue;
		if (!streams->all[i])
			streams->all[i] = remote_stream_open_helper(scan->stream);
		if (!remote_stream_reserve(streams->all[i], streams->count) || (range = claim_range(scan)) == NULL)
			break;

		query = range_query(scan, range);
		remote_stream_send(streams->all[i], &query, false);
		streams->busy[i] = streams->all[i];
		streams->is_checked[i] = false;
		streams->nbusy++;
		scan->counters.ranges++;
	}
	scan->most_streams = Max(scan->most_streams, streams->nbusy);
}

/* Call once the scan's own stream has begun a range. */
void
streams_begin(TidbScan *scan, int count)
{
	Streams    *streams = scan->streams;

	if (!streams)
		streams = scan->streams = MemoryContextAllocZero(scan->node->ss.ps.state->es_query_cxt, sizeof(Streams));
	streams->count = count;
	streams->all[0] = streams->busy[0] = scan->stream;
	streams->is_checked[0] = true;
	streams->nbusy = 1;
	streams->current = 0;
	scan->is_streaming = true;
	give_out_ranges(scan);
}

/* Only where there is no snapshot can ranges differ. */
static void
check_header(TidbScan *scan, RemoteStream *stream)
{
	const RemoteField *fields;

	if (!remote_stream_await(stream))
		remote_stream_raise(stream);
	fields = remote_stream_fields(stream);
	if (misdescribed_column(scan->query, fields) || !decoder_fits(scan->decoder, fields, remote_stream_width(stream)))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the remote table of \"%s\" was altered while it was being read",
					   RelationGetRelationName(scan->node->ss.ss_currentRelation)),
				errhint("Run the statement again."));
}

static void
end_range(TidbScan *scan, int position)
{
	Streams    *streams = scan->streams;

	scan->counters.retries += remote_stream_take_retries(streams->busy[position]);
	streams->busy[position] = NULL;
	streams->nbusy--;
	monitor_count_range(scan->monitor);
	give_out_ranges(scan);
}

/* Return false once all ranges have been read. */
bool
streams_next(TidbScan *scan, RemoteRow *row)
{
	Streams    *streams = scan->streams;
	int			i = streams->current;
	bool		may_stay = streams->nbusy == 1 || remote_stream_is_ready(streams->busy[i]);

	for (; streams->nbusy > 0; may_stay = false)
	{
		if (!may_stay)
			i = streams->current = remote_streams_wait(streams->busy, streams->count, i + 1);
		if (unlikely(!streams->is_checked[i]))
		{
			check_header(scan, streams->busy[i]);
			streams->is_checked[i] = true;
		}
		else if (remote_stream_next(streams->busy[i], row))
			return true;
		else
			end_range(scan, i);
	}
	scan->is_streaming = false;
	return false;
}

void
streams_stop(TidbScan *scan)
{
	Streams    *streams = scan->streams;

	for (int i = 0; streams && i < streams->count; i++)
	{
		if (streams->busy[i])
			remote_stream_stop(streams->busy[i]);
		streams->busy[i] = NULL;
	}
	scan->is_streaming = false;
}

void
streams_end(TidbScan *scan)
{
	for (int i = 1; scan->streams && i < MAX_STREAMS; i++)
		if (scan->streams->all[i])
			remote_stream_close(scan->streams->all[i]);
}

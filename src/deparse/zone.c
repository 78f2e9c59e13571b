/*-------------------------------------------------------------------------
 *
 * zone.c
 *	  Local times and instants, under the rules of a time zone.
 *
 * TiDB's own zone data may be of another age than PostgreSQL's, and it settles
 * skipped and repeated times otherwise.  So the SQL carries PostgreSQL's list of the
 * zone's changes, and searches it with INTERVAL().
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "private.h"
#include "utils/datetime.h"

/* The years 1900 to 2099, in seconds from 1970.  A time outside them trips. */
#define FIRST_SECOND INT64CONST(-2208988800)
#define END_SECOND INT64CONST(4102444800)

/* What TO_SECONDS gives for the start of 1970 */
#define EPOCH_TO_SECONDS INT64CONST(62167219200)

/* Any real offset can be multiplied by the one in 64 bits, but not the other. */
#define OFFSET_FACTOR "100000000000000"
#define NO_OFFSET 999999

#define MAX_DISTINCT_OFFSETS 26

typedef struct Periods
{
	StringInfoData starts;
	StringInfoData letters;		/* for each, its offset's place from A on */
	List	   *offsets;
} Periods;

static void
add_offset(Periods *periods, int offset)
{
	int			place = 0;

	periods->offsets = list_append_unique_int(periods->offsets, offset);
	while (list_nth_int(periods->offsets, place) != offset)
		place++;
	appendStringInfoChar(&periods->letters, 'A' + place);
}

static void
add_period(Periods *periods, pg_time_t start, int offset)
{
	appendStringInfo(&periods->starts, ", " INT64_FORMAT, start + EPOCH_TO_SECONDS);
	add_offset(periods, offset);
}

/*
 * PostgreSQL reads a skipped local time with the earlier offset, and a repeated
 * one with the later: both put the change at its new local time.
 */
static bool
read_periods(Periods *periods, pg_tz *zone, bool in_local_time)
{
	pg_time_t	time = FIRST_SECOND;

	for (;;)
	{
		pg_time_t	change;
		long		offset;
		long		next_offset;
		int			is_dst;
		int			found = pg_next_dst_boundary(&time, &offset, &is_dst, &change, &next_offset, &is_dst, zone);

		if (found < 0)
			return false;
		add_period(periods, time + (in_local_time ? offset : 0), offset);
		if (found == 0 || change >= END_SECOND - SECS_PER_DAY)
			break;
		time = change;
	}
	add_period(periods, END_SECOND, NO_OFFSET);
	return list_length(periods->offsets) <= MAX_DISTINCT_OFFSETS;
}

/* The zone's offset in seconds at that instant or local time, or NULL */
const char *
zone_offset_sql(Deparser *deparser, const Term *time, pg_tz *zone)
{
	Periods		periods = {};
	List	   *offsets = NIL;
	long		fixed;
	ListCell   *cell;

	if (pg_get_timezone_offset(zone, &fixed))
		return psprintf("%ld", fixed);

	/* INTERVAL() gives -1 for NULL, and 0 before the first period. */
	initStringInfo(&periods.starts);
	initStringInfo(&periods.letters);
	add_offset(&periods, 0);
	add_offset(&periods, NO_OFFSET);
	if (deparser->tripwires != TRIP_FREELY || !read_periods(&periods, zone, time->type != TIMESTAMPTZOID))
		return NULL;

	deparser->may_fail = true;
	foreach(cell, periods.offsets)
		offsets = lappend(offsets, psprintf("%d", lfirst_int(cell)));
	return psprintf("(CAST(ELT(ASCII(SUBSTRING(_binary'%s', INTERVAL(TO_SECONDS(%s)%s) + 2, 1)) - 64, %s) AS SIGNED)"
					" * " OFFSET_FACTOR " DIV " OFFSET_FACTOR ")",
					periods.letters.data, typed_sql(time), periods.starts.data, join_sql(offsets, ", "));
}

static Term *
shifted(Deparser *deparser, Term *time, pg_tz *zone, const char *function, Oid type)
{
	const char *offset = writes_for_tidb(deparser) ? zone_offset_sql(deparser, time, zone) : NULL;
	const char *sql = typed_sql(time);

	if (!offset)
		return NULL;
	if (strcmp(offset, "0") == 0)
		return datetime_term(type, sql, time->scale);

	/* A sum outside TiDB's calendar would be NULL. */
	if (offset[0] != '(')
		time = guarded(deparser, time, psprintf("%s NOT BETWEEN '0001-01-03' AND '9999-12-29'", sql));
	return time ? datetime_term(type, psprintf("%s(%s, INTERVAL %s SECOND)", function, typed_sql(time), offset),
								time->scale) : NULL;
}

/* A term with no time zone is local already.  Either way the result is computable. */
Term *
local_time(Deparser *deparser, Term *time, pg_tz *zone)
{
	time = computable(deparser, time);
	return time && time->type == TIMESTAMPTZOID ? shifted(deparser, time, zone, "DATE_ADD", TIMESTAMPOID) : time;
}

Term *
instant_of(Deparser *deparser, Term *local, pg_tz *zone)
{
	local = computable(deparser, local);
	return local ? shifted(deparser, local, zone, "DATE_SUB", TIMESTAMPTZOID) : NULL;
}

/* An abbreviation would be looked up first, but only UTC is one of these. */
pg_tz *
named_zone(const Term *name)
{
	const char *text = known_text(name);

	return text && (strchr(text, '/') || pg_strcasecmp(text, "UTC") == 0) ? pg_tzset(text) : NULL;
}

Term *
write_at_time_zone(Deparser *deparser, const Call *call)
{
	pg_tz	   *zone = named_zone(call->args[0]);

	if (!zone)
		return NULL;
	return call->result_type == TIMESTAMPOID ? local_time(deparser, call->args[1], zone) :
		instant_of(deparser, call->args[1], zone);
}

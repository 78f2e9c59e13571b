/*-------------------------------------------------------------------------
 *
 * datetime.c
 *	  Comparisons of dates and timestamps.
 *
 * Connections use UTC, so a timestamptz is compared as it is.  Where only one side
 * has a time zone, the operand is moved to the other's terms by TimeZone.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "private.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

/* Farther than any zone is from UTC, and nearer than two of its changes */
#define ZONE_WINDOW_SECS (2 * SECS_PER_DAY)

Term *
datetime_term(Oid type, const char *sql, int scale)
{
	Term	   *term = make_term(KIND_DATETIME, type, sql);

	term->scale = scale;
	return term;
}

/* For an equality, MariaDB would look up the value as cut to the column's precision. */
static Term *
compare_as_is(const Deparser *deparser, const Operation *operation)
{
	Term	   *equal;

	if (writes_for_tidb(deparser) || !operation->right->param ||
		(strcmp(operation->op, "=") != 0 && strcmp(operation->op, "<=>") != 0))
		return write_plain_comparison(operation);

	equal = make_condition("%s BETWEEN %s AND %s", operation->left->sql,
						   operation->right->sql, operation->right->sql);
	return operation->op[0] == '=' ? equal : make_condition("%s IS TRUE", equal->sql);
}

static Term *
compare_with(Deparser *deparser, Operation operation, const char *op, Timestamp value)
{
	operation.op = op;
	operation.right = value_term(deparser, TIMESTAMPOID, TimestampGetDatum(value));
	return operation.right ? compare_as_is(deparser, &operation) : NULL;
}

/*
 * Compare local times with an instant.  Around a change of the zone's offset
 * they are not in the order of their instants, so each side of the change gets
 * its own test.  PostgreSQL reads a skipped time with the earlier offset, and a
 * repeated one with the later: both put the change at its new local time.
 */
static Term *
compare_with_instant(Deparser *deparser, const Operation *operation, TimestampTz instant)
{
	pg_time_t	from = timestamptz_to_time_t(instant) - ZONE_WINDOW_SECS;
	pg_time_t	change;
	long		old_offset;
	long		new_offset;
	int			is_dst;
	int			found = pg_next_dst_boundary(&from, &old_offset, &is_dst, &change,
											 &new_offset, &is_dst, session_timezone);
	Timestamp	local_change;
	Term	   *parts[4];

	if (found < 0)
		return NULL;
	parts[0] = compare_with(deparser, *operation, operation->op,
							instant + old_offset * USECS_PER_SEC);
	if (found == 0 || change - from > 2 * ZONE_WINDOW_SECS)
		return parts[0];

	local_change = time_t_to_timestamptz(change + new_offset);
	parts[1] = compare_with(deparser, *operation, "<", local_change);
	parts[2] = compare_with(deparser, *operation, operation->op,
							instant + new_offset * USECS_PER_SEC);
	parts[3] = compare_with(deparser, *operation, ">=", local_change);
	if (!parts[0] || !parts[1] || !parts[2] || !parts[3])
		return NULL;
	return make_condition("%s AND %s OR %s AND %s",
						  parts[0]->sql, parts[1]->sql, parts[2]->sql, parts[3]->sql);
}

static Term *
compare_instants(Deparser *deparser, Operation operation)
{
	Term	  **local = operation.left->type == TIMESTAMPTZOID ? &operation.right : &operation.left;

	*local = instant_of(deparser, *local, session_timezone);
	return *local ? compare_as_is(deparser, &operation) : NULL;
}

Term *
write_datetime_comparison(Deparser *deparser, const Operation *operation)
{
	const Term *right = operation->right;
	Datum		value;

	if ((operation->left->type == TIMESTAMPTZOID) == (right->type == TIMESTAMPTZOID))
		return compare_as_is(deparser, operation);
	if (!right->is_operand || strcmp(operation->op, "<=>") == 0)
		return compare_instants(deparser, *operation);
	if (!right->value)
		return write_plain_comparison(operation);

	value = right->value->constvalue;
	if (right->type == TIMESTAMPTZOID)
		return compare_with_instant(deparser, operation, DatumGetTimestampTz(value));
	value = DirectFunctionCall1(right->type == DATEOID ? date_timestamptz : timestamp_timestamptz,
								value);
	return compare_with(deparser, *operation, operation->op, DatumGetTimestampTz(value));
}

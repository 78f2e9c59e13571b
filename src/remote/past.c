/*-------------------------------------------------------------------------
 *
 * past.c
 *	  The setting tidb_fdw.as_of, and the timestamp that it stands for.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/plancache.h"
#include "utils/timestamp.h"

/* A TSO is milliseconds since 1970, followed by a counter of this many bits. */
#define TSO_COUNTER_BITS 18
#define MAX_TSO_MS (PG_INT64_MAX >> TSO_COUNTER_BITS)

/* A number no longer than 20240131235959 is meant as a time. */
#define MAX_TIME_DIGITS 14

#define SPACES " \t\r\n"

static char *as_of_setting;
static bool is_defined;

static bool
is_blank(const char *text)
{
	return text[strspn(text, SPACES)] == '\0';
}

static void
name_setting(void *value)
{
	errcontext("setting tidb_fdw.as_of to \"%s\"", (char *) value);
}

static bool
is_relative(const char *text)
{
	Size		length = strlen(text);

	while (length > 0 && strchr(SPACES, text[length - 1]))
		length--;
	return (text[0] == '-' && !isalpha((unsigned char) text[1])) ||
		(length > 3 && pg_strncasecmp(text + length - 3, "ago", 3) == 0);
}

/* Relative times count from the transaction's start, so that they hold still. */
static TimestampTz
parse_time(const char *text)
{
	Datum		value = DirectFunctionCall3(is_relative(text) ? interval_in : timestamptz_in,
											CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
											Int32GetDatum(-1));

	if (is_relative(text))
		value = DirectFunctionCall2(timestamptz_pl_interval,
									TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()), value);
	return DatumGetTimestampTz(value);
}

static uint64
parse_as_of(const char *value)
{
	ErrorContextCallback context = {error_context_stack, name_setting, unconstify(char *, value)};
	const char *text = value + strspn(value, SPACES);
	Size		digits = strspn(text, "0123456789");
	int64		tso;

	error_context_stack = &context;
	if (digits > MAX_TIME_DIGITS && is_blank(text + digits))
		tso = DatumGetInt64(DirectFunctionCall1(int8in, CStringGetDatum(text)));
	else
	{
		int64		ms = parse_time(text) / 1000 +
			(int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000;

		tso = ms > 0 && ms <= MAX_TSO_MS ? ms << TSO_COUNTER_BITS : 0;
	}
	if (tso == 0)
		ereport(ERROR,
				errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("\"%s\" is outside the range of TiDB's timestamps", value));
	error_context_stack = context.previous;
	return tso;
}

/*
 * Only SET is refused here.  A bad value from elsewhere, or from before the library
 * was loaded, would be dropped with a warning, and the present read in silence.
 * It is kept, to be an error at each use.
 */
static bool
check_as_of(char **value, void **extra, GucSource source)
{
	if (is_defined && source >= PGC_S_TEST && !InitializingParallelWorker && !is_blank(*value))
		(void) parse_as_of(*value);
	return true;
}

/* What a plan pushes depends on the time that it reads. */
static void
assign_as_of(const char *value, void *extra)
{
	if (is_defined && strcmp(value, as_of_setting) != 0)
		ResetPlanCache();
}

void
past_init(void)
{
	DefineCustomStringVariable("tidb_fdw.as_of",
							   "Reads foreign tables as they were at this time.",
							   "A timestamp, an interval such as \"5 minutes ago\", or a TSO. Empty reads the present.",
							   &as_of_setting, "", PGC_USERSET, 0, check_as_of, assign_as_of, NULL);
	is_defined = true;
}

bool
remote_reads_the_past(void)
{
	return !is_blank(as_of_setting);
}

/* The TSO to read at, or 0 for the present */
uint64
past_timestamp(void)
{
	return remote_reads_the_past() ? parse_as_of(as_of_setting) : 0;
}

/* Call before doing what has no meaning in the past. */
void
remote_require_present(const char *action)
{
	if (remote_reads_the_past())
		raise_not_in_the_past(action);
}

void
raise_not_in_the_past(const char *action)
{
	ereport(ERROR,
			errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			errmsg("cannot %s while tidb_fdw.as_of is set", action),
			errhint("Reset it first. To restore old rows, use INSERT ... SELECT."));
}

/* Explain why the server would not go back to the timestamp. */
void
raise_past_refused(const RemoteSession *session, const RemoteError *error)
{
	ErrorContextCallback context = {error_context_stack, name_setting, as_of_setting};

	if (error_is_disconnect(error))
		remote_raise(session, error, NULL);

	error_context_stack = &context;
	if (strstr(error->message, "future"))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("tidb_fdw.as_of is in the future on server \"%s\"", session->options.server_name),
				errhint("A time with no zone is taken in the session's TimeZone."));
	remote_raise(session, error,
				 "TiDB keeps old rows for tidb_gc_life_time, from its first garbage collection on. A standalone TiDB runs none, and needs a row tikv_gc_safe_point in mysql.tidb.");
}

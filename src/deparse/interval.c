/*-------------------------------------------------------------------------
 *
 * interval.c
 *	  Arithmetic on dates and timestamps.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "private.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

/* TiDB makes NULL of a sum outside its calendar.  Three such steps stay inside. */
#define SAFE_DATES "'1000-01-01' AND '9000-01-01'"
#define MAX_STEP_YEARS INT64CONST(290)

typedef struct Step
{
	const char *unit;
	int64		count;
	int64		per_year;
} Step;

/* An interval that is an operand, or such a one times an integer */
static bool
read_interval(Deparser *deparser, Expr *expr, Interval *interval, const Term **factor)
{
	OpExpr	   *product = (OpExpr *) expr;
	Const	   *value;

	if (IsA(expr, OpExpr) && !is_operand(expr, deparser->varno) && factor &&
		(product->opfuncid == F_INTERVAL_MUL || product->opfuncid == F_MUL_D_INTERVAL))
	{
		bool		is_first = product->opfuncid == F_INTERVAL_MUL;
		Term	   *number = write_expr(deparser, list_nth(product->args, is_first), false);

		*factor = number ? number->integer : NULL;
		return *factor && read_interval(deparser, list_nth(product->args, !is_first), interval, NULL);
	}
	if (!is_operand(expr, deparser->varno))
		return false;

	value = operand_value(deparser, expr);
	if (value && value->constisnull)
		return false;
	*interval = value ? *DatumGetIntervalP(value->constvalue) : (Interval) {USECS_PER_SEC};
	return true;
}

static Term *
in_safe_range(Deparser *deparser, const Term *time)
{
	return guarded(deparser, time, psprintf("%s NOT BETWEEN " SAFE_DATES, typed_sql(time)));
}

static Term *
add_step(Deparser *deparser, const Term *time, const char *function, Step step, const Term *factor)
{
	int64		most = MAX_STEP_YEARS * step.per_year;
	const char *count = psprintf(INT64_FORMAT, step.count);

	if (step.count < -most || step.count > most)
		return NULL;
	if (factor)
	{
		most /= step.count < 0 ? -step.count : step.count;
		factor = guarded(deparser, factor, psprintf("%s NOT BETWEEN -" INT64_FORMAT " AND " INT64_FORMAT,
													typed_sql(factor), most, most));
		if (!factor)
			return NULL;
		count = psprintf("(CAST(%s AS SIGNED) * %s)", factor->sql, count);
	}
	return datetime_term(time->type, psprintf("%s(%s, INTERVAL %s %s)", function, typed_sql(time), count, step.unit),
						 step.unit[1] == 'I' ? MAX_TIME_SCALE : time->scale);
}

/* PostgreSQL skips a step of zero, and so keeps the first instant of a repeated local time. */
static Term *
add_local_step(Deparser *deparser, const Term *instant, const char *function, Step step, const Term *factor)
{
	Term	   *time = local_time(deparser, term_with_sql(instant, typed_sql(instant)), session_timezone);

	if (time)
		time = add_step(deparser, time, function, step, factor);
	if (time)
		time = instant_of(deparser, time, session_timezone);
	if (time && factor)
		time->sql = psprintf("IF(%s = 0, %s, %s)", typed_sql(factor), typed_sql(instant), time->sql);
	return time;
}

static Step
day_step(int64 days)
{
	return (Step) {"DAY", days, (int64) DAYS_PER_YEAR};
}

static Step
time_step(int64 usecs)
{
	return usecs % USECS_PER_SEC == 0 ? (Step) {"SECOND", usecs / USECS_PER_SEC, SECS_PER_YEAR} :
	(Step) {"MICROSECOND", usecs, SECS_PER_YEAR * USECS_PER_SEC};
}

/* Months and then days go by the calendar of the time zone, and the rest by the clock. */
Term *
write_interval_sum(Deparser *deparser, const Call *call)
{
	bool		has_zone = call->args[0]->type == TIMESTAMPTZOID;
	const Term *factor = NULL;
	Interval	interval;
	Term	   *time;
	Step		steps[3];

	if (!read_interval(deparser, lsecond(call->exprs), &interval, &factor) ||
		(factor && interval.month == 0 && interval.day == 0 && interval.time == 0))
		return NULL;
	steps[0] = (Step) {"MONTH", interval.month, MONTHS_PER_YEAR};
	steps[1] = day_step(interval.day);
	steps[2] = time_step(interval.time);

	time = in_safe_range(deparser, call->args[0]);
	for (size_t i = 0; time && i < lengthof(steps); i++)
		if (steps[i].count != 0)
			time = (has_zone && i < 2 ? add_local_step : add_step) (deparser, time, call->sql, steps[i], factor);
	if (time)
		time->type = call->result_type;
	return time;
}

/* A date and a number of days */
Term *
write_day_sum(Deparser *deparser, const Call *call)
{
	Term	   *date = in_safe_range(deparser, call->args[0]);
	const Term *days = call->args[1];

	if (!date)
		return NULL;
	return add_step(deparser, date, call->sql, day_step(days->param ? days->param->integer : 1),
					days->param ? NULL : days);
}

/* extract(epoch FROM later - earlier) */
Term *
write_elapsed_seconds(Deparser *deparser, Expr *interval)
{
	constexpr int digits = 12;
	OpExpr	   *difference = (OpExpr *) interval;
	Term	   *times[2];

	if (!IsA(interval, OpExpr) ||
		(difference->opfuncid != F_TIMESTAMP_MI && difference->opfuncid != F_TIMESTAMPTZ_MI))
		return NULL;
	for (int i = 0; i < 2; i++)
	{
		times[i] = write_expr(deparser, list_nth(difference->args, i), false);
		if (!times[i] || times[i]->kind != KIND_DATETIME || !(times[i] = computable(deparser, times[i])))
			return NULL;
	}
	return exact_term(NUMERICOID, fill_template("(TIMESTAMPDIFF(MICROSECOND, $2, $1) * 0.000001)", times),
					  digits, MAX_TIME_SCALE);
}

/* Only whole seconds, since a float's fraction would be rounded otherwise */
Term *
write_to_timestamp(Deparser *deparser, const Call *call)
{
	Term	   *seconds = call->args[0];

	if (!seconds->integer)
		seconds = guarded(deparser, seconds, fill_template("$1 <> FLOOR($1)", &seconds));
	return !seconds ? NULL :
		add_step(deparser, datetime_term(TIMESTAMPTZOID, "TIMESTAMP '1970-01-01 00:00:00'", 0), "DATE_ADD",
				 time_step(USECS_PER_SEC), seconds->integer ? seconds->integer : seconds);
}

Term *
write_date_bin(Deparser *deparser, const Call *call)
{
	const int64 max_stride = SECS_PER_YEAR * USECS_PER_SEC;
	Term	   *time = in_safe_range(deparser, call->args[1]);
	Interval	interval;
	int64		stride;
	const char *elapsed;

	if (!time || !read_interval(deparser, linitial(call->exprs), &interval, NULL) || interval.month != 0 ||
		interval.day < 0 || interval.day > DAYS_PER_YEAR || interval.time < 0 || interval.time > max_stride)
		return NULL;
	stride = interval.day * USECS_PER_DAY + interval.time;
	if (stride == 0)
		return NULL;

	elapsed = fill_template("TIMESTAMPDIFF(MICROSECOND, $3, $2)", call->args);
	return datetime_term(call->result_type,
						 psprintf("DATE_SUB(%s, INTERVAL ((%s MOD " INT64_FORMAT " + " INT64_FORMAT ") MOD " INT64_FORMAT
								  ") MICROSECOND)", time->sql, elapsed, stride, stride, stride),
						 MAX_TIME_SCALE);
}

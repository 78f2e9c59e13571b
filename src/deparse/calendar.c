/*-------------------------------------------------------------------------
 *
 * calendar.c
 *	  The fields of dates and timestamps: date_trunc, extract and to_char.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "private.h"
#include "utils/datetime.h"

typedef struct UnitRule
{
	int			unit;
	bool		is_time;		/* of day */
	const char *truncated;
	const char *extracted;
	int			digits;			/* of the extracted value, before the point */
	int			scale;
} UnitRule;

/* HOUR() and its kin make NULL of a failure in their argument, a tripwire's too. */
#define TIME_FIELD(format) "CAST(DATE_FORMAT($1, '" format "') AS SIGNED)"

static const UnitRule unit_rules[] = {
	{DTK_MICROSEC, true, "$1", TIME_FIELD("%s%f"), 8},
	{DTK_MILLISEC, true, "DATE_SUB($1, INTERVAL MICROSECOND($1) MOD 1000 MICROSECOND)",
	"(" TIME_FIELD("%s%f") " * 0.001)", 5, 3},
	{DTK_SECOND, true, "CAST(DATE_FORMAT($1, '%Y-%m-%d %H:%i:%s') AS DATETIME)",
	"(" TIME_FIELD("%s%f") " * 0.000001)", 2, 6},
	{DTK_MINUTE, true, "CAST(DATE_FORMAT($1, '%Y-%m-%d %H:%i:00') AS DATETIME)", TIME_FIELD("%i"), 2},
	{DTK_HOUR, true, "CAST(DATE_FORMAT($1, '%Y-%m-%d %H:00:00') AS DATETIME)", TIME_FIELD("%H"), 2},
	{DTK_DAY, false, "DATE($1)", "DAYOFMONTH($1)", 2},
	{DTK_WEEK, false, "DATE_SUB(DATE($1), INTERVAL WEEKDAY($1) DAY)", "WEEK($1, 3)", 2},
	{DTK_MONTH, false, "CAST(DATE_FORMAT($1, '%Y-%m-01') AS DATE)", "MONTH($1)", 2},
	{DTK_QUARTER, false, "CAST(CONCAT(DATE_FORMAT($1, '%Y-'), QUARTER($1) * 3 - 2, '-01') AS DATE)",
	"QUARTER($1)", 1},
	{DTK_YEAR, false, "CAST(DATE_FORMAT($1, '%Y-01-01') AS DATE)", "CAST(YEAR($1) AS SIGNED)", 4},
	{DTK_ISOYEAR, false, NULL, "(YEARWEEK($1, 3) DIV 100)", 5},
	{DTK_DECADE, false, NULL, "(CAST(YEAR($1) AS SIGNED) DIV 10)", 3},
	{DTK_CENTURY, false, NULL, "((CAST(YEAR($1) AS SIGNED) + 99) DIV 100)", 3},
	{DTK_DOW, false, NULL, "(DAYOFWEEK($1) - 1)", 1},
	{DTK_ISODOW, false, NULL, "(WEEKDAY($1) + 1)", 1},
	{DTK_DOY, false, NULL, "DAYOFYEAR($1)", 3},
};

/* Seconds from 1970 to any date of TiDB's */
#define EPOCH_DIGITS 12

/* The longest of those that start alike comes first. */
static const char *const format_rules[][2] = {
	{"YYYY", "DATE_FORMAT($1, '%Y')"},
	{"YY", "DATE_FORMAT($1, '%y')"},
	{"IYYY", "DATE_FORMAT($1, '%x')"},
	{"IW", "DATE_FORMAT($1, '%v')"},
	{"ID", "(WEEKDAY($1) + 1)"},
	{"WW", "LPAD((DAYOFYEAR($1) + 6) DIV 7, 2, '0')"},
	{"Q", "QUARTER($1)"},
	{"MM", "DATE_FORMAT($1, '%m')"},
	{"FMMM", "MONTH($1)"},
	{"Month", "RPAD(MONTHNAME($1), 9, ' ')"},
	{"FMMonth", "MONTHNAME($1)"},
	{"Mon", "DATE_FORMAT($1, '%b')"},
	{"MONTH", "RPAD(UPPER(MONTHNAME($1)), 9, ' ')"},
	{"MON", "UPPER(DATE_FORMAT($1, '%b'))"},
	{"DDD", "DATE_FORMAT($1, '%j')"},
	{"DD", "DATE_FORMAT($1, '%d')"},
	{"FMDD", "DAYOFMONTH($1)"},
	{"Day", "RPAD(DAYNAME($1), 9, ' ')"},
	{"FMDay", "DAYNAME($1)"},
	{"Dy", "DATE_FORMAT($1, '%a')"},
	{"DAY", "RPAD(UPPER(DAYNAME($1)), 9, ' ')"},
	{"DY", "UPPER(DATE_FORMAT($1, '%a'))"},
	{"D", "DAYOFWEEK($1)"},
	{"HH24", "DATE_FORMAT($1, '%H')"},
	{"HH12", "DATE_FORMAT($1, '%h')"},
	{"HH", "DATE_FORMAT($1, '%h')"},
	{"MI", "DATE_FORMAT($1, '%i')"},
	{"SS", "DATE_FORMAT($1, '%s')"},
	{"MS", "LEFT(DATE_FORMAT($1, '%f'), 3)"},
	{"US", "DATE_FORMAT($1, '%f')"},
	{"AM", "DATE_FORMAT($1, '%p')"},
	{"PM", "DATE_FORMAT($1, '%p')"},
};

/* DTK_DAY and so on, or -1.  Only extract() takes the special words. */
static int
read_unit(const Term *name, bool allow_special)
{
	char	   *word = known_text(name);
	int			unit;
	int			type;

	if (!word || strlen(word) > TOKMAXLEN * 2)
		return -1;
	word = pstrdup(word);
	for (char *c = word; *c; c++)
		*c = pg_ascii_tolower(*c);
	type = DecodeUnits(0, word, &unit);
	if (type == UNKNOWN_FIELD && allow_special)
		type = DecodeSpecial(0, word, &unit);
	return type == UNITS || (type == RESERV && unit == DTK_EPOCH) ? unit : -1;
}

static const UnitRule *
find_unit_rule(int unit)
{
	for (size_t i = 0; i < lengthof(unit_rules); i++)
		if (unit_rules[i].unit == unit)
			return &unit_rules[i];
	return NULL;
}

Term *
write_date_trunc(Deparser *deparser, const Call *call)
{
	const UnitRule *rule = find_unit_rule(read_unit(call->args[0], false));
	Term	   *time = call->args[1];
	pg_tz	   *zone = call->args[2] ? named_zone(call->args[2]) : session_timezone;
	Term	   *local = zone && rule && rule->truncated ? local_time(deparser, time, zone) : NULL;
	const char *offset;
	Term	   *result;

	if (!local)
		return NULL;
	result = datetime_term(TIMESTAMPOID, fill_template(rule->truncated, &local),
						   rule->unit == DTK_MICROSEC || rule->unit == DTK_MILLISEC ? time->scale : 0);
	if (time->type != TIMESTAMPTZOID)
		return result;
	if (!rule->is_time)
		return instant_of(deparser, result, zone);

	/* Within a day, the instant keeps its own offset. */
	offset = zone_offset_sql(deparser, time, zone);
	result->type = TIMESTAMPTZOID;
	if (strcmp(offset, "0") != 0)
		result->sql = psprintf("DATE_SUB(%s, INTERVAL %s SECOND)", result->sql, offset);
	return result;
}

static Term *
extract_epoch(Term *time)
{
	Term	   *result;

	if (time->scale > 0)
		return exact_term(NUMERICOID, fill_template("(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', $1) * 0.000001)", &time),
						  EPOCH_DIGITS, MAX_TIME_SCALE);
	result = exact_term(NUMERICOID, fill_template("TIMESTAMPDIFF(SECOND, '1970-01-01', $1)", &time), EPOCH_DIGITS, 0);
	result->shown_scale = time->type == DATEOID ? 0 : MAX_TIME_SCALE;
	return result;
}

static Term *
extract_field(Deparser *deparser, int unit, Term *time, bool as_float)
{
	const UnitRule *rule = find_unit_rule(unit);

	/* date_part() adds a float's fraction to the whole seconds. */
	if (!rule || (rule->is_time && time->type == DATEOID) || (as_float && rule->scale > 0 && time->scale > 0))
		return NULL;
	time = local_time(deparser, time, session_timezone);
	return time ? exact_term(NUMERICOID, fill_template(rule->extracted, &time), rule->digits, rule->scale) : NULL;
}

/* extract(), and date_part(), which gives a float */
Term *
write_extract(Deparser *deparser, const Call *call)
{
	int			unit = read_unit(call->args[0], true);
	bool		as_float = call->result_type == FLOAT8OID;
	Term	   *time = call->args[1];
	Term	   *result;

	if (!time || time->kind != KIND_DATETIME)
		result = unit == DTK_EPOCH && !as_float ? write_elapsed_seconds(deparser, lsecond(call->exprs)) : NULL;
	else if (unit != DTK_EPOCH)
		result = extract_field(deparser, unit, time, as_float);
	else if (!as_float)
		result = extract_epoch(time);
	else
		return make_term(KIND_FLOAT, FLOAT8OID,
						 fill_template("(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', $1) / 1e6)", &time));
	return result && as_float ? cast_term(deparser, result, FLOAT8OID) : result;
}

/* Add SQL for the start of the format, and return the rest, or NULL. */
static const char *
read_format_part(const char *format, Term *local, List **parts)
{
	size_t		length = strspn(format, " -/:.,_()");

	if (format[0] == '"')
	{
		length = strcspn(++format, "\"\\");
		*parts = lappend(*parts, remote_quote_text(format, length));
		return format[length] == '"' ? format + length + 1 : NULL;
	}
	if (length > 0)
	{
		*parts = lappend(*parts, remote_quote_text(format, length));
		return format + length;
	}

	for (size_t i = 0; i < lengthof(format_rules); i++)
	{
		length = strlen(format_rules[i][0]);

		if (strncmp(format, format_rules[i][0], length) != 0)
			continue;

		/* Two patterns together may spell a third, as in "SSSS" and "FMDDD". */
		*parts = lappend(*parts, fill_template(format_rules[i][1], &local));
		return format[length] != format[length - 1] ? format + length : NULL;
	}
	return NULL;
}

Term *
write_to_char(Deparser *deparser, const Call *call)
{
	const char *format = known_text(call->args[1]);
	Term	   *local = format && format[0] ? local_time(deparser, call->args[0], session_timezone) : NULL;
	List	   *parts = NIL;

	/* "Y,YYY" is one pattern. */
	if (!local || strstr(format, "Y,Y"))
		return NULL;
	while (format && format[0])
		format = read_format_part(format, local, &parts);
	return format ? make_term(KIND_TEXT, TEXTOID, psprintf("IF(%s IS NULL, NULL, CONCAT(%s))",
														   typed_sql(call->args[0]), join_sql(parts, ", "))) : NULL;
}

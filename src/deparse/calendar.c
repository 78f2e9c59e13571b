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

/* DATE_FORMAT's own pattern, or else SQL.  The longest of those that start alike comes first. */
static const char *const format_rules[][2] = {
	{"YYYY", "%Y"},
	{"YY", "%y"},
	{"IYYY", "%x"},
	{"IW", "%v"},
	{"ID", "(WEEKDAY($1) + 1)"},
	{"WW", "LPAD((DAYOFYEAR($1) + 6) DIV 7, 2, '0')"},
	{"Q", "QUARTER($1)"},
	{"MM", "%m"},
	{"FMMM", "MONTH($1)"},
	{"Month", "RPAD(MONTHNAME($1), 9, ' ')"},
	{"FMMonth", "MONTHNAME($1)"},
	{"Mon", "%b"},
	{"MONTH", "RPAD(UPPER(MONTHNAME($1)), 9, ' ')"},
	{"MON", "UPPER(DATE_FORMAT($1, '%b'))"},
	{"DDD", "%j"},
	{"DD", "%d"},
	{"FMDD", "DAYOFMONTH($1)"},
	{"Day", "RPAD(DAYNAME($1), 9, ' ')"},
	{"FMDay", "DAYNAME($1)"},
	{"Dy", "%a"},
	{"DAY", "RPAD(UPPER(DAYNAME($1)), 9, ' ')"},
	{"DY", "UPPER(DATE_FORMAT($1, '%a'))"},
	{"D", "DAYOFWEEK($1)"},
	{"HH24", "%H"},
	{"HH12", "%h"},
	{"HH", "%h"},
	{"MI", "%i"},
	{"SS", "%s"},
	{"MS", "LEFT(DATE_FORMAT($1, '%f'), 3)"},
	{"US", "%f"},
	{"AM", "%p"},
	{"PM", "%p"},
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

/* A format of to_char, as far as it has been read */
typedef struct Format
{
	Term	   *local;
	List	   *parts;			/* SQL for each */
	StringInfoData patterns;	/* for DATE_FORMAT, to follow those */
} Format;

static void
end_patterns(Format *format)
{
	if (format->patterns.len > 0)
		format->parts = lappend(format->parts, psprintf("DATE_FORMAT(%s, %s)", typed_sql(format->local),
														remote_quote_text(format->patterns.data, format->patterns.len)));
	resetStringInfo(&format->patterns);
}

/* Read the start of the text, and return the rest, or NULL. */
static const char *
read_format_part(Format *format, const char *text)
{
	size_t		length = strspn(text, " -/:.,_()");

	if (text[0] == '"')
	{
		for (text++; text[0] != '\0' && text[0] != '"' && text[0] != '\\'; text++)
		{
			if (text[0] == '%')
				appendStringInfoChar(&format->patterns, '%');
			appendStringInfoChar(&format->patterns, text[0]);
		}
		return text[0] == '"' ? text + 1 : NULL;
	}
	if (length > 0)
	{
		appendBinaryStringInfo(&format->patterns, text, (int) length);
		return text + length;
	}

	for (size_t i = 0; i < lengthof(format_rules); i++)
	{
		const char *remote = format_rules[i][1];

		length = strlen(format_rules[i][0]);
		if (strncmp(text, format_rules[i][0], length) != 0)
			continue;
		if (remote[0] == '%')
			appendStringInfoString(&format->patterns, remote);
		else
		{
			end_patterns(format);
			format->parts = lappend(format->parts, fill_template(remote, &format->local));
		}

		/* Two patterns together may spell a third, as in "SSSS" and "FMDDD". */
		return text[length] != text[length - 1] ? text + length : NULL;
	}
	return NULL;
}

/* Each part computes the local time anew, so there are as few as can be. */
Term *
write_to_char(Deparser *deparser, const Call *call)
{
	const char *text = known_text(call->args[1]);
	Format		format = {text ? local_time(deparser, call->args[0], session_timezone) : NULL};

	/* "Y,YYY" is one pattern. */
	if (!format.local || strstr(text, "Y,Y"))
		return NULL;
	initStringInfo(&format.patterns);
	while (text && text[0])
		text = read_format_part(&format, text);
	end_patterns(&format);
	return text && format.parts != NIL ?
		make_term(KIND_TEXT, TEXTOID, psprintf("CONCAT(%s)", join_sql(format.parts, ", "))) : NULL;
}

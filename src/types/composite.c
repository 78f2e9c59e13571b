/*-------------------------------------------------------------------------
 *
 * composite.c
 *	  Whether TiDB would keep a JSON document or a vector as it is.
 *
 * It changes some of their numbers in silence, and its errors name no column.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "private.h"
#include "utils/builtins.h"

#define BLANKS " \t\r\n"
#define NUMBER_CHARACTERS DIGITS "-+.eE"

#define MAX_JSON_DEPTH 100
#define MAX_JSON_KEY_BYTES 65535
#define MAX_DIMENSIONS 16383

/* TiDB keeps a number as a 64-bit integer, or else as a double. */
static bool
json_number_survives(const char *text)
{
	char	   *end;
	double		real;

	errno = 0;
	if (text[0] == '-')
		(void) strtoi64(text, &end, 10);
	else
		(void) strtou64(text, &end, 10);
	if (errno == 0 && *end == '\0')
		return true;
	if (!is_decimal_text(text))
		return false;

	real = strtod(text, NULL);
	return isfinite(real) &&
		DatumGetBool(DirectFunctionCall2(numeric_eq, parse_numeric(text),
										 parse_numeric(double_to_shortest_decimal(real))));
}

/* Move to the closing quote, and return the fewest bytes that the string can stand for. */
static Size
skip_json_string(const char **json)
{
	Size		bytes = 0;

	for ((*json)++; **json != '"'; (*json)++, bytes++)
		if (**json == '\\')
			*json += (*json)[1] == 'u' ? strlen("u0000") : 1;
	return bytes;
}

/* The text must be valid JSON. */
Misfit
json_misfit(const char *json)
{
	int			depth = 0;
	Size		string_bytes = 0;

	for (; *json; json++)
	{
		if (*json == ']' || *json == '}')
			depth--;
		else if (depth > MAX_JSON_DEPTH && !strchr(BLANKS, *json))
			return (Misfit) {ERRCODE_PROGRAM_LIMIT_EXCEEDED, "It is nested more than 100 levels deep."};
		else if (*json == '[' || *json == '{')
			depth++;
		else if (*json == '"')
			string_bytes = skip_json_string(&json);
		else if (*json == ':' && string_bytes > MAX_JSON_KEY_BYTES)
			return (Misfit) {ERRCODE_PROGRAM_LIMIT_EXCEEDED, "A key in it has more than 65535 bytes."};
		else if (strchr("-" DIGITS, *json))
		{
			size_t		length = strspn(json, NUMBER_CHARACTERS);

			if (!json_number_survives(pnstrdup(json, length)))
				return (Misfit) {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
				"A number in it has more digits than the server would keep."};
			json += length - 1;
		}
	}
	return (Misfit) {};
}

/* Step over the character and the blanks around it, if it is next. */
static bool
take(const char **text, char wanted)
{
	*text += strspn(*text, BLANKS);
	if (**text != wanted)
		return false;
	*text += 1 + strspn(*text + 1, BLANKS);
	return true;
}

/* With 0 dimensions, the column takes any number of them. */
Misfit
vector_misfit(const char *text, int dimensions)
{
	const Misfit malformed = {ERRCODE_INVALID_TEXT_REPRESENTATION, "A vector is a flat list of finite numbers."};
	int			count = 0;

	if (!take(&text, '['))
		return malformed;
	for (; !take(&text, ']'); count++)
	{
		char	   *end;
		float		real;

		if (count > 0 && !take(&text, ','))
			return malformed;
		errno = 0;
		real = strtof(text, &end);
		if (end == text || end != text + strspn(text, NUMBER_CHARACTERS))
			return malformed;
		if (errno == ERANGE && (real == 0 || isinf(real)))
			return (Misfit) {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "A number in it is out of range for a real."};
		text = end;
	}
	if (*text != '\0')
		return malformed;
	if (dimensions > 0 ? count != dimensions : count > MAX_DIMENSIONS)
		return (Misfit) {ERRCODE_DATA_EXCEPTION, psprintf("It has %d dimensions.", count)};
	return (Misfit) {};
}

/*-------------------------------------------------------------------------
 *
 * composite.c
 *	  JSON documents and vectors that are to be written.
 *
 * TiDB changes parts of some in silence, and its errors name no column.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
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
										 parse_numeric(remote_float_digits(double_to_shortest_decimal(real), false))));
}

/* Step over an escape such as \u00e9. */
static pg_wchar
take_code_unit(const char **json)
{
	char		digits[5] = {};

	memcpy(digits, *json + strlen("\\u"), sizeof(digits) - 1);
	*json += strlen("\\u0000");
	return strtoul(digits, NULL, 16);
}

/* Move to the closing quote.  Return the string's size in UTF-8, or -1 if it has half a surrogate pair. */
static int
skip_json_string(const char **json)
{
	int			bytes = 0;

	for ((*json)++; **json != '"';)
	{
		pg_wchar	code;

		if ((*json)[0] != '\\' || (*json)[1] != 'u')
		{
			*json += **json == '\\' ? 2 : 1;
			bytes++;
			continue;
		}
		code = take_code_unit(json);
		if (is_utf16_surrogate_second(code) ||
			(is_utf16_surrogate_first(code) &&
			 (strncmp(*json, "\\u", 2) != 0 || !is_utf16_surrogate_second(take_code_unit(json)))))
			return -1;
		bytes += code < 0x80 ? 1 : code < 0x800 ? 2 : is_utf16_surrogate_first(code) ? 4 : 3;
	}
	return bytes;
}

/* The text must be valid JSON. */
Misfit
json_misfit(const char *json)
{
	int			depth = 0;
	int			string_bytes = 0;

	for (; *json; json++)
	{
		if (*json == ']' || *json == '}')
			depth--;
		else if (depth > MAX_JSON_DEPTH && !strchr(BLANKS, *json))
			return (Misfit) {ERRCODE_PROGRAM_LIMIT_EXCEEDED, "It is nested more than 100 levels deep."};
		else if (*json == '[' || *json == '{')
			depth++;
		else if (*json == '"')
		{
			if ((string_bytes = skip_json_string(&json)) < 0)
				return (Misfit) {ERRCODE_UNTRANSLATABLE_CHARACTER, "A string in it has half a surrogate pair."};
		}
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

/* TiDB rounds to a double first, which for a few floats' shortest digits leads to a neighbour. */
static void
append_element(StringInfo out, float real)
{
	char		digits[DOUBLE_SHORTEST_DECIMAL_LEN];

	float_to_shortest_decimal_buf(real, digits);
	if ((float) strtod(digits, NULL) != real)
		double_to_shortest_decimal_buf(real, digits);
	appendStringInfoString(out, digits);
}

/* Append a list such as [1,2] or {1,2} as a field.  With 0 dimensions, the column takes any number of them. */
Misfit
append_vector(StringInfo out, const char *text, int dimensions)
{
	const Misfit malformed = {ERRCODE_INVALID_TEXT_REPRESENTATION, "A vector is a flat list of finite numbers."};
	bool		is_array = take(&text, '{');
	int			count = 0;

	if (!is_array && !take(&text, '['))
		return malformed;
	appendStringInfoChar(out, '[');
	for (; !take(&text, is_array ? '}' : ']'); count++)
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
		if (count > 0)
			appendStringInfoChar(out, ',');
		append_element(out, real);
		text = end;
	}
	appendStringInfoChar(out, ']');
	if (*text != '\0')
		return malformed;
	if (dimensions > 0 ? count != dimensions : count > MAX_DIMENSIONS)
		return (Misfit) {ERRCODE_DATA_EXCEPTION, psprintf("It has %d dimensions.", count)};
	return (Misfit) {};
}

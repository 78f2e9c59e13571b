/*-------------------------------------------------------------------------
 *
 * numeric.c
 *	  Numbers as decimal text.
 *
 * numeric_in() would take most of a scan's time, so build_numeric() writes
 * numeric's short layout, which is fixed because it is also the one on disk.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/fmgrprotos.h"

#define GROUP_DIGITS 4			/* numeric counts in base 10000 */

#define SHORT_FORMAT 0x8000
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_MAX_SCALE 63
#define SHORT_WEIGHT_MASK 0x007F
#define SHORT_MAX_WHOLE_DIGITS (63 * GROUP_DIGITS)

/* The value of up to four digits.  Sets *bad if one is no digit. */
static inline unsigned int
read_group(const uint8 *text, int ndigits, bool *bad)
{
	unsigned int group = 0;

	for (int i = 0; i < ndigits; i++)
	{
		unsigned int digit = text[i] - '0';

		*bad |= digit > 9;
		group = group * 10 + digit;
	}
	return group;
}

/*
 * Write the numeric for text such as "-12.50" to out, which must be aligned
 * and have room for length + 12 bytes.  Return its size, or 0 unless the text
 * has scale digits after the point and at most max_whole_digits before it.
 */
Size
build_numeric(char *out, const uint8 *text, Size length, int max_whole_digits,
			  int scale)
{
	static const int16 padding[GROUP_DIGITS] = {1, 1000, 100, 10};
	uint16	   *header = (uint16 *) (out + VARHDRSZ);
	int16	   *groups = (int16 *) (header + 1);
	bool		negative = length > 0 && *text == '-';
	int64		whole = (int64) length - negative - (scale > 0 ? scale + 1 : 0);
	bool		bad = false;
	int			ngroups = 0;
	int			weight;

	text += negative;
	if (whole < 1 || whole > SHORT_MAX_WHOLE_DIGITS || scale > SHORT_MAX_SCALE ||
		(scale > 0 && text[whole] != '.') ||
		whole - (*text == '0') > max_whole_digits)
		return 0;

	/* Groups of zeros at either end are not stored. */
	weight = (whole - 1) / GROUP_DIGITS;
	for (int ndigits = whole - weight * GROUP_DIGITS; whole > 0; ndigits = GROUP_DIGITS)
	{
		groups[ngroups] = read_group(text, ndigits, &bad);
		if (groups[0] != 0)
			ngroups++;
		else
			weight--;
		text += ndigits;
		whole -= ndigits;
	}
	for (int done = 0; done < scale; done += GROUP_DIGITS)
	{
		int			ndigits = Min(scale - done, GROUP_DIGITS);

		groups[ngroups] = read_group(text + 1 + done, ndigits, &bad) *
			padding[ndigits % GROUP_DIGITS];
		if (groups[0] != 0)
			ngroups++;
		else
			weight--;
	}
	while (ngroups > 0 && groups[ngroups - 1] == 0)
		ngroups--;

	*header = SHORT_FORMAT | scale << SHORT_SCALE_SHIFT;
	if (ngroups > 0)
		*header |= (negative ? SHORT_NEGATIVE : 0) | (weight & SHORT_WEIGHT_MASK);
	SET_VARSIZE(out, (char *) (groups + ngroups) - out);
	return bad ? 0 : VARSIZE(out);
}

Datum
parse_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), InvalidOid, Int32GetDatum(-1));
}

/* Is it a plain decimal number, perhaps with an exponent that numeric can take? */
bool
is_decimal_text(const char *text)
{
	size_t		whole;
	size_t		fraction = 0;

	text += *text == '-' || *text == '+';
	whole = strspn(text, DIGITS);
	text += whole;
	if (*text == '.')
	{
		fraction = strspn(text + 1, DIGITS);
		text += 1 + fraction;
	}
	if (*text == 'e' || *text == 'E')
	{
		size_t		exponent;

		text += 1 + (text[1] == '-' || text[1] == '+');
		exponent = strspn(text, DIGITS);
		if (exponent == 0 || exponent > 3)
			return false;
		text += exponent;
	}
	return whole + fraction > 0 && *text == '\0';
}

/*
 * Turn PostgreSQL's shortest text for a float into the same number as TiDB's.  Only TiDB's may
 * lie halfway between two floats, as 1e23 does.
 */
const char *
remote_float_digits(const char *shortest, bool is_float4)
{
	const char *point = strchr(shortest, '.');
	double		real;
	char	   *shorter;

	if (!point || !strstr(point, "e+"))
		return shortest;
	real = is_float4 ? strtof(shortest, NULL) : strtod(shortest, NULL);
	shorter = psprintf("%.*e", (int) strspn(point + 1, DIGITS) - 1, real);
	return (is_float4 ? strtof(shorter, NULL) : strtod(shorter, NULL)) == real ? shorter : shortest;
}

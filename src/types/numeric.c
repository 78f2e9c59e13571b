/*-------------------------------------------------------------------------
 *
 * numeric.c
 *	  Decimal text straight to a numeric.
 *
 * numeric_in() would take most of a scan's time.  The layout written here is
 * numeric's short one, which is fixed because it is also the one on disk.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

#define GROUP_DIGITS 4			/* numeric counts in base 10000 */

#define SHORT_FORMAT 0x8000
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_MAX_SCALE 63
#define SHORT_WEIGHT_MASK 0x007F
#define SHORT_MAX_WHOLE_DIGITS (63 * GROUP_DIGITS)

/*
 * Write the numeric for text such as "-12.50" to out, which must be aligned
 * and have room for length + 12 bytes.  Return its size, or 0 if the text has
 * another form, too many digits before the point, or (unless scale is -1)
 * another number of them after it.
 */
Size
build_numeric(char *out, const uint8 *text, Size length, int max_whole_digits,
			  int scale)
{
	static const int16 padding[GROUP_DIGITS] = {1, 10, 100, 1000};
	const uint8 *end = text + length;
	const uint8 *point;
	uint16	   *header = (uint16 *) (out + VARHDRSZ);
	int16	   *groups = (int16 *) (header + 1);
	bool		negative = length > 0 && *text == '-';
	int			ngroups = 0;
	int			weight;
	int			missing;		/* digits that the current group lacks */
	int			group = 0;
	Size		whole;
	Size		fraction;

	text += negative;
	if (text == end)
		return 0;
	while (text < end && *text == '0')
		text++;
	for (point = text; point < end && *point != '.'; point++)
		;
	whole = point - text;
	fraction = point < end ? end - point - 1 : 0;
	if (whole > (Size) Min(max_whole_digits, SHORT_MAX_WHOLE_DIGITS) ||
		fraction > SHORT_MAX_SCALE || (scale >= 0 && fraction != (Size) scale))
		return 0;

	weight = (int) (whole + GROUP_DIGITS - 1) / GROUP_DIGITS - 1;
	missing = (whole - 1) % GROUP_DIGITS + 1;
	for (; text < end; text++)
	{
		unsigned int digit = *text - '0';

		if (digit > 9)
		{
			if (text != point)
				return 0;
			continue;
		}
		group = group * 10 + digit;
		if (--missing > 0)
			continue;

		if (group != 0 || ngroups > 0)
			groups[ngroups++] = group;
		else
			weight--;
		group = 0;
		missing = GROUP_DIGITS;
	}
	if (group != 0)
		groups[ngroups++] = group * padding[missing];
	while (ngroups > 0 && groups[ngroups - 1] == 0)
		ngroups--;

	*header = SHORT_FORMAT | fraction << SHORT_SCALE_SHIFT;
	if (ngroups > 0)
		*header |= (negative ? SHORT_NEGATIVE : 0) | (weight & SHORT_WEIGHT_MASK);
	SET_VARSIZE(out, (char *) (groups + ngroups) - out);
	return VARSIZE(out);
}

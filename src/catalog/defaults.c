/*-------------------------------------------------------------------------
 *
 * defaults.c
 *	  Remote column defaults that IMPORT can copy.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/datetime.h"

#define DIGITS "0123456789"

/* MariaDB shows a constant as a literal, and so tells it from an expression. */
static char *
unquoted(const char *shown)
{
	char	   *value = palloc(strlen(shown) + 1);
	char	   *out = value;

	if (shown[0] != '\'')
		return strchr(DIGITS "-b", shown[0]) ? pstrdup(shown) : NULL;

	for (shown++; *shown != '\'' || shown[1] == '\''; shown++)
	{
		if (*shown == '\0' || (*shown == '\\' && shown[1] != '\\'))
			return NULL;
		if (*shown == '\'' || *shown == '\\')
			shown++;
		*out++ = *shown;
	}
	*out = '\0';
	return shown[1] == '\0' ? value : NULL;
}

static bool
starts_with_real_date(const char *value)
{
	long		year;
	long		month;
	long		day;

	if (strspn(value, DIGITS "-") != strlen("2000-01-01"))
		return false;
	year = strtol(value, NULL, 10);
	month = strtol(value + strlen("2000-"), NULL, 10);
	day = strtol(value + strlen("2000-01-"), NULL, 10);
	return year > 0 && month > 0 && month <= MONTHS_PER_YEAR &&
		day > 0 && day <= day_tab[isleap(year)][month - 1];
}

/* From b'101' */
static char *
padded_bits(const char *value, int size)
{
	int			length = strncmp(value, "b'", 2) == 0 ? (int) strspn(value + 2, "01") : 0;
	char	   *bits;

	if (length == 0 || length > size)
		return NULL;
	bits = psprintf("%*.*s", size, length, value + 2);
	for (int i = 0; i < size - length; i++)
		bits[i] = '0';
	return bits;
}

/*
 * The default, as input for the imported type, or NULL if it is no constant
 * that PostgreSQL has.  The server itself fills in such a column.
 */
char *
constant_default(const char *shown, const RemoteField *field, const RemoteDialect *dialect)
{
	char	   *value = dialect->quotes_defaults ? unquoted(shown) : pstrdup(shown);

	if (!value)
		return NULL;

	switch (field->type)
	{
		case REMOTE_INTEGER:
		case REMOTE_YEAR:
		case REMOTE_DECIMAL:
		case REMOTE_FLOAT:
		case REMOTE_DOUBLE:
			return value[0] && value[strspn(value, DIGITS "-+.eE")] == '\0' ? value : NULL;
		case REMOTE_DATE:
		case REMOTE_DATETIME:
			return starts_with_real_date(value) ? value : NULL;
		case REMOTE_TIMESTAMP:
			return starts_with_real_date(value) ? psprintf("%s+00", value) : NULL;
		case REMOTE_TIME:
			return value[0] && value[strspn(value, DIGITS "-:.")] == '\0' ? value : NULL;
		case REMOTE_TEXT:
		case REMOTE_ENUM:
		case REMOTE_SET:

			/*
			 * TiDB 7.5 does not mark a call as an expression, and MariaDB shows
			 * "?" for a character of four bytes.
			 */
			if (dialect->quotes_defaults)
				return shown[0] == '\'' && !strchr(value, '?') ? value : NULL;
			return value[strspn(value, "abcdefghijklmnopqrstuvwxyz_")] == '(' ? NULL : value;
		case REMOTE_BIT:
			return padded_bits(value, field->size);
		default:
			return NULL;
	}
}

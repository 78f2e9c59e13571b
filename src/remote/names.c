/*-------------------------------------------------------------------------
 *
 * names.c
 *	  Comparing remote names as TiDB does.
 *
 * It lowers each character by Unicode's simple mapping.  The database's own
 * locale and encoding must have no say in that.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <locale.h>
#include <wctype.h>

#include "mb/pg_wchar.h"
#include "private.h"

#define UNICODE_LOCALE "C.UTF-8"

static locale_t
unicode_locale(void)
{
	static locale_t locale;

	if (!locale)
		locale = newlocale(LC_CTYPE_MASK, UNICODE_LOCALE, (locale_t) 0);
	if (!locale)
		ereport(ERROR,
				errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not create locale \"%s\": %m", UNICODE_LOCALE),
				errhint("Remote names that are not ASCII need it in the operating system."));
	return locale;
}

/* Step over one character.  A byte that is not UTF-8 stands for itself. */
static pg_wchar
next_lowered(const char **name)
{
	const unsigned char *start = (const unsigned char *) *name;
	int			width = IS_HIGHBIT_SET(*start) ?
		pg_encoding_verifymbchar(PG_UTF8, *name, (int) strnlen(*name, MAX_MULTIBYTE_CHAR_LEN)) : 1;

	*name += Max(width, 1);
	return width > 1 ? towlower_l(utf8_to_unicode(start), unicode_locale()) : pg_ascii_tolower(*start);
}

/* What follows the prefix, or NULL if the name does not start with it.  Both are UTF-8. */
const char *
remote_name_after(const char *name, const char *prefix)
{
	while (*prefix)
		if (!*name || next_lowered(&name) != next_lowered(&prefix))
			return NULL;
	return name;
}

bool
remote_same_name(const char *left, const char *right)
{
	const char *rest = remote_name_after(left, right);

	return rest && *rest == '\0';
}

/*-------------------------------------------------------------------------
 *
 * quote.c
 *	  Names and values as remote SQL, and conversion to and from UTF-8.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "private.h"
#include "utils/builtins.h"

char *
remote_from_local(const char *text)
{
	return pg_server_to_any(text, strlen(text), PG_UTF8);
}

char *
remote_to_local(const char *text)
{
	return pg_any_to_server(text, strlen(text), PG_UTF8);
}

char *
remote_quote_name(const char *name)
{
	char	   *quoted = palloc(2 * strlen(name) + 3);
	char	   *out = quoted;

	*out++ = '`';
	for (; *name; name++)
	{
		if (*name == '`')
			*out++ = '`';
		*out++ = *name;
	}
	*out++ = '`';
	*out = '\0';
	return quoted;
}

/* This relies on the sql_mode and character set that login.c sets. */
char *
remote_quote_text(const char *data, int length)
{
	char	   *quoted = palloc(2 * (Size) length + 3);
	Size		end = 1 + mysql_escape_string(quoted + 1, data, length);

	quoted[0] = quoted[end] = '\'';
	quoted[end + 1] = '\0';
	return quoted;
}

char *
remote_quote_bytes(const char *data, int length)
{
	char	   *quoted = palloc(2 * (Size) length + 4);
	Size		end = 2 + hex_encode(data, length, quoted + 2);

	quoted[0] = 'x';
	quoted[1] = quoted[end] = '\'';
	quoted[end + 1] = '\0';
	return quoted;
}

/*-------------------------------------------------------------------------
 *
 * quote.c
 *	  Names and values as remote SQL, and conversion to and from UTF-8.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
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

/* Append the longest start of the text that the database can spell, and return its length. */
static int
append_convertible(StringInfo local, const char *text, int length)
{
	int			encoding = GetDatabaseEncoding();
	Oid			conversion = InvalidOid;
	int			done = 0;

	/* An aborted transaction cannot read the catalog, and makes do with ASCII. */
	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII)
		done = pg_encoding_verifymbstr(PG_UTF8, text, length);
	else if (IsTransactionState())
		conversion = FindDefaultConversionProc(PG_UTF8, encoding);

	if (OidIsValid(conversion))
	{
		int			room = length * MAX_CONVERSION_GROWTH + 1;

		enlargeStringInfo(local, room);
		done = pg_do_encoding_conversion_buf(conversion, PG_UTF8, encoding, (unsigned char *) text, length,
											 (unsigned char *) local->data + local->len, room, true);
		local->len += (int) strlen(local->data + local->len);
		return done;
	}
	while (done < length && !IS_HIGHBIT_SET(text[done]))
		done++;
	appendBinaryStringInfo(local, text, done);
	return done;
}

/* Would remote_to_local() succeed? */
bool
remote_fits_local(const char *text)
{
	int			length = strlen(text);
	StringInfoData local;

	initStringInfo(&local);
	length -= append_convertible(&local, text, length);
	pfree(local.data);
	return length == 0;
}

/* The server's text for people to read, with "?" where remote_to_local() would raise an error */
char *
remote_to_message(const char *remote)
{
	const char *end = remote + strlen(remote);
	StringInfoData local;

	initStringInfo(&local);
	while ((remote += append_convertible(&local, remote, (int) (end - remote))) < end)
	{
		int			width = pg_encoding_verifymbchar(PG_UTF8, remote, (int) (end - remote));

		appendStringInfoChar(&local, '?');
		remote += Max(width, 1);
	}
	return local.data;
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

/* This relies on the sql_mode and character set that setup.c sets. */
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

char *
join_sql(List *pieces, const char *separator)
{
	StringInfoData sql;
	ListCell   *cell;

	initStringInfo(&sql);
	foreach(cell, pieces)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoString(&sql, separator);
		appendStringInfoString(&sql, lfirst(cell));
	}
	return sql.data;
}

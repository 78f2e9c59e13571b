/*-------------------------------------------------------------------------
 *
 * params.c
 *	  Values in SQL that is still being put together.
 *
 * A piece of SQL may be used twice, or dropped.  So until the end a value is a
 * mark with its number, made of a byte that UTF-8 never holds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

#define MARK '\xff'

/* The protocol allows 65535, but statements so long are seldom run twice. */
#define MAX_PLACEHOLDERS 200
#define MAX_REUSABLE_LENGTH 16384

const char *
add_param(Deparser *deparser, RemoteParam *param)
{
	deparser->params = lappend(deparser->params, param);
	return psprintf("%c%d;", MARK, list_length(deparser->params) - 1);
}

/* A number with no placeholder, for where its type decides that of a result */
const char *
inline_sql(const Term *term)
{
	return term->param ? param_as_literal(term->param) : term->sql;
}

/* Make each mark a literal, or a placeholder if there is a list for its value. */
static char *
replace_marks(const char *sql, List *params, List **bound)
{
	StringInfoData result;
	const char *mark;

	initStringInfo(&result);
	while ((mark = strchr(sql, MARK)) != NULL)
	{
		char	   *end;
		RemoteParam *param = list_nth(params, strtol(mark + 1, &end, 10));

		appendBinaryStringInfo(&result, sql, mark - sql);
		if (bound)
			*bound = lappend(*bound, param);
		appendStringInfoString(&result, param && !bound ? param_as_literal(param) : "?");
		sql = end + 1;
	}
	appendStringInfoString(&result, sql);
	return result.data;
}

/* Values that are not known yet are shown as question marks. */
char *
sql_with_literals(const char *sql, List *params)
{
	return replace_marks(sql, params, NULL);
}

RemoteQuery
sql_with_placeholders(const char *sql, List *params)
{
	RemoteQuery query = {};
	bool		few = list_length(params) <= MAX_PLACEHOLDERS;

	query.sql = replace_marks(sql, params, few ? &query.params : NULL);
	query.reusable = few && strlen(query.sql) <= MAX_REUSABLE_LENGTH;
	return query;
}

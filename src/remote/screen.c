/*-------------------------------------------------------------------------
 *
 * screen.c
 *	  Which of a user's queries may run on the connections that scans use.
 *
 * Only there can a query see the transaction's writes, so it must leave the
 * connection as it found it.  This guards against mistakes.  What a role can do to
 * the server is limited by the remote user's privileges.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

#define QUERY_STARTS "SELECT WITH TABLE VALUES ("
#define REPORT_STARTS "SHOW EXPLAIN DESCRIBE DESC"

static bool
calls(List *tokens, int position, const char *functions)
{
	const SqlToken *token = list_nth(tokens, position);
	int			quote = token->start[0] == '`';

	return token_is(tokens, position + 1, "(") &&
		text_is_among(token->start + quote, token->length - 2 * quote, functions);
}

static bool
hint_sets_variable(const SqlToken *hint)
{
	for (int i = 0; i < hint->length; i++)
		if (pg_strncasecmp(hint->start + i, "SET_VAR", strlen("SET_VAR")) == 0)
			return true;
	return false;
}

/* What the token would do that a query must not, or NULL */
static const char *
offence_at(List *tokens, int i)
{
	const SqlToken *token = list_nth(tokens, i);

	if (token->kind == TOKEN_CODE_OPENING)
		return "have executable comments";
	if (token->kind == TOKEN_HINT && hint_sets_variable(token))
		return "have a SET_VAR hint";
	if (token_is(tokens, i, ";"))
		return "be several statements";
	if (token_is(tokens, i, "?"))
		return "have placeholders";
	if (token_is(tokens, i, ":=") ||
		(calls(tokens, i, "LAST_INSERT_ID") && !token_is(tokens, i + 2, ")")))
		return "set variables";
	if ((token_is(tokens, i, "FOR") && token_is(tokens, i + 1, "UPDATE SHARE")) ||
		token_is(tokens, i, "LOCK") || calls(tokens, i, "GET_LOCK RELEASE_LOCK RELEASE_ALL_LOCKS"))
		return "take or release locks";
	if (token_is(tokens, i, "UPDATE DELETE ALTER") ||
		(token_is(tokens, i, "INSERT REPLACE") && !token_is(tokens, i + 1, "(")) ||
		calls(tokens, i, "NEXTVAL SETVAL") ||
		(token_is(tokens, i, "NEXT") && token_is(tokens, i + 1, "VALUE") && token_is(tokens, i + 2, "FOR")))
		return "change data";
	if (token_is(tokens, i, "INTO"))
		return "have an INTO clause";
	return NULL;
}

/* Otherwise the text could reach out of the parentheses that are put around it. */
static void
check_parentheses(List *tokens)
{
	int			depth = 0;

	for (int i = 0; i < list_length(tokens) && depth >= 0; i++)
		depth += token_is(tokens, i, "(") - token_is(tokens, i, ")");
	if (depth != 0)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("unbalanced parentheses in remote SQL"));
}

/*
 * Check a query, and return it without the comments and semicolons around it.  If
 * it is to stand alone it may also be SHOW or EXPLAIN.
 */
char *
remote_screen_query(const char *sql, bool stands_alone)
{
	List	   *tokens = sql_tokens(sql);
	const SqlToken *first = linitial(tokens);
	const SqlToken *last = llast(tokens);

	if (!token_is(tokens, 0, stands_alone ? QUERY_STARTS " " REPORT_STARTS : QUERY_STARTS))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("remote SQL is not a query"),
				errdetail("It must start with %s.", stands_alone ?
						  "SELECT, WITH, TABLE, VALUES, SHOW or EXPLAIN" : "SELECT, WITH, TABLE or VALUES"),
				errhint("Run it with tidb_fdw_execute(), which has a connection of its own."));

	for (int i = 0; i < list_length(tokens); i++)
	{
		const char *offence = offence_at(tokens, i);

		if (offence)
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a remote query cannot %s", offence),
					errdetail("It shares its connection and transaction with foreign tables."));
	}
	check_parentheses(tokens);
	return pnstrdup(first->start, last->start + last->length - first->start);
}

/*-------------------------------------------------------------------------
 *
 * lexer.c
 *	  Cutting users' remote SQL into tokens, under the sql_mode of login.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

static bool
is_word_byte(char byte)
{
	return IS_HIGHBIT_SET(byte) || isalnum((unsigned char) byte) || byte == '_' || byte == '$';
}

/* Two minus signs start a comment only before a space, a control character or the end. */
static bool
starts_line_comment(const char *text)
{
	return text[0] == '#' || (text[0] == '-' && text[1] == '-' && (unsigned char) text[2] <= ' ');
}

/* The length of the opening of a comment that some server runs, else 0 */
static int
code_opening_length(const char *text)
{
	int			length = text[2] == 'M' || text[2] == 'T' ? 3 : 2;

	return text[length] == '!' ? length + 1 + strspn(text + length + 1, "0123456789") : 0;
}

[[noreturn]] static void
raise_unterminated(const char *what)
{
	ereport(ERROR,
			errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("unterminated %s in remote SQL", what));
}

/* A doubled quote reads as two tokens, which serves as well. */
static const char *
skip_quoted(const char *text)
{
	char		quote = *text++;

	for (; *text != quote; text++)
	{
		if (*text == '\\' && quote != '`')
			text++;
		if (*text == '\0')
			raise_unterminated(quote == '`' ? "quoted name" : "string");
	}
	return text + 1;
}

static SqlToken
read_token(const char *text)
{
	const char *end = text;

	if ((unsigned char) *text <= ' ')
		return (SqlToken) {TOKEN_SPACE, text, 1};
	if (starts_line_comment(text))
		return (SqlToken) {TOKEN_SPACE, text, strcspn(text, "\n")};
	if (*text == '`')
		return (SqlToken) {TOKEN_NAME, text, skip_quoted(text) - text};
	if (*text == '\'' || *text == '"')
		return (SqlToken) {TOKEN_STRING, text, skip_quoted(text) - text};
	if (text[0] == '/' && text[1] == '*')
	{
		if (code_opening_length(text) > 0)
			return (SqlToken) {TOKEN_CODE_OPENING, text, code_opening_length(text)};
		end = strstr(text + 2, "*/");
		if (!end)
			raise_unterminated("comment");
		return (SqlToken) {text[2] == '+' ? TOKEN_HINT : TOKEN_SPACE, text, end + 2 - text};
	}

	while (is_word_byte(*end))
		end++;
	if (end > text)
		return (SqlToken) {TOKEN_WORD, text, end - text};
	return (SqlToken) {TOKEN_SYMBOL, text, text[0] == ':' && text[1] == '=' ? 2 : 1};
}

/* The tokens of UTF-8 text, but for spaces, plain comments and closing semicolons */
List *
sql_tokens(const char *sql)
{
	List	   *tokens = NIL;

	while (*sql)
	{
		SqlToken	token = read_token(sql);
		const SqlToken *last = tokens != NIL ? llast(tokens) : NULL;

		/* In t.update and @update the word is no keyword. */
		if (token.kind == TOKEN_WORD && last && last->start + 1 == sql &&
			last->kind == TOKEN_SYMBOL && strchr(".@", last->start[0]))
			token.kind = TOKEN_NAME;
		if (token.kind != TOKEN_SPACE)
			tokens = lappend(tokens, memcpy(palloc(sizeof(token)), &token, sizeof(token)));
		sql += token.length;
	}
	while (token_is(tokens, list_length(tokens) - 1, ";"))
		tokens = list_delete_last(tokens);
	if (tokens == NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("remote SQL is empty"));
	return tokens;
}

/* Is the text one of the choices, which spaces separate? */
bool
text_is_among(const char *text, int length, const char *choices)
{
	while (*choices)
	{
		int			size = strcspn(choices, " ");

		if (size == length && pg_strncasecmp(choices, text, length) == 0)
			return true;
		choices += size + (choices[size] == ' ');
	}
	return false;
}

/* Is there one of these keywords or symbols at the position? */
bool
token_is(List *tokens, int position, const char *choices)
{
	const SqlToken *token;

	if (position < 0 || position >= list_length(tokens))
		return false;
	token = list_nth(tokens, position);
	return (token->kind == TOKEN_WORD || token->kind == TOKEN_SYMBOL) &&
		text_is_among(token->start, token->length, choices);
}

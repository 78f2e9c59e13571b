/*-------------------------------------------------------------------------
 *
 * strings.c
 *	  Functions of text that need more than a template.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/builtins.h"

#define MAX_PART_NUMBER 100
#define MAX_PADDED_LENGTH 10000

/* By this factor, a TEXT column's value can grow and still not be long. */
#define MAX_GROWTH 16

/*
 * Characters whose case Unicode has always mapped one to one and in any context,
 * or that have none: most of Latin and Cyrillic, punctuation, CJK and emoji.
 */
#define PLAIN_CASE_CLASS \
	"\\x00-\\xB4\\xB6-\\xDE\\xE0-\\x{12F}\\x{132}-\\x{148}\\x{14A}-\\x{17E}\\x{400}-\\x{45F}" \
	"\\x{2000}-\\x{20CF}\\x{3000}-\\x{9FFF}\\x{AC00}-\\x{D7A3}\\x{1F300}-\\x{1FAFF}"

/* Positions before the start, and negative lengths, mean something else in TiDB. */
Term *
write_substring(Deparser *deparser, const Call *call)
{
	int64		least = strncmp(call->sql, "SUBSTRING", strlen("SUBSTRING")) == 0;

	for (int i = 1; i < list_length(call->exprs); i++, least = 0)
		if (call->args[i]->param && call->args[i]->param->integer < least)
			return NULL;
	return make_term(KIND_TEXT, TEXTOID, fill_template(call->sql, call->args));
}

/* Is it, or will it be once it is known? */
static bool
is_one_character(const Term *operand)
{
	const char *text = known_text(operand);

	return !text || (text[0] != '\0' && text[pg_utf_mblen((const unsigned char *) text)] == '\0');
}

/* SQL that joins texts, which is NULL if the result would pass max_allowed_packet */
static Term *
joined_text(Deparser *deparser, const char *sql, const char *joined)
{
	Term	   *result = make_term(KIND_TEXT, TEXTOID, sql);

	return !deparser->has_long_text ? result : guarded(deparser, result, psprintf("%s IS NULL", joined));
}

/* A longer delimiter could overlap itself. */
Term *
write_split_part(Deparser *deparser, const Call *call)
{
	const RemoteParam *number = call->args[2]->param;

	if (!is_one_character(call->args[1]) || (number && (number->integer < 1 || number->integer > MAX_PART_NUMBER)))
		return NULL;
	return joined_text(deparser,
					   fill_template("SUBSTRING_INDEX(SUBSTRING_INDEX(CONCAT($1, REPEAT($2, $3)), $2, $3), $2, -1)",
									 call->args),
					   fill_template("CONCAT_WS('', $1, REPEAT($2, $3))", call->args));
}

/* PostgreSQL trims any of the characters, and TiDB only all in a row. */
Term *
write_trim(Deparser *deparser, const Call *call)
{
	return is_one_character(call->args[1]) ? make_term(KIND_TEXT, TEXTOID, fill_template(call->sql, call->args)) : NULL;
}

/* TiDB makes NULL of a negative length, and may of an empty filler. */
Term *
write_padding(Deparser *deparser, const Call *call)
{
	const RemoteParam *length = call->args[1]->param;
	const RemoteParam *filler = call->args[2]->param;

	if ((length && (length->integer < 0 || length->integer > MAX_PADDED_LENGTH)) || (filler && filler->length == 0))
		return NULL;
	return make_term(KIND_TEXT, TEXTOID, fill_template(call->sql, call->args));
}

Term *
write_replace(Deparser *deparser, const Call *call)
{
	const Term *replacement = call->args[2];

	deparser->has_long_text |= !replacement->is_operand || (replacement->param && replacement->param->length > MAX_GROWTH);
	return make_term(KIND_TEXT, TEXTOID, fill_template(call->sql, call->args));
}

Term *
write_text_sum(Deparser *deparser, const Call *call)
{
	return joined_text(deparser, fill_template(call->sql, call->args), fill_template("CONCAT_WS('', $1, $2)", call->args));
}

/* These pass over NULLs, as CONCAT_WS does.  The rule's SQL is concat()'s separator. */
Term *
write_concat(Deparser *deparser, const Call *call)
{
	List	   *parts = call->sql ? list_make1(remote_quote_text(call->sql, strlen(call->sql))) : NIL;
	const char *sql;
	ListCell   *cell;

	foreach(cell, call->exprs)
	{
		Expr	   *arg = lfirst(cell);
		Oid			type = exprType((Node *) arg);
		Term	   *part;

		/* A literal reaches it with no type. */
		if (type == UNKNOWNOID && IsA(arg, Const) && !((Const *) arg)->constisnull)
			part = value_term(deparser, TEXTOID, CStringGetTextDatum(DatumGetCString(((Const *) arg)->constvalue)));
		else if (type == TEXTOID || type == VARCHAROID)
			part = write_expr(deparser, arg, false);
		else
			part = write_io_cast(deparser, &(CoerceViaIO) {.arg = arg,.resulttype = TEXTOID});
		if (!part || part->kind != KIND_TEXT || !(part = computable(deparser, part)))
			return NULL;
		parts = lappend(parts, unconstify(char *, typed_sql(part)));
	}
	sql = psprintf("CONCAT_WS(%s)", join_sql(parts, ", "));
	return joined_text(deparser, sql, sql);
}

/* Do the two texts, which are in UTF-8, differ only in case under the collation? */
static bool
maps_case(Oid collation, const char *capitals, const char *small)
{
	return strcmp(TextDatumGetCString(DirectFunctionCall1Coll(lower, collation, CStringGetTextDatum(capitals))),
				  small) == 0 &&
		strcmp(TextDatumGetCString(DirectFunctionCall1Coll(upper, collation, CStringGetTextDatum(small))),
			   capitals) == 0;
}

/* The text, with a tripwire for characters whose case the two might change unlike */
static Term *
with_plain_case(Deparser *deparser, const Term *text, Oid collation)
{
	const char *sql = typed_sql(text);
	const char *misfit = psprintf("LENGTH(%s) > CHAR_LENGTH(%s)", sql, sql);

	/* Turkish has a dotless i, and Lithuanian keeps the dot under an accent. */
	if (!maps_case(collation, "I", "i"))
		return NULL;
	if (GetDatabaseEncoding() == PG_UTF8 && maps_case(collation, "\xc3\x8c\xd0\x96", "\xc3\xac\xd0\xb6"))
		misfit = psprintf("IF(%s, %s REGEXP %s, 0)", misfit, sql,
						  remote_quote_text("[^" PLAIN_CASE_CLASS "]", strlen("[^" PLAIN_CASE_CLASS "]")));
	return guarded(deparser, make_term(KIND_TEXT, TEXTOID, sql), misfit);
}

Term *
write_case_change(Deparser *deparser, const Call *call)
{
	Term	   *text = with_plain_case(deparser, call->args[0], call->collation);

	return text ? make_term(KIND_TEXT, TEXTOID, fill_template(call->sql, &text)) : NULL;
}

/* PostgreSQL puts both sides in lower case. */
Term *
write_ilike(Deparser *deparser, const Call *call)
{
	Term	   *text = with_plain_case(deparser, call->args[0], call->collation);
	Operation	like = {call->sql, NULL, call->args[1], BOOLOID, call->collation};

	if (like.right->value)
		like.right = value_term(deparser, TEXTOID,
								DirectFunctionCall1Coll(lower, call->collation, like.right->value->constvalue));
	if (!text || !like.right)
		return NULL;
	like.left = make_term(KIND_TEXT, TEXTOID, fill_template("LOWER($1)", &text));
	return write_like(deparser, &like);
}

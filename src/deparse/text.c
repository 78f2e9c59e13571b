/*-------------------------------------------------------------------------
 *
 * text.c
 *	  Comparisons of text that are exact under every remote collation.
 *
 * The exact test compares UTF-8 bytes, which no index can serve.  Beside it goes a
 * looser one on the bare column, true wherever the exact one is.
 *
 * Neither depends on the column's collation being the one described.  A column
 * that is no longer utf8mb4 is converted by a cast, or fails a COLLATE clause and
 * is described again.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

/* Characters that fit MariaDB's default max_sort_length */
#define MAX_SHORT_KEY 255

static bool
has_charset(const RemoteColumn *column, const char *charset)
{
	return strncmp(column->collation, charset, strlen(charset)) == 0 &&
		column->collation[strlen(charset)] == '_';
}

/* character(n) has no trailing spaces to compare. */
static bool
drops_padding(const Term *term)
{
	return term->is_trimmed || term->type == BPCHAROID;
}

static bool
is_utf8mb4_text(const RemoteColumn *column)
{
	return column->field.type == REMOTE_TEXT && has_charset(column, "utf8mb4");
}

/* The term's characters, to be matched one by one */
const char *
characters_sql(const Term *term)
{
	const char *sql = term->sql;

	if (term->column)
	{
		if (!is_utf8mb4_text(term->column))
			sql = psprintf("CONVERT(%s USING utf8mb4)", sql);
		sql = psprintf("%s COLLATE utf8mb4_bin", sql);
	}
	return drops_padding(term) ? psprintf("RTRIM(%s)", sql) : sql;
}

/*
 * TiDB cuts text to the length that it has inferred when it casts it, and takes
 * the n of VARCHAR(n) for bytes.  CONVERT lifts that limit too, but TiKV cannot
 * evaluate it.
 */
const char *
unlimited_text_sql(const Deparser *deparser, const Term *term)
{
	if (!writes_for_tidb(deparser) || term->is_operand || (term->column && !is_utf8mb4_text(term->column)))
		return typed_sql(term);
	return psprintf(drops_padding(term) ? "RTRIM(CAST(%s AS CHAR(%d)))" : "CAST(%s AS CHAR(%d))",
					term->sql, PG_INT32_MAX);
}

/* A test for bytes that are not UTF-8, which TiDB lets into latin1; or NULL if there can be none */
const char *
invalid_text_sql(const Deparser *deparser, const Term *term)
{
	if (term->kind != KIND_TEXT || !term->column || !has_charset(term->column, "latin1") || !writes_for_tidb(deparser))
		return NULL;
	return psprintf("HEX(%s) <> HEX(CONVERT(%s USING utf8mb4))", term->sql, term->sql);
}

/* An operand follows the side that is cast. */
static const char *
bytes_sql(const Deparser *deparser, const Term *term)
{
	return term->is_operand ? characters_sql(term) :
		psprintf("CAST(%s AS BINARY)", unlimited_text_sql(deparser, term));
}

static bool
index_can_serve(const Term *term)
{
	return term->column && term->column->field.type != REMOTE_SET && !drops_padding(term) &&
		strspn(term->column->collation, "abcdefghijklmnopqrstuvwxyz0123456789_") ==
		strlen(term->column->collation) && strchr(term->column->collation, '_');
}

/*
 * TiDB's case-insensitive collations find U+FFFD equal to anything, which puts
 * the ranges of an index out of order.
 */
static bool
can_look_up(const Term *value)
{
	return !value->param || !strstr(value->param->data, "\xef\xbf\xbd");
}

static const char *
converted_for(const RemoteColumn *column, const Term *value)
{
	return psprintf("CONVERT(%s USING %.*s) COLLATE %s", value->sql,
					(int) strcspn(column->collation, "_"), column->collation, column->collation);
}

/* A value for the looser test.  The column's character set may not hold it. */
static const char *
in_column_charset(const RemoteColumn *column, const Term *value)
{
	if (has_charset(column, "utf8mb4") || !value->param ||
		pg_is_ascii(value->param->data))
		return value->sql;
	return converted_for(column, value);
}

static Term *
text_term(Deparser *deparser, const char *data, int length)
{
	RemoteParam *param = text_param(REMOTE_TEXT, pnstrdup(data, length), length);
	Term	   *term = make_term(KIND_TEXT, TEXTOID, add_param(deparser, param));

	term->is_operand = true;
	term->param = param;
	return term;
}

bool
is_deterministic(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

/* C.UTF-8 sorts by code point only since glibc 2.35. */
static bool
is_glibc_c_utf8(Oid collation)
{
	bool		result = false;

#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 35)
	bool		is_default = collation == DEFAULT_COLLATION_OID;
	int			cache = is_default ? DATABASEOID : COLLOID;
	HeapTuple	tuple = SearchSysCache1(cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
	bool		isnull;
	char		provider = is_default ? ((Form_pg_database) GETSTRUCT(tuple))->datlocprovider :
		((Form_pg_collation) GETSTRUCT(tuple))->collprovider;
	Datum		locale = SysCacheGetAttr(cache, tuple,
										 is_default ? Anum_pg_database_datcollate :
										 Anum_pg_collation_collcollate, &isnull);

	if (provider == COLLPROVIDER_LIBC && !isnull)
		result = pg_strcasecmp(TextDatumGetCString(locale), "C.UTF-8") == 0 ||
			pg_strcasecmp(TextDatumGetCString(locale), "C.utf8") == 0;
	ReleaseSysCache(tuple);
#endif
	return result;
}

static bool
sorts_as_utf8_bytes(Oid collation)
{
	int			encoding = GetDatabaseEncoding();

	return OidIsValid(collation) &&
		(encoding == PG_UTF8 || encoding == PG_LATIN1 || encoding == PG_SQL_ASCII) &&
		(collation_is_c(collation) || is_glibc_c_utf8(collation));
}

/*
 * The looser test for an inequality, or NULL.  Only a binary collation has the
 * right order, and TiDB's drop trailing spaces first.  That cannot matter to a
 * bound which is cut at its first space or control character.
 */
static const char *
index_range(Deparser *deparser, const Operation *operation)
{
	const Term *left = operation->left;
	const Term *bound = operation->right;
	const char *collation = left->column->collation;
	bool		is_upper = operation->op[0] == '<';

	if (!writes_for_tidb(deparser) || left->column->field.type != REMOTE_TEXT ||
		strcmp(strrchr(collation, '_'), "_bin") != 0 || strncmp(collation, "gb", 2) == 0)
		return NULL;

	if (bound->param)
	{
		const char *data = bound->param->data;
		int			length = 0;

		if (!has_charset(left->column, "utf8mb4") && !pg_is_ascii(data))
			return NULL;
		while ((unsigned char) data[length] > ' ')
			length++;
		if (data[length] && is_upper)
			bound = text_term(deparser, psprintf("%.*s!", length, data), length + 1);
		else if (data[length])
			bound = text_term(deparser, data, length);
	}
	if (has_charset(left->column, "utf8mb4"))
		return psprintf("%s %c= %s COLLATE %s", left->sql, operation->op[0], bound->sql, collation);
	return psprintf("%s %c= %s", left->sql, operation->op[0], converted_for(left->column, bound));
}

/* SQL that is equal just where the term is under the collation, or NULL */
const char *
text_key_sql(const Deparser *deparser, const Term *term, Oid collation)
{
	/* MariaDB sorts and groups by only the start of a long value. */
	bool		is_short = term->column && term->column->field.type == REMOTE_TEXT &&
		strstr(term->column->declaration, "char(") && term->column->field.size <= MAX_SHORT_KEY;

	if (!is_deterministic(collation) || !(writes_for_tidb(deparser) || is_short))
		return NULL;
	return psprintf("CAST(%s AS BINARY)", unlimited_text_sql(deparser, term));
}

/*
 * The same, that also sorts as the term does.  Given a mere cast, unistore loses rows
 * under a LIMIT, and MIN and MAX overlook trailing spaces.
 */
const char *
text_sort_sql(const Deparser *deparser, const Term *term, Oid collation)
{
	return sorts_as_utf8_bytes(collation) && writes_for_tidb(deparser) ?
		psprintf("HEX(%s)", text_key_sql(deparser, term, collation)) : NULL;
}

/* Could an index on one of the columns serve a join of the two? */
static bool
join_can_use_index(const Term *left, const Term *right)
{
	return index_can_serve(left) && index_can_serve(right) && (left->index || right->index) &&
		left->column->field.type == REMOTE_TEXT && right->column->field.type == REMOTE_TEXT &&
		strcmp(left->column->collation, right->column->collation) == 0;
}

Term *
write_text_comparison(Deparser *deparser, const Operation *operation)
{
	const Term *left = operation->left;
	const Term *right = operation->right;
	const char *op = operation->op;
	bool		is_equality = strcmp(op, "=") == 0;
	bool		is_order = !is_equality && strcmp(op, "<>") != 0 && strcmp(op, "<=>") != 0;
	const char *loose = NULL;

	if (!(is_order ? sorts_as_utf8_bytes(operation->collation) :
		  is_deterministic(operation->collation)))
		return refuse(deparser, "a comparison under a linguistic collation");

	if (index_can_serve(left) && right->is_operand && can_look_up(right))
	{
		const char *value = in_column_charset(left->column, right);

		/* Given "=", TiDB would put the value in the exact test's column too. */
		if (is_equality)
			loose = psprintf("%s BETWEEN %s AND %s", left->sql, value, value);
		else if (is_order)
			loose = index_range(deparser, operation);
	}
	else if (is_equality && operation->in_filter && join_can_use_index(left, right))
		loose = psprintf("%s = %s", left->sql, right->sql);
	return make_condition("%s%s%s %s %s", loose ? loose : "", loose ? " AND " : "",
						  bytes_sql(deparser, left), op, bytes_sql(deparser, right));
}

/* IN or NOT IN, with more than one value */
Term *
write_text_list(Deparser *deparser, const Operation *operation, List *values)
{
	const Term *left = operation->left;
	bool		wants_index = strcmp(operation->op, "IN") == 0 && index_can_serve(left) &&
		(list_length(values) <= LONG_LIST || is_worth_looking_up(left, list_length(values)));
	List	   *exact = NIL;
	List	   *loose = NIL;
	Term	   *test;
	ListCell   *cell;

	if (!is_deterministic(operation->collation))
		return NULL;
	foreach(cell, values)
	{
		exact = lappend(exact, make_term(KIND_TEXT, TEXTOID, bytes_sql(deparser, lfirst(cell))));
		wants_index = wants_index && can_look_up(lfirst(cell));
		if (wants_index)
			loose = lappend(loose, make_term(KIND_TEXT, TEXTOID,
											 in_column_charset(left->column, lfirst(cell))));
	}
	test = test_of_list(deparser,
						make_condition("%s %s %s", bytes_sql(deparser, left), operation->op, term_list(exact)),
						list_length(values));
	return wants_index ? make_condition("%s IN %s AND %s", left->sql, term_list(loose), test->sql) : test;
}

/*
 * Copy the pattern without needless escapes, on which the servers disagree.
 * Return the length of its fixed start, less any trailing spaces, or -1 if it
 * ends in an escape, which is PostgreSQL's error to raise.
 */
static int
normalize_pattern(const char *pattern, StringInfo out)
{
	bool		is_fixed = true;
	int			fixed_length = 0;

	for (; *pattern; pattern++)
	{
		if (*pattern == '\\')
		{
			if (*++pattern == '\0')
				return -1;
			if (strchr("%_\\", *pattern))
				appendStringInfoChar(out, '\\');
		}
		else if (*pattern == '%' || *pattern == '_')
			is_fixed = false;
		appendStringInfoChar(out, *pattern);
		if (is_fixed && *pattern != ' ')
			fixed_length = out->len;
	}
	return fixed_length;
}

Term *
write_like(Deparser *deparser, const Operation *operation)
{
	const Term *left = operation->left;
	const Term *pattern = operation->right;
	const char *loose = "";
	StringInfoData text;
	int			fixed_length;

	/* LIKE sees the padding of character(n), and in SQL_ASCII "_" is a byte. */
	if (!pattern->is_operand || left->type == BPCHAROID ||
		GetDatabaseEncoding() == PG_SQL_ASCII || !is_deterministic(operation->collation))
		return NULL;

	if (pattern->param)
	{
		initStringInfo(&text);
		fixed_length = normalize_pattern(pattern->param->data, &text);
		if (fixed_length < 0)
			return NULL;
		pattern = text_term(deparser, text.data, text.len);

		/* MariaDB's index ranges for a prefix miss some characters after it. */
		if (fixed_length > 0 && strcmp(operation->op, "LIKE") == 0 && writes_for_tidb(deparser) &&
			index_can_serve(left) && can_look_up(pattern) &&
			left->column->field.type == REMOTE_TEXT)
		{
			Term	   *prefix = text_term(deparser, psprintf("%.*s%%", fixed_length, text.data),
										   fixed_length + 1);

			loose = psprintf("%s LIKE %s AND ", left->sql, in_column_charset(left->column, prefix));
		}
	}
	return make_condition("%s%s %s %s", loose, characters_sql(left), operation->op, pattern->sql);
}

/*
 * A test that an index can serve, and that the first rows in the order of the column's
 * bytes all meet; or NULL.  Any that many rows tell how far those can reach, and the
 * index's own first tell it closely.  As in index_range(), the bound ends before a space.
 */
char *
text_limit_bound(const Deparser *deparser, const Term *term, bool descending, const char *filter, int64 limit)
{
	const char *name = term->column_sql;
	const char *before_space = "^[^\\x00- ]*";

	if (!writes_for_tidb(deparser) || !term->index || !index_can_serve(term) ||
		term->column->field.type != REMOTE_TEXT || strcmp(term->column->collation, "utf8mb4_bin") != 0)
		return NULL;
	return psprintf("(%s %s (SELECT CONCAT(REGEXP_SUBSTR(%s(k COLLATE utf8mb4_bin), %s), '%s')"
					" FROM (SELECT %s AS k FROM %s WHERE %s IS NOT NULL AND %s ORDER BY 1%s LIMIT " INT64_FORMAT ") f)"
					" COLLATE utf8mb4_bin OR %s IS NULL)",
					name, descending ? ">=" : "<", descending ? "MIN" : "MAX",
					remote_quote_text(before_space, strlen(before_space)), descending ? "" : "!",
					name, deparser->table->name, name, filter ? filter : "TRUE", descending ? " DESC" : "", limit, name);
}

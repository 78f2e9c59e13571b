/*-------------------------------------------------------------------------
 *
 * hash.c
 *	  tidb_fdw_hash() and tidb_fdw_key_hash() as remote SQL; see types/hash.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "private.h"
#include "utils/lsyscache.h"

/* Of 60 bits */
#define HASH_DIGITS 19

static bool
is_hash_function(Oid function, const char *name)
{
	FmgrInfo	info;

	if (strcmp(get_func_name(function), name) != 0)
		return false;
	fmgr_info(function, &info);
	return info.fn_addr == tidb_fdw_hash;
}

static const char *
counted(const char *sql)
{
	return psprintf("CONCAT(LENGTH(%s), ':', %s)", sql, sql);
}

/* MariaDB has no BIN_TO_UUID(). */
static const char *
uuid_text(const char *sql)
{
	return psprintf("LOWER(INSERT(INSERT(INSERT(INSERT(HEX(%s), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'))", sql);
}

/* Of a column whose values change on their way, the text is only likely to be the same. */
static const char *
opaque_text(const Term *term)
{
	const char *sql;

	if (!term->column)
		return NULL;
	if (term->column->field.type == REMOTE_BIT)
		return counted(psprintf("LPAD(BIN(%s), %d, '0')", term->sql, term->column->field.size));
	sql = psprintf("CONVERT(%s USING utf8mb4)", term->sql);
	return term->type == BYTEAOID ? psprintf("MD5(%s)", sql) : counted(sql);
}

/*
 * A bare column is the fastest.  But beside a test for equality TiDB may put the literal
 * in its place, which prints otherwise, and a key's hash cannot take that risk.
 */
static const char *
value_text(const Term *term, bool is_for_key)
{
	const char *sql = typed_sql(term);
	bool		may_be_bare = term->column && (!is_for_key || term->is_integer);

	switch (term->kind)
	{
		case KIND_BOOLEAN:
			return sql;
		case KIND_EXACT:
			if (term->shown_scale_sql)
				return NULL;

			/* ZEROFILL, which implies UNSIGNED, would print zeros. */
			if (may_be_bare && term->shown_scale == term->scale && !term->is_unsigned)
				return sql;
			if (term->shown_scale > MAX_DECIMAL_SCALE || term->whole_digits + term->shown_scale > MAX_DECIMAL_DIGITS)
				return NULL;
			return decimal_sql(sql, term->whole_digits, term->shown_scale);
		case KIND_FLOAT:
			return psprintf("(%s + 0e0)", sql);
		case KIND_TEXT:
			return term->type == BPCHAROID ? NULL : counted(sql);
		case KIND_BYTES:
			/* Beside text with a collation, the bytes themselves would have to be UTF-8. */
			return term->type == UUIDOID ? counted(uuid_text(sql)) : psprintf("MD5(%s)", sql);
		case KIND_DATETIME:
			if (term->type == DATEOID && may_be_bare && term->column->field.type == REMOTE_DATE)
				return psprintf("(%s + 0)", sql);
			if (term->type == DATEOID)
				return psprintf("(DATE(%s) + 0)", sql);
			if (!term->column || term->column->field.type == REMOTE_DATE)
				sql = psprintf("CAST(%s AS DATETIME(6))", sql);
			return decimal_sql(sql, DATETIME_DIGITS, MAX_TIME_SCALE);
		case KIND_DURATION:
			return counted(psprintf("CAST(%s AS TIME(6))", sql));
		case KIND_OPAQUE:
			break;
	}
	return opaque_text(term);
}

/* Is its text always the same as PostgreSQL's? */
static bool
is_certain(const Term *term)
{
	return term->kind != KIND_OPAQUE && term->kind != KIND_FLOAT;
}

/* NULL if it is a call of some other function */
Term *
write_hash(Deparser *deparser, FuncExpr *call)
{
	bool		is_for_key = is_hash_function(call->funcid, "tidb_fdw_key_hash");
	List	   *parts = NIL;
	Term	   *hash;
	ListCell   *cell;

	if (call->funcvariadic || !(is_for_key || is_hash_function(call->funcid, "tidb_fdw_hash")))
		return NULL;
	foreach(cell, call->args)
	{
		Term	   *term = write_expr(deparser, lfirst(cell), false);
		const char *text = term ? value_text(term, is_for_key) : NULL;

		if (!text || (is_for_key && !is_certain(term)))
			return NULL;
		parts = lappend(parts, psprintf("IFNULL(%s, '~')", text));
	}
	hash = exact_term(INT8OID, psprintf("CAST(CONV(LEFT(MD5(CONCAT_WS(',', %s)), 15), 16, 10) AS SIGNED)",
										join_sql(parts, ", ")), HASH_DIGITS, 0);
	hash->is_integer = true;
	return hash;
}

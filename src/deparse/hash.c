/*-------------------------------------------------------------------------
 *
 * hash.c
 *	  tidb_fdw_hash() as remote SQL; see types/hash.c.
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
is_hash_function(Oid function)
{
	FmgrInfo	info;

	if (strcmp(get_func_name(function), "tidb_fdw_hash") != 0)
		return false;
	fmgr_info(function, &info);
	return info.fn_addr == tidb_fdw_hash;
}

static const char *
counted(const char *sql)
{
	return psprintf("CONCAT(LENGTH(%s), ':', %s)", sql, sql);
}

/* Of a column whose values change on their way, the text is only likely to be the same. */
static const char *
opaque_text(const Term *term)
{
	if (!term->column)
		return NULL;
	if (term->column->field.type == REMOTE_BIT)
		return counted(psprintf("LPAD(BIN(%s), %d, '0')", term->sql, term->column->field.size));
	return counted(term->column->field.type == REMOTE_BINARY ? term->sql :
				   psprintf("CONVERT(%s USING utf8mb4)", term->sql));
}

static const char *
value_text(const Term *term)
{
	const char *sql = typed_sql(term);

	switch (term->kind)
	{
		case KIND_BOOLEAN:
			return sql;
		case KIND_EXACT:
			if (term->shown_scale_sql || term->shown_scale > MAX_DECIMAL_SCALE ||
				term->whole_digits + term->shown_scale > MAX_DECIMAL_DIGITS)
				return NULL;

			/* ZEROFILL, which implies UNSIGNED, would print zeros. */
			if (term->column && term->shown_scale == term->scale && !term->is_unsigned)
				return sql;
			return decimal_sql(sql, term->whole_digits, term->shown_scale);
		case KIND_FLOAT:
			return psprintf("(%s + 0e0)", sql);
		case KIND_TEXT:
			return term->type == BPCHAROID ? NULL : counted(sql);
		case KIND_BYTES:
			return counted(term->type == UUIDOID ? psprintf("BIN_TO_UUID(%s)", sql) : sql);
		case KIND_DATETIME:
			if (term->type == DATEOID && term->column && term->column->field.type == REMOTE_DATE)
				return psprintf("(%s + 0)", sql);
			return term->type == DATEOID ? psprintf("(DATE(%s) + 0)", sql) : decimal_sql(sql, 14, MAX_TIME_SCALE);
		case KIND_DURATION:
			return counted(psprintf("CAST(%s AS TIME(6))", sql));
		case KIND_OPAQUE:
			break;
	}
	return opaque_text(term);
}

/* NULL if it is a call of some other function */
Term *
write_hash(Deparser *deparser, FuncExpr *call)
{
	List	   *parts = NIL;
	Term	   *hash;
	ListCell   *cell;

	if (call->funcvariadic || !is_hash_function(call->funcid))
		return NULL;
	foreach(cell, call->args)
	{
		Term	   *term = write_expr(deparser, lfirst(cell), false);
		const char *text = term ? value_text(term) : NULL;

		if (!text)
			return NULL;
		parts = lappend(parts, psprintf("IFNULL(%s, '~')", text));
	}
	hash = exact_term(INT8OID, psprintf("CAST(CONV(LEFT(MD5(CONCAT_WS(',', %s)), 15), 16, 10) AS SIGNED)",
										join_sql(parts, ", ")), HASH_DIGITS, 0);
	hash->is_integer = true;
	return hash;
}

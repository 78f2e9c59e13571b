/*-------------------------------------------------------------------------
 *
 * json.c
 *	  The fields of a jsonb column.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

/* A path into a column */
typedef struct JsonPath
{
	const char *column;
	StringInfoData steps;
	List	   *array_tests;	/* both take a scalar for an array of one, but TiDB an object too */
} JsonPath;

static char *
extract_sql(const JsonPath *path)
{
	return psprintf("JSON_EXTRACT(%s, %s)", path->column, remote_quote_text(path->steps.data, path->steps.len));
}

/* The SQL, but NULL where an index has been taken into an object */
static const char *
within_arrays(const JsonPath *path, const char *sql)
{
	return path->array_tests == NIL ? sql : psprintf("IF(%s, %s, NULL)", join_sql(path->array_tests, " AND "), sql);
}

/* In a path of several steps, a key that could be a number may be an index. */
static bool
add_key(JsonPath *path, Datum key, bool may_be_index)
{
	const char *name = remote_from_local(TextDatumGetCString(key));

	for (const char *c = name; *c; c++)
		if ((unsigned char) *c < ' ' || strchr("\"\\*", *c))
			return false;
	if (name[0] == '\0' || (may_be_index && strchr(" +-0123456789", name[0])))
		return false;
	appendStringInfo(&path->steps, ".\"%s\"", name);
	return true;
}

static bool
add_steps(Deparser *deparser, JsonPath *path, Expr *step)
{
	Const	   *value = is_operand(step, deparser->varno) ? operand_value(deparser, step) : NULL;
	ArrayIterator keys;
	Datum		key;
	bool		isnull;

	if (!value || value->constisnull)
		return false;
	if (value->consttype == TEXTOID)
		return add_key(path, value->constvalue, false);
	if (value->consttype == INT4OID)
	{
		path->array_tests = lappend(path->array_tests, psprintf("JSON_TYPE(%s) <> 'OBJECT'", extract_sql(path)));
		appendStringInfo(&path->steps, "[%d]", DatumGetInt32(value->constvalue));
		return DatumGetInt32(value->constvalue) >= 0;
	}
	if (value->consttype != TEXTARRAYOID)
		return false;

	keys = array_create_iterator(DatumGetArrayTypeP(value->constvalue), 0, NULL);
	while (array_iterate(keys, &key, &isnull))
		if (isnull || !add_key(path, key, true))
			return false;
	return true;
}

/* Follow ->, and #>, back to a column. */
static bool
read_path(Deparser *deparser, JsonPath *path, List *args)
{
	OpExpr	   *container = linitial(args);

	if (IsA(container, OpExpr) &&
		(container->opfuncid == F_JSONB_OBJECT_FIELD || container->opfuncid == F_JSONB_ARRAY_ELEMENT ||
		 container->opfuncid == F_JSONB_EXTRACT_PATH))
	{
		if (!read_path(deparser, path, container->args))
			return false;
	}
	else
	{
		Term	   *column = write_expr(deparser, (Expr *) container, false);

		if (!column || !column->column || column->column->field.type != REMOTE_JSON)
			return false;
		path->column = column->sql;
	}
	return add_steps(deparser, path, lsecond(args));
}

static bool
start_path(Deparser *deparser, JsonPath *path, const Call *call)
{
	initStringInfo(&path->steps);
	appendStringInfoChar(&path->steps, '$');
	return read_path(deparser, path, call->exprs);
}

/* It can be tested for NULL, counted, or returned. */
Term *
write_json_value(Deparser *deparser, const Call *call)
{
	JsonPath	path = {};

	if (!start_path(deparser, &path, call))
		return NULL;
	return make_term(KIND_OPAQUE, JSONBOID, within_arrays(&path, extract_sql(&path)));
}

/*
 * Containers, floats with an exponent, and minus zero are printed otherwise by PostgreSQL.
 * They match at the first character, and JSON's null at the second, which ELT makes NULL.
 * TiDB extracts the field again wherever it stands, so one search tells all that.
 */
#define SPECIAL_VALUES "'^[[{]|^-[0.]+$|^[-0-9.]+e|ull$'"

Term *
write_json_text(Deparser *deparser, const Call *call)
{
	JsonPath	path = {};
	const char *text;

	if (!start_path(deparser, &path, call))
		return NULL;

	text = within_arrays(&path, psprintf("JSON_UNQUOTE(%s)", extract_sql(&path)));
	return guarded(deparser, make_term(KIND_TEXT, TEXTOID, text),
				   psprintf("CAST(ELT(REGEXP_INSTR(%s, " SPECIAL_VALUES ") + 1, 0, 1) AS SIGNED)", extract_sql(&path)));
}

/*-------------------------------------------------------------------------
 *
 * pair.c
 *	  Matching the source's columns to the target's, and choosing the key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "private.h"
#include "scan.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Btrees have the same question, before they merge duplicates. */
static bool
type_has_variants(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);

	return type != FLOAT4OID && type != FLOAT8OID && (type == INTERVALOID ||
		!OidIsValid(get_opfamily_proc(entry->btree_opf, entry->btree_opintype, entry->btree_opintype, BTEQUALIMAGE_PROC)));
}

static bool
ignores_case(Oid type, Oid collation)
{
	return (type != TEXTOID && type != VARCHAROID && type != BPCHAROID) ||
		(OidIsValid(collation) && !get_collation_isdeterministic(collation));
}

/*
 * The source's value as the target would hold it.  Text and numbers are not cast to
 * the target's own type, which would cut or refuse what only a write should.
 */
static void
convert_column(Column *column, int32 source_typmod, int32 typmod, bool trims)
{
	Oid			from = column->types[SOURCE];
	Oid			to = column->types[TARGET];
	char	   *source = column->sql[SOURCE];
	int			scale = to != NUMERICOID ? 0 : typmod >= 0 ? numeric_typmod_scale(typmod) : -1;

	column->value[SOURCE] = source;
	column->value[TARGET] = column->sql[TARGET];
	column->value_type = to;
	if (TypeCategory(to) == TYPCATEGORY_STRING)
	{
		trims = (trims || to == BPCHAROID) && from != BPCHAROID;
		column->value[SOURCE] = psprintf(trims ? "rtrim(%s::text)" : "%s::text", source);
		column->value[TARGET] = psprintf("%s::text", column->sql[TARGET]);
		column->value_type = TEXTOID;
		column->is_converted = TypeCategory(from) != TYPCATEGORY_STRING || trims;
	}
	else if (is_integer(to) || to == NUMERICOID)
	{
		bool		keeps_value = is_integer(from) ? scale <= 0 && (scale == 0 || typmod < 0) : from == NUMERICOID &&
			((to == NUMERICOID && typmod < 0) || (source_typmod >= 0 && numeric_typmod_scale(source_typmod) == scale));

		column->is_converted = !keeps_value;
		if (!keeps_value && is_integer(to) && from != NUMERICOID)
			column->value[SOURCE] = psprintf("%s::bigint", source);
		else if (!keeps_value)
			column->value[SOURCE] = to == NUMERICOID && typmod < 0 ? psprintf("%s::numeric", source) :
				psprintf("round(%s::numeric, %d)", source, scale);
		column->value_type = is_integer(to) && from != NUMERICOID ? INT8OID : NUMERICOID;
		column->scale = scale == 0 ? SCALE_INTEGER : SCALE_NONE;
	}
	else if (from != to || (typmod >= 0 && typmod != source_typmod && TypeCategory(to) != TYPCATEGORY_BITSTRING))
	{
		column->value[SOURCE] = psprintf("%s::%s", source,
										 format_type_extended(to, typmod, FORMAT_TYPE_TYPEMOD_GIVEN));
		column->is_converted = true;
	}
	if (to == DATEOID || to == TIMESTAMPOID || to == TIMESTAMPTZOID)
		column->scale = SCALE_TIME;
	column->has_variants = column->value_type == NUMERICOID ? to == NUMERICOID && typmod < 0 :
		type_has_variants(column->value_type);
}

/* One of that very name, else the only one that differs in case, else NULL */
static Form_pg_attribute
attribute_named(TupleDesc desc, const char *name)
{
	Form_pg_attribute found = NULL;
	int			count = 0;
	char	   *wanted;

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped && strcmp(NameStr(TupleDescAttr(desc, i)->attname), name) == 0)
			return TupleDescAttr(desc, i);

	wanted = remote_from_local(name);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped || !remote_same_name(remote_from_local(NameStr(attribute->attname)), wanted))
			continue;
		found = attribute;
		count++;
	}
	return count == 1 ? found : NULL;
}

static Column *
make_column(Form_pg_attribute source, Form_pg_attribute target, bool trims)
{
	Column	   *column = palloc0(sizeof(Column));
	int32		typmods[] = {source->atttypmod, target->atttypmod};

	column->name = pstrdup(NameStr(target->attname));
	column->attnum = target->attnum;
	column->is_identity = target->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;
	column->quoted[SOURCE] = pstrdup(quote_identifier(NameStr(source->attname)));
	column->quoted[TARGET] = pstrdup(quote_identifier(column->name));
	column->sql[SOURCE] = psprintf("s.%s", column->quoted[SOURCE]);
	column->sql[TARGET] = psprintf("t.%s", column->quoted[TARGET]);
	column->types[SOURCE] = getBaseTypeAndTypmod(source->atttypid, &typmods[SOURCE]);
	column->types[TARGET] = getBaseTypeAndTypmod(target->atttypid, &typmods[TARGET]);
	convert_column(column, typmods[SOURCE], typmods[TARGET], trims);
	if (column->value_type == TEXTOID)
	{
		column->ignores_case[SOURCE] = ignores_case(column->is_converted ? TEXTOID : column->types[SOURCE], source->attcollation);
		column->ignores_case[TARGET] = ignores_case(column->types[TARGET], target->attcollation);
	}
	return column;
}

static const RemoteColumn *
remote_column_of(TidbTable *table, Form_pg_attribute attribute)
{
	if (!table || attribute->attisdropped)
		return NULL;
	return find_remote_column(describe_table(table, false), remote_column_name(table, attribute->attnum));
}

/* The target computes its generated columns itself, whether or not the source has them. */
static void
match_columns(Pair *pair, TupleDesc source, TupleDesc target, TidbTable *table)
{
	List	   *faults = NIL;

	for (int i = 0; i < target->natts; i++)
	{
		Form_pg_attribute to = TupleDescAttr(target, i);
		Form_pg_attribute from = attribute_named(source, NameStr(to->attname));
		const RemoteColumn *remote = remote_column_of(table, to);

		if (to->attisdropped || to->attgenerated || (remote && remote->is_generated))
			continue;
		if (!from)
			faults = lappend(faults, psprintf("Only the target has column \"%s\".", NameStr(to->attname)));
		else if (!can_coerce_type(1, &from->atttypid, &to->atttypid, COERCION_ASSIGNMENT))
			faults = lappend(faults, psprintf("Column \"%s\" is of type %s in the source, but %s in the target.",
											  NameStr(to->attname), format_type_be(from->atttypid),
											  format_type_be(to->atttypid)));
		else
			pair->columns = lappend(pair->columns,
									make_column(from, to, remote && pg_strncasecmp(remote->declaration, "char(", 5) == 0));
	}
	for (int i = 0; i < source->natts; i++)
	{
		Form_pg_attribute from = TupleDescAttr(source, i);
		Form_pg_attribute to = attribute_named(target, NameStr(from->attname));

		if (!from->attisdropped && (!to || attribute_named(source, NameStr(to->attname)) != from))
			faults = lappend(faults, psprintf("Only the source has column \"%s\".", NameStr(from->attname)));
	}
	if (faults != NIL)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("columns of %s do not match those of %s", pair->names[SOURCE], pair->names[TARGET]),
				errdetail_internal("%s", join_sql(faults, "\n")),
				errhint("Make the source a view that has the target's columns."));
}

static Column *
column_at(const Pair *pair, int attnum)
{
	ListCell   *cell;

	foreach(cell, pair->columns)
		if (((Column *) lfirst(cell))->attnum == attnum)
			return lfirst(cell);
	return NULL;
}

/* The name is as the user has given it, so it may differ in case. */
Column *
find_column(const Pair *pair, const char *name, const char *purpose)
{
	Relation	target = table_open(pair->relids[TARGET], AccessShareLock);
	Form_pg_attribute attribute = attribute_named(RelationGetDescr(target), name);
	Column	   *column = attribute ? column_at(pair, attribute->attnum) : NULL;

	table_close(target, NoLock);
	if (!column)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("%s column \"%s\" is not among those copied to %s", purpose, name, pair->names[TARGET]));
	return column;
}

/* The index's columns, if it gives each row a key of them; else NIL */
static List *
key_of_index(const Pair *pair, Relation target, Oid indexid, bool *is_primary)
{
	HeapTuple	tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(indexid));
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
	bool		is_key = index->indisunique && index->indisvalid && heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
	List	   *key = NIL;

	for (int i = 0; is_key && i < index->indnkeyatts; i++)
	{
		int			attnum = index->indkey.values[i];

		key = lappend(key, column_at(pair, attnum));
		is_key = llast(key) && TupleDescAttr(RelationGetDescr(target), attnum - 1)->attnotnull;
	}
	*is_primary = index->indisprimary;
	ReleaseSysCache(tuple);
	return is_key ? key : NIL;
}

static List *
local_key(Pair *pair, Relation target)
{
	List	   *key = NIL;
	ListCell   *cell;

	foreach(cell, RelationGetIndexList(target))
	{
		bool		is_primary;
		List	   *columns = key_of_index(pair, target, lfirst_oid(cell), &is_primary);

		if (columns != NIL && (key == NIL || is_primary))
			key = columns;
	}
	pair->key_is_enforced = key != NIL;
	return key;
}

static List *
remote_key(Pair *pair, TidbTable *table)
{
	TableDescription *description = describe_table(table, false);
	List	   *remote = table_key(table, description, false);
	List	   *key = NIL;
	ListCell   *wanted;
	ListCell   *cell;

	foreach(wanted, remote)
		foreach(cell, pair->columns)
			if (find_remote_column(description, remote_column_name(table, ((Column *) lfirst(cell))->attnum)) ==
				lfirst(wanted))
				key = lappend(key, lfirst(cell));
	if (list_length(key) != list_length(remote))
		return NIL;
	pair->key_is_enforced = key != NIL && key_is_unique(description, remote) &&
		table_write_options(table->relid).on_conflict == CONFLICT_ERROR;
	return key;
}

/* "a, b", which may be in braces or parentheses */
static List *
named_key(const Pair *pair, const char *names)
{
	char	   *text = pstrdup(names + strspn(names, " {("));
	List	   *words;
	List	   *key = NIL;
	ListCell   *cell;

	for (int end = (int) strlen(text) - 1; end >= 0 && strchr(" })", text[end]); end--)
		text[end] = '\0';
	if (!SplitGUCList(text, ',', &words) || words == NIL || list_length(words) > INDEX_MAX_KEYS)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must be a list of 1 to %d column names", INDEX_MAX_KEYS),
				errhint("For example: key => 'customer_id, day'."));
	foreach(cell, words)
		key = list_append_unique_ptr(key, find_column(pair, lfirst(cell), "key"));
	return key;
}

static void
choose_key(Pair *pair, Relation target, TidbTable *table, const char *names)
{
	List	   *own = table ? remote_key(pair, table) : local_key(pair, target);
	ListCell   *cell;

	pair->key = names ? named_key(pair, names) : own;
	pair->key_is_enforced &= list_length(own) == list_length(pair->key) && list_difference_ptr(own, pair->key) == NIL;
	if (pair->key == NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s has no key to match rows by", pair->names[TARGET]),
				errhint("Give it a primary key, or name the columns with the argument \"key\"."));
	foreach(cell, pair->key)
		if (!OidIsValid(get_array_type(((Column *) lfirst(cell))->value_type)))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("key column \"%s\" cannot be an array", ((Column *) lfirst(cell))->name));
}

/* NULL if it is gone */
static char *
qualified_name(Oid relid)
{
	char	   *name = get_rel_name(relid);

	return name ? quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name) : NULL;
}

/* A commit lets go of the tables, and their names could come to mean others. */
void
lock_pair(const Pair *pair)
{
	for (Side side = SOURCE; side < NSIDES; side++)
	{
		const char *name;

		LockRelationOid(pair->relids[side], AccessShareLock);
		name = qualified_name(pair->relids[side]);
		if (!name || strcmp(name, pair->names[side]) != 0)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("%s was dropped or renamed during the run", pair->names[side]));
	}
}

static Relation
open_side(Pair *pair, Side side, Oid relid)
{
	Relation	relation = try_table_open(relid, AccessShareLock);

	if (!relation)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", relid));
	pair->relids[side] = relid;
	pair->names[side] = qualified_name(relid);
	pair->is_foreign[side] = is_own_foreign_table(relation);
	return relation;
}

/* With no names for the key, it is the target's own. */
Pair *
make_pair(Oid source, Oid target, const char *key, Oid schema)
{
	Pair	   *pair = palloc0(sizeof(Pair));
	Relation	from = open_side(pair, SOURCE, source);
	Relation	to = open_side(pair, TARGET, target);
	TidbTable  *table = pair->is_foreign[TARGET] ? tidb_table(target, InvalidOid) : NULL;

	if (table)
		describe_table_at(table, table->past);
	pair->schema = quote_identifier(get_namespace_name(schema));
	match_columns(pair, RelationGetDescr(from), RelationGetDescr(to), table);
	choose_key(pair, to, table, key);
	table_close(from, NoLock);
	table_close(to, NoLock);
	return pair;
}

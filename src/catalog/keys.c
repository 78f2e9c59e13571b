/*-------------------------------------------------------------------------
 *
 * keys.c
 *	  What a write must know of a remote table: its keys, and what its columns take.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/* JSON values that compare equal may differ, and not all survive being printed. */
static RemoteColumn *
key_column(TidbTable *table, const TableDescription *description, AttrNumber attnum)
{
	RemoteColumn *column = require_remote_column(table, description, attnum);

	if (column->field.type == REMOTE_JSON)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" of foreign table \"%s\" cannot be a key",
					   get_attname(table->relid, attnum, false), get_rel_name(table->relid)),
				errdetail("Rows cannot be found by a JSON value."),
				errhint("Drop its option \"key\", or give the option to other columns."));
	return column;
}

static List *
marked_key(TidbTable *table, const TableDescription *description)
{
	Relation	relation = table_open(table->relid, NoLock);
	TupleDesc	desc = RelationGetDescr(relation);
	List	   *key = NIL;

	for (int attnum = 1; attnum <= desc->natts; attnum++)
		if (!TupleDescAttr(desc, attnum - 1)->attisdropped &&
			column_is_marked_key(table->relid, attnum))
			key = lappend(key, key_column(table, description, attnum));
	table_close(relation, NoLock);
	return key;
}

static bool
has_no_nulls(const RemoteIndex *index)
{
	ListCell   *cell;

	foreach(cell, index->columns)
		if (!((RemoteColumn *) lfirst(cell))->field.not_null)
			return false;
	return true;
}

static bool
definition_lacks(const RemoteResult *result, const char *clause)
{
	return result && result->rows != NIL &&
		!strstr(remote_result_value(result, linitial(result->rows), "Create Table"), clause);
}

/* In a partitioned table, two rows can have the same one. */
static bool
row_id_is_unique(const TidbTable *table)
{
	return definition_lacks(remote_query(table->session, NULL, psprintf("SHOW CREATE TABLE %s", table->name)),
							"\nPARTITION BY");
}

bool
may_have_foreign_keys(const TidbTable *table, RemoteTransaction *transaction)
{
	return !definition_lacks(remote_try_query_in(transaction, psprintf("SHOW CREATE TABLE %s", table->name)),
							 " FOREIGN KEY (");
}

/* A list of RemoteColumn, or NIL if the table has no key */
List *
table_key(TidbTable *table, const TableDescription *description, bool allow_row_id)
{
	List	   *key = marked_key(table, description);
	ListCell   *cell;

	if (key != NIL)
		return key;

	foreach(cell, description->indexes)
	{
		RemoteIndex *index = lfirst(cell);

		if (index->is_unique && has_no_nulls(index) && (key == NIL || index->is_primary))
			key = index->columns;
	}
	if (key == NIL && allow_row_id && description->row_key != NIL && row_id_is_unique(table))
		key = description->row_key;
	return key;
}

/* Does the server keep two rows from having the same values in these columns? */
bool
key_is_unique(const TableDescription *description, List *key)
{
	ListCell   *cell;

	foreach(cell, description->indexes)
		if (((RemoteIndex *) lfirst(cell))->is_unique &&
			list_difference_ptr(((RemoteIndex *) lfirst(cell))->columns, key) == NIL)
			return true;
	return key == description->row_key;
}

RemoteColumn *
require_remote_column(TidbTable *table, const TableDescription *description, AttrNumber attnum)
{
	char	   *name = remote_column_name(table, attnum);
	RemoteColumn *column = find_remote_column(description, name);

	if (!column)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist in remote table %s",
					   remote_to_local(name), remote_to_local(table->name)),
				errhint("Check the column's option \"column_name\", or import the table again."));
	return column;
}

static const char *
current_declaration(void *table, const char *name)
{
	RemoteColumn *column = find_remote_column(describe_table_at(table, NULL), name);

	return column ? column->declaration : "";
}

void
column_encoder_init(ColumnEncoder *encoder, const TidbTable *table, Form_pg_attribute attribute,
					const RemoteColumn *column)
{
	encoder_init(encoder, get_rel_name(table->relid), attribute, &column->field,
				 column->declaration, column->collation);
	encoder->ends_in_2038 = remote_dialect(table->session)->is_tidb;
	encoder->redeclare = current_declaration;
	encoder->table = unconstify(TidbTable *, table);
	encoder->remote_name = column->name;
}

/* An index that starts with the column, or NULL */
const RemoteIndex *
index_led_by(const TableDescription *description, const RemoteColumn *column)
{
	ListCell   *cell;

	foreach(cell, description->indexes)
	{
		const RemoteIndex *index = lfirst(cell);

		if (index->columns != NIL && linitial(index->columns) == column)
			return index;
	}
	return NULL;
}

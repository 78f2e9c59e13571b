/*-------------------------------------------------------------------------
 *
 * describe.c
 *	  The columns and indexes of remote tables, cached for the session.
 *
 * Nothing tells us when a remote table changes.  Whoever relies on a description
 * must check it against the results that come back, or read a new one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "private.h"
#include "types.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/* How long plans may rest on one look at a table */
#define RECENT_MS 60000

typedef struct CacheKey
{
	Oid			relid;
	Oid			mapping;
	uint32		is_past;		/* no bool, which would leave padding */
} CacheKey;

typedef struct CacheEntry
{
	CacheKey	key;
	TableDescription *description;
} CacheEntry;

static MemoryContext cache_context;
static HTAB *cache;
static bool cache_is_outdated;

static void
invalidate_cache(Datum arg, int cacheid, uint32 hash)
{
	cache_is_outdated = true;
}

void
describe_init(void)
{
	CacheRegisterSyscacheCallback(FOREIGNTABLEREL, invalidate_cache, 0);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, invalidate_cache, 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, invalidate_cache, 0);
}

/* Running statements may point into it, so it lasts out the transaction. */
static void
retire(MemoryContext context)
{
	MemoryContextSetParent(context, TopTransactionContext);
}

static CacheEntry *
cache_entry(const TidbTable *table)
{
	CacheKey	key = {table->relid, table->mapping, table->past != NULL};
	CacheEntry *entry;
	bool		found;

	if (cache && cache_is_outdated)
	{
		retire(cache_context);
		cache = NULL;
	}
	if (!cache)
	{
		HASHCTL		control = {.keysize = sizeof(CacheKey), .entrysize = sizeof(CacheEntry)};

		cache_context = AllocSetContextCreate(CacheMemoryContext,
											  "tidb_fdw descriptions",
											  ALLOCSET_SMALL_SIZES);
		control.hcxt = cache_context;
		cache = hash_create("tidb_fdw descriptions", 64, &control,
							HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		cache_is_outdated = false;
	}

	entry = hash_search(cache, &key, HASH_ENTER, &found);
	if (!found)
		entry->description = NULL;
	return entry;
}

RemoteColumn *
find_remote_column(const TableDescription *description, const char *name)
{
	ListCell   *cell;

	foreach(cell, description->columns)
		if (remote_same_name(((RemoteColumn *) lfirst(cell))->name, name))
			return lfirst(cell);
	return NULL;
}

static RemoteColumn *
make_column(const char *name, const char *type, const char *collation)
{
	RemoteColumn *column = palloc0(sizeof(RemoteColumn));

	column->name = pstrdup(name);
	column->field = parse_remote_type(type);
	column->declaration = pstrdup(type);
	column->collation = pstrdup(collation);
	return column;
}

static void
add_columns(TableDescription *description, const RemoteResult *result)
{
	ListCell   *cell;

	foreach(cell, result->rows)
	{
		char	  **row = lfirst(cell);
		char	   *extra = remote_result_value(result, row, "Extra");
		RemoteColumn *column = make_column(remote_result_value(result, row, "Field"),
										   remote_result_value(result, row, "Type"),
										   remote_result_value(result, row, "Collation"));

		column->field.not_null = strcmp(remote_result_value(result, row, "Null"), "NO") == 0;
		column->has_default = remote_result_value(result, row, "Default") != remote_no_value;
		column->is_generated = strstr(extra, "VIRTUAL") || strstr(extra, "STORED");
		description->columns = lappend(description->columns, column);
	}
}

static void
add_indexes(TableDescription *description, const RemoteResult *result)
{
	RemoteIndex *index = NULL;
	ListCell   *cell;

	foreach(cell, result->rows)
	{
		char	  **row = lfirst(cell);
		long		position = strtol(remote_result_value(result, row, "Seq_in_index"), NULL, 10);
		RemoteColumn *column =
			find_remote_column(description, remote_result_value(result, row, "Column_name"));

		if (position == 1)
		{
			index = palloc0(sizeof(RemoteIndex));
			index->is_unique = strcmp(remote_result_value(result, row, "Non_unique"), "0") == 0;
			index->is_primary = strcmp(remote_result_value(result, row, "Key_name"), "PRIMARY") == 0;
			index->distinct = strtod(remote_result_value(result, row, "Cardinality"), NULL);
			description->indexes = lappend(description->indexes, index);
		}
		if (!index)
			continue;
		if (!column || position != list_length(index->columns) + 1)
		{
			index->is_unique = false;
			continue;
		}
		index->columns = lappend(index->columns, column);

		/* Servers with no such column always cluster by the primary key. */
		if (index->is_primary && strcmp(remote_result_value(result, row, "Clustered"), "NO") != 0)
			description->row_key = index->columns;
	}
}

/*
 * A header tells no collations.  Nor is it believed about NULLs, which an outer
 * join or an aggregate can bring into a column that claims to have none.
 */
static void
describe_query(TableDescription *description, const TidbTable *table, RemoteSnapshot *snapshot)
{
	RemoteQuery query = {.sql = psprintf("SELECT * FROM %s LIMIT 0", table_as_from_item(table)),
	.ncolumns = ANY_COLUMNS,.has_star = true,.database = table->database};
	RemoteHeader header = remote_query_header(table->session, snapshot, &query);
	MemoryContext old = MemoryContextSwitchTo(description->context);

	for (int i = 0; i < header.ncolumns; i++)
	{
		RemoteColumn *column = make_column(header.names[i], "", "");
		RemoteType	type = header.fields[i].type;

		column->field = header.fields[i];
		column->field.not_null = false;

		/* With no scale, there is no telling what reading it would round away. */
		column->is_misdescribed = column->field.scale < 0 &&
			(type == REMOTE_DECIMAL || type == REMOTE_TIME || remote_type_has_date(type));
		description->columns = lappend(description->columns, column);
	}
	MemoryContextSwitchTo(old);
}

/* DESCRIBING_QUERIES of them */
List *
describing_queries(const TidbTable *table)
{
	return list_make2(psprintf("SHOW FULL COLUMNS FROM %s", table->name), psprintf("SHOW INDEX FROM %s", table->name));
}

static void
describe_relation(TableDescription *description, const TidbTable *table, RemoteSnapshot *snapshot,
				  RemoteResult **answers)
{
	RemoteSession *session = table->session;
	List	   *sqls = describing_queries(table);
	RemoteResult *columns = answers[0] ? answers[0] : remote_query(session, snapshot, linitial(sqls));
	RemoteResult *indexes = answers[1] ? answers[1] : remote_try_query(session, snapshot, lsecond(sqls));
	MemoryContext old;

	if (columns->rows == NIL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("remote table %s has no columns", remote_to_message(table->name)));

	old = MemoryContextSwitchTo(description->context);
	add_columns(description, columns);
	if (indexes)
		add_indexes(description, indexes);
	if (description->row_key == NIL && remote_dialect(session)->is_tidb &&
		remote_try_query(session, snapshot,
						 psprintf("SELECT " HIDDEN_ROW_ID " FROM %s LIMIT 0", table->name)))
		description->row_key = list_make1(make_column(HIDDEN_ROW_ID, "bigint", ""));
	MemoryContextSwitchTo(old);
}

/* Make and cache a description, given what remote_pipeline() got for the describing queries. */
TableDescription *
describe_from_answers(const TidbTable *table, RemoteSnapshot *snapshot, RemoteResult **answers)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "tidb_fdw description",
												  ALLOCSET_SMALL_SIZES);
	TableDescription *description = MemoryContextAllocZero(context, sizeof(TableDescription));
	CacheEntry *entry;

	description->context = context;
	description->read_at = GetCurrentStatementStartTimestamp();
	description->as_of = remote_past_timestamp(table->past);
	if (table->is_query)
		describe_query(description, table, snapshot);
	else
		describe_relation(description, table, snapshot, answers);

	entry = cache_entry(table);
	if (entry->description)
		retire(entry->description->context);
	MemoryContextSetParent(context, cache_context);
	entry->description = description;
	return description;
}

/* Read the description anew: at the snapshot, or else at the time that the table is read. */
TableDescription *
describe_table_at(const TidbTable *table, RemoteSnapshot *snapshot)
{
	if (!snapshot)
		snapshot = table->past;
	return describe_from_answers(table, snapshot, table->is_query ? NULL :
								 remote_pipeline(table->session, snapshot, describing_queries(table)));
}

static TableDescription *
cached_description(const TidbTable *table, bool recent)
{
	TableDescription *description = cache_entry(table)->description;

	if (!description || description->as_of != remote_past_timestamp(table->past) ||
		(recent && TimestampDifferenceExceeds(description->read_at, GetCurrentStatementStartTimestamp(), RECENT_MS)))
		return NULL;
	return description;
}

bool
has_recent_description(const TidbTable *table)
{
	return cached_description(table, true) != NULL;
}

/* The cached description, valid until the transaction ends */
TableDescription *
describe_table(const TidbTable *table, bool recent)
{
	TableDescription *description = cached_description(table, recent);

	return description ? description : describe_table_at(table, NULL);
}

/*
 * The description for a write.  The query that checks it also keeps the table
 * from being altered until the transaction ends.
 */
TableDescription *
describe_table_in(const TidbTable *table, RemoteTransaction *transaction)
{
	RemoteResult *header = remote_try_header_in(transaction,
												psprintf("SELECT * FROM %s LIMIT 0", table->name));
	TableDescription *description = cache_entry(table)->description;

	if (!header || !description || description->signature != header->signature)
		description = describe_table_at(table, NULL);
	if (header)
		description->signature = header->signature;
	return description;
}

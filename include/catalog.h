/*-------------------------------------------------------------------------
 *
 * catalog.h
 *	  Options, and what is known of remote tables.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_CATALOG_H
#define TIDB_FDW_CATALOG_H

#include "datatype/timestamp.h"
#include "foreign/fdwapi.h"
#include "remote.h"
#include "types.h"

typedef enum RemoteEstimates
{
	ESTIMATES_WHEN_USEFUL,
	ESTIMATES_NEVER,
	ESTIMATES_ALWAYS,
} RemoteEstimates;

typedef enum OnConflict
{
	CONFLICT_ERROR,
	CONFLICT_IGNORE,
	CONFLICT_UPDATE,
} OnConflict;

typedef enum StorageEngine
{
	ENGINE_AUTO,
	ENGINE_TIKV,
	ENGINE_TIFLASH,
} StorageEngine;

/* The options that only writes need */
typedef struct WriteOptions
{
	int			commit_rows;
	OnConflict	on_conflict;
	bool		updatable;
	bool		truncatable;
} WriteOptions;

/* A foreign table, as one role reaches it */
typedef struct TidbTable
{
	Oid			relid;
	Oid			mapping;
	RemoteSession *session;
	char	   *name;			/* qualified and quoted, as remote SQL */
	char	   *schema;			/* its database, quoted */
	char	   *bare_schema;	/* the same two, as the server spells them */
	char	   *bare_name;
	bool		is_query;		/* then name is in parentheses, with no alias */

	/*
	 * Where a query's unqualified names resolve; NULL for a table.  SQL that
	 * holds name must run with this as RemoteQuery.database, so queries with
	 * different ones cannot share a statement.
	 */
	char	   *database;
	StorageEngine engine;
	int			streams;
	RemoteSnapshot *past;		/* under tidb_fdw.as_of, else NULL */
	bool		null_zero_dates;
	RemoteEstimates estimates;
	List	   *column_names;	/* by attnum - 1; NULL until looked up */
} TidbTable;

typedef struct RemoteColumn
{
	char	   *name;
	RemoteField field;
	char	   *declaration;	/* its type, as the server shows it */
	bool		has_default;
	bool		is_generated;
	char	   *collation;		/* empty if it has none */
	bool		is_misdescribed;	/* do results disagree with all this? */
} RemoteColumn;

typedef struct RemoteIndex
{
	List	   *columns;		/* of RemoteColumn, up to any expression */
	bool		is_unique;
	bool		is_primary;
	double		distinct;		/* values of the first column; 0 if unknown */
} RemoteIndex;

typedef enum TableLayout
{
	LAYOUT_UNKNOWN,				/* until its size has been asked */
	LAYOUT_WHOLE,
	LAYOUT_PARTITIONED,
} TableLayout;

/* A remote table as it was when last looked at.  It may since have changed. */
typedef struct TableDescription
{
	MemoryContext context;
	TimestampTz read_at;
	uint64		as_of;			/* the TSO of TidbTable.past, or 0 */
	uint64		signature;		/* of its columns, once a write has checked */
	List	   *columns;		/* of RemoteColumn */
	List	   *indexes;		/* of RemoteIndex */
	List	   *row_key;		/* the columns in whose order rows are stored;
								 * NIL for a view */
	TableLayout layout;
	bool		has_many_regions;	/* as far as has been seen */
	List	   *estimates;		/* statistics.c's cache */
} TableDescription;

typedef enum SplitSource
{
	SPLIT_NONE,
	SPLIT_SHOW_SPLITS,
	SPLIT_PARTITIONS,
	SPLIT_REGIONS,
	SPLIT_REGIONS_AND_STEPS,
	SPLIT_STEPS,
} SplitSource;

/*
 * Ranges that hold each row exactly once.  Each is a TABLESPLIT clause for
 * SPLIT_SHOW_SPLITS, a PARTITION clause for SPLIT_PARTITIONS, empty for
 * SPLIT_NONE, and otherwise a condition.
 */
typedef struct TableSplits
{
	SplitSource source;
	List	   *ranges;			/* of char * */
	char	   *order;			/* that a range is read in, or NULL */
	bool		order_is_unique;
} TableSplits;

typedef struct PlanSummary
{
	List	   *wholly_scanned; /* aliases of big tables, as Strings */
	double		joined_rows;	/* of all its joins; infinite if unknown */
} PlanSummary;

typedef struct KeyWalk KeyWalk;

/* options.c */
extern RemoteSession *server_session(Oid serverid, Oid userid);
extern TidbTable *tidb_table(Oid relid, Oid userid);
extern TidbTable *tidb_table_to_write(Oid relid, Oid userid, bool only_inserts);
extern char *table_as_from_item(const TidbTable *table);
extern char *server_database(const ForeignServer *server);
extern bool server_nulls_zero_dates(const ForeignServer *server);
extern char *remote_column_name(TidbTable *table, AttrNumber attnum);
extern WriteOptions table_write_options(Oid relid);
extern void options_init(void);

/* validator.c */
extern void validate_options(List *options, Oid catalog);

/* describe.c */
extern TableDescription *describe_table(const TidbTable *table, bool recent);
extern TableDescription *describe_table_at(const TidbTable *table,
										   RemoteSnapshot *snapshot);
extern TableDescription *describe_table_in(const TidbTable *table,
										   RemoteTransaction *transaction);
extern bool has_recent_description(const TidbTable *table);
extern RemoteColumn *find_remote_column(const TableDescription *description,
										const char *name);
extern void describe_init(void);

/* keys.c */
extern List *table_key(TidbTable *table, const TableDescription *description,
					   bool allow_row_id);
extern const RemoteIndex *index_led_by(const TableDescription *description, const RemoteColumn *column);
extern bool may_have_foreign_keys(const TidbTable *table, RemoteTransaction *transaction);
extern void column_encoder_init(ColumnEncoder *encoder, const TidbTable *table,
								Form_pg_attribute attribute, const RemoteColumn *column);
extern bool key_is_unique(const TableDescription *description, List *key);
extern RemoteColumn *require_remote_column(TidbTable *table, const TableDescription *description,
										   AttrNumber attnum);

/* statistics.c */
extern double estimate_table_rows(const TidbTable *table, bool for_join);
extern double estimate_selectivity(const TidbTable *table, const char *condition);
extern PlanSummary summarize_plan(const TidbTable *table, const char *database, const char *sql,
								  const char *shape, double least_rows);

/* survey.c */
extern TableDescription *survey_table(const TidbTable *table, RemoteSnapshot *snapshot);
extern void survey_ahead(List *tables, bool with_sizes);

/* splits.c */
extern TableSplits split_table(const TidbTable *table,
							   const TableDescription *description,
							   RemoteSnapshot *snapshot,
							   const char *key_condition, int processes);
extern List *cut_lone_region(const TidbTable *table, const TableDescription *description);
extern const char *split_source_name(SplitSource source);
extern KeyWalk *start_key_walk(const TidbTable *table, const TableDescription *description,
							   const char *alias, const char *condition);
extern char *next_key_range(KeyWalk *walk, RemoteTransaction *transaction, int rows);

/* import.c */
extern List *tidbImportForeignSchema(ImportForeignSchemaStmt *stmt, Oid serverid);

#endif							/* TIDB_FDW_CATALOG_H */

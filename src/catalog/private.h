/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the files of this module share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_CATALOG_PRIVATE_H
#define TIDB_FDW_CATALOG_PRIVATE_H

#include "catalog.h"

#define HIDDEN_ROW_ID "_tidb_rowid"

/* The places where an option can be given */
typedef enum OptionLevel
{
	ON_WRAPPER = 0,				/* which takes none */
	ON_SERVER = 1 << 0,
	ON_MAPPING = 1 << 1,
	ON_TABLE = 1 << 2,
	ON_COLUMN = 1 << 3,
	ON_IMPORT = 1 << 4,
} OptionLevel;

/* options.c */
extern bool column_is_marked_key(Oid relid, AttrNumber attnum);

/* validator.c */
extern void check_options(List *options, OptionLevel level);
extern char *option_text(List *options, const char *name, const char *fallback);
extern int	option_number(List *options, const char *name, int fallback);
extern char *trim_spaces(const char *text);

/* defaults.c */
extern char *constant_default(const char *shown, const RemoteField *field,
							  const RemoteDialect *dialect);

/* describe.c */
#define DESCRIBING_QUERIES 2
extern List *describing_queries(const TidbTable *table);
extern TableDescription *describe_from_answers(const TidbTable *table, RemoteSnapshot *snapshot,
											   RemoteResult **answers);

/* statistics.c */
extern char *sizing_query(const TidbTable *table);
extern double remember_size(const TidbTable *table, const RemoteResult *answer);

/* hosts.c */
extern List *parse_hosts(const char *value, int default_port);

/* partitions.c */
extern List *ranges_from_partitions(const TidbTable *table, RemoteSnapshot *snapshot, int processes, int wanted);

/* show_splits.c */
extern List *ranges_from_show_splits(const TidbTable *table,
									 RemoteSnapshot *snapshot);

#endif							/* TIDB_FDW_CATALOG_PRIVATE_H */

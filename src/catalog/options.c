/*-------------------------------------------------------------------------
 *
 * options.c
 *	  Servers, user mappings and foreign tables, read from their options.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT 4000
#define DEFAULT_CONNECT_TIMEOUT 10
#define DEFAULT_STREAMS 4

/* -1 leaves it to the options */
static int	commit_rows_setting = -1;

/* And here 0 does. */
static int	streams_setting = 0;

void
options_init(void)
{
	DefineCustomIntVariable("tidb_fdw.commit_rows",
							"Commits writes to foreign tables every this many rows.",
							"0 makes them atomic. -1 leaves it to the option commit_rows.",
							&commit_rows_setting, -1, -1, PG_INT32_MAX, PGC_USERSET, 0,
							NULL, NULL, NULL);
	DefineCustomIntVariable("tidb_fdw.streams",
							"Sets how many ranges of a large foreign table are read at once.",
							"0 leaves it to the option streams.",
							&streams_setting, 0, 0, MAX_STREAMS, PGC_USERSET, 0, NULL, NULL, NULL);
}

/* The table's own come first, and so win. */
static List *
table_and_server_options(const ForeignTable *table)
{
	return list_concat_copy(table->options, GetForeignServer(table->serverid)->options);
}

static void
read_remote_options(UserMapping *mapping, RemoteOptions *remote)
{
	ForeignServer *server = GetForeignServer(mapping->serverid);
	List	   *options = list_concat_copy(server->options, mapping->options);
	char	   *username = option_text(options, "username", NULL);
	char	   *group = option_text(options, "resource_group", NULL);
	char	   *replicas = option_text(options, "replica_read", NULL);

	if (!username)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				errmsg("user mapping for server \"%s\" has no option \"username\"",
					   server->servername),
				errhint("Add it with ALTER USER MAPPING."));

	remote->server = server->serverid;
	remote->server_name = server->servername;
	remote->hosts = parse_hosts(option_text(options, "host", DEFAULT_HOST),
								option_number(options, "port", DEFAULT_PORT));
	remote->username = pstrdup(remote_from_local(username));
	remote->password = pstrdup(remote_from_local(option_text(options, "password", "")));
	remote->password_required = option_number(options, "password_required", true);
	remote->sslmode = option_number(options, "sslmode", SSLMODE_BY_HOST);
	remote->sslrootcert = option_text(options, "sslrootcert", NULL);
	remote->sslcert = option_text(options, "sslcert", NULL);
	remote->sslkey = option_text(options, "sslkey", NULL);
	remote->connect_timeout = option_number(options, "connect_timeout",
											DEFAULT_CONNECT_TIMEOUT);
	remote->use_snapshots = option_number(options, "snapshot", true);
	remote->resource_group = group ? pstrdup(remote_from_local(group)) : NULL;
	remote->replica_read = replicas ? trim_spaces(replicas) : NULL;
}

/* A transaction that has all its locks would not otherwise hear of an ALTER. */
static UserMapping *
latest_mapping(Oid userid, Oid serverid)
{
	AcceptInvalidationMessages();
	return GetUserMapping(userid, serverid);
}

RemoteSession *
server_session(Oid serverid, Oid userid)
{
	return remote_session(latest_mapping(userid, serverid), read_remote_options);
}

/* In UTF-8; empty if it names none */
char *
server_database(const ForeignServer *server)
{
	return remote_from_local(option_text(server->options, "dbname", ""));
}

bool
server_nulls_zero_dates(const ForeignServer *server)
{
	return option_number(server->options, "zero_dates", false);
}

/* userid is the role whose user mapping applies; InvalidOid is the current one. */
TidbTable *
tidb_table(Oid relid, Oid userid)
{
	TidbTable  *table = palloc0(sizeof(TidbTable));
	ForeignTable *foreign = GetForeignTable(relid);
	UserMapping *mapping = latest_mapping(OidIsValid(userid) ? userid : GetUserId(),
										  foreign->serverid);
	List	   *options = table_and_server_options(foreign);
	char	   *dbname = option_text(options, "dbname", NULL);
	char	   *name = option_text(options, "table_name", NULL);
	char	   *query = option_text(options, "query", NULL);
	int			estimates = option_number(options, "use_remote_estimate", -1);

	if (!dbname)
		dbname = get_namespace_name(get_rel_namespace(relid));
	if (!name)
		name = get_rel_name(relid);

	table->relid = relid;
	table->mapping = mapping->umid;
	table->session = remote_session(mapping, read_remote_options);
	table->past = remote_past_snapshot(table->session);
	table->bare_schema = remote_from_local(dbname);
	table->bare_name = remote_from_local(name);
	table->schema = remote_quote_name(table->bare_schema);
	table->is_query = query != NULL;
	if (query)
	{
		table->name = psprintf("(%s)", remote_screen_query(remote_from_local(query), false));
		table->database = table->bare_schema;
	}
	else
		table->name = psprintf("%s.%s", table->schema, remote_quote_name(table->bare_name));
	table->engine = option_number(options, "engine", ENGINE_AUTO);
	table->streams = streams_setting > 0 ? streams_setting : option_number(options, "streams", DEFAULT_STREAMS);
	table->null_zero_dates = option_number(options, "zero_dates", false);
	table->estimates = estimates < 0 ? ESTIMATES_WHEN_USEFUL :
		estimates ? ESTIMATES_ALWAYS : ESTIMATES_NEVER;
	return table;
}

/* Writes are to the present, so rows chosen in the past can only be inserted. */
TidbTable *
tidb_table_to_write(Oid relid, Oid userid, bool only_inserts)
{
	TidbTable  *table = tidb_table(relid, userid);

	if (!only_inserts)
		remote_require_present("update or delete remote rows");
	table->past = NULL;
	return table;
}

/* For a FROM clause that needs no alias of its own */
char *
table_as_from_item(const TidbTable *table)
{
	return table->is_query ? psprintf("%s q", table->name) : table->name;
}

/* Unquoted, in UTF-8 */
char *
remote_column_name(TidbTable *table, AttrNumber attnum)
{
	MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(table));
	ListCell   *cell;

	while (list_length(table->column_names) < attnum)
		table->column_names = lappend(table->column_names, NULL);
	cell = list_nth_cell(table->column_names, attnum - 1);
	if (!lfirst(cell))
	{
		char	   *name = option_text(GetForeignColumnOptions(table->relid, attnum),
									   "column_name", NULL);

		lfirst(cell) = remote_from_local(name ? name : get_attname(table->relid, attnum, false));
	}
	MemoryContextSwitchTo(old);
	return lfirst(cell);
}

bool
column_is_marked_key(Oid relid, AttrNumber attnum)
{
	return option_number(GetForeignColumnOptions(relid, attnum), "key", false);
}

WriteOptions
table_write_options(Oid relid)
{
	List	   *options = table_and_server_options(GetForeignTable(relid));
	bool		is_table = !option_text(options, "query", NULL);

	return (WriteOptions)
	{
		.commit_rows = commit_rows_setting >= 0 ? commit_rows_setting :
			option_number(options, "commit_rows", 0),
			.on_conflict = option_number(options, "on_conflict", CONFLICT_ERROR),
			.updatable = is_table && option_number(options, "updatable", true),
			.truncatable = is_table && option_number(options, "truncatable", true),
	};
}

/*-------------------------------------------------------------------------
 *
 * remote.h
 *	  Connections, snapshots, transactions and result streams.
 *
 * All text that passes through this interface is UTF-8.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_REMOTE_H
#define TIDB_FDW_REMOTE_H

#include "compat.h"
#include "foreign/foreign.h"
#include "lib/stringinfo.h"
#include "monitor.h"
#include "nodes/pg_list.h"
#include "storage/latch.h"
#include "utils/snapshot.h"

#define MAX_STREAMS 64

/* libpq's modes, from weakest to strongest */
typedef enum SslMode
{
	SSLMODE_BY_HOST,			/* prefer on this machine, else verify-full */
	SSLMODE_DISABLE,
	SSLMODE_ALLOW,
	SSLMODE_PREFER,
	SSLMODE_REQUIRE,
	SSLMODE_VERIFY_CA,
	SSLMODE_VERIFY_FULL,
} SslMode;

typedef struct RemoteHost
{
	char	   *name;			/* host name, address, or path of a socket */
	int			port;
	int64		failed_at;		/* a TimestampTz: when it last did, or 0 */
} RemoteHost;

#define remote_host_is_socket(host) ((host)->name[0] == '/')

typedef struct RemoteOptions
{
	Oid			server;
	char	   *server_name;	/* for messages; in the database's encoding */
	List	   *hosts;			/* of RemoteHost */
	char	   *username;
	char	   *password;
	bool		password_required;
	SslMode		sslmode;
	char	   *sslrootcert;
	char	   *sslcert;
	char	   *sslkey;
	int			connect_timeout;	/* seconds, or 0 for none */
	bool		use_snapshots;
	char	   *resource_group; /* or NULL */
	char	   *replica_read;	/* or NULL */
} RemoteOptions;

/* What differs between the servers that speak the protocol */
typedef struct RemoteDialect
{
	bool		is_tidb;
	bool		quotes_defaults;	/* in information_schema */
	bool		assigns_in_turn;	/* does SET see its own earlier values? */

	/* Learned by trying */
	bool		shares_snapshots;
	bool		lacks_show_splits;
	bool		lacks_load_data;	/* that obeys ROLLBACK */
} RemoteDialect;

typedef enum RemoteType
{
	REMOTE_OTHER,				/* sent as text */
	REMOTE_INTEGER,
	REMOTE_YEAR,
	REMOTE_DECIMAL,
	REMOTE_FLOAT,
	REMOTE_DOUBLE,
	REMOTE_DATE,
	REMOTE_DATETIME,
	REMOTE_TIMESTAMP,
	REMOTE_TIME,
	REMOTE_TEXT,
	REMOTE_ENUM,
	REMOTE_SET,
	REMOTE_JSON,
	REMOTE_VECTOR,
	REMOTE_BINARY,
	REMOTE_BIT,
} RemoteType;

#define remote_type_has_date(type) \
	((type) == REMOTE_DATE || (type) == REMOTE_DATETIME || (type) == REMOTE_TIMESTAMP)

/* The type of a table's column or of a result's */
typedef struct RemoteField
{
	RemoteType	type;
	bool		is_unsigned;
	int			size;			/* bytes of an integer, digits of a decimal,
								 * bits of a BIT; else the declared length */
	int			scale;			/* digits after the point, or -1 */
	bool		not_null;
} RemoteField;

/* A value for a placeholder */
typedef struct RemoteParam
{
	RemoteType	type;			/* INTEGER, DOUBLE, DECIMAL, TEXT or BINARY */
	int64		integer;
	double		real;
	const char *data;
	int			length;
} RemoteParam;

#define ANY_COLUMNS (-1)

typedef struct RemoteQuery
{
	const char *sql;
	List	   *params;			/* of RemoteParam */
	int			ncolumns;		/* or ANY_COLUMNS */
	bool		reusable;		/* is it worth keeping prepared? */
	bool		has_star;		/* may its columns change between runs? */
	bool		has_unique_order;	/* so that one snapshot gives one sequence */
	const char *database;		/* for unqualified names; NULL if it has none */
} RemoteQuery;

typedef struct RemoteHeader
{
	int			ncolumns;
	char	  **names;
	RemoteField *fields;
} RemoteHeader;

/* One row in the binary protocol: a NULL bitmap, then the other values */
typedef struct RemoteRow
{
	const uint8 *data;
	const uint8 *end;
} RemoteRow;

/* A small result, held whole as text */
typedef struct RemoteResult
{
	int			ncolumns;
	char	  **names;
	List	   *rows;			/* of char *[ncolumns]; NULL for SQL's NULL */
	uint64		signature;		/* a hash of the columns' names, types and keys */
} RemoteResult;

/* The failures that callers treat apart */
typedef enum RemoteFailure
{
	FAILURE_OTHER,
	FAILURE_CONFLICT,			/* nothing was committed; a replay is safe */
	FAILURE_ROW_TOO_LARGE,
	FAILURE_TRANSACTION_TOO_LARGE,
	FAILURE_LOAD_REFUSED,
} RemoteFailure;

#define COMMIT_ROWS_HINT \
	"Set the option \"commit_rows\", or tidb_fdw.commit_rows, to commit in smaller chunks."

typedef struct RemoteError
{
	unsigned int code;			/* 0 for none */
	char		sqlstate[6];
	char		message[512];
	const RemoteHost *login_host;	/* if it came from logging in there */
} RemoteError;

/* The answer to a statement that writes */
typedef struct RemoteOutcome
{
	uint64		affected;
	uint64		matched;		/* by an UPDATE, changed or not; else affected */
	uint64		offered;		/* to an INSERT, duplicates or not */
	uint64		insert_id;
	unsigned int warnings;
	RemoteError error;
} RemoteOutcome;

typedef enum CommitResult
{
	COMMIT_DONE,
	COMMIT_FAILED,
	COMMIT_IN_DOUBT,
} CommitResult;

/*
 * Called when someone else needs a writer's transaction.  The writer must wait
 * for what it has sent, and with flush also send what it has buffered.
 */
typedef void (*SettleCallback) (void *writer, bool flush);

/* Called before a write that a reader's further queries would see, and must not */
typedef void (*WriteCallback) (void *reader, const void *writer);

typedef struct RemoteSession RemoteSession; /* a user mapping's connections */
typedef struct RemoteSnapshot RemoteSnapshot;	/* one point in remote time */
typedef struct RemoteTransaction RemoteTransaction;
typedef struct RemoteStream RemoteStream;	/* runs queries, one at a time */

typedef void (*RemoteOptionsReader) (UserMapping *mapping,
									 RemoteOptions *options);

/* pool.c */
extern RemoteSession *remote_session(UserMapping *mapping,
									 RemoteOptionsReader read_options);
extern RemoteDialect *remote_dialect(RemoteSession *session);
extern bool remote_allows_workers(RemoteSession *session);
extern bool remote_uses_timestamps(RemoteSession *session);
extern bool remote_connect_worker(RemoteSession *session, bool (*is_needed) (void *arg), void *arg);

/* setup.c */
extern void remote_begin_lax(RemoteTransaction *transaction);
extern void remote_end_lax(RemoteTransaction *transaction);

/* past.c */
extern bool remote_reads_the_past(void);
extern void remote_require_present(const char *action);

/* snapshot.c */
extern RemoteSnapshot *remote_past_snapshot(RemoteSession *session);
extern uint64 remote_past_timestamp(const RemoteSnapshot *snapshot);
extern void remote_keep_snapshot(RemoteSnapshot *snapshot);

/* transaction.c */
extern RemoteTransaction *remote_transaction(RemoteSession *session);
extern void remote_add_writer(RemoteTransaction *transaction, CommandId command,
							  SettleCallback settle, void *writer);
extern void remote_remove_writer(RemoteTransaction *transaction, void *writer);
extern bool remote_has_writes(const RemoteSession *session);
extern bool remote_needs_row_locks(RemoteSession *session);

/* apart.c */
extern void remote_allow_commits(RemoteSession *session);
extern void remote_allow_ddl(RemoteSession *session);
extern RemoteTransaction *remote_begin_apart(RemoteSession *session, bool optimistic);
extern void remote_end_apart(RemoteTransaction *transaction);

/* command.c */
extern void remote_send(RemoteTransaction *transaction, const char *sql,
						const StringInfoData *file);
extern bool remote_wait(RemoteTransaction *transaction, RemoteOutcome *outcome);
extern RemoteOutcome remote_execute(RemoteTransaction *transaction, const char *sql);
extern void remote_send_commit(RemoteTransaction *transaction);
extern CommitResult remote_wait_commit(RemoteTransaction *transaction, RemoteError *error);
extern void remote_check_interrupts(void);
extern void remote_drop_interrupt(void);

/* error.c */
extern bool remote_warning_is_about_plan(unsigned int code, const char *message);
extern bool remote_error_is_inevitable(const RemoteError *error);
extern RemoteFailure remote_failure(const RemoteError *error);
[[noreturn]] extern void remote_raise(const RemoteSession *session, const RemoteError *error,
									  const char *hint);
extern void append_error_detail(const char *detail);

/* stream.c */
extern RemoteStream *remote_stream_open(RemoteSession *session,
										Snapshot local_snapshot);
extern RemoteSnapshot *remote_stream_snapshot(RemoteStream *stream);
extern void remote_stream_report_to(RemoteStream *stream, Monitor *monitor);
extern bool remote_stream_export(RemoteStream *stream, uint64 *tso);
extern void remote_stream_import(RemoteStream *stream, uint64 tso);
extern void remote_stream_expect_locks(RemoteStream *stream, bool is_expected);
extern void remote_stream_lock_rows(RemoteStream *stream);
extern void remote_stream_read_in(RemoteStream *stream, RemoteTransaction *transaction);
extern bool remote_statement_reads_writes(RemoteSession *session, Snapshot local_snapshot);
extern bool remote_stream_watch(RemoteStream *stream, List *tables, WriteCallback callback,
								void *reader);
extern void remote_announce_write(RemoteTransaction *transaction, const char *table, const void *writer);
extern void remote_note_write(RemoteTransaction *transaction, const char *table, CommandId command);
extern RemoteStream *remote_stream_open_helper(RemoteStream *first);
extern bool remote_stream_reserve(RemoteStream *stream, int streams);
extern void remote_stream_close(RemoteStream *stream);

/* result.c */
extern bool remote_stream_start(RemoteStream *stream, const RemoteQuery *query,
								bool only_query);
extern void remote_stream_send(RemoteStream *stream, const RemoteQuery *query, bool only_query);
extern bool remote_stream_await(RemoteStream *stream);
extern bool remote_stream_store(RemoteStream *stream);
extern const char *remote_stream_failure(RemoteStream *stream);
extern bool remote_stream_was_refused(RemoteStream *stream);
[[noreturn]] extern void remote_stream_raise(RemoteStream *stream);
extern const RemoteField *remote_stream_fields(RemoteStream *stream);
extern int	remote_stream_width(RemoteStream *stream);
extern bool remote_stream_next(RemoteStream *stream, RemoteRow *row);
extern uint64 remote_stream_take_retries(RemoteStream *stream);
extern void remote_stream_stop(RemoteStream *stream);

/* ready.c */
extern bool remote_stream_is_ready(RemoteStream *stream);
extern bool remote_stream_watch_socket(RemoteStream *stream, WaitEventSet *set, void *user_data);
extern int	remote_streams_wait(RemoteStream **streams, int count, int first);
extern bool remote_stream_has_room(RemoteStream *stream, int streams);

/* query.c */
extern char remote_no_value[];
extern RemoteResult *remote_query(RemoteSession *session,
								  RemoteSnapshot *snapshot, const char *sql);
extern RemoteResult *remote_try_query(RemoteSession *session,
									  RemoteSnapshot *snapshot,
									  const char *sql);
extern RemoteResult *remote_query_in(RemoteTransaction *transaction, const char *sql);
extern RemoteResult *remote_try_query_in(RemoteTransaction *transaction, const char *sql);
extern RemoteResult *remote_try_header_in(RemoteTransaction *transaction, const char *sql);
extern RemoteResult *remote_query_using(RemoteSession *session, RemoteSnapshot *snapshot,
										const char *database, const char *sql, bool must_succeed);
extern RemoteResult **remote_pipeline(RemoteSession *session, RemoteSnapshot *snapshot, List *sqls);
extern char *remote_result_value(const RemoteResult *result, char **row,
								 const char *name);

/* header.c */
extern RemoteHeader remote_query_header(RemoteSession *session, RemoteSnapshot *snapshot,
										const RemoteQuery *query);

/* screen.c */
extern char *remote_screen_query(const char *sql, bool stands_alone);

/* execute.c */
extern uint64 remote_execute_alone(RemoteSession *session, const char *database, const char *sql);

/* quote.c */
extern char *remote_from_local(const char *text);
extern char *remote_to_local(const char *text);
extern bool remote_fits_local(const char *text);
extern char *remote_to_message(const char *remote);
extern char *remote_quote_name(const char *name);
extern char *remote_quote_text(const char *data, int length);
extern char *remote_quote_bytes(const char *data, int length);
extern char *join_sql(List *pieces, const char *separator);

/* names.c */
extern const char *remote_name_after(const char *name, const char *prefix);
extern bool remote_same_name(const char *left, const char *right);

/* cleanup.c */
extern void remote_init(void);

#endif							/* TIDB_FDW_REMOTE_H */

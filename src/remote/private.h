/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the files of this module share, libmariadb included.
 *
 * Functions named conn_* never raise an error: they return false and leave the
 * cause in the connection, so that they can also serve during clean-up.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_REMOTE_PRIVATE_H
#define TIDB_FDW_REMOTE_PRIVATE_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "remote.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

/* mysql.h declares a list package whose names clash with PostgreSQL's. */
#define list_delete mariadb_list_delete
#define list_free mariadb_list_free
#define list_length mariadb_list_length
#include <errmsg.h>
#include <mysql.h>
#include <mysqld_error.h>
#undef list_delete
#undef list_free
#undef list_length

#define ER_INSECURE_TRANSPORT 3159
#define ER_UNKNOWN_RESOURCE_GROUP 8249

/* libmariadb reads a packet this long past its read-ahead buffer. */
#define DIRECT_READ_BYTES 2048

#define SERVER_NAME_SQL "CONCAT(@@hostname, ':', @@port)"
#define START_TIMESTAMP_QUERY "SELECT @@tidb_current_ts AS ts"

/* 64 characters of UTF-8, and a NUL */
#define DATABASE_NAME_SIZE 257

/*
 * Past this many, a session spills a result rather than connect again.  Only
 * remote transactions can force it to open more.  Those of helpers are counted apart.
 */
#define MAX_CONNECTIONS 8

/* After an interrupt, knowing how a COMMIT ended is worth this much delay. */
#define COMMIT_PATIENCE_MS 2000

typedef enum ReplyState
{
	REPLY_UNREAD,
	REPLY_OK,
	REPLY_FAILED,
} ReplyState;

/* 128 random bits in hex, a prefix and a NUL; or a host's name and port */
#define CONN_MARK_SIZE 272

/* The failures of one piece of work since it last made progress */
typedef struct Retry
{
	int			failures;		/* other than of logins that found nobody */
	int			pauses;
	TimestampTz since;
} Retry;

/* Enough to tell whether a query gives the same rows again, in any order */
typedef struct RowTally
{
	uint64		count;
	uint64		checksum;
} RowTally;

typedef struct RemoteConn
{
	dlist_node	node;
	RemoteSession *session;
	RemoteHost *host;
	MYSQL	   *mysql;			/* NULL once closed */
	uint64		id;				/* the server's name for it */
	char		mark[CONN_MARK_SIZE];	/* see kill.c; empty if it has none */
	bool		is_direct;		/* does no proxy read its commands? */
	int			login_ms;		/* how long it took to open */
	RemoteError error;			/* the last failure */

	/* The server's side of it */
	RemoteSnapshot *snapshot;	/* what it reads at, or NULL for the present */
	RemoteTransaction *transaction; /* which has it to itself */
	bool		locks_when_prepared;	/* does a cached plan hold off DDL? */
	char		database[DATABASE_NAME_SIZE];	/* its default, or empty */
	bool		is_lax;			/* is its sql_mode not strict? */
	bool		may_be_lax;
	bool		owes_reply;		/* to a command that nobody waited for */
	dlist_head	statements;		/* prepared; the last used comes first */
	int			nstatements;

	/* The query in progress */
	bool		running;		/* the server may still be working on it */
	TimestampTz started_at;
	bool		killed;
	MYSQL_STMT *stmt;
	bool		keep_stmt;
	bool		is_executing;	/* is its header yet to be read? */
	bool		may_hide_bytes; /* see remote_stream_is_ready() */
	int			row_waits;		/* how often its rows have kept us waiting */
	RemoteStream *stream;		/* who is reading its rows */
	bool		committing;		/* so it must not be killed */
	const StringInfoData *file; /* for LOAD DATA, until it is all sent */
	int			file_position;
	bool		is_loading;		/* is a LOAD DATA in flight? */
	bool		has_asked_again;	/* for its file */
	int			suspended;		/* what libmariadb waits for, as MYSQL_WAIT_* */
	ReplyState	reply;
	bool		has_own_stack;	/* which libmariadb needs to suspend a call */
	TimestampTz kill_at;		/* when to stop it, or 0 */
	TimestampTz give_up_at;		/* when to stop waiting, or 0 */
} RemoteConn;

struct RemoteSession
{
	Oid			mapping;
	uint32		server_hash;	/* syscache hash values */
	uint32		mapping_hash;
	bool		outdated;		/* its options have changed */
	MemoryContext context;
	RemoteOptions options;
	bool		needs_asking;	/* since the short way to set up has failed */
	bool		knows_dialect;
	RemoteDialect dialect;
	bool		lacks_resource_group;	/* and the user has been told */
	bool		lacks_replica_read;
	dlist_head	conns;
	int			next_host;
	TimestampTz refused_at;		/* when a helper last got no connection */
	int			nsnapshots;
	RemoteTransaction *transaction; /* the one that ends with PostgreSQL's */
	CommandId	committed_at;	/* first to commit apart from it, if any */
	CommandId	last_committer;
};

struct RemoteSnapshot
{
	dlist_node	node;
	RemoteSession *session;
	Snapshot	local;			/* the statement's, or NULL to last for the
								 * whole transaction */
	ResourceOwner keeper;		/* the portal it is kept for, if borrowed */
	int			nstreams;
	uint64		tso;			/* where connections share it, else 0 */
	RemoteTransaction *transaction; /* or where all its reads must run */
	bool		is_past;		/* is tso that of tidb_fdw.as_of? */
	bool		is_accepted;	/* and has the server agreed to it? */
};

struct RemoteTransaction
{
	dlist_node	node;
	RemoteSession *session;
	RemoteConn *conn;			/* NULL once it is lost or committed */
	int			level;			/* whose abort ends it; 0 if a snapshot does */
	int			command_level;	/* that sent the command in flight, else 0 */
	long		longest_ms;		/* that any of its statements has taken */
	bool		has_failure;	/* of a statement, since its last write */

	/* If it is the session's own */
	uint64		start_tso;		/* from REPEATABLE READ up */
	CommandId	first_write;	/* or InvalidCommandId; a lock counts */
	List	   *savepoints;		/* the nesting level of each */
	bool		is_committed;	/* and PostgreSQL's has yet to be */
	int			rollback_to;	/* savepoint that the next use returns to */
	List	   *writers;
	List	   *written;		/* see remote_note_write() */
};

typedef enum BeginKind
{
	BEGIN_SNAPSHOT,				/* conflicts are found at COMMIT */
	BEGIN_LOCKING,				/* each query reads the latest rows */
	BEGIN_LOCKING_ONE_SNAPSHOT, /* only writes do */
} BeginKind;

/* Where a query runs */
typedef struct Route
{
	RemoteTransaction *transaction; /* or NULL for any free connection */
	RemoteSnapshot *snapshot;	/* or NULL for the present */
	const char *database;		/* or NULL if any will do */
} Route;

struct RemoteStream
{
	dlist_node	node;
	MemoryContext context;
	ResourceOwner owner;
	RemoteSnapshot *snapshot;
	Snapshot	local;
	bool		locks_rows;
	bool		expects_locks;	/* or a write in the place of its query */
	bool		is_done_asking; /* its only query has begun */
	List	   *tables;			/* names that its reader watches */
	WriteCallback before_write;
	void	   *reader;
	RemoteTransaction *transaction; /* if its reader has chosen one */
	bool		is_helper;		/* can its scan do without it? */
	uint64		retries;
	Monitor    *monitor;		/* or NULL */

	/* The current query */
	MemoryContext query_context;
	RemoteQuery query;
	Route		route;
	RemoteConn *conn;			/* while rows are arriving */
	RemoteField *fields;		/* once they are known */
	int			nfields;
	bool		may_replay;		/* would it give the same rows again? */
	RowTally	delivered;
	Retry		retry;
	uint64		failed_after;	/* rows, when retry was last used */
	RemoteError error;			/* due after the last row */
	Tuplestorestate *spill;		/* rows set aside to free the connection */
	TupleTableSlot *spill_slot;
};

typedef enum TokenKind
{
	TOKEN_SPACE,				/* or a plain comment */
	TOKEN_WORD,
	TOKEN_NAME,					/* that cannot be a keyword */
	TOKEN_STRING,
	TOKEN_SYMBOL,
	TOKEN_HINT,
	TOKEN_CODE_OPENING,			/* of a comment that some server runs */
} TokenKind;

typedef struct SqlToken
{
	TokenKind	kind;
	const char *start;
	int			length;
} SqlToken;

/* An operation that pool_run() may repeat on another connection */
typedef bool (*ConnAction) (RemoteConn *conn, void *arg);

/* cleanup.c */
extern void cleanup_at_exit(void);

/* pool.c */
extern RemoteConn *pool_run(RemoteSession *session, Route route,
							ConnAction action, void *arg, RemoteError *error);
extern RemoteConn *pool_try(RemoteSession *session, Route route,
							ConnAction action, void *arg, RemoteError *error);
extern RemoteConn *pool_persist(RemoteSession *session, Route route,
								ConnAction action, void *arg, RemoteError *error);
extern RemoteConn *pool_connect(RemoteSession *session);
extern bool pool_reserve(RemoteSnapshot *snapshot, bool at_snapshot, int streams);
extern bool pool_may_hold_locks(void);
extern void pool_end_transaction(void);
extern void pool_close_all(void);
extern List *pool_sessions(void);
extern void pool_init(void);

/* nodes.c */
extern RemoteConn *session_connect(RemoteSession *session, bool spread, RemoteError *error);
extern void conn_shun_host(RemoteConn *conn);

/* retry.c */
extern bool error_is_crowding(const RemoteError *error);
extern void conn_examine_failure(RemoteConn *conn);
extern bool retry_after(Retry *retry, const RemoteError *error, bool is_under_way);
extern void retry_init(void);

/* kill.c */
extern const char *conn_make_mark(RemoteConn *conn);
extern bool conn_stop_other(RemoteConn *killer, const RemoteConn *victim);

/* assignments.c */
extern bool conn_assign(RemoteConn *conn, const char *settings);

/* login.c */
extern bool conn_login(RemoteConn *conn);
extern void conn_close(RemoteConn *conn);
extern void login_init(void);

/* setup.c */
extern bool conn_set_up(RemoteConn *conn);
extern bool conn_restore_mode(RemoteConn *conn);

/* courtesy.c */
extern char *labelled_sql(const char *sql);
extern bool conn_give_way(RemoteConn *conn, TimestampTz give_up_at);

/* wait.c */
extern RemoteConn *active_conn;
extern ErrorData *deferred_interrupt;
extern int	wait_for_socket(my_socket sock, my_bool is_read, int timeout);
extern bool conn_check_deadlines(RemoteConn *conn);
extern void conn_kill_query(RemoteConn *conn);
extern void wait_for_batch(const pgsocket *sockets, int count);
extern bool conn_is_flowing(RemoteConn *conn);
extern bool conn_allow_suspending(RemoteConn *conn);
extern int	conn_await_suspended(RemoteConn *conn);
extern void conn_limit_wait(RemoteConn *conn);
extern void conn_end_query(RemoteConn *conn);
extern void raise_deferred_interrupt(void);
extern bool wait_was_cut_short(void);

/* past.c */
extern uint64 past_timestamp(void);
[[noreturn]] extern void raise_not_in_the_past(const char *action);
[[noreturn]] extern void raise_past_refused(const RemoteSession *session, const RemoteError *error);
extern void past_init(void);

/* database.c */
extern bool conn_run_in_database(RemoteConn *conn, const char *database, ConnAction action,
								 void *arg);
extern const char *user_sql_hint(const RemoteError *error);

/* lexer.c */
extern List *sql_tokens(const char *sql);
extern bool text_is_among(const char *text, int length, const char *choices);
extern bool token_is(List *tokens, int position, const char *choices);

/* snapshot.c */
extern RemoteSnapshot *snapshot_join(RemoteSession *session, Snapshot local);
extern void snapshot_leave(RemoteSnapshot *snapshot);
extern Route snapshot_route(RemoteSnapshot *snapshot, bool only_query);
extern bool session_shares_snapshots(RemoteSession *session);
extern bool conn_use_snapshot(RemoteConn *conn, RemoteSnapshot *snapshot);
extern bool conn_read_timestamp(RemoteConn *conn, const char *sql, const char *column, uint64 *tso);
extern void snapshots_release_kept_for(ResourceOwner owner);
extern void snapshots_release_all(void);

/* transaction.c */
extern RemoteTransaction *transaction_begin(RemoteSession *session, BeginKind kind, int level);
extern RemoteTransaction *transaction_of_session(RemoteSession *session);
extern RemoteTransaction *transaction_for_locks(RemoteSession *session, CommandId reader);
extern void transaction_end(RemoteTransaction *transaction);
extern void transaction_settle(RemoteTransaction *transaction);
extern void transactions_settle_before(RemoteSession *session, CommandId command);
extern bool conn_finish_rollback(RemoteConn *conn);
extern void transactions_end_level(int level, bool is_commit);
extern void transactions_commit(void);
extern void transactions_warn_of_commits(void);
extern void transactions_refuse_prepare(void);
[[noreturn]] extern void raise_transaction_lost(const RemoteSession *session);

/* apart.c */
extern void check_not_committed_apart(const RemoteSession *session, CommandId command);
extern void check_may_lock_rows(const RemoteSession *session, CommandId command);

/* command.c */
extern void conn_guard_files(RemoteConn *conn);
extern bool conn_has_hung_up(RemoteConn *conn);
extern void transaction_abandon_command(RemoteTransaction *transaction);

/* statement.c */
extern bool conn_execute(RemoteConn *conn, const RemoteQuery *query);
extern bool conn_send_execute(RemoteConn *conn, const RemoteQuery *query);
extern bool conn_finish_execute(RemoteConn *conn);
extern RemoteField *conn_describe_result(RemoteConn *conn, int *nfields);
extern void conn_end_rows(RemoteConn *conn, unsigned long length);
extern void conn_discard_rows(RemoteConn *conn);
extern void conn_forget_statements(RemoteConn *conn);

/* stream.c */
extern Route stream_route(RemoteStream *stream, bool only_query);
extern void streams_release(ResourceOwner owner);

/* result.c */
extern void stream_read_header(RemoteStream *stream);
extern void stream_detach(RemoteStream *stream);
extern void stream_break(RemoteStream *stream);
extern void stream_abandon_result(RemoteStream *stream);

/* spill.c */
extern void stream_spill(RemoteStream *stream);
extern bool stream_next_spilled_row(RemoteStream *stream, RemoteRow *row);
extern void stream_forget_spill(RemoteStream *stream);

/* query.c */
extern Route route_at(RemoteSnapshot *snapshot);
extern bool conn_query(RemoteConn *conn, const char *sql,
					   RemoteResult **result);
extern void conn_send(RemoteConn *conn, const char *sql);
extern bool conn_collect_reply(RemoteConn *conn);

/* error.c */
extern bool conn_fail(RemoteConn *conn, MYSQL_STMT *stmt);
extern bool conn_fail_with(RemoteConn *conn, unsigned int code,
						   const char *message);
extern bool error_is_disconnect(const RemoteError *error);
extern bool error_is_final(const RemoteError *error);

/*
 * Read the next row of the statement that conn_execute() started.  At the end
 * return false, with conn->error.code set if the rows ended in a failure.
 *
 * The packet is taken as it came: libmariadb's own fetch would convert and
 * copy each value, which costs more than all the rest of a scan.
 */
static inline bool
conn_read_row(RemoteConn *conn, RemoteRow *row)
{
	unsigned long length;

	active_conn = conn;
	length = mysql_net_read_packet(conn->mysql);
	if (unlikely(length == packet_error || conn->mysql->net.read_pos[0] != 0))
	{
		conn_end_rows(conn, length);
		return false;
	}

	row->data = conn->mysql->net.read_pos + 1;
	row->end = conn->mysql->net.read_pos + length;
	conn->may_hide_bytes = length >= DIRECT_READ_BYTES;
	return true;
}

#endif							/* TIDB_FDW_REMOTE_PRIVATE_H */

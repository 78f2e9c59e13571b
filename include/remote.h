/*-------------------------------------------------------------------------
 *
 * remote.h
 *	  Connections, snapshots and result streams.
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
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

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
} RemoteHost;

#define remote_host_is_socket(host) ((host)->name[0] == '/')

typedef struct RemoteOptions
{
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
} RemoteOptions;

/* What differs between the servers that speak the protocol */
typedef struct RemoteDialect
{
	bool		is_tidb;
	bool		lacks_show_splits;	/* set once the server has refused it */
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

typedef struct RemoteQuery
{
	const char *sql;
	List	   *params;			/* of RemoteParam */
	int			ncolumns;
	bool		reusable;		/* is it worth keeping prepared? */
} RemoteQuery;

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
} RemoteResult;

typedef struct RemoteSession RemoteSession; /* a user mapping's connections */
typedef struct RemoteSnapshot RemoteSnapshot;	/* one point in remote time */
typedef struct RemoteStream RemoteStream;	/* runs queries, one at a time */

typedef void (*RemoteOptionsReader) (UserMapping *mapping,
									 RemoteOptions *options);

/* pool.c */
extern RemoteSession *remote_session(UserMapping *mapping,
									 RemoteOptionsReader read_options);
extern RemoteDialect *remote_dialect(RemoteSession *session);
extern bool remote_allows_workers(RemoteSession *session);

/* snapshot.c */
extern bool remote_snapshot_export(RemoteSnapshot *snapshot, uint64 *tso);
extern void remote_snapshot_import(RemoteSnapshot *snapshot, uint64 tso);

/* stream.c */
extern RemoteStream *remote_stream_open(RemoteSession *session,
										Snapshot local_snapshot);
extern RemoteSnapshot *remote_stream_snapshot(RemoteStream *stream);
extern bool remote_stream_start(RemoteStream *stream, const RemoteQuery *query,
								bool only_query);
extern bool remote_stream_was_refused(RemoteStream *stream);
pg_noreturn extern void remote_stream_raise(RemoteStream *stream);
extern const RemoteField *remote_stream_fields(RemoteStream *stream);
extern bool remote_stream_next(RemoteStream *stream, RemoteRow *row);
extern void remote_stream_stop(RemoteStream *stream);
extern void remote_stream_close(RemoteStream *stream);

/* query.c */
extern RemoteResult *remote_query(RemoteSession *session,
								  RemoteSnapshot *snapshot, const char *sql);
extern RemoteResult *remote_try_query(RemoteSession *session,
									  RemoteSnapshot *snapshot,
									  const char *sql);
extern char *remote_result_value(const RemoteResult *result, char **row,
								 const char *name);

/* quote.c */
extern char *remote_from_local(const char *text);
extern char *remote_to_local(const char *text);
extern char *remote_quote_name(const char *name);
extern char *remote_quote_text(const char *data, int length);
extern char *remote_quote_bytes(const char *data, int length);

/* cleanup.c */
extern void remote_init(void);

#endif							/* TIDB_FDW_REMOTE_H */

/*-------------------------------------------------------------------------
 *
 * error.c
 *	  Turning remote failures into PostgreSQL errors.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

typedef struct ErrorMapping
{
	unsigned int code;
	int			sqlerrcode;
	const char *hint;
	RemoteFailure failure;
} ErrorMapping;

/* Codes from 8000 up are TiDB's own. */
static const ErrorMapping error_mappings[] = {
	{ER_ACCESS_DENIED_ERROR, ERRCODE_INVALID_PASSWORD,
	"Check the user mapping's options \"username\" and \"password\"."},
	{ER_DBACCESS_DENIED_ERROR, ERRCODE_INSUFFICIENT_PRIVILEGE},
	{ER_TABLEACCESS_DENIED_ERROR, ERRCODE_INSUFFICIENT_PRIVILEGE},
	{ER_COLUMNACCESS_DENIED_ERROR, ERRCODE_INSUFFICIENT_PRIVILEGE},
	{ER_SPECIFIC_ACCESS_DENIED_ERROR, ERRCODE_INSUFFICIENT_PRIVILEGE},
	{ER_VIEW_NO_EXPLAIN, ERRCODE_INSUFFICIENT_PRIVILEGE},
	{8121, ERRCODE_INSUFFICIENT_PRIVILEGE},
	{ER_BAD_DB_ERROR, ERRCODE_UNDEFINED_SCHEMA,
	"Check the option \"dbname\" of the foreign table or its server."},
	{ER_NO_DB_ERROR, ERRCODE_UNDEFINED_SCHEMA,
	"Qualify the table's name, or give the server the option \"dbname\"."},
	{ER_NO_SUCH_TABLE, ERRCODE_UNDEFINED_TABLE,
	"Check the foreign table's options \"dbname\" and \"table_name\"."},
	{ER_BAD_FIELD_ERROR, ERRCODE_UNDEFINED_COLUMN,
	"Check the column's option \"column_name\", or import the table again."},
	{ER_VIEW_INVALID, ERRCODE_INVALID_OBJECT_DEFINITION},
	{ER_PARSE_ERROR, ERRCODE_SYNTAX_ERROR},
	{ER_NOT_SUPPORTED_YET, ERRCODE_FEATURE_NOT_SUPPORTED},
	{ER_SUBQUERY_NO_1_ROW, ERRCODE_CARDINALITY_VIOLATION},
	{ER_DIVISION_BY_ZERO, ERRCODE_DIVISION_BY_ZERO},
	{ER_DATA_OUT_OF_RANGE, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE},
	{ER_WARN_DATA_OUT_OF_RANGE, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE},
	{ER_TRUNCATED_WRONG_VALUE, ERRCODE_INVALID_TEXT_REPRESENTATION},
	{3140, ERRCODE_INVALID_JSON_TEXT},
	{ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, ERRCODE_INVALID_TEXT_REPRESENTATION},
	{ER_DATA_TOO_LONG, ERRCODE_STRING_DATA_RIGHT_TRUNCATION},
	{WARN_DATA_TRUNCATED, ERRCODE_STRING_DATA_RIGHT_TRUNCATION},
	{ER_DUP_ENTRY, ERRCODE_UNIQUE_VIOLATION},
	{ER_DUP_ENTRY_WITH_KEY_NAME, ERRCODE_UNIQUE_VIOLATION},
	{ER_BAD_NULL_ERROR, ERRCODE_NOT_NULL_VIOLATION},
	{ER_NO_DEFAULT_FOR_FIELD, ERRCODE_NOT_NULL_VIOLATION},
	{ER_ROW_IS_REFERENCED_2, ERRCODE_FOREIGN_KEY_VIOLATION},
	{ER_NO_REFERENCED_ROW_2, ERRCODE_FOREIGN_KEY_VIOLATION},
	{ER_CONSTRAINT_FAILED, ERRCODE_CHECK_VIOLATION},
	{3819, ERRCODE_CHECK_VIOLATION},
	{ER_NO_PARTITION_FOR_GIVEN_VALUE, ERRCODE_CHECK_VIOLATION},
	{ER_NON_UPDATABLE_TABLE, ERRCODE_WRONG_OBJECT_TYPE},
	{ER_NON_INSERTABLE_TABLE, ERRCODE_WRONG_OBJECT_TYPE},
	{ER_OPTION_PREVENTS_STATEMENT, ERRCODE_READ_ONLY_SQL_TRANSACTION},
	{ER_READ_ONLY_MODE, ERRCODE_READ_ONLY_SQL_TRANSACTION},
	{ER_NOT_ALLOWED_COMMAND, ERRCODE_FEATURE_NOT_SUPPORTED, NULL, FAILURE_LOAD_REFUSED},
	{ER_LOAD_INFILE_CAPABILITY_DISABLED, ERRCODE_FEATURE_NOT_SUPPORTED, NULL, FAILURE_LOAD_REFUSED},
	{3948, ERRCODE_FEATURE_NOT_SUPPORTED, NULL, FAILURE_LOAD_REFUSED},
	{8004, ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL, FAILURE_TRANSACTION_TOO_LARGE},
	{8025, ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL, FAILURE_ROW_TOO_LARGE},
	{ER_LOCK_DEADLOCK, ERRCODE_T_R_DEADLOCK_DETECTED, NULL, FAILURE_CONFLICT},
	{ER_CHECKREAD, ERRCODE_T_R_SERIALIZATION_FAILURE, NULL, FAILURE_CONFLICT},
	{8002, ERRCODE_T_R_SERIALIZATION_FAILURE, NULL, FAILURE_CONFLICT},
	{8005, ERRCODE_T_R_SERIALIZATION_FAILURE, NULL, FAILURE_CONFLICT},
	{8022, ERRCODE_T_R_SERIALIZATION_FAILURE, NULL, FAILURE_CONFLICT},
	{9007, ERRCODE_T_R_SERIALIZATION_FAILURE, NULL, FAILURE_CONFLICT},
	{3572, ERRCODE_LOCK_NOT_AVAILABLE},
	{ER_LOCK_WAIT_TIMEOUT, ERRCODE_LOCK_NOT_AVAILABLE},
	{ER_TABLE_DEF_CHANGED, ERRCODE_T_R_SERIALIZATION_FAILURE},
	{8028, ERRCODE_T_R_SERIALIZATION_FAILURE, NULL, FAILURE_CONFLICT},
	{ER_QUERY_INTERRUPTED, ERRCODE_QUERY_CANCELED},
	{ER_STATEMENT_TIMEOUT, ERRCODE_QUERY_CANCELED},
	{3024, ERRCODE_QUERY_CANCELED},
	{ER_UNKNOWN_RESOURCE_GROUP, ERRCODE_UNDEFINED_OBJECT,
	"Check the server's option \"resource_group\" against information_schema.resource_groups."},
	{8253, ERRCODE_QUERY_CANCELED},
	{ER_CON_COUNT_ERROR, ERRCODE_TOO_MANY_CONNECTIONS},
	{ER_TOO_MANY_USER_CONNECTIONS, ERRCODE_TOO_MANY_CONNECTIONS},
	{ER_USER_LIMIT_REACHED, ERRCODE_TOO_MANY_CONNECTIONS},
	{ER_NET_PACKET_TOO_LARGE, ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL, FAILURE_ROW_TOO_LARGE},
	{CR_NET_PACKET_TOO_LARGE, ERRCODE_PROGRAM_LIMIT_EXCEEDED},
	{CR_OUT_OF_MEMORY, ERRCODE_OUT_OF_MEMORY},
	{8175, ERRCODE_OUT_OF_MEMORY, NULL, FAILURE_TRANSACTION_TOO_LARGE},
	{8176, ERRCODE_OUT_OF_MEMORY, NULL, FAILURE_TRANSACTION_TOO_LARGE},
	{8055, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE},
	{9006, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
	"The snapshot has been garbage-collected. Start a new transaction."},
	{9001, ERRCODE_INSUFFICIENT_RESOURCES},
	{9002, ERRCODE_INSUFFICIENT_RESOURCES},
	{9003, ERRCODE_INSUFFICIENT_RESOURCES},
	{9005, ERRCODE_INSUFFICIENT_RESOURCES},
	{CR_MALFORMED_PACKET, ERRCODE_PROTOCOL_VIOLATION},
	{CR_SSL_CONNECTION_ERROR, ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
	"Check the server's options \"sslmode\" and \"sslrootcert\"."},
	{ER_INSECURE_TRANSPORT, ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION,
	"Set the server's option \"sslmode\" to a mode that uses TLS."},
	{CR_PLUGIN_NOT_ALLOWED, ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION,
	"A password is sent in the clear only if \"sslmode\" is verify-ca or verify-full."},
};

static const ErrorMapping *
find_mapping(unsigned int code)
{
	for (size_t i = 0; i < lengthof(error_mappings); i++)
		if (error_mappings[i].code == code)
			return &error_mappings[i];
	return NULL;
}

/* Did the connection end with this error? */
bool
error_is_disconnect(const RemoteError *error)
{
	return IS_MYSQL_ERROR(error->code) || IS_MARIADB_ERROR(error->code) ||
		error->code == ER_CONNECTION_KILLED ||
		error->code == ER_SERVER_SHUTDOWN ||
		error->code == ER_NET_PACKET_TOO_LARGE ||
		error->code == ER_NET_READ_ERROR ||
		error->code == ER_NET_READ_INTERRUPTED;
}

bool
conn_fail_with(RemoteConn *conn, unsigned int code, const char *message)
{
	conn->error.code = code;
	strlcpy(conn->error.sqlstate, "HY000", sizeof(conn->error.sqlstate));
	strlcpy(conn->error.message, message, sizeof(conn->error.message));
	if (error_is_disconnect(&conn->error))
		conn_close(conn);
	return false;
}

/* Record libmariadb's last error, that of the statement if there is one. */
bool
conn_fail(RemoteConn *conn, MYSQL_STMT *stmt)
{
	bool		from_stmt = stmt && mysql_stmt_errno(stmt) != 0;
	unsigned int code = from_stmt ? mysql_stmt_errno(stmt) : mysql_errno(conn->mysql);
	TimestampTz give_up_at = conn->give_up_at;

	/* The library's text for this one holds stray bytes. */
	if (code == CR_PLUGIN_NOT_ALLOWED)
		return conn_fail_with(conn, code,
							  "the server's authentication method is not allowed");
	if (give_up_at && GetCurrentTimestamp() >= give_up_at)
		return conn_fail_with(conn, CR_SERVER_LOST, "timeout expired");

	conn->error.code = code ? code : CR_UNKNOWN_ERROR;
	strlcpy(conn->error.sqlstate,
			from_stmt ? mysql_stmt_sqlstate(stmt) : mysql_sqlstate(conn->mysql),
			sizeof(conn->error.sqlstate));
	strlcpy(conn->error.message,
			from_stmt ? mysql_stmt_error(stmt) : mysql_error(conn->mysql),
			sizeof(conn->error.message));
	if (conn->transaction)
		conn->transaction->has_failure = true;
	if (error_is_disconnect(&conn->error))
		conn_close(conn);
	return false;
}

static int
sqlerrcode_of(const RemoteError *error, const ErrorMapping *mapping)
{
	const char *state = error->sqlstate;

	/* One code covers numbers and dates, which only the text tells apart. */
	if (error->code == ER_TRUNCATED_WRONG_VALUE && strstr(error->message, "time value"))
		return ERRCODE_DATETIME_FIELD_OVERFLOW;
	if (mapping && error->code != CR_SSL_CONNECTION_ERROR)
		return mapping->sqlerrcode;
	if (error_is_disconnect(error))
		return ERRCODE_CONNECTION_FAILURE;

	/* These classes are the standard's, and mean the same on both sides. */
	if (strspn(state, "0123456789") == SQLSTATE_LENGTH &&
		strchr("24", state[0]))
		return MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	return ERRCODE_FDW_ERROR;
}

/* Is it a failure of the connection or the transaction, or the work of an operator? */
bool
error_is_final(const RemoteError *error)
{
	int			category = ERRCODE_TO_CATEGORY(sqlerrcode_of(error, find_mapping(error->code)));

	return error->login_host || error_is_disconnect(error) || category == ERRCODE_OPERATOR_INTERVENTION ||
		category == ERRCODE_TRANSACTION_ROLLBACK || category == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
}

/* A hint that could not be followed, say.  TiDB has no codes of their own for these. */
bool
remote_warning_is_about_plan(unsigned int code, const char *message)
{
	constexpr unsigned int internal_error = 1815;

	return code == internal_error ||
		(code == ER_UNKNOWN_ERROR && (strstr(message, "plan") || strstr(message, "push") || strstr(message, "MPP") ||
									  strstr(message, "tidb_opt_")));
}

/* Would an INSERT fail alike however its rows were sent? */
bool
remote_error_is_inevitable(const RemoteError *error)
{
	return error_is_final(error) || remote_failure(error) == FAILURE_TRANSACTION_TOO_LARGE ||
		ERRCODE_TO_CATEGORY(sqlerrcode_of(error, find_mapping(error->code))) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION;
}

RemoteFailure
remote_failure(const RemoteError *error)
{
	const ErrorMapping *mapping = find_mapping(error->code);

	return mapping ? mapping->failure : FAILURE_OTHER;
}

[[noreturn]] static void
raise_login_error(const RemoteSession *session, const RemoteHost *host,
				  const RemoteError *error)
{
	const ErrorMapping *mapping = find_mapping(error->code);

	raise_deferred_interrupt();
	ereport(ERROR,
			errcode(mapping ? mapping->sqlerrcode :
					ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
			errmsg("could not connect to server \"%s\": %s",
				   session->options.server_name, remote_to_message(error->message)),
			remote_host_is_socket(host) ?
			errdetail("The last attempt was on socket \"%s\".", host->name) :
			errdetail("The last attempt was on host \"%s\", port %d.",
					  host->name, host->port),
			errhint("%s", mapping && mapping->hint ? mapping->hint :
					"Check the server's options \"host\" and \"port\"."));
}

/* With no hint, the usual one for the error is given. */
void
remote_raise(const RemoteSession *session, const RemoteError *error, const char *hint)
{
	const ErrorMapping *mapping = find_mapping(error->code);

	if (error->login_host)
		raise_login_error(session, error->login_host, error);
	raise_deferred_interrupt();
	if (!hint && mapping)
		hint = mapping->hint;
	if (error_is_disconnect(error))
		ereport(ERROR,
				errcode(sqlerrcode_of(error, mapping)),
				errmsg("lost connection to server \"%s\"",
					   session->options.server_name),
				errdetail_internal("%s", remote_to_message(error->message)),
				hint && error->code != CR_SSL_CONNECTION_ERROR ? errhint("%s", hint) : 0);
	ereport(ERROR,
			errcode(sqlerrcode_of(error, mapping)),
			errmsg_internal("%s", remote_to_message(error->message)),
			errdetail("Server \"%s\" returned error %u.",
					  session->options.server_name, error->code),
			hint ? errhint("%s", hint) : 0);
}

/* For error context callbacks: add to the DETAIL, if an error is being raised. */
void
append_error_detail(const char *detail)
{
	MemoryContext old = MemoryContextSwitchTo(TopTransactionContext);
	ErrorData  *error = CopyErrorData();

	MemoryContextSwitchTo(old);
	if (error->elevel >= ERROR)
		errdetail_internal("%s%s%s", error->detail ? error->detail : "",
						   error->detail ? "\n" : "", detail);
	FreeErrorData(error);
}

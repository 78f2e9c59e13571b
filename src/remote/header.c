/*-------------------------------------------------------------------------
 *
 * header.c
 *	  Learning the names and types of a query's columns.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

typedef struct HeaderRequest
{
	const RemoteQuery *query;
	RemoteHeader header;
} HeaderRequest;

static bool
read_header(RemoteConn *conn, void *arg)
{
	HeaderRequest *request = arg;
	RemoteHeader *header = &request->header;

	if (!conn_execute(conn, request->query))
		return false;

	header->fields = conn_describe_result(conn, &header->ncolumns);
	header->names = palloc(header->ncolumns * sizeof(char *));
	for (int i = 0; i < header->ncolumns; i++)
		header->names[i] = pstrdup(mariadb_stmt_fetch_fields(conn->stmt)[i].name);
	conn_discard_rows(conn);
	return true;
}

/* The query is run, at the snapshot if there is one, so it should return no rows. */
RemoteHeader
remote_query_header(RemoteSession *session, RemoteSnapshot *snapshot, const RemoteQuery *query)
{
	HeaderRequest request = {query};
	Route		route = route_at(snapshot);
	RemoteError error;

	route.database = query->database;
	if (!pool_run(session, route, read_header, &request, &error))
		remote_raise(session, &error, user_sql_hint(&error));
	raise_deferred_interrupt();
	return request.header;
}

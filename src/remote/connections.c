/*-------------------------------------------------------------------------
 *
 * connections.c
 *	  The functions that list and close this backend's connections.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_user_mapping.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/syscache.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_connections);
PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_disconnect);

/* What the connection is needed for, or NULL */
static const char *
use_of(const RemoteConn *conn)
{
	if (conn->transaction)
		return "in transaction";
	if (conn->stream || conn->running)
		return "reading";
	return conn->snapshot ? "holding snapshot" : NULL;
}

/* NULL if the mapping has been dropped */
static const char *
mapped_role(const RemoteSession *session)
{
	HeapTuple	tuple = SearchSysCache1(USERMAPPINGOID, ObjectIdGetDatum(session->mapping));
	Oid			role;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	role = ((Form_pg_user_mapping) GETSTRUCT(tuple))->umuser;
	ReleaseSysCache(tuple);
	return OidIsValid(role) ? GetUserNameFromId(role, true) : "public";
}

static void
put_conn(ReturnSetInfo *result, const RemoteConn *conn)
{
	const char *role = mapped_role(conn->session);
	const char *use = use_of(conn);
	Datum		values[] = {
		CStringGetTextDatum(conn->session->options.server_name),
		CStringGetTextDatum(role ? role : ""),
		CStringGetTextDatum(conn->host->name),
		Int32GetDatum(conn->host->port),
		DirectFunctionCall3(numeric_in, CStringGetDatum(psprintf(UINT64_FORMAT, conn->id)),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)),
		BoolGetDatum(mysql_get_ssl_cipher(conn->mysql) != NULL),
		CStringGetTextDatum(use ? use : "idle"),
		BoolGetDatum(conn->session->outdated),
	};
	bool		nulls[lengthof(values)] = {false, !role, false, remote_host_is_socket(conn->host)};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static List *
open_conns(void)
{
	List	   *conns = NIL;
	ListCell   *cell;
	dlist_iter	iter;

	foreach(cell, pool_sessions())
		dlist_foreach(iter, &((RemoteSession *) lfirst(cell))->conns)
		{
			RemoteConn *conn = dlist_container(RemoteConn, node, iter.cur);

			if (conn->mysql)
				conns = lappend(conns, conn);
		}
	return conns;
}

Datum
tidb_fdw_connections(PG_FUNCTION_ARGS)
{
	List	   *conns = open_conns();
	ListCell   *cell;

	AcceptInvalidationMessages();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, conns)
		put_conn((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	PG_RETURN_VOID();
}

Datum
tidb_fdw_disconnect(PG_FUNCTION_ARGS)
{
	ForeignServer *server = GetForeignServerByName(text_to_cstring(PG_GETARG_TEXT_PP(0)), false);
	List	   *conns = open_conns();
	int			closed = 0;
	int			kept = 0;
	ListCell   *cell;

	foreach(cell, conns)
	{
		RemoteConn *conn = lfirst(cell);

		if (conn->session->options.server != server->serverid)
			continue;
		if (use_of(conn))
			kept++;
		else
		{
			conn_close(conn);
			closed++;
		}
	}
	if (kept > 0)
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg_plural("%d connection to server \"%s\" is in use, and stays open",
							  "%d connections to server \"%s\" are in use, and stay open",
							  kept, kept, server->servername),
				errhint("End the transaction first."));
	PG_RETURN_INT32(closed);
}

/*-------------------------------------------------------------------------
 *
 * passthrough.c
 *	  The functions that send a user's own SQL to a server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "private.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_query);
PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_execute);

static ForeignServer *
usable_server(text *name)
{
	ForeignServer *server = GetForeignServerByName(text_to_cstring(name), false);
	AclResult	access = server_aclcheck(server->serverid, GetUserId(), ACL_USAGE);

	if (access != ACLCHECK_OK)
		aclcheck_error(access, OBJECT_FOREIGN_SERVER, server->servername);
	if (GetFdwRoutineByServerId(server->serverid)->BeginForeignScan != tidbBeginForeignScan)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a server of tidb_fdw", server->servername));
	return server;
}

static RowDecoder *
make_decoder(RemoteStream *stream, TupleDesc desc, const ForeignServer *server)
{
	DecodeTarget target = {"tidb_fdw_query", desc, NIL, server_nulls_zero_dates(server)};
	int			nfields = remote_stream_width(stream);

	if (nfields != desc->natts)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("remote query does not match the column definition list"),
				errdetail("Columns in the query: %d. Columns in the list: %d.", nfields, desc->natts));
	for (int attnum = 1; attnum <= nfields; attnum++)
		target.attnums = lappend_int(target.attnums, attnum);
	return decoder_create(&target, remote_stream_fields(stream), nfields);
}

static void
store_rows(RemoteStream *stream, RowDecoder *decoder, Monitor *monitor, ReturnSetInfo *result)
{
	MemoryContext row_context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw row",
													  ALLOCSET_DEFAULT_SIZES);
	Datum	   *values = palloc0(result->setDesc->natts * sizeof(Datum));
	bool	   *nulls = palloc0(result->setDesc->natts);
	MemoryContext old = MemoryContextSwitchTo(row_context);
	RemoteRow	row;

	while (remote_stream_next(stream, &row))
	{
		decode_row(decoder, &row, values, nulls);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		MemoryContextReset(row_context);
		monitor_count_row(monitor, row.end - row.data);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(row_context);
}

Datum
tidb_fdw_query(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ForeignServer *server = usable_server(PG_GETARG_TEXT_PP(0));
	RemoteQuery query = {
		.sql = remote_screen_query(remote_from_local(text_to_cstring(PG_GETARG_TEXT_PP(1))), true),
		.ncolumns = ANY_COLUMNS,
		.has_star = true,
		.database = server_database(server),
	};
	RemoteStream *stream;
	Monitor    *monitor;

	if (get_call_result_type(fcinfo, NULL, NULL) != TYPEFUNC_COMPOSITE)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("tidb_fdw_query() needs a column definition list"),
				errhint("Call it in FROM, followed by a list such as AS t (id bigint, name text)."));
	InitMaterializedSRF(fcinfo, 0);

	monitor = monitor_create("query", DIRECTION_READ, InvalidOid, 0);
	monitor_start(monitor);
	stream = remote_stream_open(server_session(server->serverid, GetUserId()), GetActiveSnapshot());
	remote_keep_snapshot(remote_stream_snapshot(stream));
	if (!remote_stream_start(stream, &query, false))
		remote_stream_raise(stream);
	store_rows(stream, make_decoder(stream, result->setDesc, server), monitor, result);
	monitor_finish(monitor);
	remote_stream_close(stream);
	PG_RETURN_VOID();
}

Datum
tidb_fdw_execute(PG_FUNCTION_ARGS)
{
	ForeignServer *server = usable_server(PG_GETARG_TEXT_PP(0));
	uint64		affected;

	PreventCommandIfReadOnly("tidb_fdw_execute()");
	remote_require_present("call tidb_fdw_execute()");
	affected = remote_execute_alone(server_session(server->serverid, GetUserId()),
									server_database(server),
									remote_from_local(text_to_cstring(PG_GETARG_TEXT_PP(1))));
	PG_RETURN_INT64(affected);
}

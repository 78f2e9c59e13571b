/*-------------------------------------------------------------------------
 *
 * explain.c
 *	  What EXPLAIN and tidb_fdw_splits() show of a scan.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/objectaddress.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "private.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_splits);

static bool explain_remote_setting = false;

void
explain_init(void)
{
	DefineCustomBoolVariable("tidb_fdw.explain_remote", "Shows the remote server's own plans in EXPLAIN VERBOSE.",
							 NULL, &explain_remote_setting, false, PGC_USERSET, 0, NULL, NULL, NULL);
}

bool
wants_remote_plans(const ExplainState *es)
{
	return es->verbose && explain_remote_setting;
}

/* The answer to a remote EXPLAIN, unless it was refused */
void
explain_remote_plan(const RemoteResult *plan, ExplainState *es)
{
	List	   *lines = NIL;
	ListCell   *cell;

	foreach(cell, plan ? plan->rows : NIL)
	{
		StringInfoData line;

		initStringInfo(&line);
		for (int i = 0; i < plan->ncolumns; i++)
		{
			const char *value = ((char **) lfirst(cell))[i];

			if (value && value[0])
				appendStringInfo(&line, "%s%s", line.len > 0 ? "  " : "", value);
		}
		lines = lappend(lines, remote_to_message(line.data));
	}

	if (es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyList("Remote Plan", lines, es);
	else
		foreach(cell, lines)
			ExplainPropertyText("Remote Plan", lfirst(cell), es);
}

/* The server refuses to explain SQL with values that are not known yet. */
void
explain_remote_query(const TidbTable *table, const char *sql, const char *database, ExplainState *es)
{
	ExplainPropertyText("Remote SQL", remote_to_local(sql), es);
	if (wants_remote_plans(es))
		explain_remote_plan(remote_query_using(table->session, table->past, database,
											   psprintf("EXPLAIN %s", sql), false), es);
}

void
explain_obstacle(Node *obstacle, ExplainState *es)
{
	if (es->verbose && strVal(obstacle)[0] != '\0')
		ExplainPropertyText("Kept Local", strVal(obstacle), es);
}

void
tidbExplainForeignScan(ForeignScanState *node, ExplainState *es)
{
	TidbScan   *scan = node->fdw_state;

	if (scan->target && scan->target->is_replaced)
		return;

	/* If no query was run, the values of parameters may never have been set. */
	if (!scan->query || (scan->keys && keys_in_batch(scan->keys) > 0))
	{
		TidbScan	unstarted = *scan;

		unstarted.stream = NULL;
		write_scan_query(&unstarted, NULL);
		scan->query = unstarted.query;
	}
	explain_remote_query(scan->table, scan_query_text(scan->query, scan->table), scan->table->database, es);
	explain_obstacle(list_nth(scan->plan->fdw_private, SCAN_PRIVATE_OBSTACLE), es);

	if (!scan->stream && scan->plan->scan.plan.parallel_aware)
		split_scan(scan, NULL, max_parallel_workers_per_gather + 1);
	else if (!scan->stream && planned_streams(scan) > 0 && !scan->target)
		split_scan(scan, NULL, 1);
	ExplainPropertyText("Split Source", split_source_name(scan->splits.source), es);

	if (es->analyze)
	{
		ExplainPropertyUInteger("Ranges", NULL, scan->counters.ranges, es);
		if (scan->most_streams > 1)
			ExplainPropertyUInteger("Streams", NULL, scan->most_streams, es);
		if (scan->counters.retries > 0)
			ExplainPropertyUInteger("Retries", NULL, scan->counters.retries, es);
		if (scan->keys)
			ExplainPropertyUInteger("Keys Sent", NULL, scan->keys_sent, es);
		ExplainPropertyUInteger("Remote Rows", NULL, scan->counters.rows, es);
		ExplainPropertyUInteger("Remote Bytes", NULL, scan->counters.bytes, es);
	}
}

bool
is_own_foreign_table(Relation relation)
{
	return relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		GetFdwRoutineForRelation(relation, false)->BeginForeignScan == tidbBeginForeignScan;
}

static void
check_readable_tidb_table(Relation relation)
{
	char	   *name = RelationGetRelationName(relation);
	AclResult	access = pg_class_aclcheck(RelationGetRelid(relation), GetUserId(), ACL_SELECT);

	/* The bounds are values from the table. */
	if (access != ACLCHECK_OK)
		aclcheck_error(access, get_relkind_objtype(relation->rd_rel->relkind), name);
	if (!is_own_foreign_table(relation))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a foreign table of tidb_fdw", name));
}

Datum
tidb_fdw_splits(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Relation	relation = try_table_open(PG_GETARG_OID(0), AccessShareLock);
	TidbTable  *table;
	RemoteStream *stream;
	RemoteSnapshot *snapshot;
	TableSplits splits;
	ListCell   *cell;

	if (!relation)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", PG_GETARG_OID(0)));
	check_readable_tidb_table(relation);
	table = tidb_table(RelationGetRelid(relation), InvalidOid);
	stream = remote_stream_open(table->session, GetActiveSnapshot());
	snapshot = remote_stream_snapshot(stream);
	splits = split_table(table, survey_table(table, snapshot), snapshot, NULL,
						 max_parallel_workers_per_gather + 1);
	remote_stream_close(stream);

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, splits.ranges)
	{
		Datum		values[] = {
			Int32GetDatum(foreach_current_index(cell) + 1),
			CStringGetTextDatum(split_source_name(splits.source)),
			CStringGetTextDatum(remote_to_local(lfirst(cell))),
		};
		bool		nulls[] = {false, false, splits.source == SPLIT_NONE};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	table_close(relation, NoLock);
	PG_RETURN_VOID();
}

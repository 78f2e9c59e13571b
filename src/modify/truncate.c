/*-------------------------------------------------------------------------
 *
 * truncate.c
 *	  TRUNCATE.
 *
 * TiDB's own commits at once, so it is used only where commit_rows allows that.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "private.h"
#include "utils/memutils.h"
#include "utils/rel.h"

static void
truncate_for_good(Relation relation, const TidbTable *table)
{
	const char *server = GetForeignServer(GetForeignServerIdByRelId(table->relid))->servername;
	RemoteTransaction *transaction;

	remote_allow_ddl(table->session);
	transaction = remote_begin_apart(table->session, false);
	remote_announce_write(transaction, table->name, NULL);
	remote_execute(transaction, psprintf("TRUNCATE TABLE %s", table->name));
	remote_end_apart(transaction);
	progress_start(server)->truncated = MemoryContextStrdup(TopTransactionContext,
															RelationGetRelationName(relation));
}

static void
delete_all_rows(const TidbTable *table)
{
	RemoteTransaction *transaction = remote_transaction(table->session);

	remote_note_write(transaction, table->name, GetCurrentCommandId(true));
	remote_announce_write(transaction, table->name, NULL);
	remote_execute(transaction, deparse_write(&(WriteShape) {table, CMD_DELETE}, NULL, 0));
}

static void
check_truncatable(Relation relation, bool restart_identity)
{
	WriteOptions options = table_write_options(RelationGetRelid(relation));

	if (!options.truncatable)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("foreign table \"%s\" does not allow truncates", RelationGetRelationName(relation)),
				errhint("See the option \"truncatable\" of the table and its server."));
	if (restart_identity && options.commit_rows == 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot restart the identity of foreign table \"%s\" within a transaction",
					   RelationGetRelationName(relation)),
				errhint("Set \"commit_rows\" to use the server's own TRUNCATE, which cannot be rolled back."));
}

void
tidbExecForeignTruncate(List *relations, DropBehavior behavior, bool restart_identity)
{
	ListCell   *cell;

	foreach(cell, relations)
		check_truncatable(lfirst(cell), restart_identity);

	foreach(cell, relations)
	{
		Oid			relid = RelationGetRelid((Relation) lfirst(cell));
		TidbTable  *table = tidb_table_to_write(relid, InvalidOid, false);

		if (table_write_options(relid).commit_rows > 0)
			truncate_for_good(lfirst(cell), table);
		else
			delete_all_rows(table);
	}
}

/*-------------------------------------------------------------------------
 *
 * database.c
 *	  A connection's default database, for the names in users' own SQL.
 *
 * All other SQL qualifies its names, and does not care which it is.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* No statement takes the default away.  This one has none of the user's tables. */
#define NO_DATABASE "information_schema"

static bool
switch_database(RemoteConn *conn, const char *database)
{
	if (strcmp(conn->database, database) == 0)
		return true;
	if (!conn_query(conn, psprintf("USE %s", remote_quote_name(database)), NULL))
		return false;
	strlcpy(conn->database, database, sizeof(conn->database));
	return true;
}

/*
 * Run the action in that database, or in none if it is empty.  One that cannot be
 * used is an error only for SQL that turns out to need it.
 */
bool
conn_run_in_database(RemoteConn *conn, const char *database, ConnAction action, void *arg)
{
	RemoteError refusal;

	if (database[0] == '\0')
		conn_fail_with(conn, ER_NO_DB_ERROR, "No database selected");
	else if (switch_database(conn, database))
		return !deferred_interrupt && action(conn, arg);

	refusal = conn->error;
	if (!conn->mysql || deferred_interrupt ||
		(conn->database[0] != '\0' && !switch_database(conn, NO_DATABASE)) || deferred_interrupt)
		return false;
	if (action(conn, arg))
		return true;
	if (conn->error.code == ER_NO_DB_ERROR || strstr(conn->error.message, NO_DATABASE))
		conn->error = refusal;
	return false;
}

/* The usual hints for these errors are about options that such SQL does not use. */
const char *
user_sql_hint(const RemoteError *error)
{
	if (error->code == ER_NO_SUCH_TABLE)
		return "Unqualified names resolve in the database of the option \"dbname\".";
	if (error->code == ER_BAD_FIELD_ERROR)
		return "Check the column names and aliases in the remote SQL.";
	return NULL;
}

/*
 * discard.c
 *		Runs a query as a prepared statement, and drops its row packets unparsed.
 *
 * No client can read the result faster on one connection.  Prints the number
 * of rows and the seconds from execution to the last of them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <mysql.h>

/* Binary rows begin with 0, so this byte can only begin the closing packet. */
#define END_OF_ROWS 0xFE

[[noreturn]] static void
fail(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s\n", what, why);
	exit(1);
}

static const char *
setting(const char *name)
{
	const char *value = getenv(name);

	if (value == NULL)
		fail(name, "not set");
	return value;
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int
main(int argc, char **argv)
{
	MYSQL	   *mysql = mysql_init(NULL);
	unsigned int protocol = MYSQL_PROTOCOL_TCP;
	MYSQL_STMT *statement;
	long		rows = 0;
	double		started;

	if (argc != 2)
		fail("usage", "discard QUERY");

	mysql_options(mysql, MYSQL_OPT_PROTOCOL, &protocol);
	mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
	if (!mysql_real_connect(mysql, setting("TIDB_HOST"), setting("TIDB_USER"),
							setting("TIDB_PASSWORD"), setting("REMOTE_DB"),
							atoi(setting("TIDB_PORT")), NULL, 0))
		fail("connect", mysql_error(mysql));

	statement = mysql_stmt_init(mysql);
	if (mysql_stmt_prepare(statement, argv[1], strlen(argv[1])))
		fail("prepare", mysql_stmt_error(statement));

	started = now();
	if (mysql_stmt_execute(statement))
		fail("execute", mysql_stmt_error(statement));
	for (;;)
	{
		if (mysql_net_read_packet(mysql) == packet_error)
			fail("read", mysql_error(mysql));
		if (mysql->net.read_pos[0] == END_OF_ROWS)
			break;
		rows++;
	}
	printf("%ld %f\n", rows, now() - started);

	/* Closing the statement would wait for the rows that the library never saw. */
	mysql_close(mysql);
	return 0;
}

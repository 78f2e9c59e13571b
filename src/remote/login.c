/*-------------------------------------------------------------------------
 *
 * login.c
 *	  Opening and closing one connection: TLS and authentication.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "private.h"
#include "utils/timestamp.h"

/* Exported by libmariadb for its trace plugins, but declared in no header */
extern int	ma_pvio_register_callback(my_bool add,
									  void (*callback) (int mode, MYSQL *mysql,
														const unsigned char *buffer,
														size_t length));

#define PVIO_MODE_WRITE 1

/* A hostile server could otherwise ask for the password in the clear. */
#define HASHED_AUTH \
	"mysql_native_password,caching_sha2_password,sha256_password,client_ed25519"
#define VERIFIED_PEER_AUTH HASHED_AUTH ",mysql_clear_password"

#define MAX_PACKET_SIZE (1024UL * 1024 * 1024)

/* The handshake whose first packet is still to be sent */
static struct
{
	MYSQL	   *mysql;
	my_bool		verify_name;
}			handshake;

/*
 * libmariadb insists on TLS only if it is also to verify the host name, and
 * otherwise logs in over plain text where the server offers nothing else.  So
 * every mode that needs TLS starts out verifying, and the weaker ones relent
 * here, after the request for TLS has gone out and before its handshake.
 *
 * This is also the moment to unblock the socket.  OpenSSL would otherwise
 * sleep in read(), deaf to interrupts.
 */
static void
after_transfer(int mode, MYSQL *mysql, const unsigned char *buffer,
			   size_t length)
{
	if (mysql != handshake.mysql || mode != PVIO_MODE_WRITE)
		return;
	handshake.mysql = NULL;
	mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT,
				  &handshake.verify_name);
	pg_set_noblock(mysql_get_socket(mysql));
}

void
login_init(void)
{
	if (mysql_library_init(0, NULL, NULL) != 0)
		elog(ERROR, "could not initialize libmariadb");
	ma_pvio_register_callback(true, after_transfer);
}

static bool
host_is_local(const RemoteHost *host)
{
	struct in_addr v4;
	struct in6_addr v6;

	if (inet_pton(AF_INET, host->name, &v4) == 1)
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host->name, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return remote_host_is_socket(host) ||
		pg_strcasecmp(host->name, "localhost") == 0;
}

static SslMode
effective_sslmode(const RemoteOptions *options, const RemoteHost *host)
{
	if (options->sslmode == SSLMODE_BY_HOST)
		return host_is_local(host) ? SSLMODE_PREFER : SSLMODE_VERIFY_FULL;

	/* Anyone can get a certificate from a public CA: only its name counts. */
	if (options->sslmode == SSLMODE_VERIFY_CA && !options->sslrootcert)
		return SSLMODE_VERIFY_FULL;
	return options->sslmode;
}

static void
set_tls_options(MYSQL *mysql, const RemoteOptions *options, SslMode mode)
{
	my_bool		wanted = mode >= SSLMODE_PREFER;
	my_bool		required = mode >= SSLMODE_REQUIRE;

	mysql_options(mysql, MYSQL_OPT_SSL_ENFORCE, &wanted);
	mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &required);
	if (wanted)
	{
		mysql_options(mysql, MYSQL_OPT_SSL_CA, options->sslrootcert);
		mysql_options(mysql, MYSQL_OPT_SSL_CERT, options->sslcert);
		mysql_options(mysql, MYSQL_OPT_SSL_KEY, options->sslkey);
	}
	mysql_options(mysql, MARIADB_OPT_RESTRICTED_AUTH,
				  mode >= SSLMODE_VERIFY_CA ? VERIFIED_PEER_AUTH : HASHED_AUTH);
	handshake.mysql = mysql;
	handshake.verify_name = mode == SSLMODE_VERIFY_FULL;
}

/* Notice a silent peer within a minute, and keep idle routes open. */
static void
set_keepalives(pgsocket sock)
{
	constexpr int idle_seconds = 30;
	constexpr int interval_seconds = 10;
	constexpr int probes = 3;

	setsockopt(sock, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof(int));
	setsockopt(sock, IPPROTO_TCP, TCP_KEEPINTVL, &interval_seconds, sizeof(int));
	setsockopt(sock, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof(int));
}

static bool
login_in_mode(RemoteConn *conn, SslMode mode)
{
	const RemoteOptions *options = &conn->session->options;
	const RemoteHost *host = conn->host;
	bool		is_socket = remote_host_is_socket(host);
	unsigned int protocol = is_socket ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
	size_t		max_packet = MAX_PACKET_SIZE;
	bool		connected;

	conn->mysql = mysql_init(NULL);
	if (!conn->mysql)
		return conn_fail_with(conn, CR_OUT_OF_MEMORY, "out of memory");

	mysql_options(conn->mysql, MYSQL_OPT_PROTOCOL, &protocol);
	mysql_options(conn->mysql, MYSQL_OPT_MAX_ALLOWED_PACKET, &max_packet);
	mysql_options(conn->mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
	mysql_optionsv(conn->mysql, MARIADB_OPT_IO_WAIT, wait_for_socket);
	set_tls_options(conn->mysql, options, mode);
	conn_guard_files(conn);

	/* libmariadb would fill any of these that is missing from the environment. */
	active_conn = conn;
	connected = mysql_real_connect(conn->mysql,
								   is_socket ? "localhost" : host->name,
								   options->username, options->password, NULL,
								   host->port, is_socket ? host->name : NULL,
								   0) != NULL;
	handshake.mysql = NULL;
	if (!connected)
	{
		conn_fail(conn, NULL);
		conn_close(conn);
	}
	else if (!is_socket)
		set_keepalives(mysql_get_socket(conn->mysql));
	return connected;
}

/* Connect and authenticate, by conn->give_up_at if that is set. */
bool
conn_login(RemoteConn *conn)
{
	SslMode		mode = effective_sslmode(&conn->session->options, conn->host);
	TimestampTz start = GetCurrentTimestamp();
	bool		connected = login_in_mode(conn, mode);

	if (!connected && mode == SSLMODE_ALLOW &&
		(conn->error.code == ER_INSECURE_TRANSPORT ||
		 conn->error.code == ER_ACCESS_DENIED_ERROR))
		connected = login_in_mode(conn, SSLMODE_PREFER);

	conn->login_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
	return connected;
}

/* Close the connection without waiting.  The pool frees the struct later. */
void
conn_close(RemoteConn *conn)
{
	if (!conn->mysql)
		return;

	active_conn = conn;
	conn->kill_at = 0;
	conn->give_up_at = GetCurrentTimestamp();
	mysql_close(conn->mysql);
	conn->mysql = NULL;
	conn_forget_statements(conn);
	conn_end_query(conn);

	if (conn->transaction)
		conn->transaction->conn = NULL;
	conn->transaction = NULL;
	conn->snapshot = NULL;
}

/*-------------------------------------------------------------------------
 *
 * hosts.c
 *	  The option "host".
 *
 * libmariadb reads a host name that holds certain characters as a connection
 * string, or as a plugin to load.  So only what an address needs is let through.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <arpa/inet.h>

#include "private.h"

#define DIGITS "0123456789"
#define HOST_NAME_CHARACTERS \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_" DIGITS

static bool
consists_of(const char *text, const char *characters)
{
	return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

static bool
is_ipv6_address(const char *text)
{
	struct in6_addr address;

	return inet_pton(AF_INET6, text, &address) == 1;
}

/* Take apart host->name, which may end in a port. */
static bool
parse_host(RemoteHost *host)
{
	char	   *colon = strrchr(host->name, ':');
	size_t		length;

	if (remote_host_is_socket(host) || is_ipv6_address(host->name))
		return true;

	if (colon && consists_of(colon + 1, DIGITS))
	{
		long		port = strtol(colon + 1, NULL, 10);

		if (port < 1 || port > PG_UINT16_MAX)
			return false;
		host->port = port;
		*colon = '\0';
	}

	length = strlen(host->name);
	if (host->name[0] == '[' && host->name[length - 1] == ']')
	{
		host->name = pnstrdup(host->name + 1, length - 2);
		return is_ipv6_address(host->name);
	}
	return consists_of(host->name, HOST_NAME_CHARACTERS);
}

List *
parse_hosts(const char *value, int default_port)
{
	List	   *hosts = NIL;

	do
	{
		size_t		length = strcspn(value, ",");
		RemoteHost *host = palloc0(sizeof(RemoteHost));

		host->name = trim_spaces(pnstrdup(value, length));
		host->port = default_port;

		/* The text is not shown: it could be a URL with a password in it. */
		if (!parse_host(host))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for option \"host\""),
					errdetail("Entry %d is not a host name, an address or the path of a socket.",
							  list_length(hosts) + 1),
					errhint("Write a list such as 'tidb-1, tidb-2:4001, [::1]:4002'."));
		hosts = lappend(hosts, host);
		value += length;
	} while (*value++ == ',');
	return hosts;
}

#include "watch/address.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <arpa/inet.h>
#include <errno.h>

static bool parse_host(const char *text, size_t length, uint16_t port, struct address *address)
{
	bool is_v6 = length > 2 && *text == '[' && text[length - 1] == ']';
	SCOPED(mem_drop)
	char *host = is_v6 ? mem_strndup(text + 1, length - 2) : mem_strndup(text, length);

	if (is_v6) {
		address->v6 = (struct sockaddr_in6){ AF_INET6, htons(port) };
		return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
	}
	address->v4 = (struct sockaddr_in){ AF_INET, htons(port) };
	return !length || inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1",
				    &address->v4.sin_addr) == 1;
}

struct error *address_parse(const char *text, struct address *address_out)
{
	const char *colon = strrchr(text, ':'), *host = colon ? text : "localhost";
	uint64_t port;

	if (units_parse_number(colon ? colon + 1 : text, 0, UINT16_MAX, &port) &&
	    parse_host(host, colon ? (size_t)(colon - text) : strlen(host), (uint16_t)port,
		       address_out))
		return NULL;
	return error_create(ERROR_USAGE,
			    "'%s' is no address such as 6061, 0.0.0.0:6061 or [::1]:6061", text);
}

bool address_is_loopback(const struct address *address)
{
	return address->any.sa_family == AF_INET6 ?
		       IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr) :
		       ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool address_is_literal(const char *host)
{
	const char *colon = text_ends_with(host, "]") ? NULL : strrchr(host, ':');

	return parse_host(host, colon ? (size_t)(colon - host) : strlen(host), 0,
			  &(struct address){ 0 });
}

struct error *address_listen(struct address *address, int *fd_out)
{
	SCOPED(fd_close)
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(*address);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, &address->any, size) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, &address->any, &size))
		return error_create(ERROR_FAILED, "%s", strerror(errno));
	*fd_out = fd_take(&fd);
	return NULL;
}

char *address_url(const struct address *address)
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET6)
		return mem_printf("http://[%s]:%u",
				  inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
				  ntohs(address->v6.sin6_port));
	return mem_printf("http://%s:%u",
			  inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
			  ntohs(address->v4.sin_port));
}

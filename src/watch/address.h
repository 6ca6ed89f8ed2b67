/* address.h: a TCP address to listen at. No name but localhost is looked up. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
};

/** "PORT", on loopback; "ADDRESS:PORT"; "[ADDRESS]:PORT"; or ":PORT", on every IPv4 address. */
MUST_CHECK struct error *address_parse(const char *text, struct address *address_out);

bool address_is_loopback(const struct address *address);

/** Whether @host, with a port or without, is one that no name server has a say in. */
bool address_is_literal(const char *host);

/** A port of 0 in @address is replaced with the one that the kernel chose. */
MUST_CHECK struct error *address_listen(struct address *address, int *fd_out);

/** The caller frees it. */
char *address_url(const struct address *address);

/* TCP has no SO_PEERCRED, so the client's socket is looked up in the tables of proc_net(5). */
#include "watch/peer.h"

#include "base/buffer.h"
#include "base/mem.h"
#include "watch/address.h"

#include <stdio.h>

enum column { COLUMN_UID = 7, COLUMN_INODE = 9 };

/* As a table spells it. An IPv6 socket, such as Java's, has an IPv4 address in mapped form. */
static void add_address(struct buffer *text, const struct address *address, bool is_v6_table)
{
	bool is_v6 = address->any.sa_family == AF_INET6;
	struct in6_addr host = { .s6_addr32 = { 0, 0, htonl(0xffff),
						address->v4.sin_addr.s_addr } };

	if (is_v6)
		host = address->v6.sin6_addr;
	for (size_t i = is_v6_table || !IN6_IS_ADDR_V4MAPPED(&host) ? 0 : 3; i < 4; i++)
		buffer_printf(text, "%08X", host.s6_addr32[i]);
	buffer_printf(text, ":%04X ", ntohs(is_v6 ? address->v6.sin6_port : address->v4.sin_port));
}

static uint64_t read_column(const char *line, enum column column)
{
	for (unsigned i = 0; i < column; i++) {
		line += strspn(line, " ");
		line += strcspn(line, " ");
	}
	return strtoull(line, NULL, 10);
}

static bool search(bool is_v6_table, const struct address *client, const struct address *server,
		   uid_t *user_out)
{
	SCOPED(buffer_deinit) struct buffer ends = { 0 };
	FILE *table = fopen(is_v6_table ? "/proc/self/net/tcp6" : "/proc/self/net/tcp", "re");
	bool is_found = false;
	char line[512];

	if (!table)
		return false;
	buffer_add_text(&ends, ": ");
	add_address(&ends, client, is_v6_table);
	add_address(&ends, server, is_v6_table);
	/* A socket that has been closed has no inode, and is listed as root's. */
	while (!is_found && fgets(line, sizeof(line), table))
		is_found = strstr(line, buffer_text(&ends)) && read_column(line, COLUMN_INODE);
	if (is_found)
		*user_out = (uid_t)read_column(line, COLUMN_UID);
	fclose(table);
	return is_found;
}

bool peer_find_user(int socket, uid_t *user_out)
{
	struct address client = { 0 }, server = { 0 };

	return !getpeername(socket, &client.any, &(socklen_t){ sizeof(client) }) &&
	       !getsockname(socket, &server.any, &(socklen_t){ sizeof(server) }) &&
	       (search(false, &client, &server, user_out) ||
		search(true, &client, &server, user_out));
}

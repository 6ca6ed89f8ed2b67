/*
 * endpoint.h: a source of connections to one runtime. Either we connect to its socket, or it
 * connects to a diagnostic port of ours, again after each command.
 */
#pragma once

#include "base/mem.h"
#include "protocol/dotnet/ipc.h"
#include "target/target.h"

#define RUNTIME_COOKIE_SIZE 16

/** Another runtime that has found our port: a child of the launched command, say. */
struct bystander {
	uint8_t cookie[RUNTIME_COOKIE_SIZE];
	int fd; /* kept open, or it would call again and again */
};

struct endpoint {
	const struct target *target; /* borrowed: connect to its socket; or */
	char *path; /* connect here, or listen here if ->listener is open */
	int listener;
	char *folder; /* made for ->path, and removed with it; or NULL */
	int keeper; /* see port_keeper.h; or -1 */

	bool has_runtime; /* the first to connect is the one that we record */
	uint8_t cookie[RUNTIME_COOKIE_SIZE];
	int spare; /* its connection that awaits our next command */
	pid_t peer; /* of the last connection; 0 if we cannot see that process */
	VEC(struct bystander) bystanders;
};

/** An endpoint that leads nowhere yet: set ->target or ->path, or listen. */
#define ENDPOINT_INIT ((struct endpoint){ .listener = -1, .keeper = -1, .spare = -1 })

/** Also removes the socket that it listened on, unless its keeper still has work there. */
void endpoint_deinit(struct endpoint *endpoint);

/** Listen at @path; or, if that is NULL, in a new folder, for our own descendants. */
MUST_CHECK struct error *endpoint_listen(struct endpoint *endpoint, const char *path);

/** Take a connection that is waiting at ->listener. Other runtimes are told to carry on. */
void endpoint_accept(struct endpoint *endpoint);

/** A new connection, for one command. */
MUST_CHECK struct error *endpoint_connect(struct endpoint *endpoint, const struct ipc_step *step,
					  int *fd_out);

/** Send a command and replace @payload with the reply's. */
MUST_CHECK struct error *endpoint_call(struct endpoint *endpoint, enum ipc_command command,
				       struct buffer *payload, const struct ipc_step *step);

/** What a runtime says of itself. All zeroes for .NET Core 3.1, which says nothing. */
struct runtime_greeting {
	uint64_t pid;
	unsigned major;
	char version[32];
};

/** A harmless first command, which also shows that the runtime answers. */
MUST_CHECK struct error *endpoint_greet(struct endpoint *endpoint, uint64_t timeout_ns,
					struct runtime_greeting *greeting_out);

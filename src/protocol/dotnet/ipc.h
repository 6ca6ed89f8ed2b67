/*
 * ipc.h: messages of the diagnostics protocol, as in documentation/design-docs/ipc-protocol.md of
 * dotnet/diagnostics. A connection carries one command, then perhaps a stream.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

/** The command set, then the command. */
enum ipc_command {
	IPC_STOP_TRACING = 0x0201,
	IPC_COLLECT_TRACING_2 = 0x0203, /* .NET Core 3.1 */
	IPC_COLLECT_TRACING_4 = 0x0205, /* .NET 9 */
	IPC_COLLECT_TRACING_5 = 0x0206, /* .NET 10 */
	IPC_ATTACH_PROFILER = 0x0301,
	IPC_PROCESS_INFO = 0x0400, /* .NET 5 */
	IPC_RESUME_RUNTIME = 0x0401,
	IPC_PROCESS_INFO_2 = 0x0404, /* .NET 6 */
};

/** One step of talking to a runtime: what to call it, and when to give up. */
struct ipc_step {
	const char *what; /* completes "while ..." */
	uint64_t timeout_ns, deadline_ns;
};

struct ipc_step ipc_step_begin(const char *what, uint64_t timeout_ns);

/** Wait for @events on @fd, or fail with the name of the step. */
MUST_CHECK struct error *ipc_wait(int fd, short events, const struct ipc_step *step);

/** The error for a step that has passed its deadline. */
MUST_CHECK struct error *ipc_stalled(const struct ipc_step *step);

MUST_CHECK struct error *ipc_read(int fd, void *data, size_t size, const struct ipc_step *step);

/** @payload may be NULL. */
MUST_CHECK struct error *ipc_send(int fd, enum ipc_command command, const struct buffer *payload,
				  const struct ipc_step *step);

/** Replace @payload with the reply's. A command that the runtime lacks is ERROR_UNSUPPORTED, and
 * one that it is not ready for has ->os_errno EAGAIN. */
MUST_CHECK struct error *ipc_receive(int fd, struct buffer *payload, const struct ipc_step *step);

/** Append a counted UTF-16 string; @text may be NULL. */
void ipc_add_string(struct buffer *payload, const char *text);

/** Take such a string. The caller frees it. */
char *ipc_take_string(struct cursor *c);

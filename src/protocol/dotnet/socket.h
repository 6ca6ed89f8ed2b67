/*
 * socket.h: find a runtime's diagnostics socket,
 * $TMPDIR/dotnet-diagnostic-<its own pid>-<its start time>-socket.
 */
#pragma once

#include "base/mem.h"
#include "target/target.h"

/**
 * Connect to the socket of @target; or return -1 with errno set, to ENOENT if it has none.
 * Only a socket on which that very process listens is accepted, whatever the names claim.
 */
int diagnostics_socket_connect(const struct target *target);

/** Connect to the socket at our own @path; or return -1 with errno set. */
int diagnostics_socket_connect_path(const char *path);

/**
 * The path at which @target listens, by the kernel's list of sockets, as the target names it; or
 * NULL. The file may be gone. The caller frees it.
 */
char *diagnostics_socket_bound_path(const struct target *target);

/**
 * The one live socket in our own temporary folder of a process that we cannot see, as when a
 * sidecar shares /tmp and no pid namespace; or NULL. @inner_pid may be 0 for any. The caller frees
 * it.
 */
char *diagnostics_socket_of_unseen(pid_t inner_pid);

/**
 * The variable that turns diagnostics off in @target, or in us if that is NULL; else NULL.
 * @knows_prefix is runtime_knows_dotnet_prefix().
 */
const char *diagnostics_switched_off(const struct target *target, bool knows_prefix);

/** Whether @target has made the pipes for a debugger, which it does just as it makes its socket. */
bool diagnostics_has_debugger_pipes(const struct target *target);

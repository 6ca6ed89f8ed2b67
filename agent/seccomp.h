/*
 * seccomp.h: whether the process's seccomp filter allows the agent's system calls. A filter may
 * kill for a call, so they are tried in a child process, which inherits it.
 */
#pragma once

#include <stdbool.h>

/** Returns 0 if all is well, or an answer of calls.h. All signals must be blocked. */
int seccomp_check(bool with_hooks);

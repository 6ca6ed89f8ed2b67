/* daemon.h: where LTTng's session daemon is or would be, and the lttng command that talks to it. */
#pragma once

#include "base/scratch.h"
#include "target/target.h"

#define LTTNG_GLOBAL_RUNDIR "/var/run/lttng"

/** Start from LTTNG_DAEMON_INIT. */
struct lttng_daemon {
	char *rundir; /* of its sockets: the global one, or .lttng in a home */
	bool is_global, is_running;
	pid_t pid; /* 0 if we cannot see it */

	struct scratch
		home; /* LTTNG_HOME for what we run, so that the user's current session stays */
	int inherited_fd; /* unless -1, each lttng command keeps this open while it runs */
	uint64_t timeout_ns; /* for a command */
};

#define LTTNG_DAEMON_INIT ((struct lttng_daemon){ .inherited_fd = -1 })

/** Find the daemon that we may use, for @target if that is not NULL. Changes nothing. */
void lttng_daemon_find(struct lttng_daemon *daemon, const struct target *target,
		       uint64_t timeout_ns);

/** Make ->home, which must come before any command. */
MUST_CHECK struct error *lttng_daemon_prepare(struct lttng_daemon *daemon);
void lttng_daemon_deinit(struct lttng_daemon *daemon);

/** Update ->is_running, which it returns, and ->pid. */
bool lttng_daemon_probe(struct lttng_daemon *daemon);

/** Run "lttng WORD..." to its end. What it prints replaces @out, which may be NULL. */
MUST_CHECK struct error *lttng_run(const struct lttng_daemon *daemon, struct buffer *out,
				   const char *const *words);

#define LTTNG_RUN(daemon, out, ...) \
	lttng_run(daemon, out, (const char *const[]){ __VA_ARGS__, NULL })

/** Start lttng-sessiond as a child, and wait until it serves or has ended. *@pid_out is 0 then. */
MUST_CHECK struct error *lttng_daemon_spawn(const struct lttng_daemon *daemon, pid_t *pid_out);

/** The pid by which the daemon knows @target; 0 if that cannot be told, -1 if it has none. */
pid_t lttng_daemon_pid_of(const struct lttng_daemon *daemon, const struct target *target);

/** The home in which @target looks for its user's daemon, or NULL. The caller frees it. */
char *lttng_home_of(const struct target *target);

/** Whether @theirs, for @target, is the file that @ours is for us. */
bool lttng_is_same_file(const struct target *target, const char *theirs, const char *ours);

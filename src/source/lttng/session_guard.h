/*
 * session_guard.h: the process that sees our session end, however we do.
 *
 * It starts a daemon if there is none. When we let go of it, or die, it destroys our session, and
 * then stops the daemon if it started that and nobody has made a session there since.
 */
#pragma once

#include "source/lttng/daemon.h"

/** All zeroes is none. */
struct lttng_guard {
	struct child child;
	bool has_started_daemon;
};

/** On success @daemon is running. @session need not exist yet, or ever. */
MUST_CHECK struct error *lttng_guard_start(struct lttng_guard *guard, struct lttng_daemon *daemon,
					   const char *session);

/** Wait for it to do its work. Returns whether a daemon that it started is left running. */
bool lttng_guard_release(struct lttng_guard *guard, struct lttng_daemon *daemon);

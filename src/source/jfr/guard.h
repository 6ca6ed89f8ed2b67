/*
 * guard.h: a process that looks after a session's JVM when we cannot. It stops the recordings if we
 * die or make no progress, and frees its ballast for the JVM if the disk fills.
 */
#pragma once

#include "base/child.h"
#include "base/error.h"

#include <sys/types.h>

struct ballast;
struct jfr_session;

/** All zeroes is none. */
struct jfr_guard {
	struct child child;

	/**
	 * Shared. It is odd from when the guard begins to stop the recordings until we may go on.
	 */
	_Atomic unsigned *suspensions;
};

/** Start ->guard of @session, giving it @ballast. Both we and @client, unless 0, must progress. */
MUST_CHECK struct error *jfr_guard_start(struct jfr_session *session, struct ballast *ballast,
					 pid_t client);

/** Tell it of the open folder in which the JVM makes its chunks. */
void jfr_guard_show_repository(const struct jfr_guard *guard, int folder);

/** While the JVM may write where no space is reserved yet, the guard watches the disk closely. */
void jfr_guard_alert(const struct jfr_guard *guard, bool is_exposed);

/** End the guard; or, if it @has_work, leave it to stop the recordings and remove their files. */
void jfr_guard_deinit(struct jfr_guard *guard, bool has_work);

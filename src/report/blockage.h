/* blockage.h: what `stacks` says of deadlocks, lock owners, the finalizer and pending awaits. */
#pragma once

#include "base/json.h"
#include "model/profile.h"

/** The snapshots are the profile's last, and NULL for what was not recorded. */
struct blockage {
	struct profile *profile;
	bool is_inverted;
	const struct wait_snapshot *locks, *finalizer, *awaits;
	VEC(struct await_group) awaiting; /* as the filter leaves them; the application's first */
	size_t own_awaiting;
};

void blockage_init(struct blockage *blockage, struct profile *profile, bool is_inverted);
void blockage_deinit(struct blockage *blockage);

/** The thread @tid if it waits for a lock; or NULL. */
const struct wait_thread *blockage_waiter(const struct blockage *blockage, uint64_t tid);

/** The finalizer thread if it is blocked; or NULL. */
const struct wait_thread *blockage_finalizer(const struct blockage *blockage);

/**
 * What comes first: each deadlock, the finalizer, the most wanted locks and most frequent awaits.
 */
void blockage_print_findings(struct buffer *out, const struct blockage *blockage);

/** Lines on the lock that @waiter waits for, and on what its owners do. */
void blockage_print_wait(struct buffer *out, const struct blockage *blockage,
			 const struct wait_thread *waiter);

/**
 * The chains that have a method of the application's, and a line for the rest unless @shows_all.
 */
void blockage_print_awaiting(struct buffer *out, const struct blockage *blockage, bool shows_all);

/** The member "lock" of a group of threads. @waiter may be NULL. */
void blockage_print_wait_json(struct json *json, const struct blockage *blockage,
			      const struct wait_thread *waiter);

/** The members "deadlocks", "finalizer", "awaiting" and "pause_ns". */
void blockage_print_json(struct json *json, const struct blockage *blockage);

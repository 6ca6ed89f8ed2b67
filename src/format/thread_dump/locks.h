/* locks.h: who waits for whose lock in one thread dump. */
#pragma once

#include "base/slice.h"
#include "model/profile.h"

struct dumped_thread {
	uint32_t thread, stack; /* the profile's; the stack has no label */
	struct slice name, state;
	uint64_t lock; /* the address of the object that it waits for; or 0 */
	struct slice lock_class;
};

struct holder {
	struct slice
		name; /* the very slice of its thread, unless only the deadlock's report has it */
	bool is_deadlocked;
};

struct dumped_locks {
	VEC(struct dumped_thread) threads;
	struct idmap addresses;
	VEC(struct holder) holders;
};

/** Fill the threads and owners of @snapshot, and finish it. */
void dumped_locks_snapshot(const struct dumped_locks *dump, struct profile *profile,
			   struct wait_snapshot *snapshot);

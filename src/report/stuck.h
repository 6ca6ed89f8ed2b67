/* stuck.h: threads that never got their lock, and the waits that only wall-clock samples show. */
#pragma once

#include "model/sites.h"
#include "report/tally.h"

struct stuck_thread {
	uint64_t tid, waited_ns;
	uint32_t name, method; /* strings of the profile, or 0 */
	bool is_deadlocked;
	bool may_be_native; /* its samples would look the same in a call of native code */
};

struct stuck_figures {
	bool sees_deadlocks, sees_stuck;
	VEC(struct stuck_thread) threads;
};

struct figures;

/** Fill figures->stuck, and add to figures->locks what its events lack. */
void stuck_add_up(struct figures *figures);

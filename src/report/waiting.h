/* waiting.h: what threads waited for, by their wall-clock samples. */
#pragma once

#include "report/figures.h"
#include "runtime/blocking.h"

/** Threads whose names differ only in a number at the end, as those of a pool do. */
struct thread_group {
	uint64_t threads, wall_ns;
	bool is_pool; /* one of them ran a pool's piece of work */
	struct tally blocked[BLOCKERS]; /* by the application's frame; counts mean nothing */
};

struct thread_time {
	uint64_t wall_ns, cpu_ns;
	uint64_t resting_ns; /* in any wait that it chose, as opposed to one for a processor */
	uint64_t finalizing_ns;
	bool runs_application;
	uint32_t stack; /* that weighs most */
	uint64_t stack_ns;
	enum blocker blocker; /* of that stack */
};

struct waiting {
	VEC(struct thread_time) threads; /* by the profile's thread */
	VEC(struct thread_group) groups;
	struct tally collecting; /* the frames that asked for collections */
};

void waiting_init(struct waiting *waiting, struct figures *figures);
void waiting_deinit(struct waiting *waiting);

/** The times of the thread with the id @tid; all zeroes if it has no samples. */
struct thread_time waiting_of_thread(const struct waiting *waiting, const struct profile *profile,
				     uint64_t tid);

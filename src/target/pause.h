/*
 * pause.h: stop all threads of a target for a limited time.
 *
 * A child process holds them with ptrace, so the kernel lets them go when it ends, however that
 * happens. It ends when we do, and at the deadline even if we are suspended. No signal is sent to
 * the target, and none that it gets meanwhile is lost.
 */
#pragma once

#include "base/child.h"
#include "target/target.h"

#define PAUSE_MAX_THREADS 32768
#define PAUSE_MAX_REGISTERS 34

struct paused_thread {
	uint64_t stack_pointer;
	uint64_t registers[PAUSE_MAX_REGISTERS];
};

/** All zeroes is none. */
struct pause {
	struct child holder;
	struct pause_state *state;
};

/**
 * Get ready to stop @target for at most @limit_ns. This forks, which makes all memory that we have
 * written slow to write again. Call pause_end() either way.
 */
MUST_CHECK struct error *pause_prepare(struct pause *pause, const struct target *target,
				       uint64_t limit_ns);

/** If we may not, ->os_errno is EPERM; if a thread does not stop in time, it is ERROR_TIMEOUT. */
MUST_CHECK struct error *pause_begin(struct pause *pause);

/** They last until pause_end(). */
const struct paused_thread *pause_threads(const struct pause *pause, size_t *count_out);

/** Whether the target has been stopped from pause_begin() until now. */
bool pause_holds(const struct pause *pause);

/** Let the target run. Returns for how long it did not. */
uint64_t pause_end(struct pause *pause);

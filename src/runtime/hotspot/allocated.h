/* allocated.h: the bytes that a JVM's threads have allocated, as ThreadMXBean counts them. */
#pragma once

#include "runtime/hotspot/threads.h"

struct thread_counts {
	struct idmap threads;
	VEC(uint64_t) bytes;
};

/** All zeroes is a new one. */
struct java_allocated {
	struct java_threads threads;
	struct thread_counts last;
};

void java_allocated_deinit(struct java_allocated *allocated);

/**
 * The bytes since the last call, by the threads that are alive now; NAN if this JVM does not tell.
 */
double java_allocated_growth(struct java_allocated *allocated, struct jvm *jvm);

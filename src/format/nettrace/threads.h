/* threads.h: the threads that a version 6 stream has declared. All zeroes is an empty table. */
#pragma once

#include "base/cursor.h"
#include "model/profile.h"

struct nettrace_thread {
	uint64_t pid, tid;
	uint32_t name; /* a string of the profile */
	uint32_t sequence; /* of the last event that it captured */
	bool is_removed;
};

struct nettrace_threads {
	struct idmap indexes;
	VEC(struct nettrace_thread) list;
	size_t removals; /* since ->list was last rebuilt */
};

/** Forget all threads, leaving an empty table. */
void nettrace_threads_deinit(struct nettrace_threads *threads);

/** Learn the threads in the block under @c, which fails at damage. */
void nettrace_threads_read(struct nettrace_threads *threads, struct cursor *c,
			   struct profile *profile);

void nettrace_threads_remove(struct nettrace_threads *threads, uint64_t index);

/** The thread declared under @index, or NULL. It lasts until the table changes. */
static inline struct nettrace_thread *nettrace_threads_find(struct nettrace_threads *threads,
							    uint64_t index)
{
	struct nettrace_thread *thread = IDMAP_LOOKUP(&threads->indexes, &threads->list, index);

	return thread && !thread->is_removed ? thread : NULL;
}

/* queue_time.h: how long a process's threads have waited for a processor, in all. */
#pragma once

#include "base/fd.h"
#include "base/idmap.h"
#include "target/target.h"

struct queued_thread {
	pid_t tid;
	uint64_t queued_ns;
	struct kept_file schedstat;
};

/** All zeroes is a new one. */
struct queue_time {
	size_t max_open; /* so many threads' files stay open between readings */
	VEC(struct queued_thread) threads;
	struct idmap listed; /* their ids, while new ones are looked for */
	uint64_t total_ns;
	struct buffer text;
};

void queue_time_deinit(struct queue_time *queue);

/**
 * The total of @target, which has @thread_count threads now; 0 if the kernel does not count it. The
 * kernel keeps no sum, so what a thread waited just before it ended is missed.
 */
uint64_t queue_time_read(struct queue_time *queue, const struct target *target,
			 size_t thread_count);

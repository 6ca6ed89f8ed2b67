/* thread_groups.h: what threads are doing at one moment, with those that do the same together. */
#pragma once

#include "report/blockage.h"

/** Strings are clean, and borrowed. */
struct seen_thread {
	uint64_t tid; /* as the process knows it */
	uint64_t outer_tid; /* as we do; 0 if unknown */
	const char *name, *state;
	const char *channel; /* the kernel's function in which it sleeps; or "" */
	uint32_t stack; /* of the profile; it may be empty */
	bool is_resting; /* it neither runs nor waits for a disk */
	const struct wait_thread *waiter; /* NULL unless it is known to wait for a lock */
};

struct thread_groups {
	struct profile *profile;
	const char *process;
	bool shows_all; /* in text, nothing is folded into a line */
	struct blockage blockage;
	VEC(struct seen_thread) threads;
};

/** Each sorts ->threads. */
void thread_groups_print_text(struct buffer *out, struct thread_groups *groups);
void thread_groups_print_json(struct buffer *out, struct thread_groups *groups);

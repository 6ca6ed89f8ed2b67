/* thread_groups.h: what threads are doing at one moment, with those that do the same together. */
#pragma once

#include "model/profile.h"

/** Strings are clean, and borrowed. */
struct seen_thread {
	uint64_t tid; /* as the process knows it */
	uint64_t outer_tid; /* as we do; 0 if unknown */
	const char *name, *state;
	const char *channel; /* the kernel's function in which it sleeps; or "" */
	uint32_t stack; /* of the profile; it may be empty */
};

struct thread_groups {
	struct profile *profile;
	const char *process;
	bool is_inverted; /* a stack is shown from its root on */
	VEC(struct seen_thread) threads;
};

/** Each sorts ->threads. */
void thread_groups_print_text(struct buffer *out, struct thread_groups *groups);
void thread_groups_print_json(struct buffer *out, struct thread_groups *groups);

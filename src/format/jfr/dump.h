/* dump.h: the threads that wait for a lock, in the text of a jdk.ThreadDump event. */
#pragma once

#include "base/slice.h"
#include "model/profile.h"

#define JFR_UNKNOWN_CPU UINT64_MAX

struct jfr_waiter {
	uint64_t tid, cpu_ns;
	uint32_t name; /* a string of the profile */
	uint32_t lock_class; /* a label */
	id_list frames; /* leaf first, from the code that asked for the lock */
	uint64_t lock; /* its address, which a collection may change */
	bool has_timeout, is_deadlocked;

	/* For the user. */
	uint64_t unseen_ns, since_ns;
};

struct jfr_dump {
	VEC(struct jfr_waiter) waiters; /* by thread id */
	bool tells_cpu; /* as JDK 11 and later do */
};

void jfr_dump_deinit(struct jfr_dump *dump);

/** Fill the empty @dump from @text, with frames and strings of @profile. */
void jfr_dump_parse(struct jfr_dump *dump, struct profile *profile, const char *text);

/** NULL if the thread @tid does not wait. */
struct jfr_waiter *jfr_dump_find(const struct jfr_dump *dump, uint64_t tid);

/*
 * timers.h: a CPU timer for each thread. Such a timer expires only while its thread runs, so no
 * sleeper is ever signalled.
 */
#pragma once

#include "kernel.h"

struct timed_thread {
	int tid;
	int timer; /* -1 if it has none */
	bool is_listed;
	bool is_spared; /* its stack has no room for a signal */
	uint64_t counted_cpu_ns; /* of a spared thread, its CPU time that the collector knows of */

	/* For sleepers.c. */
	uint64_t visited_ns;
	uint64_t asleep_at_cpu_ns; /* its CPU time when its stack was captured; or 0 */
	uint64_t untold_ns; /* it has slept there so much longer than the collector knows */
};

struct timers {
	uint64_t interval_ns, random;
	uint64_t main_stack_top;
	int memory_fd;
	struct timed_thread *threads;
	size_t count, capacity, cursor;
	size_t untimed; /* at the last scan */
	size_t listed_count; /* in the last listing, with the agent's own thread */
	int last_tid; /* of that listing */
	uint64_t changed_ns; /* when threads were last found to differ */
	bool has_changed; /* since the first scan */
	long refusal; /* the last negated errno of timer_create() */
	int pace; /* the process-wide timer, or -1 */
};

/** Returns 0, or the negated errno. */
long timers_init(struct timers *timers, uint64_t interval_ns);
void timers_deinit(struct timers *timers);

/** Signal the calling thread whenever the whole process has used an interval of CPU time. */
long timers_pace(struct timers *timers);

/** Give new threads their timers, and forget those that have ended. */
void timers_scan(struct timers *timers, uint64_t now_ns);

/** Whether no thread has begun or ended since the first scan, which was a while ago. */
bool timers_are_settled(const struct timers *timers, uint64_t now_ns);

/** From 0 to @limit - 1. */
uint64_t timers_random(struct timers *timers, uint64_t limit);

/** The clock of a thread's CPU time, as the kernel numbers it. */
static inline clockid_t thread_clock(int tid)
{
	return (clockid_t)(~(unsigned)tid << 3 | 6);
}

/* threads.h: a target's threads and their clocks. None of this needs any privilege. */
#pragma once

#include "target/target.h"

struct thread_clock {
	uint64_t cpu_ns;
	uint64_t queued_ns; /* runnable without a processor; 0 if the kernel does not count it */
};

/** Call @visit for each thread, with its id as we see it. */
void threads_each(const struct target *target,
		  void (*visit)(void *context, const struct target *target, pid_t tid),
		  void *context);

/** Replace @out with the file @name in the thread's /proc folder. */
bool thread_read_file(const struct target *target, pid_t tid, const char *name, struct buffer *out);

struct thread_clock thread_parse_schedstat(const char *text);

/** Fails if the thread has ended. @scratch is overwritten. */
bool thread_read_clock(const struct target *target, pid_t tid, struct buffer *scratch,
		       struct thread_clock *clock_out);

/** The letter that ps shows; 'X' once the thread has ended. */
char thread_state(const struct target *target, pid_t tid);

/** The id that the thread has in its own pid namespace, which is what its runtime reports. */
pid_t thread_inner_id(const struct target *target, pid_t tid);

/** The CPU time of all its threads, those that have ended too; 0 once the process has. */
uint64_t threads_total_cpu_ns(const struct target *target);

/** How often the thread has left a processor, if it is asleep or stopped now; else 0. */
uint64_t thread_sleeping_switches(const struct target *target, pid_t tid, struct buffer *scratch);

/** Whether it is known to wait on a futex with a time limit. Only this takes the right to trace. */
bool thread_sleep_is_timed(const struct target *target, pid_t tid, struct buffer *scratch);

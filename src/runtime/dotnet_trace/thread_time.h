/*
 * thread_time.h: turn EventPipe's samples, which it takes of running and waiting threads alike,
 * into wall-clock time and an estimate of CPU time. docs/engines.md has an outline.
 */
#pragma once

#include "model/profile.h"
#include "protocol/own_events.h"
#include "runtime/dotnet_trace/naming.h"

struct thread_sample {
	uint64_t time_ns;
	uint32_t stack; /* a handle at first; a version of that stack when it gets here */
	uint32_t thread : 30;
	uint32_t in_managed_code : 1;
	uint32_t after_loss : 1;
};

/** Successive samples of one thread that are all alike. */
struct thread_run {
	uint64_t start_ns, end_ns;
	uint32_t stack, count;
	bool in_managed_code;
};

struct thread_state {
	struct thread_run run;
	uint64_t round; /* of its last sample; 0 before the first */
	VEC(struct thread_run) held; /* until the thread's CPU time for them is known */
	double owed_samples;
	double spare_cpu_ns; /* used in earlier windows, and given to no sample yet */
	uint32_t idle_stack; /* where it last was while its clock stood still, if ->has_idled */
	bool has_idled;
	bool has_clock; /* its own CPU time is being told */
	bool is_listed; /* in ->clockless */
};

struct thread_time {
	struct profile *profile;
	VEC(struct thread_state) threads;
	uint64_t round; /* the sampler visits every thread once in each */
	uint64_t nominal_ns, typical_ns; /* the interval asked for, and the one achieved of late */
	uint64_t wall_ns, samples;
	bool expects_cpu_times, used_cpu_times;
	id_list clockless; /* threads that were sampled in this window, and may have no clock */
	double clockless_cpu_ns; /* what the process has used beyond its threads with clocks */

	/** What the innermost frame of a version of a stack does, as far as is known by now. */
	enum dotnet_activity (*activity)(void *context, uint32_t stack);
	void *context;
};

void thread_time_deinit(struct thread_time *tt);

/** Account for @count samples. These and thread_time_cpu() come in order of time. */
void thread_time_samples(struct thread_time *tt, const struct thread_sample *samples, size_t count);
void thread_time_cpu(struct thread_time *tt, const struct own_thread_cpu *cpu, uint64_t end_ns);

/** The whole process's CPU time in a window; it follows the threads' own. */
void thread_time_process_cpu(struct thread_time *tt, uint64_t cpu_ns);

/** Account for what is still held. */
void thread_time_flush(struct thread_time *tt);

/**
 * Give the profile's series their named stacks, @named being indexed by version.
 * @runtime_major is 0 if it is unknown.
 */
void thread_time_finish(struct thread_time *tt, const struct named_stack *named, size_t count,
			unsigned runtime_major);

#include "runtime/dotnet_trace/thread_time.h"

#define MAX_HELD_RUNS 4096

/* Short bursts of work are seldom sampled, so their CPU time is kept this long for a sample. */
#define MAX_SPARE_NS (20.0 * NS_PER_MS)

/* Without CPU times, a sample after a pause of the whole process counts for at most this many. */
#define MAX_STRETCH 4

/* From this version on, a runtime may mark running threads as outside managed code. */
#define FIRST_UNSURE_RUNTIME 9
#define MIN_MANAGED_PERCENT 20

/* A thread that shows one stack outside managed code so many times in a row has stayed there. */
#define MIN_STAY_SAMPLES 50

/* Up to this share of managed samples among such waits are taken to be wake-ups. */
#define MAX_WAKING_PERCENT 5

/* Until names are known, a CPU sample's stack id carries the evidence that it was running. */
enum evidence {
	EVIDENCE_MANAGED, /* it was in managed code */
	EVIDENCE_CLOCK, /* it was outside, and its thread's clock advanced */
	EVIDENCE_NONE,
	EVIDENCE_STAYED, /* there is none, and it stayed in one native call */
	EVIDENCE_KINDS,
};

void thread_time_deinit(struct thread_time *tt)
{
	VEC_EACH (thread, &tt->threads)
		free(thread->held.items);
	free(tt->threads.items);
	id_list_deinit(&tt->clockless);
}

static uint64_t duration(const struct thread_run *run)
{
	return run->end_ns - run->start_ns;
}

static void add(struct thread_time *tt, enum sample_kind kind, struct sample sample,
		uint64_t start_ns)
{
	if (tt->profile->raw)
		sample.weight = sample.count * tt->nominal_ns;
	if (sample.count)
		series_add(&tt->profile->series[kind], &sample, start_ns);
}

static uint32_t with_evidence(const struct thread_run *run, enum evidence otherwise)
{
	return run->stack * EVIDENCE_KINDS + (run->in_managed_code ? EVIDENCE_MANAGED : otherwise);
}

static void add_unmeasured(struct thread_time *tt, uint32_t thread, const struct thread_run *run)
{
	uint64_t weight = MIN(duration(run), run->count * tt->typical_ns * MAX_STRETCH);
	enum evidence evidence = run->count >= MIN_STAY_SAMPLES ? EVIDENCE_STAYED : EVIDENCE_NONE;

	add(tt, SAMPLE_CPU,
	    (struct sample){ thread, with_evidence(run, evidence), run->count, weight },
	    run->start_ns);
}

static void release_held(struct thread_time *tt, uint32_t thread)
{
	struct thread_state *t = &tt->threads.items[thread];

	VEC_EACH (run, &t->held)
		if (run->in_managed_code || !t->has_idled || run->stack != t->idle_stack)
			add_unmeasured(tt, thread, run);
	t->held.count = 0;
}

static void close_run(struct thread_time *tt, uint32_t thread)
{
	struct thread_state *t = &tt->threads.items[thread];
	struct thread_run *run = &t->run;

	if (!run->count)
		return;
	tt->wall_ns += duration(run);
	tt->samples += run->count;
	if (tt->profile->series[SAMPLE_WALL].wanted)
		add(tt, SAMPLE_WALL,
		    (struct sample){ thread, run->stack, run->count, duration(run) },
		    run->start_ns);
	if (tt->profile->series[SAMPLE_CPU].wanted) {
		VEC_PUSH(&t->held, *run);
		if (!tt->expects_cpu_times || t->held.count >= MAX_HELD_RUNS)
			release_held(tt, thread);
	}
	run->count = 0;
}

static ALWAYS_INLINE struct thread_state *state_of(struct thread_time *tt, uint32_t thread)
{
	while (UNLIKELY(thread >= tt->threads.count))
		VEC_PUSH(&tt->threads, (struct thread_state){ 0 });
	return &tt->threads.items[thread];
}

static void list_if_clockless(struct thread_time *tt, uint32_t thread)
{
	struct thread_state *t = &tt->threads.items[thread];

	if (t->has_clock || t->is_listed || !tt->expects_cpu_times)
		return;
	t->is_listed = true;
	VEC_PUSH(&tt->clockless, thread);
}

/*
 * A sample stands for the time since its thread's last one: the sampler's real interval grows with
 * the number of threads, and with each GC. But a thread with no managed frame yields no sample, so
 * one that missed a round starts afresh.
 */
static inline void add_sample(struct thread_time *tt, const struct thread_sample *sample)
{
	struct thread_state *t = state_of(tt, sample->thread);
	uint64_t last_ns = t->run.end_ns, time_ns = MAX(sample->time_ns, last_ns);

	if (UNLIKELY(sample->after_loss))
		tt->round += 2;
	if (UNLIKELY(t->round == tt->round)) {
		tt->round++;
		tt->typical_ns =
			(7 * tt->typical_ns + MIN(time_ns - last_ns, 8 * tt->typical_ns) + 7) / 8;
	}
	bool follows = t->round + 1 == tt->round && t->round;
	t->round = tt->round;
	if (UNLIKELY(!follows || !t->run.count || t->run.stack != sample->stack ||
		     t->run.in_managed_code != sample->in_managed_code ||
		     t->run.count == UINT32_MAX)) {
		close_run(tt, sample->thread);
		list_if_clockless(tt, sample->thread);
		t->run.start_ns = follows ? last_ns :
					    time_ns - MIN(time_ns - last_ns, tt->typical_ns);
		t->run.stack = sample->stack;
		t->run.in_managed_code = sample->in_managed_code;
	}
	t->run.end_ns = time_ns;
	t->run.count++;
}

void thread_time_samples(struct thread_time *tt, const struct thread_sample *samples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_sample(tt, &samples[i]);
}

/* Drop @run's samples before @time_ns, taking them to be evenly spread. Returns how many. */
static uint32_t drop_before(struct thread_run *run, uint64_t time_ns)
{
	uint32_t count = run->count;

	if (time_ns <= run->start_ns)
		return 0;
	if (time_ns < run->end_ns)
		count = (uint32_t)(count * (double)(time_ns - run->start_ns) /
				   (double)duration(run));
	if (count)
		run->start_ns = MIN(time_ns, run->end_ns);
	run->count -= count;
	return count;
}

static bool is_waiting(enum dotnet_activity activity, bool in_managed_code)
{
	return activity == ACTIVITY_WAIT ||
	       (activity == ACTIVITY_SYNCHRONIZATION && !in_managed_code);
}

/* Leave only the held runs that may have been running. The thread was idle until @woke_ns. */
static void trim_held(struct thread_time *tt, uint32_t thread, uint64_t woke_ns)
{
	struct thread_state *t = &tt->threads.items[thread];
	size_t kept = 0;

	for (size_t i = 0; i < t->held.count; i++) {
		struct thread_run run = t->held.items[i];

		if (drop_before(&run, woke_ns)) {
			t->has_idled = true;
			t->idle_stack = run.stack;
		}
		if (!run.count)
			continue;
		enum dotnet_activity activity = tt->activity(tt->context, run.stack);

		run.in_managed_code |= activity == ACTIVITY_SAFEPOINT;
		if (!is_waiting(activity, run.in_managed_code))
			t->held.items[kept++] = run;
	}
	t->held.count = kept;
}

/* The time in held runs that were certainly runnable, and in those that may have been. */
struct runnable_time {
	double sure_ns, unsure_ns;
};

/* The share of uncertain samples to keep, and the factor by which to scale all. */
struct cpu_share {
	double unsure_share, scale;
};

static void add_runnable_time(struct runnable_time *runnable_time, const struct thread_state *t)
{
	VEC_EACH (run, &t->held)
		*(run->in_managed_code ? &runnable_time->sure_ns : &runnable_time->unsure_ns) +=
			(double)duration(run);
}

/*
 * Samples in managed code were runnable for certain. Those outside get what is left of the time for
 * which the thread was runnable. Then all shrink to the time that it really had a processor.
 */
static struct cpu_share cpu_share_of(struct runnable_time runnable_time, double cpu_ns,
				     double queued_ns)
{
	double runnable_ns = cpu_ns + queued_ns;

	if (cpu_ns < 1)
		return (struct cpu_share){ 0, 0 };
	return (struct cpu_share){
		.unsure_share = MIN(MAX(runnable_ns - runnable_time.sure_ns, 0) /
					    MAX(runnable_time.unsure_ns, 1),
				    1),
		.scale = cpu_ns / MAX(runnable_ns, runnable_time.sure_ns),
	};
}

/* Turn the held runs into samples. Returns the CPU time that they were given. */
static double assign_cpu_share(struct thread_time *tt, uint32_t thread, struct cpu_share cpu_share,
			       double *owed_samples)
{
	struct thread_state *t = &tt->threads.items[thread];
	uint64_t last_end_ns = 0, start_ns = 0, given_ns = 0;

	for (size_t i = 0; i < t->held.count && cpu_share.scale > 0; i++) {
		const struct thread_run *run = &t->held.items[i];

		*owed_samples += run->count * (run->in_managed_code ? 1 : cpu_share.unsure_share);
		uint64_t count = (uint64_t)*owed_samples;
		uint64_t weight = (uint64_t)((double)duration(run) * (double)count / run->count *
					     cpu_share.scale);

		*owed_samples -= (double)count;
		/* Keep adjacent runs adjacent, so that a busy thread's timeline has no gaps. */
		if (run->start_ns != last_end_ns)
			start_ns = run->start_ns;
		/* But which request a sample belongs to goes by its end. */
		if (UNLIKELY(tt->profile->requests))
			start_ns = run->end_ns - MIN(weight, run->end_ns);
		add(tt, SAMPLE_CPU,
		    (struct sample){ thread, with_evidence(run, EVIDENCE_CLOCK), count, weight },
		    start_ns);
		start_ns += weight;
		given_ns += weight;
		last_end_ns = run->end_ns;
	}
	t->held.count = 0;
	return (double)given_ns;
}

void thread_time_cpu(struct thread_time *tt, const struct own_thread_cpu *cpu, uint64_t end_ns)
{
	uint32_t thread = profile_thread(tt->profile, cpu->tid);
	struct thread_state *t = state_of(tt, thread);
	uint64_t window_ns = end_ns - MIN(cpu->window_ns, end_ns);
	struct runnable_time runnable_time = { 0 };

	tt->used_cpu_times = true;
	close_run(tt, thread);
	/*
	 * A run starts at the previous sample, and so may overlap a window that is already counted.
	 */
	trim_held(tt, thread, cpu->idle_before_ns ? window_ns : 0);
	t->has_clock = cpu->cpu_ns != OWN_CPU_UNKNOWN;
	list_if_clockless(tt, thread);
	/* The first reading has no window. The samples before it share the next one's time. */
	if (!t->has_clock || !cpu->window_ns)
		return;

	double cpu_ns = cpu->cpu_ns ? (double)cpu->cpu_ns + t->spare_cpu_ns : 0;
	/* Assume that the remainder waited for a processor in the same proportion. */
	double queued_ns = cpu->cpu_ns ? (double)cpu->queued_ns * cpu_ns / (double)cpu->cpu_ns : 0;

	tt->clockless_cpu_ns -= (double)cpu->cpu_ns;
	add_runnable_time(&runnable_time, t);
	struct cpu_share cpu_share = cpu_share_of(runnable_time, cpu_ns, queued_ns);
	double given_ns = assign_cpu_share(tt, thread, cpu_share, &t->owed_samples);

	/* Reserve the time of a sample that is expected but has not come. */
	given_ns = MAX(given_ns,
		       (runnable_time.sure_ns + runnable_time.unsure_ns * cpu_share.unsure_share) *
			       cpu_share.scale);
	t->spare_cpu_ns = MIN(MAX(cpu_ns - given_ns, 0), MAX_SPARE_NS);
}

/* An ended thread has no clock, but the process's clock still counts its time. */
void thread_time_process_cpu(struct thread_time *tt, uint64_t cpu_ns)
{
	struct runnable_time runnable_time = { 0 };
	double owed_samples = 0.5;

	tt->clockless_cpu_ns += (double)cpu_ns;
	VEC_EACH (thread, &tt->clockless) {
		if (tt->threads.items[*thread].has_clock)
			continue;
		close_run(tt, *thread);
		trim_held(tt, *thread, 0);
		add_runnable_time(&runnable_time, &tt->threads.items[*thread]);
	}
	struct cpu_share cpu_share = cpu_share_of(runnable_time, tt->clockless_cpu_ns, 0);

	VEC_EACH (thread, &tt->clockless) {
		tt->threads.items[*thread].is_listed = false;
		if (!tt->threads.items[*thread].has_clock)
			tt->clockless_cpu_ns -=
				assign_cpu_share(tt, *thread, cpu_share, &owed_samples);
	}
	tt->clockless.count = 0;
	/* The clocks are not read at one instant, so the balance may be a little off either way. */
	tt->clockless_cpu_ns = MIN(MAX(tt->clockless_cpu_ns, -MAX_SPARE_NS), MAX_SPARE_NS);
}

void thread_time_flush(struct thread_time *tt)
{
	for (uint32_t thread = 0; thread < tt->threads.count; thread++) {
		close_run(tt, thread);
		release_held(tt, thread);
	}
}

/* Some releases mark nearly every sample as outside managed code, which is then meaningless. */
static bool sample_types_hold(const struct series *series, const struct named_stack *named,
			      unsigned runtime_major)
{
	uint64_t managed = 0, all = 0;

	VEC_EACH (sample, &series->samples) {
		enum dotnet_activity activity = named[sample->stack / EVIDENCE_KINDS].activity;

		if (activity != ACTIVITY_APPLICATION)
			continue;
		all += sample->count;
		managed += sample->stack % EVIDENCE_KINDS == EVIDENCE_MANAGED ? sample->count : 0;
	}
	return (runtime_major && runtime_major < FIRST_UNSURE_RUNTIME) ||
	       managed * 100 >= all * MIN_MANAGED_PERCENT;
}

/* The samples of one named stack. */
struct evidence_counts {
	uint64_t of[EVIDENCE_KINDS];
};

static struct evidence_counts *count_evidence(const struct profile *profile,
					      const struct named_stack *named)
{
	struct evidence_counts *counts = mem_alloc(stacks_count(&profile->stacks), sizeof(*counts));

	VEC_EACH (sample, &profile->series[SAMPLE_CPU].samples)
		counts[named[sample->stack / EVIDENCE_KINDS].stack]
			.of[sample->stack % EVIDENCE_KINDS] += sample->count;
	return counts;
}

/* A method of the framework that is on no list is judged by how its threads behave there. */
static enum dotnet_activity observed_activity(enum dotnet_activity activity,
					      const struct evidence_counts *counts)
{
	uint64_t stayed = counts->of[EVIDENCE_STAYED];

	if (activity != ACTIVITY_LIBRARY || stayed <= counts->of[EVIDENCE_NONE])
		return activity;
	return counts->of[EVIDENCE_MANAGED] * 100 <= stayed * MAX_WAKING_PERCENT ? ACTIVITY_WAIT :
										   ACTIVITY_IO;
}

static bool was_running(enum evidence evidence, enum dotnet_activity activity, bool types_hold)
{
	if (evidence == EVIDENCE_MANAGED || evidence == EVIDENCE_CLOCK)
		return !is_waiting(activity, evidence == EVIDENCE_MANAGED);
	if (activity == ACTIVITY_APPLICATION)
		return !types_hold;
	return activity == ACTIVITY_LIBRARY || activity == ACTIVITY_COMPUTATION ||
	       activity == ACTIVITY_SAFEPOINT;
}

void thread_time_finish(struct thread_time *tt, const struct named_stack *named, size_t count,
			unsigned runtime_major)
{
	struct series *cpu = &tt->profile->series[SAMPLE_CPU];
	SCOPED(mem_drop) uint32_t *map = mem_alloc(count * EVIDENCE_KINDS, sizeof(*map));
	SCOPED(mem_drop) struct evidence_counts *counts = count_evidence(tt->profile, named);
	bool types_hold = sample_types_hold(cpu, named, runtime_major);

	for (size_t i = 0; i < count; i++)
		map[i] = named[i].serves_session ? STACK_DROPPED : named[i].stack;
	series_renumber(&tt->profile->series[SAMPLE_WALL], map, count);

	for (size_t i = 0; i < count * EVIDENCE_KINDS; i++) {
		const struct named_stack *stack = &named[i / EVIDENCE_KINDS];
		enum evidence evidence = i % EVIDENCE_KINDS;
		enum dotnet_activity activity =
			evidence == EVIDENCE_CLOCK ?
				stack->activity :
				observed_activity(stack->activity, &counts[stack->stack]);

		map[i] = !stack->serves_session && was_running(evidence, activity, types_hold) ?
				 stack->stack :
				 STACK_DROPPED;
	}
	series_renumber(cpu, map, count * EVIDENCE_KINDS);
	cpu->blur_ns = tt->used_cpu_times ? 100 * NS_PER_MS : 0; /* the clocks' usual window */
	cpu->estimate = tt->used_cpu_times ? "from each thread's real CPU time" :
			types_hold	   ? "from known waits and sample types" :
					     "from known waits alone";
}

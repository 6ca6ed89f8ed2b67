/*
 * A runtime tells of a wait for a lock only if the wait begins while it records. Wall-clock samples
 * show the others, so each thread's samples are compared with its events.
 */
#include "report/stuck.h"

#include "model/filter.h"
#include "report/figures.h"
#include "runtime/purposes.h"

/* A shorter wait is only slow. */
#define LONG_WAIT_NS (500 * NS_PER_MS)

/* Samples cannot tell one wait from the next, so they must show it for this share of the trace. */
#define WHOLE_SHARE 0.9

/* Samples and events of the same waits may differ by this share of the trace. */
#define NOISE_SHARE 0.1

enum wait_evidence {
	WAIT_NOT_SEEN,
	WAIT_NAMED, /* in a method that takes a lock */
	WAIT_IN_RUNTIME, /* the application's method called the runtime, whose code has no names */
	WAIT_IN_METHOD, /* in the application's method, as sampled without native frames */
};

struct thread_waits {
	uint64_t wall_ns, named_ns, cpu_ns;
	uint64_t sampled_ns, recorded_ns; /* the same events, with stacks and without */
	uint64_t missed_ns; /* by the events */
	uint32_t method;
	enum wait_evidence evidence; /* of all its samples, if they agree and have one method */
	bool is_stuck;
};

struct search {
	struct figures *figures;
	struct thread_waits *threads; /* by the profile's thread */
	size_t count;
	bool has_native_frames, are_waits_named;
	struct idmap stuck_tids, finished_tids;
	VEC(uint64_t) finished_ns;
};

static enum wait_evidence evidence_of(struct search *search, uint32_t stack)
{
	const struct profile *profile = search->figures->profile;
	struct site site = sites_find(&search->figures->sites, stack);

	if (site_is_in(site, PURPOSE_LOCK))
		return WAIT_NAMED;
	if (!site.has_application || search->are_waits_named)
		return WAIT_NOT_SEEN;
	if (!site.inside && site.label == SITE_NONE && !search->has_native_frames)
		return WAIT_IN_METHOD;
	for (; stack; stack = stacks_parent(&profile->stacks, stack)) {
		const struct frame *frame =
			&profile->frames.items[stacks_frame(&profile->stacks, stack)];

		if (frame_kind_is_managed(frame->kind))
			return frame->box == site.method && site_is_in(site, PURPOSE_RUNTIME) ?
				       WAIT_IN_RUNTIME :
				       WAIT_NOT_SEEN;
	}
	return WAIT_NOT_SEEN;
}

static void take_finished(void *context, const struct record *record)
{
	struct search *search = context;

	*IDMAP_ITEM(&search->finished_tids, &search->finished_ns, record->tid) +=
		figures_time_in_range(search->figures, record);
}

static void take_unfinished(void *context, const struct record *record)
{
	struct search *search = context;
	struct figures *f = search->figures;
	uint64_t time_ns = MIN(figures_time_in_range(f, record), f->duration_ns);
	bool is_deadlocked = record->kind == RECORD_DEADLOCK;

	if (!figures_keep_method(f, record) ||
	    (is_deadlocked ? !time_ns && !filter_keeps_time(f->profile, record->time_ns) :
			     time_ns < LONG_WAIT_NS))
		return;
	idmap_intern(&search->stuck_tids, record->tid);
	VEC_PUSH(&f->stuck.threads, (struct stuck_thread){ record->tid, time_ns, record->detail,
							   record->name, is_deadlocked });
}

static struct thread_waits *thread_of(const struct search *search, const struct sample *sample)
{
	return &search->threads[MIN(sample->thread, search->count)];
}

static void add_up_threads(struct search *search)
{
	struct figures *f = search->figures;
	const struct series *series = f->profile->series;

	VEC_EACH (sample, &series[SAMPLE_CPU].samples)
		thread_of(search, sample)->cpu_ns += sample->weight;
	VEC_EACH (sample, &series[SAMPLE_LOCK].samples)
		thread_of(search, sample)->sampled_ns += sample->weight;
	VEC_EACH (sample, &series[SAMPLE_WALL].samples) {
		struct thread_waits *thread = thread_of(search, sample);
		enum wait_evidence evidence = evidence_of(search, sample->stack);
		uint32_t method = sites_find(&f->sites, sample->stack).method;
		bool agrees = !thread->wall_ns ||
			      (thread->evidence == evidence && thread->method == method);

		thread->evidence = agrees ? evidence : WAIT_NOT_SEEN;
		thread->method = method;
		thread->wall_ns += sample->weight;
		thread->named_ns += evidence == WAIT_NAMED ? sample->weight : 0;
	}
}

static void judge_thread(struct search *search, uint32_t id)
{
	struct figures *f = search->figures;
	const struct thread *who = &f->profile->threads.items[id];
	struct thread_waits *thread = &search->threads[id];
	const uint64_t *finished_ns =
		IDMAP_LOOKUP(&search->finished_tids, &search->finished_ns, who->tid);

	thread->recorded_ns = finished_ns ? *finished_ns : 0;
	thread->is_stuck = f->stuck.sees_stuck && thread->evidence && !thread->recorded_ns &&
			   figures_share(f, thread->wall_ns) >= WHOLE_SHARE &&
			   figures_share(f, thread->cpu_ns) < NOISE_SHARE;
}

/* One thread that rests in its method is more likely in a native call, and then nothing is sure. */
static void find_stuck(struct search *search)
{
	struct figures *f = search->figures;
	size_t unsure = 0;

	for (uint32_t id = 0; id < search->count; id++) {
		judge_thread(search, id);
		unsure += search->threads[id].is_stuck &&
			  search->threads[id].evidence == WAIT_IN_METHOD;
	}
	f->stuck.sees_stuck &= unsure != 1;
	for (uint32_t id = 0; id < search->count; id++) {
		const struct thread *who = &f->profile->threads.items[id];
		struct thread_waits *thread = &search->threads[id];

		thread->is_stuck &= thread->evidence != WAIT_IN_METHOD || unsure > 1;
		if (thread->is_stuck && idmap_find(&search->stuck_tids, who->tid) == IDMAP_NONE)
			VEC_PUSH(&f->stuck.threads,
				 (struct stuck_thread){ who->tid, thread->wall_ns, who->name,
							figures_name(f, thread->method),
							.may_be_native = thread->evidence !=
									 WAIT_NAMED });
	}
}

static uint64_t seen_ns(const struct thread_waits *thread)
{
	return thread->is_stuck ? thread->wall_ns : thread->named_ns;
}

static void add_missed_waits(struct search *search)
{
	struct figures *f = search->figures;
	struct blame *locks = &f->locks;
	bool has_events = locks->coverage == COVERAGE_RECORDED;

	for (struct thread_waits *t = search->threads; t <= search->threads + search->count; t++) {
		t->missed_ns = seen_ns(t) - MIN(MAX(t->sampled_ns, t->recorded_ns), seen_ns(t));
		if (has_events && figures_share(f, t->missed_ns) < NOISE_SHARE)
			t->missed_ns = 0;
	}
	VEC_EACH (sample, &f->profile->series[SAMPLE_WALL].samples) {
		const struct thread_waits *thread = thread_of(search, sample);
		struct site site = sites_find(&f->sites, sample->stack);

		if (!thread->missed_ns || !(thread->is_stuck || site_is_in(site, PURPOSE_LOCK)))
			continue;
		uint64_t weight = (uint64_t)((unsigned __int128)sample->weight * thread->missed_ns /
					     seen_ns(thread));

		locks->total += weight;
		locks->coverage = COVERAGE_RECORDED;
		locks->estimate = has_events ? "partly from wall-clock samples" :
					       "from wall-clock samples";
		tally_add(&locks->sites, figures_name(f, site.method), 0, 0, weight);
	}
}

void stuck_add_up(struct figures *f)
{
	struct profile *profile = f->profile;
	const struct record_list *lists = profile->records->lists;
	const struct series *wall = &profile->series[SAMPLE_WALL];
	struct search search = { f, .count = profile->threads.count };
	bool is_long_enough = f->duration_ns >= LONG_WAIT_NS;

	/* The one to spare is for samples of no thread. */
	search.threads = mem_alloc(search.count + 1, sizeof(*search.threads));
	search.are_waits_named = runtime_names_lock_waits(profile->info.runtime);
	VEC_EACH (frame, &profile->frames)
		search.has_native_frames |= frame->kind == FRAME_KERNEL ||
					    (frame->kind == FRAME_NATIVE && frame->offset);
	f->stuck.sees_stuck = wall->weight && !profile->info.has_only_cpu &&
			      !profile->info.lacks_threads && !profile->info.lacks_times &&
			      is_long_enough;
	records_replay(profile->records, RECORD_DEADLOCK, take_unfinished, &search);
	records_replay(profile->records, RECORD_STUCK, take_unfinished, &search);
	if (wall->weight) {
		records_replay(profile->records, RECORD_LOCK, take_finished, &search);
		add_up_threads(&search);
		find_stuck(&search);
		add_missed_waits(&search);
	}
	f->stuck.sees_deadlocks = lists[RECORD_DEADLOCK].coverage == COVERAGE_RECORDED;
	f->stuck.sees_stuck |= f->stuck.sees_deadlocks && is_long_enough &&
			       lists[RECORD_STUCK].coverage == COVERAGE_RECORDED;
	free(search.threads);
	free(search.finished_ns.items);
	idmap_deinit(&search.stuck_tids);
	idmap_deinit(&search.finished_tids);
}

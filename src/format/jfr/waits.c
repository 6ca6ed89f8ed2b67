#include "format/jfr/waits.h"

#include "format/thread_dump/reader.h"
#include "model/filter.h"
#include "model/sites.h"
#include "runtime/purposes.h"

#define MAX_DUMP_SIZE (32 * MIB)

/* Between dumps that are closer, a thread may have made two waits without using CPU time. */
#define MIN_WAIT_NS (100 * NS_PER_MS)

/* A thread that waits for a monitor wakes now and then, for up to this part of the time. */
#define IDLE_CPU_DIVISOR 1000

/* With a threshold as low as this, a thread that took a busy lock in between has an event. */
#define MAX_TELLING_THRESHOLD_NS NS_PER_MS

void jfr_waits_deinit(struct jfr_waits *w)
{
	free(w->events.items);
	jfr_dump_deinit(&w->last);
}

static struct profile *profile_of(const struct jfr_waits *w)
{
	return w->samples->names->profile;
}

/* Whether a wait with an event of its own has ended since the thread was seen waiting. */
static bool has_event(const struct jfr_waits *w, const struct jfr_waiter *waiter)
{
	return jfr_samples_thread(w->samples, profile_thread(profile_of(w), waiter->tid))
		       ->last_wait_end_ns > waiter->since_ns;
}

static bool has_all_events(const struct jfr_waits *w)
{
	const struct jfr_settings *settings = &w->samples->about.settings;

	return settings->enabled & 1U << RECORD_LOCK &&
	       settings->lock_threshold_ns <= MAX_TELLING_THRESHOLD_NS;
}

static bool is_same_wait(const struct jfr_waits *w, const struct jfr_waiter *before,
			 const struct jfr_waiter *now, uint64_t gap_ns)
{
	if (before->frames.count != now->frames.count || has_event(w, before))
		return false;
	for (size_t i = 0; i < now->frames.count; i++)
		if (before->frames.items[i] != now->frames.items[i])
			return false;
	if (now->is_deadlocked && before->is_deadlocked)
		return true;
	if (now->cpu_ns == JFR_UNKNOWN_CPU)
		return has_all_events(w);
	return now->cpu_ns - before->cpu_ns <= MAX(gap_ns, NS_PER_S) / IDLE_CPU_DIVISOR;
}

static uint32_t stack_of(struct profile *profile, const struct jfr_waiter *waiter)
{
	uint32_t stack = STACK_EMPTY;

	for (size_t i = waiter->frames.count; i--;)
		stack = stacks_push(&profile->stacks, stack, waiter->frames.items[i]);
	return stacks_push(&profile->stacks, stack, waiter->lock_class);
}

/* Returns whether it was long enough, and has no event. */
static bool add_wait(struct jfr_waits *w, const struct jfr_waiter *waiter, uint64_t end_ns)
{
	struct profile *profile = profile_of(w);

	if (end_ns < waiter->since_ns + MIN_WAIT_NS || has_event(w, waiter))
		return false;
	uint32_t thread = profile_thread(profile, waiter->tid);

	profile->threads.items[thread].name = profile->threads.items[thread].name ?: waiter->name;
	if (profile->series[SAMPLE_LOCK].wanted)
		series_add(&profile->series[SAMPLE_LOCK],
			   &(struct sample){ thread, stack_of(profile, waiter), 1,
					     MIN(end_ns - waiter->since_ns, JFR_MAX_WEIGHT) },
			   waiter->since_ns);
	return true;
}

static void note_coverage(const struct jfr_waits *w, const struct jfr_dump *dump, uint64_t time_ns)
{
	struct records *records = profile_of(w)->records;

	if (!records)
		return;
	records->lists[RECORD_DEADLOCK].coverage = COVERAGE_RECORDED;
	if (w->has_last && time_ns >= w->last_ns + MIN_WAIT_NS &&
	    (dump->tells_cpu || has_all_events(w)))
		records->lists[RECORD_STUCK].coverage = COVERAGE_RECORDED;
}

static void take_dump(struct jfr_waits *w, const char *text, uint64_t time_ns)
{
	struct jfr_dump dump = { 0 };

	jfr_dump_parse(&dump, profile_of(w), text);
	if (dump.waiters.count && profile_of(w)->records &&
	    filter_keeps_time(profile_of(w), time_ns))
		thread_dump_add_holdings(profile_of(w), text);
	note_coverage(w, &dump, time_ns);
	VEC_EACH (now, &dump.waiters) {
		now->since_ns = time_ns;
		now->unseen_ns = w->has_last ? w->last_ns : time_ns;
	}
	VEC_EACH (before, &w->last.waiters) {
		struct jfr_waiter *now = jfr_dump_find(&dump, before->tid);

		if (now && is_same_wait(w, before, now, time_ns - w->last_ns)) {
			now->since_ns = before->since_ns;
			now->unseen_ns = before->unseen_ns;
		} else {
			add_wait(w, before, w->last_ns);
		}
	}
	jfr_dump_deinit(&w->last);
	w->last = dump;
	w->last_ns = time_ns;
	w->has_last = true;
}

static int by_time(const void *left, const void *right)
{
	const struct jfr_dump_event *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns);
}

void jfr_waits_end_chunk(struct jfr_waits *w)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	VEC_SORT(&w->events, by_time);
	VEC_EACH (event, &w->events) {
		text.size = 0;
		if (event->time_ns >= w->last_ns &&
		    jfr_field_text(w->samples->names->chunk, event->field, event->value,
				   MAX_DUMP_SIZE, &text) &&
		    text.size < MAX_DUMP_SIZE)
			take_dump(w, buffer_text(&text), event->time_ns);
	}
	w->events.count = 0;
}

void jfr_waits_finish(struct jfr_waits *w, uint64_t end_ns)
{
	struct profile *profile = profile_of(w);
	SCOPED(sites_deinit) struct sites sites = { profile, runtime_purpose_of };

	VEC_EACH (waiter, &w->last.waiters) {
		uint64_t until_ns = waiter->is_deadlocked ? MAX(end_ns, w->last_ns) : w->last_ns;
		bool is_stuck = add_wait(w, waiter, until_ns);

		if (!profile->records || !(is_stuck || waiter->is_deadlocked))
			continue;
		uint32_t method = sites_find(&sites, stack_of(profile, waiter)).method;
		uint64_t start_ns = waiter->is_deadlocked ? waiter->unseen_ns : waiter->since_ns;

		records_add(
			profile->records,
			&(struct record){ waiter->is_deadlocked ? RECORD_DEADLOCK : RECORD_STUCK,
					  start_ns, waiter->tid, .duration_ns = until_ns - start_ns,
					  .name = method == SITE_NONE ?
							  0 :
							  profile->frames.items[method].name,
					  .detail = waiter->name });
	}
	jfr_dump_deinit(&w->last);
	w->has_last = false;
	w->last_ns = 0;
}

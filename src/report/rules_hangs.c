/* rules_hangs.c: the process has ended, or some of its work will never go on. */
#include "report/rules.h"

#include "base/text.h"
#include "model/filter.h"
#include "model/waits.h"

#include <inttypes.h>

#define MAX_THREADS_NAMED 3
#define FULL_PERCENT 95
#define WHOLE_SHARE 0.9
#define MIN_FINALIZING_NS (500 * NS_PER_MS)

/* A healthy host has a few awaits that last: for its shutdown, a connection or a queue's item. */
#define LASTING_AWAITS 5
#define PILED_AWAITS 20

/* Only the largest are judged, since each is looked up among all the earlier ones. */
#define MAX_AWAIT_GROUPS 200

bool sees_end(const struct figures *f)
{
	return f->profile->info.tells_end;
}

static bool has_ended(const struct figures *f)
{
	const struct trace_info *info = &f->profile->info;

	return info->ended && filter_keeps_time(f->profile, info->duration_ns - 1);
}

static void say_end(struct finding *finding, const struct figures *f)
{
	const struct trace_info *info = &f->profile->info;

	if (info->duration_ns)
		SAY(finding, "%s into the recording, %s", units_time(info->duration_ns).text,
		    info->ended);
	else
		SAY(finding, "before the recording could begin, %s", info->ended);
}

/*
 * Whether its memory was at the limit, or at its recent pace would have been by the next reading.
 * The last reading alone may not show that pace: the end of a recording in it frees some memory.
 */
static bool was_filling_up(const struct figures *f)
{
	const struct metric_series *used = metrics_get(f->profile->metrics, METRIC_MEMORY_PERCENT);
	size_t count = used->points.count;
	double last = count ? used->points.items[count - 1].max : 0;
	double step = 0;

	for (size_t i = MAX(count, 3) - 2; i < count; i++)
		step = MAX(step, used->points.items[i].max - used->points.items[i - 1].max);
	return last + 2 * step >= FULL_PERCENT;
}

bool rules_saw_oom_kill(const struct figures *f)
{
	const struct trace_info *info = &f->profile->info;

	return has_ended(f) &&
	       (info->was_oom_killed || (info->may_be_oom_killed && was_filling_up(f)));
}

bool rules_is_mostly_garbage(const struct figures *f)
{
	return (double)f->alloc.total > 2 * rules_metric(f, METRIC_RSS).max;
}

bool find_oom_kill(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	struct metric_point kills = rules_metric(f, METRIC_OOM_KILLS);
	double rss = rules_metric(f, METRIC_RSS_ANON).max, heap = rules_metric(f, METRIC_HEAP).max;

	if (!rules_saw_oom_kill(f)) {
		SAY(finding, "the kernel killed another process in its cgroup for lack of memory");
		return kills.max > kills.min;
	}
	say_end(finding, f);
	if (!f->profile->info.was_oom_killed)
		SAY(finding,
		    ", probably by the kernel, since its memory was reaching the limit of %s",
		    units_size(f->profile->info.limits.memory_limit).text);
	if (rss > 0)
		SAY(finding, "; its anonymous RSS was last seen at %s",
		    units_size((uint64_t)rss).text);
	if (heap > 0)
		SAY(finding, ", and its heap at %s", units_size((uint64_t)heap).text);
	if (f->alloc.sites.sums.count && (double)f->alloc.total > rss / 10 &&
	    !rules_is_mostly_garbage(f)) {
		SAY(finding, "; it allocated %s", units_size(f->alloc.total).text);
		finding_blame(finding, f, &f->alloc, SAMPLE_ALLOC);
	}
	return true;
}

bool find_end(struct finding *finding, const struct evidence *e)
{
	if (!has_ended(e->figures) || rules_saw_oom_kill(e->figures))
		return false;
	say_end(finding, e->figures);
	if (e->figures->profile->info.may_be_oom_killed)
		SAY(finding,
		    "; its cgroup was gone too soon to tell if that was for lack of memory");
	return true;
}

bool find_stop(struct finding *finding, const struct evidence *e)
{
	const char *stopped = e->figures->profile->info.stopped;

	if (stopped)
		SAY(finding, "%s at the start of the recording and at its end", stopped);
	return stopped;
}

bool sees_deadlocks(const struct figures *f)
{
	return f->stuck.sees_deadlocks && !f->locks.unrecorded;
}

bool sees_stuck(const struct figures *f)
{
	return f->stuck.sees_stuck && !f->locks.unrecorded;
}

static void name_thread(struct finding *finding, const struct figures *f, uint64_t tid,
			uint32_t name)
{
	if (name)
		SAY(finding, "\"%s\"", figures_text(f, name));
	else
		SAY(finding, "thread %" PRIu64, tid);
}

static void name_stuck_thread(struct finding *finding, const struct evidence *e,
			      const struct stuck_thread *thread)
{
	struct figures *f = e->figures;
	uint32_t stack = waiting_of_thread(&e->waiting, f->profile, thread->tid).stack;
	uint32_t frame = rules_frame_of(f, stack);

	name_thread(finding, f, thread->tid, thread->name);
	if (!thread->method)
		return;
	SAY(finding, " in ");
	/* A JVM's thread dump gives no parameters. */
	if (text_starts_with(figures_text(f, figures_name(f, frame)),
			     figures_text(f, thread->method)))
		finding_name_frame(finding, f, frame);
	else
		finding_name_method(finding, f, thread->method, SAMPLE_LOCK);
}

/* List the stuck threads that are @deadlocked, or the others. Returns how many there are. */
static size_t name_threads(struct finding *finding, const struct evidence *e, bool deadlocked)
{
	const struct stuck_thread *last = NULL;
	size_t count = 0, named = 0;

	VEC_EACH (thread, &e->figures->stuck.threads) {
		if (thread->is_deadlocked != deadlocked)
			continue;
		count++;
		/* A crowd at one place is named once. */
		if (named == MAX_THREADS_NAMED ||
		    (last && !deadlocked && last->method == thread->method))
			continue;
		SAY(finding, "%s", named++ ? ", " : "");
		name_stuck_thread(finding, e, thread);
		last = thread;
	}
	if (count > named)
		SAY(finding, " and %s more", units_count(count - named).text);
	return count;
}

bool find_deadlock(struct finding *finding, const struct evidence *e)
{
	size_t count = name_threads(finding, e, true);

	SAY(finding, " wait%s for a lock that can never be released", count == 1 ? "s" : "");
	return count;
}

/* Where a thread is, and the call that it rests in. */
static void say_doing(struct finding *finding, struct figures *f, uint32_t stack)
{
	const struct stacks *stacks = &f->profile->stacks;
	uint32_t frame = rules_frame_of(f, stack), callee = SITE_NONE;

	finding_name_frame(finding, f, frame);
	for (; stacks_frame(stacks, stack) != frame; stack = stacks_parent(stacks, stack))
		callee = stacks_frame(stacks, stack);
	if (callee != SITE_NONE && frame_kind_is_managed(f->profile->frames.items[callee].kind)) {
		const char *name = profile_frame_name(f->profile, callee);

		SAY(finding, ", which called %.*s", (int)strcspn(name, "("), name);
	}
}

/* NULL unless the last snapshot saw the thread @tid wait for a lock. */
static const struct wait_thread *find_waiter(const struct figures *f, uint64_t tid)
{
	const struct wait_snapshot *snapshot = waits_last(&f->profile->waits, WAITS_LOCKS);
	const struct wait_thread *thread = snapshot ? wait_snapshot_thread(snapshot, tid) : NULL;

	return thread && thread->lock ? thread : NULL;
}

static void name_holder(struct finding *finding, const struct evidence *e, uint64_t tid)
{
	struct figures *f = e->figures;
	const struct wait_snapshot *snapshot = waits_last(&f->profile->waits, WAITS_LOCKS);
	const struct wait_thread *waiter = find_waiter(f, tid);
	size_t count = 0;
	const struct lock_owner *owner =
		waiter ? wait_snapshot_owners(snapshot, waiter->lock, &count) : NULL;
	const struct wait_thread *holder = count ? wait_snapshot_thread(snapshot, owner->tid) :
						   NULL;

	if (!holder)
		return;
	uint32_t stack = holder->stack ?:
				 waiting_of_thread(&e->waiting, f->profile, holder->tid).stack;

	SAY(finding, "; it is held by ");
	name_thread(finding, f, holder->tid, holder->name);
	if (rules_frame_of(f, stack) == SITE_NONE)
		return;
	SAY(finding, " in ");
	say_doing(finding, f, stack);
}

bool find_stuck(struct finding *finding, const struct evidence *e)
{
	const struct stuck_figures *stuck = &e->figures->stuck;
	size_t count = name_threads(finding, e, false);
	uint64_t shortest_ns = UINT64_MAX, tid = 0;
	bool may_be_native = false;

	if (!count)
		return false;
	VEC_EACH (thread, &stuck->threads) {
		if (thread->is_deadlocked)
			continue;
		tid = tid ?: thread->tid;
		shortest_ns = MIN(shortest_ns, thread->waited_ns);
		may_be_native |= thread->may_be_native && !find_waiter(e->figures, thread->tid);
	}
	SAY(finding, " waited for a lock%s for %s or more, and had not got it by the end",
	    may_be_native ? " (or in a native call)" : "", units_time(shortest_ns).text);
	if (count > 1 && !stuck->sees_deadlocks)
		SAY(finding, "; this may be a deadlock");
	name_holder(finding, e, tid);
	return true;
}

bool find_finalizer(struct finding *finding, const struct evidence *e)
{
	struct figures *f = e->figures;
	const struct wait_snapshot *snapshot = waits_last(&f->profile->waits, WAITS_FINALIZER);

	VEC_EACH (thread, &e->waiting.threads) {
		if (thread->finalizing_ns < MIN_FINALIZING_NS ||
		    figures_share(f, thread->finalizing_ns) < WHOLE_SHARE ||
		    rules_frame_of(f, thread->stack) == SITE_NONE)
			continue;
		SAY(finding, "the finalizer thread spent %s of %s in ",
		    units_time(MIN(thread->finalizing_ns, f->duration_ns)).text,
		    units_time(f->duration_ns).text);
		say_doing(finding, f, thread->stack);
		if (snapshot && snapshot->finalizer_queue)
			SAY(finding, "; %s objects wait for it, and cannot be freed",
			    units_count(snapshot->finalizer_queue).text);
		else
			SAY(finding, "; objects that wait for it cannot be freed");
		return true;
	}
	return false;
}

bool sees_awaits(const struct figures *f)
{
	const wait_snapshots *waits = &f->profile->waits;

	return waits_first(waits, WAITS_AWAITS) != waits_last(waits, WAITS_AWAITS);
}

/* Timers end by themselves, and connections and queues may rightly be idle for hours. */
static bool may_last(const char *awaited)
{
	static const char *const words[] = { "Delay",  "Timer",	  "sleep", "Socket",	     "Pipe",
					     "Stream", "Channel", "Queue", "ValueTaskSource" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strstr(awaited, words[i]))
			return true;
	return false;
}

static bool is_in_call(const struct profile *profile, uint32_t stack)
{
	for (; stack; stack = stacks_parent(&profile->stacks, stack))
		if (runtime_blocker_of(profile_frame_name(
			    profile, stacks_frame(&profile->stacks, stack))) == BLOCKER_CALL)
			return true;
	return false;
}

/*
 * A socket's await cannot be seen to last. But its calls did, if the recording has none that began.
 */
static bool has_no_calls_from(const struct figures *f, uint32_t frame)
{
	const char *name = profile_frame_name(f->profile, frame);

	VEC_EACH (target, &f->served.targets)
		if (target->method == SITE_NONE ||
		    !strncmp(profile_frame_name(f->profile, target->method), name,
			     strcspn(name, "(") + 1))
			return false;
	return sees_calls(f);
}

uint64_t rules_awaiting_before(struct figures *f, const struct await_group *group)
{
	uint64_t count = 0;

	if (!sees_awaits(f) ||
	    group - waits_last(&f->profile->waits, WAITS_AWAITS)->awaiting.items >=
		    MAX_AWAIT_GROUPS ||
	    filter_stack(f->profile, group->stack) == STACK_DROPPED ||
	    !sites_find(&f->sites, group->stack).has_application)
		return UINT64_MAX;
	VEC_EACH (earlier, &waits_first(&f->profile->waits, WAITS_AWAITS)->awaiting)
		if (earlier->stack == group->stack && earlier->awaited == group->awaited)
			count += earlier->count;
	return count;
}

bool find_awaits(struct finding *finding, const struct evidence *e)
{
	struct figures *f = e->figures;
	const struct wait_snapshot *first = waits_first(&f->profile->waits, WAITS_AWAITS);
	const struct wait_snapshot *last = waits_last(&f->profile->waits, WAITS_AWAITS);

	if (first == last || last->time_ns <= first->time_ns)
		return false;
	struct label time = units_time(last->time_ns - first->time_ns);

	VEC_EACH (group, &last->awaiting) {
		const char *awaited = figures_text(f, group->awaited);
		uint64_t before = rules_awaiting_before(f, group), lasting = group->lasting;

		if (before == UINT64_MAX)
			continue;
		uint32_t frame = rules_frame_of(f, group->stack);

		if (may_last(awaited))
			lasting = is_in_call(f->profile, group->stack) &&
						  has_no_calls_from(f, frame) ?
					  MIN(before, group->count) :
					  0;
		/* A collection moves young awaits, which are then not known to be the same. */
		bool piles_up = !may_last(awaited) && before >= LASTING_AWAITS &&
				group->count >= before + PILED_AWAITS &&
				group->count / 3 * 2 >= before &&
				!is_in_call(f->profile, group->stack);

		if (lasting < LASTING_AWAITS && !piles_up)
			continue;
		SAY(finding, "%s calls of ", units_count(group->count).text);
		finding_name_frame(finding, f, frame);
		SAY(finding, " are awaiting %s, ", *awaited ? awaited : "a task");
		if (lasting < LASTING_AWAITS)
			SAY(finding, "where %s were %s before", units_count(before).text,
			    time.text);
		else
			SAY(finding, "and %s of them have been for %s or more",
			    lasting < group->count ? units_count(lasting).text : "all", time.text);
		finding->problem.type = group->awaited;
		return true;
	}
	return false;
}

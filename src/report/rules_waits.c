/* rules_waits.c: work goes on, but waits for pools, other services, I/O, tasks or locks. */
#include "report/rules.h"

#define HOT_LOCK_THREADS 0.5
#define STARVATIONS 3
#define BLOCKED_WORKERS 2
#define BLOCKED_WRITERS 0.5

/* Of a group's time. With less, it has threads to spare. */
#define BLOCKED_SHARE 0.75

#define HELD_SHARE 0.9
#define POOL_WAITERS 0.5
#define QUEUED_AWAITS 5
#define MIN_POOL_WAIT_NS (10 * NS_PER_MS)
#define SLOW_CALL_NS (150 * NS_PER_MS)
#define SLOW_CALLERS 0.3
#define MIN_CALLS 3

/* Calls as slow as this explain why their pool is empty. */
#define VERY_SLOW_CALL_NS NS_PER_S

bool sees_calls(const struct figures *f)
{
	return f->served.requests->has_calls;
}

bool sees_pools(const struct figures *f)
{
	return sees_calls(f) || sees_waits(f);
}

static uint64_t count_calls(const struct call_sum *sum)
{
	return sum->outcomes.durations.count + sum->outcomes.unfinished;
}

/* The time in the calls themselves. */
static uint64_t own_ns(const struct call_sum *sum)
{
	uint64_t total_ns = outcome_sum_ns(&sum->outcomes);

	return total_ns - MIN(sum->pool_wait_ns, total_ns);
}

/* Of @part_ns of their time. Calls that the end has cut short must not lower it. */
static uint64_t mean_ns(uint64_t part_ns, const struct call_sum *sum)
{
	const struct spread *ended = &sum->outcomes.durations;
	uint64_t total_ns = MAX(outcome_sum_ns(&sum->outcomes), 1);
	uint64_t whole_ns =
		MAX(total_ns / MAX(count_calls(sum), 1), ended->total / MAX(ended->count, 1));

	return (uint64_t)((double)whole_ns * (double)MIN(part_ns, total_ns) / (double)total_ns);
}

static void name_caller(struct finding *finding, const struct figures *f,
			const struct target_figures *target)
{
	finding->problem.type = target->sum.target;
	if (target->method != SITE_NONE) {
		SAY(finding, "; called from ");
		finding_name_frame(finding, f, target->method);
	}
	if (target->sum.route)
		SAY(finding, "%s for %s", target->method == SITE_NONE ? ";" : "",
		    figures_text(f, target->sum.route));
}

/* A long poll or a subscription is slow by design. It serves no request, and is rarely repeated. */
static bool is_slow(const struct evidence *e, const struct target_figures *target)
{
	const struct call_sum *sum = &target->sum;
	bool is_known = sum->kind != CALL_SOCKET && sum->kind != CALL_FILE;

	if (sum->kind == CALL_POOL || (!sum->route && target->method == SITE_NONE) ||
	    (!sum->route &&
	     (is_known ? count_calls(sum) : sum->outcomes.durations.count) < MIN_CALLS))
		return false;
	return mean_ns(own_ns(sum), sum) >= SLOW_CALL_NS &&
	       figures_share(e->figures, own_ns(sum)) >= SLOW_CALLERS;
}

bool find_slow_dependency(struct finding *finding, const struct evidence *e)
{
	static const char *const nouns[CALL_KINDS] = {
		[CALL_HTTP] = "HTTP calls to",	   [CALL_DATABASE] = "runs of",
		[CALL_CONNECT] = "connections to", [CALL_DNS] = "DNS lookups of",
		[CALL_SOCKET] = "waits for",	   [CALL_FILE] = "reads and writes of",
	};
	const struct figures *f = e->figures;
	uint64_t threshold_ns = f->served.requests->threshold_ns;

	VEC_EACH (target, &f->served.targets) {
		const struct call_sum *sum = &target->sum;

		if (!is_slow(e, target))
			continue;
		SAY(finding, "%s ", units_count(count_calls(sum)).text);
		if (threshold_ns)
			SAY(finding, "waits of %s or more for", units_time(threshold_ns).text);
		else
			SAY(finding, "%s", nouns[sum->kind]);
		SAY(finding, " %s took %s each on average", figures_text(f, sum->target),
		    units_time(mean_ns(own_ns(sum), sum)).text);
		if (sum->route && own_ns(sum) <= f->served.total_ns)
			SAY(finding, ", or %.0f%% of the time of all requests",
			    units_percent(own_ns(sum), f->served.total_ns));
		if (sum->outcomes.errors)
			SAY(finding, ", and %s failed", units_count(sum->outcomes.errors).text);
		if (!sum->outcomes.durations.count)
			SAY(finding, ", and none had ended");
		name_caller(finding, f, target);
		return true;
	}
	return false;
}

static bool has_very_slow_calls(const struct evidence *e)
{
	VEC_EACH (target, &e->figures->served.targets)
		if (is_slow(e, target) &&
		    mean_ns(own_ns(&target->sum), &target->sum) >= VERY_SLOW_CALL_NS)
			return true;
	return false;
}

static bool find_pool_by_calls(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;

	VEC_EACH (target, &f->served.targets) {
		const struct call_sum *sum = &target->sum;
		double waiters = figures_share(f, sum->pool_wait_ns);
		uint64_t wait_ns = mean_ns(sum->pool_wait_ns, sum);

		if (rules_discount(e, waiters) < POOL_WAITERS || wait_ns < MIN_POOL_WAIT_NS ||
		    sum->pool_wait_ns < own_ns(sum) / 2)
			continue;
		SAY(finding,
		    "on average %.1f callers were waiting for a pooled connection (%s), for %s each",
		    waiters, figures_text(f, sum->target), units_time(wait_ns).text);
		if (sum->kind != CALL_POOL)
			SAY(finding, ", while a call itself took %s",
			    units_time(mean_ns(own_ns(sum), sum)).text);
		name_caller(finding, f, target);
		return true;
	}
	return false;
}

static bool find_pool_by_awaits(struct finding *finding, struct figures *f)
{
	if (!sees_awaits(f))
		return false;
	VEC_EACH (group, &waits_last(&f->profile->waits, WAITS_AWAITS)->awaiting) {
		uint64_t before = rules_awaiting_before(f, group);

		if (before == UINT64_MAX || MIN(before, group->count) < QUEUED_AWAITS ||
		    !strstr(figures_text(f, group->awaited), "Semaphore"))
			continue;
		SAY(finding,
		    "%s calls were awaiting a semaphore at the start, and %s at the end, in ",
		    units_count(before).text, units_count(group->count).text);
		finding_name_frame(finding, f, rules_frame_of(f, group->stack));
		return true;
	}
	return false;
}

struct blockage {
	const struct thread_group *group;
	enum blocker blocker;
	uint64_t total_ns;
	uint32_t frame; /* that has most of it */
};

static uint64_t sum_up(const struct tally *tally)
{
	uint64_t total = 0;

	VEC_EACH (sum, &tally->sums)
		total += sum->total;
	return total;
}

/* The most time that any group of threads spent in one of @blockers, where that @counts. */
static struct blockage find_blockage(const struct evidence *e, unsigned blockers,
				     bool (*counts)(const struct evidence *,
						    const struct blockage *))
{
	struct blockage worst = { 0 };

	VEC_EACH (group, &e->waiting.groups)
		for (enum blocker blocker = 0; blocker < BLOCKERS; blocker++) {
			const struct tally *frames = &group->blocked[blocker];
			struct blockage found = { group, blocker, sum_up(frames),
						  tally_first(frames).name };

			if (blockers & 1U << blocker && found.total_ns > worst.total_ns &&
			    counts(e, &found))
				worst = found;
		}
	return worst;
}

static bool fills_group(const struct evidence *e, const struct blockage *b)
{
	return figures_share(e->figures, b->total_ns) >= BLOCKED_WORKERS &&
	       (double)b->total_ns >= BLOCKED_SHARE * (double)b->group->wall_ns;
}

/* Whether some thread was always further on in the method that waits, as a permit's holder is. */
static bool has_holder(const struct figures *f, const struct blockage *b)
{
	const struct profile *profile = f->profile;
	uint32_t box = profile->frames.items[b->frame].box;
	uint64_t inside_ns = 0;

	VEC_EACH (sample, &profile->series[SAMPLE_WALL].samples) {
		uint32_t stack = sample->stack;

		while (stack &&
		       profile->frames.items[stacks_frame(&profile->stacks, stack)].box != box)
			stack = stacks_parent(&profile->stacks, stack);
		inside_ns += stack ? sample->weight : 0;
	}
	return figures_share(f, inside_ns - MIN(b->total_ns, inside_ns)) >= HELD_SHARE;
}

/* A thread of its own that waits on a semaphore for good is more likely waiting for work. */
static bool is_short_of_permits(const struct evidence *e, const struct blockage *b)
{
	const struct figures *f = e->figures;
	struct sum site = tally_first(&f->locks.sites);

	if (b->blocker == BLOCKER_POOL)
		return rules_discount(e, figures_share(f, b->total_ns)) >= POOL_WAITERS;
	return fills_group(e, b) &&
	       (b->group->is_pool || has_holder(f, b) ||
		(site.name == figures_name(f, b->frame) && site.count > 2 * b->group->threads));
}

static void say_blockage(struct finding *finding, const struct figures *f, const struct blockage *b)
{
	static const char *const doings[BLOCKERS] = {
		[BLOCKER_POOL] = "waiting for a pooled connection",
		[BLOCKER_SEMAPHORE] = "waiting for a semaphore",
		[BLOCKER_CALL] = "waiting for another service",
		[BLOCKER_READ] = "blocked in a read",
		[BLOCKER_WRITE] = "blocked in a write",
		[BLOCKER_SLEEP] = "sleeping",
	};

	SAY(finding, "on average %.1f of %.0f %s were %s, %.0f%% in ",
	    figures_share(f, b->total_ns), ceil(figures_share(f, b->group->wall_ns)),
	    b->group->is_pool ? "workers" : "threads", doings[b->blocker],
	    units_percent(tally_first(&b->group->blocked[b->blocker]).total, b->total_ns));
	finding_name_frame(finding, f, b->frame);
}

bool find_exhausted_pool(struct finding *finding, const struct evidence *e)
{
	finding->is_symptom = has_very_slow_calls(e);
	if (find_pool_by_calls(finding, e))
		return true;
	struct blockage worst =
		find_blockage(e, 1U << BLOCKER_POOL | 1U << BLOCKER_SEMAPHORE, is_short_of_permits);

	finding->problem.verb = "stacks";
	finding->problem.arguments = NULL;
	if (!worst.group)
		return find_pool_by_awaits(finding, e->figures);
	say_blockage(finding, e->figures, &worst);
	return true;
}

/* Threads of their own may rightly rest in a read, and any may sleep, unless work piles up. */
static bool holds_up_work(const struct evidence *e, const struct blockage *b)
{
	const struct figures *f = e->figures;

	if (b->blocker == BLOCKER_WRITE)
		return rules_discount(e, figures_share(f, b->total_ns)) >= BLOCKED_WRITERS;
	if (b->group->is_pool && f->pool.starvations >= STARVATIONS)
		return figures_share(f, b->total_ns) >= BLOCKED_WORKERS &&
		       b->total_ns > f->pool.blocked_ns;
	return b->blocker != BLOCKER_SLEEP && fills_group(e, b) &&
	       (b->group->is_pool || b->blocker == BLOCKER_CALL);
}

static void say_queue(struct finding *finding, const struct figures *f)
{
	double queued = rules_metric(f, METRIC_POOL_QUEUE).last;

	if (queued > 1)
		SAY(finding, "; %s pieces of work were queued at the end",
		    units_count((uint64_t)queued).text);
}

bool find_blocked_workers(struct finding *finding, const struct evidence *e)
{
	struct blockage worst = find_blockage(e,
					      1U << BLOCKER_CALL | 1U << BLOCKER_READ |
						      1U << BLOCKER_WRITE | 1U << BLOCKER_SLEEP,
					      holds_up_work);

	if (!worst.group)
		return false;
	say_blockage(finding, e->figures, &worst);
	say_queue(finding, e->figures);
	return true;
}

bool sees_starvation(const struct figures *f)
{
	return f->pool.coverage == COVERAGE_RECORDED;
}

bool find_starvation(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	const struct pool_figures *pool = &f->pool;
	double blocked = figures_share(f, pool->blocked_ns);
	struct sum site = tally_first(&pool->sites);

	if (pool->starvations < STARVATIONS &&
	    (blocked < BLOCKED_WORKERS || pool->blocked_ns < pool->workers_ns / 2))
		return false;
	if (pool->starvations)
		SAY(finding, "the pool was starved %s time%s and grew to %s workers%s",
		    units_count(pool->starvations).text, pool->starvations == 1 ? "" : "s",
		    units_count(pool->most_workers).text, site.total ? "; " : "");
	if (site.total) {
		SAY(finding,
		    "on average %.1f workers were blocked waiting for a task (sync over async), %.0f%% in ",
		    blocked, units_percent(site.total, pool->blocked_ns));
		finding_name_method(finding, f, site.name, SAMPLE_WALL);
	} else if (!sees_waits(f)) {
		SAY(finding, "; a profile with -e wall shows what holds them up");
	}
	say_queue(finding, f);
	return true;
}

bool sees_locks(const struct figures *f)
{
	return f->locks.coverage == COVERAGE_RECORDED && !f->locks.unrecorded;
}

/*
 * Stuck threads are a problem of their own, and one that rests on a semaphore waits for a signal.
 */
static uint64_t endless_ns(const struct evidence *e)
{
	uint64_t total_ns = 0;

	VEC_EACH (thread, &e->figures->stuck.threads)
		total_ns += thread->waited_ns;
	VEC_EACH (sample, &e->figures->profile->series[SAMPLE_LOCK].samples)
		if (sample->count <= 1 && sample->thread < e->waiting.threads.count &&
		    e->waiting.threads.items[sample->thread].blocker == BLOCKER_SEMAPHORE)
			total_ns += sample->weight;
	return total_ns;
}

bool find_hot_lock(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	double waiting = figures_share(f, f->locks.total);

	if (rules_discount(e, waiting - figures_share(f, endless_ns(e))) < HOT_LOCK_THREADS)
		return false;
	SAY(finding, "on average %.1f threads were waiting for a lock", waiting);
	finding_blame(finding, f, &f->locks,
		      f->profile->series[SAMPLE_LOCK].weight ? SAMPLE_LOCK : SAMPLE_WALL);
	return true;
}

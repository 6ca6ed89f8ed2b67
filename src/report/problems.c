#include "report/problems.h"

#include "report/sheet.h"

#include <inttypes.h>

#define STORM_BYTES_PER_SECOND 200e6
#define HOT_LOCK_THREADS 0.5
#define LOOP_EXCEPTIONS_PER_SECOND 100
#define STARVATIONS 3
#define BLOCKED_WORKERS 2
#define PAUSED_SHARE 0.1
#define LONG_PAUSE_NS (200 * NS_PER_MS)
#define COMPILING_SHARE 0.5
#define MAX_THREADS_NAMED 3

/* In a shorter time, one burst would pass for a rate. */
#define MIN_DURATION_NS (100 * NS_PER_MS)

static void add(problem_list *problems, const char *title, struct buffer *text, struct sum site)
{
	VEC_PUSH(problems,
		 (struct problem){ NULL, title, buffer_take(text), site.name, site.detail });
}

/* Say which method, or else which type, has most of @blame. The result's name is the method. */
static struct sum name_culprit(struct buffer *text, const struct figures *f,
			       const struct blame *blame, const char *event)
{
	struct sum site = tally_first(&blame->sites), type = tally_first(&blame->types);

	if (!site.total)
		site = (struct sum){ .detail = type.name, .total = type.total };
	if (!site.total) {
		buffer_printf(text, "; `sideflame profile -e %s` shows where", event);
		return site;
	}
	buffer_printf(text, "; %.0f%% is%s%s%s%s", units_percent(site.total, blame->total),
		      site.detail ? " " : "", figures_text(f, site.detail), site.name ? " in " : "",
		      figures_text(f, site.name));
	return site;
}

/* List the stuck threads that are @deadlocked, or the others. The name is the first one's method.
 */
static struct sum name_threads(struct buffer *text, const struct figures *f, bool deadlocked)
{
	struct sum all = { 0 };

	VEC_EACH (thread, &f->stuck.threads) {
		if (thread->is_deadlocked != deadlocked || ++all.count > MAX_THREADS_NAMED)
			continue;
		buffer_add_text(text, all.count > 1 ? ", " : "");
		if (thread->name)
			buffer_printf(text, "\"%s\"", figures_text(f, thread->name));
		else
			buffer_printf(text, "thread %" PRIu64, thread->tid);
		if (thread->method)
			buffer_printf(text, " in %s", figures_text(f, thread->method));
		all.name = all.name ?: thread->method;
	}
	if (all.count > MAX_THREADS_NAMED)
		buffer_printf(text, " and %s more",
			      units_count(all.count - MAX_THREADS_NAMED).text);
	return all;
}

static void find_deadlock(problem_list *problems, const struct figures *f)
{
	struct buffer text = { 0 };
	struct sum threads = name_threads(&text, f, true);

	if (!threads.count)
		return;
	buffer_printf(&text, " wait%s for a lock that can never be released",
		      threads.count == 1 ? "s" : "");
	add(problems, "Deadlock", &text, threads);
}

static void find_stuck(problem_list *problems, const struct figures *f)
{
	struct buffer text = { 0 };
	struct sum threads = name_threads(&text, f, false);
	uint64_t shortest_ns = UINT64_MAX;
	bool may_be_native = false;

	if (!threads.count)
		return;
	VEC_EACH (thread, &f->stuck.threads) {
		if (thread->is_deadlocked)
			continue;
		shortest_ns = MIN(shortest_ns, thread->waited_ns);
		may_be_native |= thread->may_be_native;
	}
	buffer_printf(&text, " waited for a lock%s for %s or more, and had not got it by the end",
		      may_be_native ? " (or in a native call)" : "", units_time(shortest_ns).text);
	if (threads.count > 1 && !f->stuck.sees_deadlocks)
		buffer_add_text(&text, "; this may be a deadlock");
	add(problems, "Stuck threads", &text, threads);
}

static void find_starvation(problem_list *problems, const struct figures *f)
{
	const struct pool_figures *pool = &f->pool;
	double blocked = figures_share(f, pool->blocked_ns);
	struct sum site = tally_first(&pool->sites);
	struct buffer text = { 0 };

	if (pool->starvations < STARVATIONS &&
	    (blocked < BLOCKED_WORKERS || pool->blocked_ns < pool->workers_ns / 2))
		return;
	if (pool->starvations)
		buffer_printf(&text, "the pool was starved %s time%s and grew to %s workers; ",
			      units_count(pool->starvations).text,
			      pool->starvations == 1 ? "" : "s",
			      units_count(pool->most_workers).text);
	if (site.total)
		buffer_printf(&text,
			      "on average %.1f workers were blocked waiting for a task (sync over "
			      "async), %.0f%% in %s",
			      blocked, units_percent(site.total, pool->blocked_ns),
			      figures_text(f, site.name));
	else
		buffer_add_text(&text, "a profile with -e wall shows what holds them up");
	add(problems, "Thread-pool starvation", &text, site);
}

static void find_hot_lock(problem_list *problems, const struct figures *f)
{
	double waiting = figures_share(f, f->locks.total);
	uint64_t stuck_ns = 0;
	struct buffer text = { 0 };

	/* Threads that are stuck are a problem of their own. */
	VEC_EACH (thread, &f->stuck.threads)
		stuck_ns += thread->waited_ns;
	if (waiting - figures_share(f, stuck_ns) < HOT_LOCK_THREADS)
		return;
	buffer_printf(&text, "on average %.1f threads were waiting for a lock", waiting);
	add(problems, "Hot lock", &text, name_culprit(&text, f, &f->locks, "lock"));
}

static void find_pauses(problem_list *problems, const struct figures *f)
{
	const struct gc_figures *gc = &f->gc;
	struct buffer text = { 0 };

	if (figures_share(f, gc->paused_ns) < PAUSED_SHARE && gc->pauses.longest < LONG_PAUSE_NS)
		return;
	buffer_printf(
		&text, "the collector stopped the process for %.1f%% of the time, up to %s at once",
		units_percent(gc->paused_ns, f->duration_ns), units_time(gc->pauses.longest).text);
	if (gc->induced_ns > gc->paused_ns / 2)
		buffer_add_text(&text, ", mostly because code or a tool asked for collections");
	add(problems, "GC pauses", &text, (struct sum){ 0 });
}

/* A process that keeps many processors busy may allocate that many times more. */
static void find_storm(problem_list *problems, const struct figures *f)
{
	double rate = blame_per_second(&f->alloc);
	double processors = figures_share(f, f->profile->series[SAMPLE_CPU].weight);
	struct buffer text = { 0 };

	if (rate < STORM_BYTES_PER_SECOND * MAX(processors, 1))
		return;
	buffer_printf(&text, "%s", cell_label(SIZE_RATE_CELL(NULL, NULL, rate)).text);
	add(problems, "Allocation storm", &text, name_culprit(&text, f, &f->alloc, "alloc"));
}

static void find_exception_loop(problem_list *problems, const struct figures *f)
{
	/* One failed task that is awaited again and again gives rethrows alone. */
	bool is_rethrown = blame_per_second(&f->exceptions) < LOOP_EXCEPTIONS_PER_SECOND;
	const struct blame *thrown = is_rethrown ? &f->rethrows : &f->exceptions;
	double rate = blame_per_second(thrown);
	struct buffer text = { 0 };

	if (rate < LOOP_EXCEPTIONS_PER_SECOND)
		return;
	buffer_printf(&text, "%s%s a second", cell_label(REAL_CELL(NULL, NULL, rate)).text,
		      is_rethrown ? " rethrows" : "");
	add(problems, "Exception loop", &text, name_culprit(&text, f, thrown, "exception"));
}

static void find_warm_up(problem_list *problems, const struct figures *f)
{
	struct buffer text = { 0 };

	if (figures_share(f, f->jit.total_ns) < COMPILING_SHARE)
		return;
	buffer_printf(&text, "%s compilations took %s, so the process may still be warming up",
		      units_count(f->jit.count).text, units_time(f->jit.total_ns).text);
	add(problems, "Compiling", &text, (struct sum){ 0 });
}

static bool sees_deadlocks(const struct figures *f)
{
	return f->stuck.sees_deadlocks && !f->locks.unrecorded;
}

static bool sees_stuck(const struct figures *f)
{
	return f->stuck.sees_stuck && !f->locks.unrecorded;
}

static bool sees_pool(const struct figures *f)
{
	return f->pool.coverage == COVERAGE_RECORDED;
}

static bool sees_locks(const struct figures *f)
{
	return f->locks.coverage == COVERAGE_RECORDED && !f->locks.unrecorded;
}

static bool sees_pauses(const struct figures *f)
{
	return f->gc.coverage == COVERAGE_RECORDED;
}

static bool sees_allocations(const struct figures *f)
{
	return f->alloc.coverage == COVERAGE_RECORDED && f->alloc.duration_ns;
}

static bool sees_exceptions(const struct figures *f)
{
	return f->exceptions.coverage == COVERAGE_RECORDED;
}

/* Compilations that are only counted, or only recorded if slow, do not tell the time in all. */
static bool sees_compiling(const struct figures *f)
{
	const struct jit_figures *jit = &f->jit;

	return jit->coverage == COVERAGE_RECORDED && (jit->total_ns || !jit->count) &&
	       (jit->is_counted || !f->profile->records->lists[RECORD_JIT].threshold_ns);
}

const struct check problem_checks[] = {
	{ "deadlock", "deadlocks", sees_deadlocks, find_deadlock },
	{ "stuck_threads", "stuck threads", sees_stuck, find_stuck },
	{ "thread_pool_starvation", "pool starvation", sees_pool, find_starvation },
	{ "hot_lock", "hot locks", sees_locks, find_hot_lock },
	{ "gc_pauses", "GC pauses", sees_pauses, find_pauses },
	{ "allocation_storm", "allocation storms", sees_allocations, find_storm },
	{ "exception_loop", "exception loops", sees_exceptions, find_exception_loop },
	{ "compiling", "compiling", sees_compiling, find_warm_up },
	{ 0 },
};

/* A deadlock is proved by one moment. */
static bool has_time_for(const struct check *check, const struct figures *f)
{
	return check->find == find_deadlock || f->duration_ns >= MIN_DURATION_NS;
}

problem_list problems_find(const struct figures *f)
{
	problem_list problems = { 0 };

	for (const struct check *check = problem_checks; check->kind; check++) {
		size_t count = problems.count;

		if (has_time_for(check, f))
			check->find(&problems, f);
		if (problems.count > count)
			problems.items[count].kind = check->kind;
	}
	return problems;
}

bool problems_checked(const problem_list *problems, const struct check *check,
		      const struct figures *f)
{
	VEC_EACH (problem, problems)
		if (problem->kind == check->kind)
			return true;
	return has_time_for(check, f) && check->is_possible(f);
}

void problems_deinit(problem_list *problems)
{
	VEC_EACH (problem, problems)
		free(problem->text);
	free(problems->items);
}

#include "report/problems.h"

#include "report/sheet.h"

#define STORM_BYTES_PER_SECOND 200e6
#define HOT_LOCK_THREADS 0.5
#define LOOP_EXCEPTIONS_PER_SECOND 100
#define STARVATIONS 3
#define BLOCKED_WORKERS 2
#define PAUSED_SHARE 0.1
#define LONG_PAUSE_NS (200 * NS_PER_MS)
#define COMPILING_SHARE 0.5

/* In a shorter time, one burst would pass for a rate. */
#define MIN_DURATION_NS (100 * NS_PER_MS)

static void add(problem_list *problems, const char *kind, const char *title, struct buffer *text,
		struct sum site)
{
	VEC_PUSH(problems,
		 (struct problem){ kind, title, buffer_take(text), site.name, site.detail });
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
	add(problems, "thread_pool_starvation", "Thread-pool starvation", &text, site);
}

static void find_hot_lock(problem_list *problems, const struct figures *f)
{
	double waiting = figures_share(f, f->locks.total);
	struct buffer text = { 0 };

	if (waiting < HOT_LOCK_THREADS)
		return;
	buffer_printf(&text, "on average %.1f threads were waiting for a lock", waiting);
	add(problems, "hot_lock", "Hot lock", &text, name_culprit(&text, f, &f->locks, "lock"));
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
	add(problems, "gc_pauses", "GC pauses", &text, (struct sum){ 0 });
}

/* A process that keeps many processors busy may allocate that many times more. */
static void find_storm(problem_list *problems, const struct figures *f)
{
	double rate = figures_per_second(f, f->alloc.total);
	double processors = figures_share(f, f->profile->series[SAMPLE_CPU].weight);
	struct buffer text = { 0 };

	if (rate < STORM_BYTES_PER_SECOND * MAX(processors, 1))
		return;
	buffer_printf(&text, "%s", cell_label(SIZE_RATE_CELL(NULL, NULL, rate)).text);
	add(problems, "allocation_storm", "Allocation storm", &text,
	    name_culprit(&text, f, &f->alloc, "alloc"));
}

static void find_exception_loop(problem_list *problems, const struct figures *f)
{
	double rate = figures_per_second(f, f->exceptions.total);
	struct buffer text = { 0 };

	if (rate < LOOP_EXCEPTIONS_PER_SECOND)
		return;
	buffer_printf(&text, "%s a second", cell_label(REAL_CELL(NULL, NULL, rate)).text);
	add(problems, "exception_loop", "Exception loop", &text,
	    name_culprit(&text, f, &f->exceptions, "exception"));
}

static void find_warm_up(problem_list *problems, const struct figures *f)
{
	struct buffer text = { 0 };

	if (figures_share(f, f->jit.total_ns) < COMPILING_SHARE)
		return;
	buffer_printf(&text, "%s compilations took %s, so the process may still be warming up",
		      units_count(f->jit.count).text, units_time(f->jit.total_ns).text);
	add(problems, "compiling", "Compiling", &text, (struct sum){ 0 });
}

problem_list problems_find(const struct figures *f)
{
	problem_list problems = { 0 };

	if (f->duration_ns < MIN_DURATION_NS)
		return problems;
	find_starvation(&problems, f);
	find_hot_lock(&problems, f);
	find_pauses(&problems, f);
	find_storm(&problems, f);
	find_exception_loop(&problems, f);
	find_warm_up(&problems, f);
	return problems;
}

void problems_deinit(problem_list *problems)
{
	VEC_EACH (problem, problems)
		free(problem->text);
	free(problems->items);
}

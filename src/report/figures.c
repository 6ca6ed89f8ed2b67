/*
 * Records have times and no stacks; samples have stacks. Where a trace gives both, totals come from
 * whichever saw more, and under a filter of frames from the samples.
 */
#include "report/figures.h"

#include "model/filter.h"
#include "model/metrics.h"

/* What was counted in less of the time range than this gives no rate for it. */
#define MIN_COUNTED_SHARE 0.5

struct pass {
	struct figures *figures;
	uint64_t count, total; /* of the records that are kept */
	uint64_t counted, counted_ns; /* by the runtime's counters */
	struct tally types;
	struct idmap tids;
};

static void pass_deinit(struct pass *pass)
{
	tally_deinit(&pass->types);
	idmap_deinit(&pass->tids);
}

static enum coverage coverage_of(const struct figures *f, enum record_kind kind)
{
	return f->profile->records->lists[kind].coverage;
}

static bool has_samples(const struct series *series)
{
	return series->weight || series->unfiltered_weight;
}

static bool keeps_thread(const struct figures *f, const struct record *record)
{
	return !filter_drops_records(f->profile) && filter_keeps_tid(f->profile, record->tid);
}

bool figures_keep(const struct figures *f, const struct record *record)
{
	return keeps_thread(f, record) && filter_keeps_time(f->profile, record->time_ns);
}

bool figures_keep_method(const struct figures *f, const struct record *record)
{
	struct profile *profile = f->profile;

	if (!filter_keeps_tid(profile, record->tid) || filter_has_routes(profile))
		return false;
	if (!filter_has_frames(profile))
		return true;
	uint32_t frame = profile_frame(profile, figures_text(f, record->name), "", FRAME_MANAGED);

	return filter_stack(profile, stacks_push(&profile->stacks, STACK_EMPTY, frame)) !=
	       STACK_DROPPED;
}

uint64_t figures_time_in_range(const struct figures *f, const struct record *record)
{
	uint64_t begin_ns = 0, end_ns = record->duration_ns;

	if (filter_has_range(f->profile))
		time_range_clip(&f->profile->filter->range, record->time_ns, end_ns, &begin_ns,
				&end_ns);
	return end_ns - begin_ns;
}

/* A counter is the whole process's. */
static bool take_counter(struct pass *pass, const struct record *record)
{
	const struct profile *profile = pass->figures->profile;

	if (!(record->flags & RECORD_COUNTER))
		return false;
	if (!filter_has_threads(profile) && !filter_drops_records(profile) &&
	    filter_keeps_time(profile, record->time_ns)) {
		pass->counted += record->amount;
		pass->counted_ns += record->duration_ns;
	}
	return true;
}

static void take_collection(void *context, const struct record *record)
{
	struct figures *f = context;
	struct gc_figures *gc = &f->gc;

	if (!filter_keeps_time(f->profile, record->time_ns))
		return;
	/* What came before the first one is partly outside the range. */
	gc->allocated += gc->collections ? record->amount : 0;
	gc->allocated_ns += gc->collections ? record->time_ns - gc->last_ns : 0;
	gc->last_ns = record->time_ns;
	gc->misses_allocations |= record->flags & RECORD_PARTIAL;
	gc->collections++;
	gc->concurrent += !!(record->flags & RECORD_CONCURRENT);
	gc->generations[record->generation].collections++;
	gc->heap_peak = MAX(gc->heap_peak, MAX(record->heap_before, record->heap_after));
	gc->heap_first = gc->heap_first ?: record->heap_after;
	gc->heap_last = record->heap_after ?: gc->heap_last;
	tally_add(&gc->reasons, record->name, record->cause, 1, 0);
}

static int by_duration(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->time_ns, b->time_ns);
}

static void trim_longest(struct figures *f)
{
	VEC_SORT(&f->gc.longest, by_duration);
	f->gc.longest.count = MIN(f->gc.longest.count, f->rows);
}

static void take_pause(void *context, const struct record *record)
{
	struct figures *f = context;
	struct gc_figures *gc = &f->gc;

	gc->paused_ns += figures_time_in_range(f, record);
	gc->induced_ns += record->cause == CAUSE_INDUCED ? figures_time_in_range(f, record) : 0;
	if (!filter_keeps_time(f->profile, record->time_ns))
		return;
	spread_add(&gc->pauses, record->duration_ns);
	spread_add(&gc->generations[record->generation].pauses, record->duration_ns);
	tally_add(&gc->reasons, record->name, record->cause, 0, record->duration_ns);
	VEC_PUSH(&gc->longest, *record);
	if (gc->longest.count / 2 > f->rows)
		trim_longest(f);
}

/* A collection stops every thread, so only the time range applies. */
static void add_up_gc(struct figures *f)
{
	f->gc.coverage = MAX(coverage_of(f, RECORD_GC), coverage_of(f, RECORD_PAUSE));
	records_replay(f->profile->records, RECORD_GC, take_collection, f);
	records_replay(f->profile->records, RECORD_PAUSE, take_pause, f);
	trim_longest(f);
	tally_sort(&f->gc.reasons);
}

static void blame_samples(struct figures *f, struct blame *blame, enum sample_kind kind,
			  enum record_kind record)
{
	const struct series *series = &f->profile->series[kind];

	blame->coverage = has_samples(series) ? COVERAGE_RECORDED : coverage_of(f, record);
	blame->count = series->count;
	blame->total = series->weight;
	blame->duration_ns = f->duration_ns;
	blame->estimate = has_samples(series) ? series->estimate : NULL;
	VEC_EACH (sample, &series->samples) {
		struct site site = sites_find(&f->sites, sample->stack);
		uint32_t type = figures_name(f, site.label), method = figures_name(f, site.method);

		if (type)
			tally_add(&blame->types, type, 0, sample->count, sample->weight);
		if (method)
			tally_add(&blame->sites, method, type, sample->count, sample->weight);
	}
}

static void blame_records(struct blame *blame, struct pass *pass)
{
	if (pass->types.sums.count && (pass->total > blame->total || !blame->types.sums.count)) {
		tally_deinit(&blame->types);
		blame->types = pass->types;
		pass->types = (struct tally){ 0 };
	}
	blame->count = MAX(blame->count, pass->count);
	blame->total = MAX(blame->total, pass->total);
}

static void blame_sort(struct blame *blame)
{
	tally_sort(&blame->types);
	tally_sort(&blame->sites);
}

static void take_allocated(void *context, const struct record *record)
{
	struct pass *pass = context;

	if (figures_time_in_range(pass->figures, record) < record->duration_ns)
		return;
	pass->counted += record->amount;
	pass->counted_ns += record->duration_ns;
}

/*
 * The threads' counters lack threads that ended, and the heap's growth lacks the time around the
 * collections, so the larger is the better. A concurrent collector's growth only shows whether the
 * counters lack much: some of it is hidden, and ZGC counts whole pages.
 */
static void estimate_allocations(struct figures *f)
{
	SCOPED(pass_deinit) struct pass pass = { f };
	struct blame *alloc = &f->alloc;
	uint64_t least = f->gc.allocated - (f->gc.misses_allocations ? f->gc.allocated / 4 : 0);

	records_replay(f->profile->records, RECORD_ALLOCATED, take_allocated, &pass);
	if (figures_share(f, pass.counted_ns) >= MIN_COUNTED_SHARE && pass.counted >= least) {
		alloc->total = pass.counted;
		alloc->duration_ns = pass.counted_ns;
		alloc->estimate = "from the threads' counters";
	} else if (f->gc.allocated && !f->gc.misses_allocations) {
		alloc->total = f->gc.allocated;
		alloc->duration_ns = figures_share(f, f->gc.allocated_ns) >= MIN_COUNTED_SHARE ?
					     f->gc.allocated_ns :
					     0;
		alloc->estimate = "from the heap's growth between collections";
	}
}

static void add_up_allocations(struct figures *f)
{
	const struct profile *profile = f->profile;
	uint64_t told = profile->info.records.amount[RECORD_ALLOCATION];
	struct blame *alloc = &f->alloc;

	blame_samples(f, alloc, SAMPLE_ALLOC, RECORD_ALLOCATION);
	blame_sort(alloc);
	double counted = metric_summarize(metrics_get(profile->metrics, METRIC_ALLOC)).mean;

	if (alloc->total && alloc->duration_ns && counted > 2 * blame_per_second(alloc) &&
	    !filter_has_threads(profile) && !filter_has_range(profile) &&
	    !filter_drops_records(profile))
		f->counted_alloc_rate = counted;
	if (has_samples(&profile->series[SAMPLE_ALLOC]) || filter_has_threads(profile) ||
	    filter_drops_records(profile))
		return;
	if (told && !filter_has_range(profile)) {
		alloc->total = told;
		alloc->estimate = "from events that have no stacks";
	} else {
		estimate_allocations(f);
	}
	if (alloc->total)
		alloc->coverage = COVERAGE_RECORDED;
}

struct blame figures_all_allocations(const struct figures *f)
{
	struct blame all = { f->alloc.coverage, f->alloc.count, f->alloc.total,
			     f->alloc.duration_ns, f->alloc.estimate };

	if (f->counted_alloc_rate > 0) {
		all.total = (uint64_t)(f->counted_alloc_rate * (double)all.duration_ns / NS_PER_S);
		all.estimate = "from the runtime's counter, since the samples miss most of it";
	}
	return all;
}

static void take_wait(void *context, const struct record *record)
{
	struct pass *pass = context;
	struct figures *f = pass->figures;
	bool has_begun_inside = figures_keep(f, record);
	uint64_t time_ns = keeps_thread(f, record) ? figures_time_in_range(f, record) : 0;

	pass->count += has_begun_inside;
	pass->total += time_ns;
	if (has_begun_inside)
		spread_add(&f->locks.durations, record->duration_ns);
	if (record->name && (has_begun_inside || time_ns))
		tally_add(&pass->types, record->name, 0, has_begun_inside, time_ns);
}

static void take_unrecorded(void *context, const struct record *record)
{
	struct figures *f = context;

	if (record->amount == RECORD_LOCK)
		f->locks.unrecorded = record->name;
}

static void add_up_locks(struct figures *f)
{
	SCOPED(pass_deinit) struct pass pass = { f };
	struct blame *locks = &f->locks;

	blame_samples(f, locks, SAMPLE_LOCK, RECORD_LOCK);
	records_replay(f->profile->records, RECORD_LOCK, take_wait, &pass);
	blame_records(locks, &pass);
	if (f->profile->records->lists[RECORD_LOCK].threshold_ns)
		locks->estimate = NULL; /* the threshold is a figure of its own */
	records_replay(f->profile->records, RECORD_UNRECORDED, take_unrecorded, f);
	stuck_add_up(f);
	blame_sort(locks);
}

static void take_exception(void *context, const struct record *record)
{
	struct pass *pass = context;
	struct figures *f = pass->figures;

	if (take_counter(pass, record))
		return;
	*IDMAP_ITEM(&f->message_index, &f->messages, record->name) = record->detail;
	if (!figures_keep(f, record))
		return;
	pass->total = ++pass->count;
	tally_add(&pass->types, record->name, 0, 1, 1);
}

static void add_up_exceptions(struct figures *f)
{
	SCOPED(pass_deinit) struct pass pass = { f };
	struct blame *exceptions = &f->exceptions;

	blame_samples(f, exceptions, SAMPLE_EXCEPTION, RECORD_EXCEPTION);
	records_replay(f->profile->records, RECORD_EXCEPTION, take_exception, &pass);
	blame_records(exceptions, &pass);
	blame_sort(exceptions);
	/* Events that are all there are exact, while a counter is read only now and then. */
	if (pass.counted > exceptions->total && (!exceptions->total || exceptions->estimate)) {
		exceptions->total = pass.counted;
		exceptions->estimate = "from the runtime's counter";
	}
}

static void take_rethrow(void *context, const struct record *record)
{
	struct figures *f = context;

	if (!figures_keep(f, record))
		return;
	f->rethrows.total++;
	if (record->detail)
		tally_add(&f->rethrows.sites, record->detail, record->name, 1, 1);
}

static void add_up_rethrows(struct figures *f)
{
	/* They have no stacks for a filter of frames to judge. */
	f->rethrows.coverage = filter_drops_records(f->profile) ? COVERAGE_NONE :
								  coverage_of(f, RECORD_RETHROW);
	f->rethrows.duration_ns = f->duration_ns;
	records_replay(f->profile->records, RECORD_RETHROW, take_rethrow, f);
	blame_sort(&f->rethrows);
}

static void take_compilation(void *context, const struct record *record)
{
	struct pass *pass = context;
	struct figures *f = pass->figures;
	struct jit_figures *jit = &f->jit;

	if (take_counter(pass, record) || !filter_keeps_time(f->profile, record->time_ns) ||
	    !figures_keep_method(f, record))
		return;
	jit->count++;
	jit->total_ns += record->duration_ns;
	jit->bytes += record->amount;
	if (!(record->flags & RECORD_UNTIMED))
		spread_add(&jit->durations, record->duration_ns);
	tally_add(&jit->tiers, record->detail, 0, 1, record->duration_ns)->bytes += record->amount;
	if (record->name)
		tally_add(&jit->methods, record->name, 0, 1, record->duration_ns)->bytes +=
			record->amount;
}

static void add_up_jit(struct figures *f)
{
	SCOPED(pass_deinit) struct pass pass = { f };
	struct jit_figures *jit = &f->jit;

	jit->coverage = coverage_of(f, RECORD_JIT);
	records_replay(f->profile->records, RECORD_JIT, take_compilation, &pass);
	tally_sort(&jit->tiers);
	tally_sort(&jit->methods);
	jit->is_counted = pass.counted > jit->count;
	if (jit->is_counted) {
		jit->count = pass.counted;
		jit->total_ns = MAX(jit->total_ns, pass.counted_ns);
	}
}

static void take_adjustment(void *context, const struct record *record)
{
	struct figures *f = context;
	struct pool_figures *pool = &f->pool;

	if (!filter_keeps_time(f->profile, record->time_ns))
		return;
	pool->starvations += !!(record->flags & RECORD_STARVED);
	pool->first_workers = pool->first_workers ?: record->amount;
	pool->most_workers = MAX(pool->most_workers, record->amount);
}

static void take_blocked(void *context, const struct record *record)
{
	struct pass *pass = context;
	struct figures *f = pass->figures;
	uint64_t time_ns = figures_time_in_range(f, record);

	if (!time_ns || !figures_keep_method(f, record))
		return;
	idmap_intern(&pass->tids, record->tid);
	f->pool.blocked_ns += time_ns;
	tally_add(&f->pool.sites, record->name, 0, 1, time_ns);
}

static void add_up_blocked_requests(struct figures *f)
{
	VEC_EACH (call, &f->profile->requests->calls) {
		struct site site = sites_find(&f->sites, call->stack);

		if (call->kind != CALL_BLOCKED || !site_is_in(site, PURPOSE_AWAIT))
			continue;
		f->pool.blocked_ns += outcome_sum_ns(&call->outcomes);
		tally_add(&f->pool.sites, figures_name(f, site.method), 0,
			  call->outcomes.durations.count + call->outcomes.unfinished,
			  outcome_sum_ns(&call->outcomes));
	}
}

static void add_up_pool(struct figures *f)
{
	const struct series *wall = &f->profile->series[SAMPLE_WALL];
	SCOPED(pass_deinit) struct pass pass = { f };
	struct pool_figures *pool = &f->pool;
	bool sees_waits = has_samples(wall) && !f->profile->info.has_only_cpu;

	records_replay(f->profile->records, RECORD_POOL, take_adjustment, f);
	if (!sees_waits) {
		records_replay(f->profile->records, RECORD_BLOCKED, take_blocked, &pass);
		pool->workers_ns = pass.tids.keys.count * f->duration_ns;
		if (f->profile->requests)
			add_up_blocked_requests(f);
	}
	VEC_EACH (sample, &wall->samples) {
		struct site site = sites_find(&f->sites, sample->stack);

		if (!sees_waits || !site.is_in_pool)
			continue;
		pool->workers_ns += sample->weight;
		if (!site_is_in(site, PURPOSE_AWAIT))
			continue;
		pool->blocked_ns += sample->weight;
		tally_add(&pool->sites, figures_name(f, site.method), 0, 0, sample->weight);
	}
	tally_sort(&pool->sites);
	pool->tells_size = coverage_of(f, RECORD_POOL) == COVERAGE_RECORDED;
	pool->tells_blocking = sees_waits || coverage_of(f, RECORD_BLOCKED) == COVERAGE_RECORDED;
	pool->coverage = sees_waits ?
				 COVERAGE_RECORDED :
				 MAX(coverage_of(f, RECORD_POOL), coverage_of(f, RECORD_BLOCKED));
}

void figures_init(struct figures *f, struct profile *profile, purpose_finder purpose_of,
		  size_t rows)
{
	*f = (struct figures){
		profile, { profile, purpose_of }, rows, filter_duration_ns(profile)
	};
	add_up_gc(f);
	add_up_allocations(f);
	add_up_locks(f);
	add_up_exceptions(f);
	add_up_rethrows(f);
	add_up_jit(f);
	add_up_pool(f);
	request_figures_init(&f->served, &f->sites);
}

static void blame_deinit(struct blame *blame)
{
	tally_deinit(&blame->types);
	tally_deinit(&blame->sites);
	spread_deinit(&blame->durations);
}

void figures_deinit(struct figures *f)
{
	sites_deinit(&f->sites);
	request_figures_deinit(&f->served);
	spread_deinit(&f->gc.pauses);
	for (enum generation generation = 0; generation < GENERATIONS; generation++)
		spread_deinit(&f->gc.generations[generation].pauses);
	tally_deinit(&f->gc.reasons);
	free(f->gc.longest.items);
	blame_deinit(&f->alloc);
	blame_deinit(&f->locks);
	blame_deinit(&f->exceptions);
	blame_deinit(&f->rethrows);
	idmap_deinit(&f->message_index);
	id_list_deinit(&f->messages);
	spread_deinit(&f->jit.durations);
	tally_deinit(&f->jit.tiers);
	tally_deinit(&f->jit.methods);
	tally_deinit(&f->pool.sites);
	free(f->stuck.threads.items);
}

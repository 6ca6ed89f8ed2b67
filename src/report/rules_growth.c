/* rules_growth.c: threads, descriptors or memory that keep growing, or are about to run out. */
#include "model/filter.h"
#include "report/rules.h"
#include "report/trend.h"

#define NEAR_LIMIT 0.9
#define HEAP_NEAR_LIMIT 0.85 /* a collector keeps some of the limit to copy into */
#define MIN_ROOM (4 * MIB)
#define MIN_LEAKED_THREADS 8
#define MIN_LEAKED_DESCRIPTORS 16
#define MIN_GROWTH 8e6
#define BYTES_PER_COMPILATION 8e3
#define MIN_GROWTH_PER_SECOND 5e5

/* A healthy program's young collections promote up to about this share of what it allocates. */
#define PROMOTED_SHARE 0.03

/* Collections in less of the recording than this may all belong to one burst. */
#define MIN_SPAN 0.5

/* What the samples of allocations may be off by. */
#define SAMPLING_MARGIN 1.25

/* A limit that is further away than this is not worth a forecast from a short look. */
#define MAX_FORECAST_SECONDS (24 * 3600)

static struct label size_label(double bytes)
{
	return units_size((uint64_t)MAX(bytes, 0));
}

static struct label count_label(double count)
{
	return units_count((uint64_t)MAX(count, 0));
}

static struct trend trend_of(const struct figures *f, enum metric metric)
{
	return trend_of_metric(f->profile->metrics, metric);
}

/* @room may be NAN. */
static void say_forecast(struct finding *finding, const struct figures *f, double room,
			 double per_second, const char *limit)
{
	double seconds = room / per_second;

	if (!(seconds > 0 && seconds < MAX_FORECAST_SECONDS) || f->profile->info.ended)
		return;
	SAY(finding, "; at this rate it reaches %s in about ", limit);
	if (seconds < 120)
		SAY(finding, "%.0f s", ceil(seconds));
	else if (seconds < 7200)
		SAY(finding, "%.0f minutes", seconds / 60);
	else
		SAY(finding, "%.0f hours", seconds / 3600);
}

/* Say so if @metric grows by @least, or if @counted, of which it is a part, is near @limit. */
static bool say_leak(struct finding *finding, const struct figures *f, enum metric metric,
		     double least, enum metric counted, enum metric limit)
{
	struct trend trend = trend_of(f, metric);
	double now = rules_metric(f, metric).last, all = rules_metric(f, counted).last;
	double most = rules_metric(f, limit).last;

	if (trend.is_steady && trend.growth >= least) {
		SAY(finding, "their number grew steadily from %s to %s in %s",
		    count_label(trend.first).text, count_label(trend.last).text,
		    units_time(trend.duration_ns).text);
		say_forecast(finding, f, most - all, trend.per_second, "its limit");
		return true;
	}
	if (!(all >= NEAR_LIMIT * most && now > all / 2))
		return false;
	SAY(finding, "it has %s, under a limit of %s", count_label(now).text,
	    count_label(most).text);
	return true;
}

bool sees_threads(const struct figures *f)
{
	return trend_of(f, METRIC_THREADS).is_known;
}

bool find_thread_leak(struct finding *finding, const struct evidence *e)
{
	struct figures *f = e->figures;
	SCOPED(tally_deinit) struct tally places = { 0 };

	if (!say_leak(finding, f, METRIC_THREADS, MIN_LEAKED_THREADS, METRIC_THREADS,
		      METRIC_THREAD_LIMIT))
		return false;
	VEC_EACH (thread, &e->waiting.threads)
		if (sites_find(&f->sites, thread->stack).has_application)
			tally_add(&places, rules_frame_of(f, thread->stack), 0, 0, 1);
	tally_sort(&places);
	struct sum crowd = tally_first(&places);

	if (crowd.total >= MIN_LEAKED_THREADS &&
	    (double)crowd.total >= trend_of(f, METRIC_THREADS).growth / 2) {
		SAY(finding, "; %s are in ", units_count(crowd.total).text);
		finding_name_frame(finding, f, crowd.name);
	}
	return true;
}

bool sees_sockets(const struct figures *f)
{
	return trend_of(f, METRIC_SOCKETS).is_known;
}

bool find_socket_leak(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	double growth = MAX(trend_of(f, METRIC_SOCKETS).growth, MIN_LEAKED_DESCRIPTORS);

	if (!say_leak(finding, f, METRIC_SOCKETS, MIN_LEAKED_DESCRIPTORS, METRIC_DESCRIPTORS,
		      METRIC_DESCRIPTOR_LIMIT))
		return false;
	VEC_EACH (target, &f->served.targets) {
		uint64_t count = target->sum.outcomes.durations.count;

		if (target->sum.kind != CALL_CONNECT || target->method == SITE_NONE ||
		    (double)count < growth / 2)
			continue;
		SAY(finding, "; %s connections to %s were opened in ", units_count(count).text,
		    figures_text(f, target->sum.target));
		finding_name_frame(finding, f, target->method);
		break;
	}
	return true;
}

bool sees_descriptors(const struct figures *f)
{
	return trend_of(f, METRIC_DESCRIPTORS).is_known;
}

/* Sockets have a rule of their own. */
bool find_descriptor_leak(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	struct trend all = trend_of(f, METRIC_DESCRIPTORS), sockets = trend_of(f, METRIC_SOCKETS);

	if (all.is_steady && all.growth >= MIN_LEAKED_DESCRIPTORS ?
		    all.growth - MAX(sockets.growth, 0) < MIN_LEAKED_DESCRIPTORS :
		    sockets.last > all.last / 2)
		return false;
	return say_leak(finding, f, METRIC_DESCRIPTORS, MIN_LEAKED_DESCRIPTORS, METRIC_DESCRIPTORS,
			METRIC_DESCRIPTOR_LIMIT);
}

struct survivors {
	const struct figures *figures;
	trend_points all,
		full; /* the heap after each collection, and after each of the whole heap */
	trend_points peaks; /* before each */
};

static void survivors_deinit(struct survivors *s)
{
	trend_points_deinit(&s->all);
	trend_points_deinit(&s->full);
	trend_points_deinit(&s->peaks);
}

/* Keeping the lower, or for @peaks the higher, of neighbours bounds the memory. */
static void add_point(trend_points *points, struct trend_point point, bool is_peak)
{
	if (points->count == METRIC_MAX_POINTS) {
		for (size_t i = 0; i < METRIC_MAX_POINTS / 2; i++) {
			const struct trend_point *pair = &points->items[2 * i];

			points->items[i] = pair[(pair[1].value > pair[0].value) == is_peak];
		}
		points->count /= 2;
	}
	VEC_PUSH(points, point);
}

static void take_collection(void *context, const struct record *record)
{
	struct survivors *s = context;
	struct trend_point after = { record->time_ns, (double)record->heap_after };

	if (!record->heap_after || !filter_keeps_time(s->figures->profile, record->time_ns))
		return;
	add_point(&s->all, after, false);
	add_point(&s->peaks, (struct trend_point){ record->time_ns, (double)record->heap_before },
		  true);
	if (record->generation == GENERATION_OLD)
		add_point(&s->full, after, false);
}

static void survivors_init(struct survivors *s, const struct figures *f)
{
	*s = (struct survivors){ f };
	records_replay(f->profile->records, RECORD_GC, take_collection, s);
	if (s->all.count)
		return;
	VEC_EACH (point, &metrics_get(f->profile->metrics, METRIC_HEAP_AFTER_GC)->points)
		if (!s->all.count || point->last != s->all.items[s->all.count - 1].value)
			VEC_PUSH(&s->all, (struct trend_point){ point->end_ns, point->last });
}

static bool is_large(const struct trend *trend)
{
	return trend->growth >= MIN_GROWTH && trend->per_second >= MIN_GROWTH_PER_SECOND;
}

static double allocated_per_second(const struct figures *f)
{
	return fmax(blame_per_second(&f->alloc), rules_metric(f, METRIC_ALLOC).mean);
}

/*
 * With few collections: no more was alive at the start than the heap then held, so what the last
 * collection left beyond that is new. The RSS tells whether it came steadily.
 */
static struct trend since_start(const struct survivors *s)
{
	const struct metric_series *heap = metrics_get(s->figures->profile->metrics, METRIC_HEAP);
	struct trend_point ends[2];

	if (!s->all.count || !heap->points.count)
		return trend_find(&s->all);
	ends[0] = (struct trend_point){ heap->points.items->end_ns, heap->points.items->last };
	ends[1] = s->all.items[s->all.count - 1];
	if (s->all.items->value < ends[0].value)
		ends[0] = *s->all.items;
	return trend_find(&(trend_points){ .items = ends, .count = 2 });
}

static struct trend find_heap_trend(const struct figures *f, bool *is_by_full_out)
{
	SCOPED(survivors_deinit) struct survivors s;

	survivors_init(&s, f);
	struct trend full = trend_find(&s.full), all = trend_find(&s.all);
	struct trend rss = trend_of(f, METRIC_RSS); /* ZGC's heap is shared memory */

	*is_by_full_out = full.is_known && full.duration_ns >= all.duration_ns / 3 * 2 &&
			  (full.is_steady || full.growth < MIN_GROWTH);
	if (*is_by_full_out) {
		full.is_steady &= full.growth >= MIN_GROWTH &&
				  (rss.is_steady || figures_share(f, full.duration_ns) >= MIN_SPAN);
		return full;
	}
	all.is_steady &= rss.is_steady || figures_share(f, all.duration_ns) >= MIN_SPAN;
	if (!all.is_known) {
		all = since_start(&s);
		/* A heap that was not collected may be all garbage, but one that stays put is no
		 * leak. */
		struct trend used = trend_of(f, METRIC_HEAP);

		all.is_steady = (rss.is_steady && is_large(&rss)) ||
				(used.is_steady && is_large(&used));
		all.is_known = (rss.is_known && !all.is_steady) || is_large(&all) ||
			       (rss.is_known && sees_allocations(f) &&
				allocated_per_second(f) < MIN_GROWTH_PER_SECOND) ||
			       (used.is_known && !(used.is_steady && is_large(&used)));
	}
	all.is_steady &= is_large(&all) &&
			 all.per_second >= PROMOTED_SHARE * allocated_per_second(f);
	return all;
}

bool sees_heap_growth(const struct figures *f)
{
	bool is_by_full;

	return find_heap_trend(f, &is_by_full).is_known;
}

static double memory_room(const struct figures *f)
{
	return rules_metric(f, METRIC_MEMORY_LIMIT).last - rules_metric(f, METRIC_MEMORY).last;
}

static void say_growth(struct finding *finding, const struct trend *trend)
{
	SAY(finding, "from %s to %s in %s, or %s a second", size_label(trend->first).text,
	    size_label(trend->last).text, units_time(trend->duration_ns).text,
	    size_label(trend->per_second).text);
}

bool find_heap_growth(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	bool is_by_full;
	struct trend trend = find_heap_trend(f, &is_by_full);
	double heap_room = rules_metric(f, METRIC_HEAP_LIMIT).last - trend.last;
	double garbage =
		(double)f->alloc.total - trend.per_second * (double)f->alloc.duration_ns / NS_PER_S;

	if (!trend.is_steady)
		return false;
	SAY(finding, "what survives %scollections grew ", is_by_full ? "full " : "");
	say_growth(finding, &trend);
	if (memory_room(f) < heap_room || isnan(heap_room))
		say_forecast(finding, f, memory_room(f), trend.per_second, "the memory limit");
	else
		say_forecast(finding, f, heap_room, trend.per_second, "the heap's limit");
	/* A method that allocates more than all the garbage must allocate some of what stays. */
	if (f->alloc.sites.sums.count && SAMPLING_MARGIN * (double)f->alloc.total > trend.growth &&
	    (double)tally_first(&f->alloc.sites).total > SAMPLING_MARGIN * garbage) {
		SAY(finding, "; it allocated %s", units_size(f->alloc.total).text);
		finding_blame(finding, f, &f->alloc, SAMPLE_ALLOC);
	}
	return true;
}

char *note_uncollected_heap(const struct figures *f)
{
	bool has_heap = trend_of(f, METRIC_HEAP).is_known;
	struct trend used = trend_of(f, has_heap ? METRIC_HEAP : METRIC_RSS);

	if (!used.is_steady || !is_large(&used) || sees_heap_growth(f))
		return NULL;
	return mem_printf("the %s grew from %s to %s, but too few collections ran to tell a leak "
			  "from garbage; a longer -d can",
			  has_heap ? "heap" : "RSS", size_label(used.first).text,
			  size_label(used.last).text);
}

/* The most that @metric had risen above its first value by @time_ns. */
static double risen_by(const struct figures *f, enum metric metric, const trend_points *peaks,
		       uint64_t time_ns)
{
	const struct metric_series *series = metrics_get(f->profile->metrics, metric);
	double first = series->points.count ? series->points.items->last : 0, most = first;

	VEC_EACH (point, &series->points)
		most = point->end_ns <= time_ns ? MAX(most, point->max) : most;
	VEC_EACH (point, peaks)
		most = point->time_ns <= time_ns ? MAX(most, point->value) : most;
	return most - first;
}

/* The most memory that the JIT's work up to @time_ns is likely to hold. */
static double compiled_by(const struct figures *f, uint64_t time_ns)
{
	double methods = 0;

	VEC_EACH (point, &metrics_get(f->profile->metrics, METRIC_JIT_METHODS)->points)
		methods += point->end_ns <= time_ns ? point->mean * point->weight : 0;
	return methods * BYTES_PER_COMPILATION;
}

/*
 * The RSS less all that warming up and the heap may have added to it: the latter by committing
 * memory, or by first touching what it had committed before.
 */
static struct trend find_native_trend(const struct figures *f)
{
	SCOPED(survivors_deinit) struct survivors s;
	SCOPED(trend_points_deinit) trend_points points = { 0 };
	bool has_heap = trend_of(f, METRIC_HEAP).is_known;

	survivors_init(&s, f);
	if (!has_heap && !(f->alloc.coverage == COVERAGE_RECORDED && f->alloc.duration_ns))
		return (struct trend){ 0 };
	VEC_EACH (rss, &metrics_get(f->profile->metrics, METRIC_RSS_ANON)->points) {
		uint64_t time_ns = rss->end_ns;
		double heap = has_heap ? fmax(risen_by(f, METRIC_HEAP, &s.peaks, time_ns),
					      risen_by(f, METRIC_HEAP_COMMITTED,
						       &(trend_points){ 0 }, time_ns)) :
					 allocated_per_second(f) * (double)time_ns / NS_PER_S;

		VEC_PUSH(&points, (struct trend_point){ time_ns, rss->last - heap -
									 compiled_by(f, time_ns) });
	}
	return trend_find(&points);
}

bool sees_native_growth(const struct figures *f)
{
	return find_native_trend(f).is_known;
}

bool find_native_growth(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	struct trend native = find_native_trend(f), rss = trend_of(f, METRIC_RSS_ANON);

	/* A collector's own tables and copies grow with its heap. */
	if (!native.is_steady || !is_large(&native) || native.growth < rss.growth / 2)
		return false;
	SAY(finding, "the anonymous RSS grew ");
	say_growth(finding, &rss);
	if (rss.growth - native.growth < 1)
		SAY(finding, ", while the heap did not");
	else
		SAY(finding, ", and the heap and the JIT account for at most %s of that",
		    size_label(rss.growth - native.growth).text);
	say_forecast(finding, f, memory_room(f), rss.per_second, "the memory limit");
	return true;
}

bool sees_memory(const struct figures *f)
{
	return rules_metric(f, METRIC_RSS).last > 0 ||
	       (f->profile->info.limits.memory_limit && !filter_has_range(f->profile));
}

bool find_memory_limit(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	struct resource_limits limits = f->profile->info.limits;
	double used = rules_metric(f, METRIC_MEMORY).max,
	       rss = rules_metric(f, METRIC_RSS_ANON).max;
	double heap = rules_metric(f, METRIC_HEAP).max;

	if (filter_has_range(f->profile))
		limits.memory_used = used > 0 ? (uint64_t)used : 0;
	if ((!limits_memory_is_short(&limits) && limits_memory_room(&limits) >= MIN_ROOM) ||
	    rules_saw_oom_kill(f))
		return false;
	SAY(finding, "its cgroup uses %s of %s (%.0f%%), and the kernel kills at the limit",
	    units_size(limits.memory_used).text, units_size(limits.memory_limit).text,
	    units_percent(limits.memory_used, limits.memory_limit));
	if (rss > 0)
		SAY(finding, "; its anonymous RSS is %s", size_label(rss).text);
	if (heap > 0)
		SAY(finding, ", and its heap %s", size_label(heap).text);
	if (heap < (double)limits.memory_used / 2)
		finding->problem.verb = "stats";
	return true;
}

bool sees_heap_limit(const struct figures *f)
{
	return sees_exceptions(f) || (rules_metric(f, METRIC_HEAP).last >= 0 &&
				      rules_metric(f, METRIC_HEAP_LIMIT).last > 0);
}

static bool says_out_of_memory(struct finding *finding, const struct figures *f)
{
	VEC_EACH (type, &f->exceptions.types.sums) {
		const char *name = figures_text(f, type->name);

		if (!strstr(name, ".OutOfMemory"))
			continue;
		finding->problem.type = type->name;
		SAY(finding, "%s was thrown %s time%s", name, units_count(type->total).text,
		    type->total == 1 ? "" : "s");
		return true;
	}
	return false;
}

/* Young collections leave the old generation's garbage, so only full ones prove it. */
bool find_heap_limit(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	SCOPED(survivors_deinit) struct survivors s;
	double limit = rules_metric(f, METRIC_HEAP_LIMIT).last;

	survivors_init(&s, f);
	const trend_points *after =
		rules_metric(f, METRIC_GC_OLD).max > 0 && !s.peaks.count ? &s.all : &s.full;
	double least = after->count ? after->items[after->count - 1].value : 0;

	VEC_EACH (point, &s.all)
		if (after->count && point->time_ns > after->items[after->count - 1].time_ns)
			least = MIN(least, point->value);
	if (!(least >= HEAP_NEAR_LIMIT * limit && limit > 0))
		return says_out_of_memory(finding, f);
	SAY(finding, "a full collection left %s in use under the heap's limit of %s (%.0f%%)",
	    size_label(least).text, size_label(limit).text, 100 * least / limit);
	return true;
}

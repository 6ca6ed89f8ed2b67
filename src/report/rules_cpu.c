/* rules_cpu.c: the process is short of processors, and what uses them up. */
#include "model/charges.h"
#include "model/filter.h"
#include "report/rules.h"
#include "report/sheet.h"

#define THROTTLED_PERCENT 25
#define MIN_THROTTLED_PERIODS 3
#define STORM_BYTES_PER_SECOND 200e6
#define CHEAP_STORM_BYTES_PER_SECOND 1e9 /* where the collector keeps up with ease */
#define CHEAP_PAUSED_SHARE 0.02
#define LOOP_EXCEPTIONS_PER_SECOND 100
#define PAUSED_SHARE 0.1
#define LONG_PAUSE_NS (200 * NS_PER_MS)
#define COMPILING_SHARE 0.5
#define SATURATED_SHARE 0.9
#define RESTING_SHARE 0.02
#define BUSY_MACHINE_PERCENT 25

double rules_stretch(const struct figures *f)
{
	double stretch =
		1 + rules_metric(f, METRIC_CPU_WAIT).mean / rules_metric(f, METRIC_CPU).mean;

	return isfinite(stretch) ? stretch : 1;
}

/* In percent of one; NAN if unknown. */
static double allowed_cpu(const struct figures *f)
{
	return fmin(rules_metric(f, METRIC_CPU_LIMIT).last,
		    100 * rules_metric(f, METRIC_PROCESSORS).last);
}

static bool uses_all_allowed(const struct figures *f)
{
	return rules_metric(f, METRIC_CPU).mean >= SATURATED_SHARE * allowed_cpu(f);
}

static uint64_t weigh_owner(const struct figures *f, enum owner owner)
{
	SCOPED(charges_deinit) struct charges charges = { 0 };

	charges_add_series(&charges, f->profile, &f->profile->series[SAMPLE_CPU]);
	return charges.running[owner];
}

static void name_hottest(struct finding *finding, const struct figures *f)
{
	SCOPED(charges_deinit) struct charges charges = { 0 };

	charges_add_series(&charges, f->profile, &f->profile->series[SAMPLE_CPU]);
	SCOPED(charged_method_list_deinit)
	charged_method_list methods = charges_by_method(&charges, f->profile);

	if (!methods.count)
		return;
	SAY(finding, "; %.0f%% of its CPU time is in ",
	    units_percent(methods.items->weight, charges.weight));
	finding_name_frame(finding, f, methods.items->frame);
}

static bool is_mostly_overhead(const struct evidence *e)
{
	struct figures *f = e->figures;
	const struct series *cpu = &f->profile->series[SAMPLE_CPU];
	uint64_t weight = weigh_owner(f, OWNER_GC);

	VEC_EACH (sample, &cpu->samples)
		if (site_is_in(sites_find(&f->sites, sample->stack), PURPOSE_THROW))
			weight += sample->weight;
	return weight > cpu->weight / 2;
}

bool sees_throttling(const struct figures *f)
{
	return sees_cpu(f) ||
	       (f->profile->info.limits.cpu_quota_milli && !filter_has_range(f->profile));
}

/* Starting to record takes a process some CPU time, so a burst must not count. */
static bool is_throttled(const struct figures *f, double *percent_out)
{
	const struct metric_series *series = metrics_get(f->profile->metrics, METRIC_THROTTLED);
	const struct resource_limits *limits = &f->profile->info.limits;
	size_t throttled = 0;

	if (!series->points.count) {
		*percent_out = units_percent(limits->throttled_periods, limits->periods);
		return !filter_has_range(f->profile) && *percent_out >= THROTTLED_PERCENT &&
		       limits->throttled_periods >= MIN_THROTTLED_PERIODS;
	}
	*percent_out = metric_summarize(series).mean;
	VEC_EACH (point, &series->points)
		throttled += point->mean > 0;
	return *percent_out >= THROTTLED_PERCENT && 2 * throttled > series->points.count &&
	       limits->throttled_periods >= MIN_THROTTLED_PERIODS;
}

bool find_throttling(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	const struct resource_limits *limits = &f->profile->info.limits;
	double percent;

	if (!is_throttled(f, &percent))
		return false;
	SAY(finding, "its cgroup used up its quota of %g CPU in %.0f%% of the periods",
	    (double)limits->cpu_quota_milli / 1000, percent);
	if (!filter_has_range(f->profile))
		SAY(finding, ", and was held back for %s, summed over processors",
		    units_time(limits->throttled_ns).text);
	if (rules_metric(f, METRIC_CPU).mean < rules_metric(f, METRIC_CPU_LIMIT).last / 4) {
		SAY(finding, "; this process used only %.0f%% of a processor",
		    rules_metric(f, METRIC_CPU).mean);
		return true;
	}
	name_hottest(finding, f);
	finding->is_symptom = is_mostly_overhead(e);
	return true;
}

bool sees_exceptions(const struct figures *f)
{
	return f->exceptions.coverage == COVERAGE_RECORDED;
}

bool find_exception_loop(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	/* One failed task that is awaited again and again gives rethrows alone. */
	bool is_rethrown = blame_per_second(&f->exceptions) < LOOP_EXCEPTIONS_PER_SECOND;
	const struct blame *thrown = is_rethrown ? &f->rethrows : &f->exceptions;
	double rate = blame_per_second(thrown);

	if (rate < LOOP_EXCEPTIONS_PER_SECOND)
		return false;
	SAY(finding, "%s%s a second", cell_label(REAL_CELL(NULL, NULL, rate)).text,
	    is_rethrown ? " rethrows" : "");
	finding_blame(finding, f, thrown, SAMPLE_EXCEPTION);
	return true;
}

bool sees_allocations(const struct figures *f)
{
	return (f->alloc.coverage == COVERAGE_RECORDED && f->alloc.duration_ns) ||
	       rules_metric(f, METRIC_ALLOC).mean >= 0;
}

/* NAN if unknown. */
static double paused_share(const struct figures *f)
{
	return f->gc.coverage == COVERAGE_RECORDED ? figures_share(f, f->gc.paused_ns) :
						     rules_metric(f, METRIC_GC_PAUSE).mean / 100;
}

/* A process that keeps many processors busy may allocate that many times more. */
bool find_storm(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	struct blame alloc = figures_all_allocations(f);
	double rate = alloc.total || f->profile->filter ? blame_per_second(&alloc) :
							  rules_metric(f, METRIC_ALLOC).mean;
	double processors = figures_share(f, f->profile->series[SAMPLE_CPU].weight);
	bool is_cheap = paused_share(f) / e->stretch < CHEAP_PAUSED_SHARE;

	if (!(rate >= (is_cheap ? CHEAP_STORM_BYTES_PER_SECOND : STORM_BYTES_PER_SECOND) *
			      MAX(processors, 1)))
		return false;
	SAY(finding, "%s", cell_label(SIZE_RATE_CELL(NULL, NULL, rate)).text);
	finding_blame(finding, f, &f->alloc, SAMPLE_ALLOC);
	return true;
}

bool sees_pauses(const struct figures *f)
{
	return f->gc.coverage == COVERAGE_RECORDED || rules_metric(f, METRIC_GC_PAUSE).mean >= 0;
}

static bool says_pauses(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	const struct gc_figures *gc = &f->gc;
	double share = paused_share(f);
	/*
	 * Of the time in which it had a processor; a collector that takes half of that is to blame.
	 */
	bool is_most = share >= PAUSED_SHARE &&
		       weigh_owner(f, OWNER_GC) > f->profile->series[SAMPLE_CPU].weight / 2;

	if (!(share / e->stretch >= PAUSED_SHARE) && !is_most &&
	    (double)gc->pauses.longest / e->stretch < LONG_PAUSE_NS)
		return false;
	SAY(finding, "the collector stopped the process for %.1f%% of the time", 100 * share);
	if (gc->pauses.longest)
		SAY(finding, ", up to %s at once", units_time(gc->pauses.longest).text);
	return true;
}

bool find_pauses(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;

	if (!says_pauses(finding, e))
		return false;
	if (f->gc.coverage != COVERAGE_RECORDED) {
		finding->problem.verb = "profile";
		finding->problem.arguments = "-e alloc";
	}
	if (f->gc.induced_ns <= f->gc.paused_ns / 2)
		return true;
	finding->problem.event = "wall";
	if (!e->waiting.collecting.sums.count) {
		SAY(finding, ", mostly because code or a tool asked for collections");
		return true;
	}
	SAY(finding, ", mostly because collections were asked for in ");
	finding_name_frame(finding, f, tally_first(&e->waiting.collecting).name);
	return true;
}

/* Compilations that are only counted, or only recorded if slow, do not tell the time in all. */
static bool has_compilations(const struct figures *f)
{
	const struct jit_figures *jit = &f->jit;

	return jit->coverage == COVERAGE_RECORDED && (jit->total_ns || !jit->count) &&
	       (jit->is_counted || !f->profile->records->lists[RECORD_JIT].threshold_ns);
}

bool sees_compiling(const struct figures *f)
{
	return has_compilations(f) || (sees_cpu(f) && !f->profile->series[SAMPLE_CPU].estimate);
}

bool find_warm_up(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	uint64_t cpu_ns = f->profile->series[SAMPLE_CPU].weight;
	uint64_t compiling_ns = uses_all_allowed(f) ? weigh_owner(f, OWNER_JIT) : 0;

	if (figures_share(f, f->jit.total_ns) / e->stretch >= COMPILING_SHARE) {
		SAY(finding, "%s compilations took %s", units_count(f->jit.count).text,
		    units_time(f->jit.total_ns).text);
	} else if ((double)compiling_ns > COMPILING_SHARE * (double)cpu_ns) {
		SAY(finding, "it used all the CPU that it may, %.0f%% of it in the JIT",
		    units_percent(compiling_ns, cpu_ns));
		finding->problem.verb = "profile";
		finding->problem.arguments = NULL;
	} else {
		return false;
	}
	SAY(finding, ", so the process may still be warming up");
	return true;
}

bool sees_cpu(const struct figures *f)
{
	return rules_metric(f, METRIC_CPU).mean >= 0;
}

/* Threads that ran all the time, or would have if they had been given a processor. */
static size_t count_restless(const struct evidence *e)
{
	const struct figures *f = e->figures;
	double wanted = rules_metric(f, METRIC_CPU).mean + rules_metric(f, METRIC_CPU_WAIT).mean;
	size_t count = 0;

	VEC_EACH (thread, &e->waiting.threads) {
		double ran = figures_share(f, thread->cpu_ns);
		bool was_ready = figures_share(f, thread->wall_ns) >= SATURATED_SHARE &&
				 figures_share(f, thread->resting_ns) < RESTING_SHARE;

		/* A compiler that works in the background holds up nothing. */
		if (charge_of(f->profile, thread->stack).running == OWNER_JIT)
			continue;
		count += ran >= SATURATED_SHARE ||
			 (was_ready && wanted >= 100 * SATURATED_SHARE && ran * e->stretch >= 0.5);
	}
	return count;
}

bool find_saturation(struct finding *finding, const struct evidence *e)
{
	const struct figures *f = e->figures;
	size_t restless = sees_cpu(f) ? count_restless(e) : 0;
	double percent;

	if ((!restless && !uses_all_allowed(f)) || is_throttled(f, &percent))
		return false;
	if (restless)
		SAY(finding, "%s thread%s never rested, and ", units_count(restless).text,
		    restless == 1 ? "" : "s");
	SAY(finding, "the process used %.2f", rules_metric(f, METRIC_CPU).mean / 100);
	if (allowed_cpu(f) > 0)
		SAY(finding, " of its %g", allowed_cpu(f) / 100);
	SAY(finding, " processor%s", allowed_cpu(f) == 100 ? "" : "s");
	name_hottest(finding, f);
	return true;
}

char *note_busy_machine(const struct figures *f)
{
	double waited = rules_metric(f, METRIC_CPU_WAIT).mean, percent;

	if (!(waited >= BUSY_MACHINE_PERCENT) || rules_stretch(f) < 2 || uses_all_allowed(f) ||
	    is_throttled(f, &percent))
		return NULL;
	return mem_printf(
		"the machine is busy: the threads waited %.1f times as long for a processor "
		"as they ran",
		rules_stretch(f) - 1);
}

#include "report/summary.h"

#include "report/application.h"
#include "report/topics.h"
#include "report/verdict.h"

#include <math.h>

/* Half the width of a 95% interval around a share of 50%, in points, for one sample. */
#define MARGIN_OF_ONE 98.0

/* Of one processor. */
#define IDLE_SHARE 0.25

#define STANDS_OUT_PARTS 5

static void add_count(struct buffer *out, uint64_t count, const char *noun)
{
	buffer_printf(out, "%s %s%s", units_count(count).text, noun, count == 1 ? "" : "s");
}

static void say_gc(struct buffer *out, const struct figures *f)
{
	const struct gc_figures *gc = &f->gc;

	add_count(out, gc->collections, "collection");
	if (gc->pauses.count)
		buffer_printf(out, " paused the process for %s (%.1f%%), at most %s",
			      units_time(gc->paused_ns).text,
			      units_percent(gc->paused_ns, f->duration_ns),
			      units_time(gc->pauses.longest).text);
}

static void say_alloc(struct buffer *out, const struct figures *f)
{
	struct blame alloc = figures_all_allocations(f);

	buffer_printf(out, "%s%s", alloc.estimate ? "about " : "", units_size(alloc.total).text);
	if (alloc.duration_ns)
		buffer_printf(
			out, ", %s",
			cell_label(SIZE_RATE_CELL(NULL, NULL, blame_per_second(&alloc))).text);
	if (f->gc.heap_peak)
		buffer_printf(out, "; the heap reached %s", units_size(f->gc.heap_peak).text);
}

static void say_locks(struct buffer *out, const struct figures *f)
{
	uint64_t threshold_ns = f->profile->records->lists[RECORD_LOCK].threshold_ns;

	if (f->locks.estimate && f->locks.total && !f->locks.count) {
		buffer_printf(out, "about %s of waiting, %s", units_time(f->locks.total).text,
			      f->locks.estimate);
		return;
	}
	if (f->locks.unrecorded)
		buffer_printf(out, "not recorded for %s; otherwise ",
			      figures_text(f, f->locks.unrecorded));
	add_count(out, f->locks.count, "wait");
	if (threshold_ns)
		buffer_printf(out, " of %s or more", units_time(threshold_ns).text);
	if (f->locks.total)
		buffer_printf(out, " took %s", units_time(f->locks.total).text);
	if (f->locks.durations.count && !f->stuck.threads.count)
		buffer_printf(out, ", at most %s", units_time(f->locks.durations.longest).text);
	if (!f->stuck.sees_stuck)
		buffer_add_text(out, "; waits that began before the recording are not recorded");
}

static void say_exceptions(struct buffer *out, const struct figures *f)
{
	double rate = blame_per_second(&f->exceptions);

	buffer_add_text(out, units_count(f->exceptions.total).text);
	if (rate > 0)
		buffer_printf(out, ", %s a second", cell_label(REAL_CELL(NULL, NULL, rate)).text);
	if (f->exceptions.estimate)
		buffer_printf(out, ", an estimate %s", f->exceptions.estimate);
	if (f->rethrows.total) {
		buffer_add_text(out, "; ");
		add_count(out, f->rethrows.total, "rethrow");
	}
}

static void say_jit(struct buffer *out, const struct figures *f)
{
	uint64_t threshold_ns = f->profile->records->lists[RECORD_JIT].threshold_ns;

	add_count(out, f->jit.count, "compilation");
	if (threshold_ns && !f->jit.is_counted)
		buffer_printf(out, " of %s or more", units_time(threshold_ns).text);
	if (f->jit.total_ns)
		buffer_printf(out, " took %s", units_time(f->jit.total_ns).text);
}

static void say_pool(struct buffer *out, const struct figures *f)
{
	const struct pool_figures *pool = &f->pool;

	if (pool->tells_size)
		add_count(out, pool->starvations, "starvation");
	if (!pool->tells_blocking)
		return;
	buffer_add_text(out, out->size ? "; " : "");
	if (pool->blocked_ns)
		buffer_printf(out, "workers waited %s for other tasks",
			      units_time(pool->blocked_ns).text);
	else
		buffer_add_text(out, "no worker seen waiting for another task");
}

static enum coverage pool_coverage(const struct figures *f)
{
	return f->pool.coverage;
}

static const struct topic pool_topic = { .name = "thread_pool",
					 .subject = "thread pools",
					 .coverage = pool_coverage,
					 .print_figures = threads_print_pool };

static const struct part {
	const char *label;
	const struct topic *topic;
	void (*say)(struct buffer *out, const struct figures *f);
} parts[] = {
	{ "GC", &gc_topic, say_gc },	      { "Allocation", &alloc_topic, say_alloc },
	{ "Locks", &locks_topic, say_locks }, { "Exceptions", &exceptions_topic, say_exceptions },
	{ "JIT", &jit_topic, say_jit },	      { "Thread pool", &pool_topic, say_pool },
};

bool summary_has_records(const struct figures *f)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (parts[i].topic->coverage(f) == COVERAGE_RECORDED)
			return true;
	return false;
}

static double margin_of(const struct series *series)
{
	return (sample_kind_is_timed(series->kind) || series_shows_cpu(series)) && series->count ?
		       MIN(MARGIN_OF_ONE / sqrt((double)series->count), 100) :
		       0;
}

static void print_json(struct sheet *s, const struct figures *f, const struct series *series)
{
	json_number_or_null(s->json, "duration_ns", f->duration_ns);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		const struct topic *topic = parts[i].topic;

		json_open(s->json, topic->name, '{');
		topic_print_coverage(s->json, topic->coverage(f));
		if (topic->coverage(f) == COVERAGE_RECORDED)
			topic->print_figures(s, f);
		json_close(s->json, '}');
	}
	sheet_figure(s, cell_if(margin_of(series) > 0,
				REAL_CELL("margin_percent", NULL, margin_of(series))));
	json_number(s->json, "sampler_pause_ns", f->profile->records->sampler_pause_ns);
}

static void print_missing(struct sheet *s, const struct figures *f, enum coverage coverage,
			  const char *label, const char *end)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (parts[i].topic->coverage(f) == coverage)
			buffer_printf(&text, "%s%s", text.size ? ", " : "",
				      parts[i].topic->subject);
	if (text.size)
		sheet_line(s, label, "%s%s", buffer_text(&text), end);
}

static void print_trust(struct sheet *s, const struct figures *f, const struct series *series,
			const struct facts *facts)
{
	uint64_t stopped_ns = f->profile->records->sampler_pause_ns;

	VEC_EACH (fact, &facts->list)
		sheet_line(s, fact->label, "%s", fact->text);
	if (margin_of(series) > 0)
		sheet_line(s, "Margin", "by chance alone, a share may be off by %.1f points",
			   margin_of(series));
	if (stopped_ns)
		sheet_line(s, "Overhead", "the sampler stopped the process for %.1f%% of the trace",
			   units_percent(stopped_ns, f->profile->info.duration_ns));
	print_missing(s, f, COVERAGE_UNKNOWN, "None seen", " (perhaps not recorded)");
	print_missing(s, f, COVERAGE_NONE, "Not recorded", "");
}

static bool stands_out(const struct figures *f, const struct series *series, uint32_t name)
{
	SCOPED(charges_deinit) struct charges charges = { 0 };

	charges_add_series(&charges, f->profile, series);
	SCOPED(charged_method_list_deinit)
	charged_method_list methods = charges_by_method(&charges, f->profile);

	VEC_EACH (method, &methods)
		if (figures_name(f, method->box) == name &&
		    method->weight > charges.weight / STANDS_OUT_PARTS)
			return true;
	return false;
}

/*
 * Unless -e has chosen, a process that mostly waits has its table of what shows the worst problem.
 */
static const struct series *series_to_show(const struct figures *f, const struct series *series,
					   const problem_list *problems)
{
	const char *event = problems->count ? problems->items->event : NULL;
	const struct series *other = event ? &f->profile->series[sample_kind_find(event)] : series;
	bool mostly_waits = f->profile->info.has_waits &&
			    figures_share(f, f->profile->series[SAMPLE_CPU].weight) < IDLE_SHARE;

	return mostly_waits && !series->is_named && other != series &&
			       stands_out(f, other, problems->items->method) ?
		       other :
		       series;
}

/* Whoever has recorded CPU time alone has asked where that goes. */
static bool was_made_for_verdict(const struct figures *f)
{
	return f->profile->info.has_waits || (f->locks.coverage == COVERAGE_RECORDED &&
					      f->exceptions.coverage == COVERAGE_RECORDED);
}

/* After the incidents, "no problem found" would deny them. */
static bool print_verdict(struct sheet *s, struct figures *f, const problem_list *problems,
			  const struct incidents *incidents)
{
	if (!incidents || !incidents_are_troubling(incidents))
		return verdict_print(s, f, problems);
	verdict_print_problems(s, f, problems);
	return problems->count;
}

void summary_print(struct sheet *s, struct figures *f, const struct series *series,
		   const struct facts *facts, const struct top_options *options,
		   const struct incidents *incidents)
{
	SCOPED(problems_deinit) problem_list problems = problems_find(f);

	if (incidents)
		incidents_join_problems(incidents, s->json, &problems);
	const struct series *shown =
		s->json || options->ranks_all ? series : series_to_show(f, series, &problems);
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(charges_deinit) struct charges charges = { 0 };

	charges_add_series(&charges, f->profile, shown);
	if (s->json) {
		json_open(s->json, NULL, '{');
		json_string(s->json, "report", "summary");
		if (incidents)
			incidents_print(s, incidents);
		top_add_json(s->json, f->profile, series, facts, options);
		application_add_json(s->json, f->profile, series, &charges, options->rows);
		verdict_print(s, f, &problems);
		print_json(s, f, series);
		topic_print_facts(s->json, facts);
		json_close(s->json, '}');
		return;
	}
	if (incidents)
		incidents_print(s, incidents);
	bool is_verdict_first = !series->weight || was_made_for_verdict(f);
	bool has_verdict = is_verdict_first && print_verdict(s, f, &problems, incidents);

	buffer_add_text(s->out, has_verdict && shown->weight ? "\n" : "");
	if (series->weight && options->ranks_all)
		top_print_table(s->out, f->profile, series, options);
	else if (shown->weight)
		application_print_table(s->out, f->profile, shown, &charges, options);
	if (!is_verdict_first) {
		size_t size = s->out->size;

		buffer_add_byte(s->out, '\n');
		has_verdict = print_verdict(s, f, &problems, incidents);
		s->out->size = has_verdict ? s->out->size : size;
	}
	buffer_add_text(s->out, summary_has_records(f) ? "\n" : "");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++, text.size = 0) {
		if (parts[i].topic->coverage(f) != COVERAGE_RECORDED)
			continue;
		parts[i].say(&text, f);
		sheet_line(s, parts[i].label, "%s", buffer_text(&text));
	}
	buffer_add_byte(s->out, '\n');
	print_trust(s, f, series, facts);
	if (!has_verdict && !(incidents && incidents_are_troubling(incidents)))
		sheet_line(s, "Not checked",
			   "any problem; `sideflame report PID` records what that needs");
}

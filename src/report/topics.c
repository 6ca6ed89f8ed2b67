#include "report/topics.h"

#include "model/filter.h"
#include "report/holders.h"
#include "report/verdict.h"

static void print_spread(struct sheet *s, const char *key, const char *title,
			 const struct spread *spread)
{
	bool has_any = spread->count;
	const struct cell cells[] = {
		COUNT_CELL("count", NULL, spread->count),
		TIME_CELL("total_ns", NULL, spread->total),
		cell_if(has_any, TIME_CELL("p50_ns", NULL, spread_percentile(spread, 50))),
		cell_if(has_any, TIME_CELL("p90_ns", NULL, spread_percentile(spread, 90))),
		cell_if(has_any, TIME_CELL("p99_ns", NULL, spread_percentile(spread, 99))),
		cell_if(has_any, TIME_CELL("longest_ns", NULL, spread->longest)),
	};

	if (has_any)
		sheet_line(s, title, "median %s, p90 %s, p99 %s, longest %s",
			   cell_label(cells[2]).text, cell_label(cells[3]).text,
			   cell_label(cells[4]).text, cell_label(cells[5]).text);
	if (!s->json)
		return;
	json_open(s->json, key, '{');
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
		sheet_figure(s, cells[i]);
	json_close(s->json, '}');
}

static void print_threshold(struct sheet *s, const struct figures *f, enum record_kind kind)
{
	uint64_t threshold_ns = f->profile->records->lists[kind].threshold_ns;

	sheet_figure(s, TIME_CELL("threshold_ns", NULL, threshold_ns));
	if (threshold_ns)
		sheet_line(s, "Threshold", "those under %s were not recorded",
			   units_time(threshold_ns).text);
}

static void print_allocation(struct sheet *s, const struct figures *f)
{
	struct blame alloc = figures_all_allocations(f);
	bool is_known = alloc.coverage == COVERAGE_RECORDED;

	sheet_figure(s, cell_if(is_known, SIZE_CELL("allocated_bytes", "Allocated", alloc.total)));
	sheet_figure(s,
		     cell_if(is_known && alloc.duration_ns,
			     SIZE_RATE_CELL("bytes_per_second", "Rate", blame_per_second(&alloc))));
	sheet_figure(s, TEXT_CELL("estimate", "An estimate", alloc.estimate));
}

static enum coverage gc_coverage(const struct figures *f)
{
	return f->gc.coverage;
}

static void print_gc(struct sheet *s, const struct figures *f)
{
	const struct gc_figures *gc = &f->gc;

	sheet_figure(s, COUNT_CELL("collections", "Collections", gc->collections));
	sheet_figure(s, COUNT_CELL("concurrent", "Concurrent", gc->concurrent));
	sheet_figure(s, TIME_CELL("paused_ns", "Paused", gc->paused_ns));
	sheet_figure(s,
		     PERCENT_CELL("paused_percent", "Paused share", gc->paused_ns, f->duration_ns));
	print_spread(s, "pauses", "Pauses", &gc->pauses);
	sheet_figure(s, cell_if(gc->heap_peak,
				SIZE_CELL("heap_peak_bytes", "Largest heap", gc->heap_peak)));
	sheet_figure(s, cell_if(gc->heap_first,
				SIZE_CELL("heap_after_first_bytes", NULL, gc->heap_first)));
	sheet_figure(
		s, cell_if(gc->heap_last, SIZE_CELL("heap_after_last_bytes", NULL, gc->heap_last)));
	if (gc->heap_last)
		sheet_line(s, "Heap left", "%s by the first collection, %s by the last",
			   units_size(gc->heap_first).text, units_size(gc->heap_last).text);
	print_allocation(s, f);
	if (filter_has_threads(f->profile) || filter_has_frames(f->profile))
		sheet_line(s, "Note",
			   "collections stop all threads, so only a time range narrows them");
}

static void print_gc_tables(struct sheet *s, struct figures *f)
{
	sheet_open_table(s, "generations", "By generation");
	for (enum generation i = 0; i < GENERATIONS; i++) {
		const struct generation_figures *g = &f->gc.generations[i];

		if (g->collections || g->pauses.count)
			SHEET_ROW(s, TEXT_CELL("generation", "Generation", generation_names[i]),
				  COUNT_CELL("collections", "Collections", g->collections),
				  COUNT_CELL("pauses", "Pauses", g->pauses.count),
				  TIME_CELL("paused_ns", "Paused", g->pauses.total),
				  TIME_CELL("p50_ns", "Median", spread_percentile(&g->pauses, 50)),
				  TIME_CELL("p99_ns", "p99", spread_percentile(&g->pauses, 99)),
				  TIME_CELL("longest_ns", "Longest", g->pauses.longest));
	}
	sheet_close_table(s);

	sheet_open_table(s, "reasons", "By reason");
	VEC_EACH (sum, &f->gc.reasons.sums)
		SHEET_ROW(
			s, TEXT_CELL("reason", "Reason", gc_cause_names[sum->detail]),
			COUNT_CELL("collections", "Collections", sum->count),
			TIME_CELL("paused_ns", "Paused", sum->total),
			TIME_CELL("longest_ns", "Longest", sum->longest),
			TEXT_CELL("runtime_reason", "Runtime's word", figures_text(f, sum->name)));
	sheet_close_table(s);

	sheet_open_table(s, "longest_pauses", "Longest pauses");
	VEC_EACH (pause, &f->gc.longest)
		SHEET_ROW(
			s, TIME_CELL("start_ns", "At", pause->time_ns),
			TIME_CELL("paused_ns", "Paused", pause->duration_ns),
			TEXT_CELL("generation", "Generation", generation_names[pause->generation]),
			TEXT_CELL("reason", "Reason", gc_cause_names[pause->cause]),
			TEXT_CELL("collector", "Collector", figures_text(f, pause->detail)));
	sheet_close_table(s);
}

static enum coverage alloc_coverage(const struct figures *f)
{
	return f->alloc.coverage;
}

static void print_alloc_tables(struct sheet *s, struct figures *f)
{
	const struct blame *alloc = &f->alloc;

	if (alloc->total && !alloc->sites.sums.count)
		sheet_line(s, "Note", "`%s` records types and methods", alloc_topic.advice);
	sheet_open_table(s, "types", "By type");
	VEC_EACH (sum, &alloc->types.sums)
		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, alloc->total),
			  SIZE_CELL("bytes", "Allocated", sum->total),
			  COUNT_CELL("samples", "Samples", sum->count),
			  TEXT_CELL("type", "Type", figures_text(f, sum->name)));
	sheet_close_table(s);

	sheet_open_table(s, "sites", "By method");
	VEC_EACH (sum, &alloc->sites.sums)
		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, alloc->total),
			  SIZE_CELL("bytes", "Allocated", sum->total),
			  COUNT_CELL("samples", "Samples", sum->count),
			  TEXT_CELL("type", "Type", figures_text(f, sum->detail)),
			  TEXT_CELL("method", "Method", figures_text(f, sum->name)));
	sheet_close_table(s);
}

static enum coverage exceptions_coverage(const struct figures *f)
{
	return f->exceptions.coverage;
}

static void print_exceptions(struct sheet *s, const struct figures *f)
{
	const struct blame *thrown = &f->exceptions;

	sheet_figure(s, COUNT_CELL("exceptions", "Exceptions", thrown->total));
	sheet_figure(s, cell_if(f->duration_ns,
				REAL_CELL("per_second", "Per second", blame_per_second(thrown))));
	sheet_figure(s, TEXT_CELL("estimate", "An estimate", thrown->estimate));
	sheet_figure(s, cell_if(f->rethrows.coverage == COVERAGE_RECORDED,
				COUNT_CELL("rethrows", "Rethrows", f->rethrows.total)));
}

static void print_throw_sites(struct sheet *s, const struct figures *f, const struct blame *thrown,
			      const char *key, const char *title)
{
	sheet_open_table(s, key, title);
	VEC_EACH (sum, &thrown->sites.sums)
		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, thrown->total),
			  COUNT_CELL("count", "Count", sum->total),
			  TEXT_CELL("type", "Type", figures_text(f, sum->detail)),
			  TEXT_CELL("method", "Method", figures_text(f, sum->name)));
	sheet_close_table(s);
}

static void print_exception_tables(struct sheet *s, struct figures *f)
{
	const struct blame *thrown = &f->exceptions;

	if (thrown->total && !thrown->types.sums.count)
		sheet_line(s, "Note", "`%s` records types and methods", exceptions_topic.advice);
	sheet_open_table(s, "types", "By type");
	VEC_EACH (sum, &thrown->types.sums) {
		const uint32_t *message = IDMAP_LOOKUP(&f->message_index, &f->messages, sum->name);

		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, thrown->total),
			  COUNT_CELL("count", "Count", sum->total),
			  TEXT_CELL("type", "Type", figures_text(f, sum->name)),
			  TEXT_CELL("message", "First message",
				    figures_text(f, message ? *message : 0)));
	}
	sheet_close_table(s);

	print_throw_sites(s, f, thrown, "sites", "By method");
	print_throw_sites(s, f, &f->rethrows, "rethrown_by", "Rethrown by");
}

static enum coverage locks_coverage(const struct figures *f)
{
	return f->locks.coverage;
}

static void print_locks(struct sheet *s, const struct figures *f)
{
	const struct blame *locks = &f->locks;
	bool has_mean = f->duration_ns && !locks->unrecorded;

	sheet_figure(s, TEXT_CELL("not_recorded_for", NULL, figures_text(f, locks->unrecorded)));
	if (locks->unrecorded)
		sheet_line(s, "Note", "the waits of %s are not recorded; these are the others",
			   figures_text(f, locks->unrecorded));
	if (!f->stuck.sees_stuck)
		sheet_line(s, "Note", "waits that began before the recording are not recorded");
	sheet_figure(s, cell_if(locks->count || !locks->total,
				COUNT_CELL("waits", "Waits", locks->count)));
	sheet_figure(s, TIME_CELL("waited_ns", "Waited", locks->total));
	sheet_figure(s, cell_if(has_mean, REAL_CELL("mean_threads_waiting", NULL,
						    figures_share(f, locks->total))));
	if (has_mean)
		sheet_line(s, "Waiting", "%.2f threads on average", figures_share(f, locks->total));
	print_spread(s, "durations", "Durations", &locks->durations);
	print_threshold(s, f, RECORD_LOCK);
	sheet_figure(s, TEXT_CELL("estimate", "An estimate", locks->estimate));
}

static void print_lock_tables(struct sheet *s, struct figures *f)
{
	const struct blame *locks = &f->locks;

	sheet_open_table(s, "stuck_threads", "Still waiting at the end");
	VEC_EACH (thread, &f->stuck.threads)
		SHEET_ROW(
			s, ID_CELL("tid", "Thread", thread->tid),
			TEXT_CELL("state", "State", thread->is_deadlocked ? "deadlocked" : "stuck"),
			TEXT_CELL("name", "Name", figures_text(f, thread->name)),
			TEXT_CELL("method", "Method", figures_text(f, thread->method)));
	sheet_close_table(s);

	holders_print(s, f->profile);

	sheet_open_table(s, "types", "By type of lock");
	VEC_EACH (sum, &locks->types.sums)
		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, locks->total),
			  TIME_CELL("waited_ns", "Waited", sum->total),
			  COUNT_CELL("waits", "Waits", sum->count),
			  TEXT_CELL("type", "Type", figures_text(f, sum->name)));
	sheet_close_table(s);

	sheet_open_table(s, "sites", "By method");
	VEC_EACH (sum, &locks->sites.sums)
		SHEET_ROW(s, PERCENT_CELL("percent", "Share", sum->total, locks->total),
			  TIME_CELL("waited_ns", "Waited", sum->total),
			  cell_if(locks->count, COUNT_CELL("waits", "Waits", sum->count)),
			  TEXT_CELL("type", "Type", figures_text(f, sum->detail)),
			  TEXT_CELL("method", "Method", figures_text(f, sum->name)));
	sheet_close_table(s);
}

static enum coverage jit_coverage(const struct figures *f)
{
	return f->jit.coverage;
}

static void print_jit(struct sheet *s, const struct figures *f)
{
	const struct jit_figures *jit = &f->jit;

	sheet_figure(s, COUNT_CELL("compilations", "Compilations", jit->count));
	sheet_figure(s, cell_if(jit->total_ns || !jit->count,
				TIME_CELL("compiling_ns", "Compiling", jit->total_ns)));
	sheet_figure(s, cell_if(!jit->is_counted, SIZE_CELL("code_bytes", "Code", jit->bytes)));
	print_spread(s, "durations", "Durations", &jit->durations);
	print_threshold(s, f, RECORD_JIT);
	sheet_figure(s, TEXT_CELL("estimate", "An estimate",
				  jit->is_counted ? "from the runtime's counter" : NULL));
}

static void print_compilations(struct sheet *s, const struct figures *f, const struct tally *tally,
			       const char *key, const char *title)
{
	VEC_EACH (sum, &tally->sums)
		SHEET_ROW(s,
			  cell_if(sum->total, TIME_CELL("compiling_ns", "Compiling", sum->total)),
			  COUNT_CELL("compilations", "Compilations", sum->count),
			  SIZE_CELL("code_bytes", "Code", sum->bytes),
			  TEXT_CELL(key, title, figures_text(f, sum->name)));
}

static void print_jit_tables(struct sheet *s, struct figures *f)
{
	const char *advice = f->profile->records->lists[RECORD_JIT].advice;

	if (advice && f->jit.count && !f->jit.total_ns)
		sheet_line(s, "Note", "`%s` records times and names", advice);
	sheet_open_table(s, "tiers", "By tier");
	print_compilations(s, f, &f->jit.tiers, "tier", "Tier");
	sheet_close_table(s);
	sheet_open_table(s, "methods", "By method");
	print_compilations(s, f, &f->jit.methods, "method", "Method");
	sheet_close_table(s);
}

const struct topic gc_topic = {
	.name = "gc",
	.subject = "collections",
	.record = RECORD_GC,
	.advice = "sideflame collect",
	.coverage = gc_coverage,
	.print_figures = print_gc,
	.print_tables = print_gc_tables,
};

const struct topic alloc_topic = {
	.name = "alloc",
	.event = "alloc",
	.subject = "allocations",
	.record = RECORD_ALLOCATION,
	.advice = "sideflame profile -e alloc",
	.coverage = alloc_coverage,
	.print_figures = print_allocation,
	.print_tables = print_alloc_tables,
};

const struct topic exceptions_topic = {
	.name = "exceptions",
	.event = "exception",
	.subject = "exceptions",
	.record = RECORD_EXCEPTION,
	.advice = "sideflame profile -e exception",
	.coverage = exceptions_coverage,
	.print_figures = print_exceptions,
	.print_tables = print_exception_tables,
};

const struct topic locks_topic = {
	.name = "locks",
	.event = "lock",
	.subject = "waits for locks",
	.record = RECORD_LOCK,
	.advice = "sideflame profile -e lock",
	.coverage = locks_coverage,
	.print_figures = print_locks,
	.print_tables = print_lock_tables,
};

const struct topic jit_topic = {
	.name = "jit",
	.subject = "compilations",
	.record = RECORD_JIT,
	.advice = "sideflame collect",
	.coverage = jit_coverage,
	.print_figures = print_jit,
	.print_tables = print_jit_tables,
};

const struct topic *topic_by_name(const char *name)
{
	static const struct topic *const all[] = { &gc_topic,	   &alloc_topic, &exceptions_topic,
						   &locks_topic,   &jit_topic,	 &threads_topic,
						   &requests_topic };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (!strcasecmp(name, all[i]->name))
			return all[i];
	return NULL;
}

static const char *advice_of(const struct topic *topic, const struct figures *f)
{
	return f->profile->records->lists[topic->record].advice ?: topic->advice;
}

struct error *topic_check(const struct topic *topic, const struct figures *f)
{
	if (topic->coverage(f) != COVERAGE_NONE)
		return NULL;
	return error_create(ERROR_FAILED, "%s were not recorded; `%s` records them", topic->subject,
			    advice_of(topic, f));
}

void topic_print_coverage(struct json *json, enum coverage coverage)
{
	if (coverage == COVERAGE_UNKNOWN)
		json_null(json, "recorded");
	else
		json_bool(json, "recorded", coverage == COVERAGE_RECORDED);
}

void topic_print_facts(struct json *json, const struct facts *facts)
{
	json_open(json, "facts", '[');
	VEC_EACH (fact, &facts->list) {
		json_open(json, NULL, '{');
		json_string(json, "label", fact->label);
		json_string(json, "text", fact->text);
		json_bool(json, "warning", fact->is_warning);
		json_close(json, '}');
	}
	json_close(json, ']');
}

/* A command that leads back to @topic digs no deeper. */
static void print_problems(struct sheet *s, const struct topic *topic, struct figures *f)
{
	SCOPED(problems_deinit) problem_list problems = problems_find(f);

	VEC_EACH (problem, &problems)
		if (problem->arguments && !strcmp(problem->arguments, topic->name))
			problem->verb = NULL;
	verdict_print_problems(s, f, &problems);
	buffer_add_text(s->out, problems.count && !s->json ? "\n" : "");
}

void topic_print(struct sheet *s, const struct topic *topic, struct figures *f,
		 const struct facts *facts)
{
	enum coverage coverage = topic->coverage(f);

	if (s->json) {
		json_open(s->json, NULL, '{');
		json_string(s->json, "report", topic->name);
		topic_print_coverage(s->json, coverage);
		json_number_or_null(s->json, "duration_ns", f->duration_ns);
		json_number(s->json, "lost_events", f->profile->info.lost_events);
		json_bool(s->json, "truncated", f->profile->info.damage);
		filter_print_json(s->json, f->profile, NULL);
		topic_print_facts(s->json, facts);
	}
	if (topic == &requests_topic)
		print_problems(s, topic, f);
	if (coverage == COVERAGE_UNKNOWN)
		sheet_line(s, "None seen",
			   "the trace does not say whether %s were recorded; `%s` records them",
			   topic->subject, advice_of(topic, f));
	if (s->json || coverage != COVERAGE_UNKNOWN) {
		topic->print_figures(s, f);
		topic->print_tables(s, f);
	}
	if (s->json)
		json_close(s->json, '}');
}

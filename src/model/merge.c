#include "model/merge.h"

#include "base/text.h"
#include "model/filter.h"
#include "model/metrics.h"
#include "model/overlap.h"
#include "model/requests.h"

#define MAX_TOTAL ((uint64_t)1 << 63)
#define MAX_LIST_SIZE 400
#define MAX_CAVEATS 16

/* Maps hold an id of ->whole plus one, or 0 until it is first needed. */
struct merger {
	struct profile *whole, *part;
	uint32_t *strings, *frames, *stacks, *threads;
	struct idmap names; /* of the frames that ->whole had before */
	id_list boxes_by_name, path;
	uint64_t begin_ns, offset_ns; /* one moment, in ->part and in ->whole */

	struct timeline *timeline;
	uint32_t thread;
	double scale;
};

static void merger_init(struct merger *m, struct profile *whole, struct profile *part)
{
	uint64_t end_ns;

	*m = (struct merger){
		whole,
		part,
		.strings = mem_alloc(strtab_count(&part->strings), sizeof(uint32_t)),
		.frames = mem_alloc(part->frames.count, sizeof(uint32_t)),
		.stacks = mem_alloc(stacks_count(&part->stacks), sizeof(uint32_t)),
		.threads = mem_alloc(part->threads.count, sizeof(uint32_t)),
	};
	m->stacks[STACK_EMPTY] = STACK_EMPTY + 1;
	VEC_EACH (box, &whole->boxes)
		*IDMAP_ITEM(&m->names, &m->boxes_by_name, whole->frames.items[*box].name) = *box;
	if (filter_has_range(part))
		time_range_clip(&part->filter->range, 0, part->info.duration_ns, &m->begin_ns,
				&end_ns);
	m->begin_ns += part->overlap ? part->overlap->leading_ns : 0;
}

static void merger_deinit(struct merger *m)
{
	free(m->strings);
	free(m->frames);
	free(m->stacks);
	free(m->threads);
	idmap_deinit(&m->names);
	id_list_deinit(&m->boxes_by_name);
	id_list_deinit(&m->path);
}

static uint32_t map_string(struct merger *m, uint32_t id)
{
	const char *text = strtab_get(&m->part->strings, id);

	if (!m->strings[id])
		m->strings[id] = strtab_intern(&m->whole->strings, text, strlen(text)) + 1;
	return m->strings[id] - 1;
}

static uint32_t map_frame(struct merger *m, uint32_t id);

/* map_stack() is in the middle of a stack when this is called. */
static uint32_t map_run(struct merger *m, uint32_t run)
{
	SCOPED(id_list_deinit) id_list frames = { 0 };
	uint32_t mapped = STACK_EMPTY;

	stacks_unfold(&m->part->stacks, run, &frames);
	for (size_t i = frames.count; i--;)
		mapped = stacks_push(&m->whole->stacks, mapped, map_frame(m, frames.items[i]));
	return mapped;
}

static uint32_t map_frame(struct merger *m, uint32_t id)
{
	if (m->frames[id])
		return m->frames[id] - 1;
	struct frame frame = m->part->frames.items[id];
	uint32_t *strings[] = { &frame.name, &frame.module, &frame.file, &frame.path,
				&frame.build_id };

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		*strings[i] = map_string(m, *strings[i]);
	if (frame_folded_run(&frame))
		frame.offset = map_run(m, frame_folded_run(&frame));
	const uint32_t *same_name = IDMAP_LOOKUP(&m->names, &m->boxes_by_name, frame.name);

	m->frames[id] =
		profile_intern_frame(m->whole, frame, same_name ? *same_name : IDMAP_NONE) + 1;
	return m->frames[id] - 1;
}

static uint32_t map_stack(struct merger *m, uint32_t id)
{
	const struct stacks *stacks = &m->part->stacks;

	for (m->path.count = 0; !m->stacks[id]; id = stacks_parent(stacks, id))
		VEC_PUSH(&m->path, id);
	uint32_t stack = m->stacks[id] - 1;

	for (size_t i = m->path.count; i--;) {
		id = m->path.items[i];
		stack = stacks_push(&m->whole->stacks, stack,
				    map_frame(m, stacks_frame(stacks, id)));
		m->stacks[id] = stack + 1;
	}
	return stack;
}

static uint32_t map_thread(struct merger *m, uint32_t id)
{
	struct thread thread = m->part->threads.items[id];

	if (!m->threads[id]) {
		thread.name = map_string(m, thread.name);
		m->threads[id] = profile_named_thread(m->whole, thread) + 1;
	}
	return m->threads[id] - 1;
}

static uint64_t map_time(const struct merger *m, uint64_t time_ns)
{
	return time_ns - MIN(time_ns, m->begin_ns) + m->offset_ns;
}

static void add_span(void *context, const struct span *span)
{
	struct merger *m = context;
	struct span moved = *span;

	moved.start_ns = map_time(m, span->start_ns);
	moved.stack = map_stack(m, span->stack);
	timeline_add(m->timeline, map_thread(m, m->thread), moved);
}

/* Append @text to the list in *@list unless it is there, or the list is too long to read. */
static void list_once(char **list, const char *separator, const char *text)
{
	if (!text || (*list && (strstr(*list, text) || text_ends_with(*list, " ..."))))
		return;
	if (*list)
		mem_replace(list, mem_printf("%s%s%s", *list, separator,
					     strlen(*list) > MAX_LIST_SIZE ? "..." : text));
	else
		*list = mem_strdup(text);
}

static void merge_estimates(struct profile *whole, struct series *sum, const struct series *series)
{
	SCOPED(mem_drop) char *list = sum->estimate ? mem_strdup(sum->estimate) : NULL;

	if (!sum->why_empty)
		sum->why_empty = profile_keep(whole, series->why_empty);
	if (!series->weight)
		return;
	list_once(&list, ", or ", series->estimate);
	if (sum->weight && !sum->estimate != !series->estimate)
		list_once(&list, ", ", "in some of the inputs");
	sum->estimate = profile_keep(whole, list);
}

static struct error *too_heavy(void)
{
	return error_create(ERROR_BAD_INPUT, "the weights add up to more than the limit of 2^63");
}

static void add_scaled_span(void *context, const struct span *span)
{
	const struct merger *m = context;
	uint64_t duration_ns = (uint64_t)((double)span->duration_ns * m->scale);

	timeline_add(m->timeline, m->thread,
		     (struct span){ span->start_ns, duration_ns, span->stack });
}

/* Cycles and plain counts can be added to samples in another unit only as a guess of CPU time. */
static struct error *move_to_cpu_time(struct profile *whole, struct series *series)
{
	struct series *cpu = &whole->series[SAMPLE_CPU];
	struct merger m = { .timeline = cpu->timeline, .scale = series_kind(series)->cpu_ns };
	double total_ns = (double)series->unfiltered_weight * m.scale;
	SCOPED(mem_drop)
	char *estimate = mem_printf("that takes each of the %s for %g ms",
				    series_kind(series)->measure, m.scale / NS_PER_MS);

	if (total_ns + (double)cpu->unfiltered_weight >= (double)MAX_TOTAL)
		return too_heavy();
	series->estimate = estimate;
	merge_estimates(whole, cpu, series);
	series->estimate = NULL;
	cpu->unfiltered_weight += (uint64_t)total_ns;
	VEC_EACH (sample, &series->samples) {
		sample->weight = (uint64_t)((double)sample->weight * m.scale);
		series_add_up(cpu, sample);
	}
	for (; m.timeline && series->timeline && m.thread < whole->threads.count; m.thread++) {
		timeline_replay_unmoved(series->timeline, m.thread, add_scaled_span, &m);
		timeline_forget(series->timeline, m.thread);
	}
	series_clear(series);
	series->unfiltered_weight = 0;
	return NULL;
}

static struct error *unify_cpu_kinds(struct profile *whole)
{
	struct series *all = whole->series;
	size_t kinds = 0;

	for (struct series *series = all; series < all + SAMPLE_KINDS; series++)
		kinds += series->unfiltered_weight && series_shows_cpu(series);
	for (struct series *series = all + 1; kinds > 1 && series < all + SAMPLE_KINDS; series++)
		if (series->unfiltered_weight && series_shows_cpu(series))
			TRY(move_to_cpu_time(whole, series));
	return NULL;
}

static struct error *merge_own_kind(struct profile *whole, struct series *sum,
				    const struct sample_kind_info *kind)
{
	if (sum->unfiltered_weight && !sample_kind_equals(series_kind(sum), kind)) {
		if (!series_shows_cpu(sum) || !kind->cpu_ns)
			return error_create(ERROR_FAILED, "it measures %s, and an earlier input %s",
					    kind->measure, series_kind(sum)->measure);
		TRY(move_to_cpu_time(whole, sum));
	}
	sum->own_kind = *kind;
	sum->own_kind.name = sum->own_kind.measure = profile_keep(whole, kind->name);
	return NULL;
}

static struct error *add_series(struct merger *m, struct series *sum)
{
	const struct series *series = &m->part->series[sum->kind];
	uint64_t unfiltered = MAX(series->unfiltered_weight, series->weight);

	if (unfiltered > MAX_TOTAL - MIN(sum->unfiltered_weight, MAX_TOTAL))
		return too_heavy();
	if (unfiltered && sum->kind == SAMPLE_OWN)
		TRY(merge_own_kind(m->whole, sum, series_kind(series)));
	merge_estimates(m->whole, sum, series);
	sum->unfiltered_weight += unfiltered;
	VEC_EACH (sample, &series->samples)
		series_add_up(sum,
			      &(struct sample){ sum->by_thread ? map_thread(m, sample->thread) : 0,
						map_stack(m, sample->stack), sample->count,
						sample->weight });
	if (stacks_count(&m->whole->stacks) > STACK_MAX_NODES)
		return error_create(
			ERROR_BAD_INPUT,
			"the distinct stacks of the inputs hold more than the limit of 30 million frames");
	if (!sum->timeline || !series->timeline)
		return NULL;
	m->timeline = sum->timeline;
	for (m->thread = 0; m->thread < m->part->threads.count; m->thread++)
		timeline_replay_unmoved(series->timeline, m->thread, add_span, m);
	return timeline_error(series->timeline);
}

struct error *merge_series(struct profile *profile, struct series *series, struct profile *part)
{
	SCOPED(merger_deinit) struct merger m;

	merger_init(&m, profile, part);
	return add_series(&m, series);
}

static void add_record(void *context, const struct record *record)
{
	struct merger *m = context;
	struct record moved = *record;
	uint64_t begin_ns = 0;

	if (record_is_state(record->kind) && filter_has_range(m->part)) {
		time_range_clip(&m->part->filter->range, record->time_ns, record->duration_ns,
				&begin_ns, &moved.duration_ns);
		moved.duration_ns -= begin_ns;
		if (!moved.duration_ns)
			return;
	} else if (!filter_keeps_time(m->part, record->time_ns) ||
		   (record->kind == RECORD_ALLOCATED &&
		    !filter_keeps_time(m->part, record->time_ns + record->duration_ns))) {
		return;
	}
	moved.time_ns = map_time(m, record->time_ns + begin_ns);
	moved.name = map_string(m, record->name);
	moved.detail = map_string(m, record->detail);
	records_add(m->whole->records, &moved);
}

static struct error *add_records(struct merger *m)
{
	struct records *whole = m->whole->records, *part = m->part->records;

	if (!whole || !part)
		return NULL;
	whole->sampler_pause_ns += part->sampler_pause_ns;
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
		struct record_list *sum = &whole->lists[kind];

		sum->coverage = MAX(sum->coverage, part->lists[kind].coverage);
		sum->advice = sum->advice ?: part->lists[kind].advice;
		sum->threshold_ns = MAX(sum->threshold_ns, part->lists[kind].threshold_ns);
		records_replay(part, kind, add_record, m);
	}
	return records_error(part);
}

static void add_requests(struct merger *m)
{
	const struct requests *part = m->part->requests;
	bool is_first = !m->whole->requests;
	struct requests *whole = part ? profile_requests(m->whole) : NULL;

	if (!whole)
		return;
	whole->has_routes |= part->has_routes;
	whole->has_calls |= part->has_calls;
	whole->has_cpu = part->has_cpu && (is_first || whole->has_cpu);
	whole->is_charged = true;
	whole->threshold_ns = MAX(whole->threshold_ns, part->threshold_ns);
	VEC_EACH (sum, &part->routes)
		route_sum_merge(requests_route_sum(whole, map_string(m, sum->route)), sum);
	VEC_EACH (sum, &part->calls) {
		struct call_sum key = { sum->kind, map_string(m, sum->target),
					map_string(m, sum->route), map_stack(m, sum->stack) };

		call_sum_merge(requests_call_sum(whole, &key), sum);
	}
	VEC_EACH (request, &part->slowest) {
		struct served_request moved = *request;

		moved.start_ns = map_time(m, request->start_ns);
		moved.route = map_string(m, request->route);
		moved.longest_call = map_string(m, request->longest_call);
		requests_rank(whole, &moved);
	}
}

static void list_warning(char **list, const char *name, const char *text)
{
	SCOPED(mem_drop) char *told = text ? mem_printf("%s: %s", name, text) : NULL;

	list_once(list, "; ", told);
}

/* The merged profile keeps only the properties that all inputs share. */
static void add_identity(struct trace_info *sum, const struct trace_info *info, bool is_first)
{
	if (is_first) {
		sum->format = info->format;
		sum->pid = info->pid;
		sum->interval_ns = info->interval_ns;
		sum->start_unix_ns = info->start_unix_ns;
		sum->processors = info->processors;
		sum->has_only_cpu = info->has_only_cpu;
		trace_info_set(&sum->command, info->command ?: "");
	}
	if (strcmp(sum->format ?: "", info->format ?: "") != 0)
		sum->format = "mixed";
	if (strcmp(sum->command ?: "", info->command ?: "") != 0)
		mem_replace(&sum->command, NULL);
	if (sum->pid != info->pid || !sum->command ||
	    (!is_first && strcmp(sum->host ?: "", info->host ?: "") != 0))
		sum->pid = 0;
	/* Rates that were achieved differ a little, even if the same was asked for. */
	if (MAX(sum->interval_ns, info->interval_ns) / 21 >
	    MIN(sum->interval_ns, info->interval_ns) / 20)
		sum->interval_ns = 0;
	if (sum->processors != info->processors)
		sum->processors = 0;
	sum->has_only_cpu &= info->has_only_cpu;
	list_once(&sum->runtime, ", ", info->runtime);
	list_once(&sum->engine, ", ", info->engine ?: info->format);
	list_once(&sum->host, ", ", info->host);
}

static void add_warnings(struct trace_info *sum, const struct trace_info *info, const char *name)
{
	sum->lost_events += info->lost_events;
	sum->throttlings += info->throttlings;
	sum->lacks_times |= info->lacks_times;
	sum->is_read_past_damage = true;
	list_warning(&sum->damage, name, info->damage);
	list_warning(&sum->cut_short, name, info->cut_short);
	list_once(&sum->unnamed_reason, "; ", info->unnamed_reason);
	list_once(&sum->told_unnamed_reason, "; ", info->told_unnamed_reason);
	list_once(&sum->no_samples_reason, "; ", info->no_samples_reason);
	VEC_EACH (caveat, &info->caveats) {
		if (sum->caveats.count < MAX_CAVEATS)
			VEC_PUSH(&sum->caveats, mem_printf("%s: %s", name, *caveat));
		else if (sum->caveats.count == MAX_CAVEATS)
			VEC_PUSH(&sum->caveats, mem_strdup("further inputs have caveats too"));
	}
	/* Limits belong to one container, so they are reported only where they were hit. */
	SCOPED(mem_drop) char *cpu = limits_describe_cpu(&info->limits);
	SCOPED(mem_drop) char *memory = limits_describe_memory(&info->limits);

	if (limits_are_throttling(&info->limits) && sum->caveats.count < MAX_CAVEATS)
		VEC_PUSH(&sum->caveats, mem_printf("%s: CPU limit: %s", name, cpu));
	if (limits_memory_is_short(&info->limits) && sum->caveats.count < MAX_CAVEATS)
		VEC_PUSH(&sum->caveats, mem_printf("%s: memory: %s", name, memory));
}

static void add_info(struct trace_info *sum, const struct profile *part, const char *path)
{
	const struct trace_info *info = &part->info;
	SCOPED(mem_drop) char *name = text_clean_copy(path);
	bool is_first = !sum->input_count++;
	uint64_t duration_ns = filter_duration_ns(part);

	duration_ns -= part->overlap ? MIN(part->overlap->repeated_ns, duration_ns) : 0;
	add_identity(sum, info, is_first);
	add_warnings(sum, info, name);
	list_once(&sum->inputs, ", ", name);
	sum->lacks_threads = info->lacks_threads && (is_first || sum->lacks_threads);
	sum->has_waits |= info->has_waits;
	sum->duration_ns += MIN(duration_ns, MAX_TOTAL - sum->duration_ns);
	sum->events += info->events;
	sum->samples += info->samples;
	sum->process_cpu_ns = info->process_cpu_ns && (is_first || sum->process_cpu_ns) ?
				      sum->process_cpu_ns + info->process_cpu_ns :
				      0;
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
		sum->records.count[kind] += info->records.count[kind];
		sum->records.amount[kind] += info->records.amount[kind];
	}
}

static void merge_evidence(struct owners *whole, const struct owners *part)
{
	if (part->evidence && !strstr(whole->evidence ?: "", part->evidence))
		mem_replace(&whole->evidence,
			    mem_printf("%s%s", whole->evidence ?: "", part->evidence));
}

struct error *merge_profile(struct profile *whole, struct profile *part, const char *name,
			    const char *root)
{
	SCOPED(merger_deinit) struct merger m;

	merger_init(&m, whole, part);
	m.offset_ns = whole->info.duration_ns;
	if (root)
		m.stacks[STACK_EMPTY] = stacks_push(&whole->stacks, STACK_EMPTY,
						    profile_frame(whole, root, "", FRAME_LABEL)) +
					1;
	/* The whole's time is made of what the range kept of each part. */
	if (whole->filter) {
		whole->filter->is_merged = whole->filter->range.is_resolved = true;
		whole->filter->range.last_ns = UINT64_MAX;
	}
	for (uint32_t thread = 0; thread < part->threads.count; thread++)
		map_thread(&m, thread); /* records and error messages need thread names too */
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		TRY(add_series(&m, &whole->series[kind]));
	TRY(unify_cpu_kinds(whole));
	add_info(&whole->info, part, name);
	merge_evidence(&whole->owners, &part->owners);
	add_requests(&m);
	metrics_append(whole->metrics, part->metrics, m.begin_ns, m.offset_ns);
	return add_records(&m);
}

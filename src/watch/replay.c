#include "watch/replay.h"

#include "base/wait.h"
#include "format/input/input.h"
#include "format/writer.h"
#include "model/metrics.h"
#include "version.h"
#include "watch/labels.h"
#include "watch/sum.h"

#include <inttypes.h>

#define WRITE_SIZE (256 * KIB)
#define DETAILS (DETAIL_THREADS | DETAIL_TIMELINE | DETAIL_RECORDS)
#define DYING_NS (3 * NS_PER_S)

struct timed_sample {
	uint64_t time_ns, weight; /* when a CPU sample ends, and when any other begins */
	uint32_t thread, stack;
	enum sample_kind kind;
};

struct replay {
	const struct history *history;
	const struct watch_options *options;
	uint64_t from_ns, to_ns; /* what is wanted */
	uint64_t first_ns; /* of what there is */
	uint64_t detail_from_ns,
		detail_to_ns; /* for which the segments' CPU samples are left out */

	/* All that the traces hold. Its frames are numbers of ->table. */
	struct profile *all;
	struct frame_table table;
	VEC(struct timed_sample) samples;
	bool has_bursts;

	/* Of the trace at hand. */
	struct profile *part;
	const struct kept_trace *trace;
	uint64_t origin_ns;
	struct timed_sample next;
	uint32_t *stacks; /* of ->all plus one, or 0 */
	id_list frames;

	struct sample_file file;
	VEC(struct file_thread) threads;
	uint64_t unwritten_cpu_ns;
};

static void replay_deinit(struct replay *r)
{
	profile_destroy(r->all);
	frame_table_deinit(&r->table);
	free(r->samples.items);
	id_list_deinit(&r->frames);
	sample_file_deinit(&r->file);
	free(r->threads.items);
}

static uint32_t copy_frame(struct replay *r, const struct frame *frame)
{
	const struct strtab *strings = &r->part->strings;

	return frame_table_intern(
		&r->table,
		&(struct frame_text){ frame->kind, strtab_get(strings, frame->name), NULL,
				      strtab_get(strings, frame->module),
				      strtab_get(strings, frame->file), frame->line,
				      strtab_get(strings, frame->path),
				      strtab_get(strings, frame->build_id),
				      frame->kind == FRAME_UNNAMED ? frame->offset : 0 });
}

static uint32_t copy_stack(struct replay *r, uint32_t stack)
{
	uint32_t copy = STACK_EMPTY;

	if (r->stacks[stack])
		return r->stacks[stack] - 1;
	view_unfold_stack(r->part, &r->part->series[r->next.kind], stack, &r->frames);
	for (size_t i = r->frames.count; i--;)
		copy = stacks_push(&r->all->stacks, copy,
				   copy_frame(r, &r->part->frames.items[r->frames.items[i]]));
	r->stacks[stack] = copy + 1;
	return copy;
}

static void take_span(void *context, const struct span *span)
{
	struct replay *r = context;
	struct timed_sample sample = r->next;
	bool is_cpu = sample.kind == SAMPLE_CPU;

	sample.time_ns = r->origin_ns + span->start_ns + (is_cpu ? span->duration_ns : 0);
	if (sample.time_ns < r->from_ns || sample.time_ns > r->to_ns ||
	    (is_cpu && !r->trace->is_detailed && sample.time_ns > r->detail_from_ns &&
	     sample.time_ns <= r->detail_to_ns))
		return;
	sample.weight = span->duration_ns;
	sample.stack = copy_stack(r, span->stack);
	VEC_PUSH(&r->samples, sample);
}

static uint32_t copy_string(const struct replay *r, uint32_t string)
{
	return profile_string(r->all, strtab_get(&r->part->strings, string));
}

static void take_record(void *context, const struct record *record)
{
	const struct replay *r = context;
	struct record copy = *record;

	copy.time_ns += r->origin_ns;
	if (copy.time_ns < r->from_ns || copy.time_ns > r->to_ns)
		return;
	copy.time_ns -= r->from_ns;
	copy.name = copy_string(r, record->name);
	copy.detail = copy_string(r, record->detail);
	records_add(r->all->records, &copy);
}

static void take_records(struct replay *r)
{
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
		struct record_list *all = &r->all->records->lists[kind];
		const struct record_list *list = &r->part->records->lists[kind];

		all->coverage = MAX(all->coverage, list->coverage);
		all->threshold_ns = MAX(all->threshold_ns, list->threshold_ns);
		records_replay(r->part->records, kind, take_record, r);
	}
}

static void take_series(struct replay *r, const struct series *series)
{
	struct series *all = &r->all->series[series->kind];

	if (series->weight && !all->estimate)
		all->estimate = profile_keep(r->all, series->estimate);
	for (uint32_t i = 0; series->timeline && i < r->part->threads.count; i++) {
		const struct thread *thread = &r->part->threads.items[i];

		r->next = (struct timed_sample){ .thread = profile_thread(r->all, thread->tid),
						 .kind = series->kind };
		if (thread->name)
			r->all->threads.items[r->next.thread].name = copy_string(r, thread->name);
		timeline_replay_unmoved(series->timeline, i, take_span, r);
	}
}

static void take_info(struct replay *r, const struct trace_info *info)
{
	struct trace_info *all = &r->all->info;

	VEC_EACH (caveat, &info->caveats)
		trace_info_add_caveat(all, *caveat);
	trace_info_set(&all->told_unnamed_reason, info->told_unnamed_reason ?: "");
	all->lost_events += info->lost_events;
	all->interval_ns = all->interval_ns ?: info->interval_ns;
	if (!all->engine)
		trace_info_set(&all->engine, r->trace->engine->name);
	r->first_ns = MIN(r->first_ns, r->origin_ns);
	r->has_bursts |= r->trace->engine->samples_in_bursts && !r->trace->is_detailed;
	if (r->trace->is_detailed) {
		r->detail_from_ns = r->origin_ns;
		r->detail_to_ns = r->origin_ns + info->duration_ns;
	}
}

static void take_trace(struct replay *r, const struct kept_trace *trace)
{
	unsigned kinds = trace->is_detailed ? 1U << SAMPLE_CPU : r->options->kinds;
	SCOPED(profile_drop)
	struct profile *part = sum_create_profile(kinds, DETAILS);
	SCOPED(mem_drop) char *path = mem_printf("/proc/self/fd/%d", trace->fd);

	part->symbols = &r->options->symbols;
	/* An engine may record more than was asked for, and its records then say so. */
	for (enum sample_kind kind = 0; kinds != 1U << SAMPLE_CPU && kind < SAMPLE_KINDS; kind++)
		if (sample_kind_is_from_runtime(kind) && !part->series[kind].wanted)
			profile_want(part, kind, DETAILS);
	if (error_ignore(input_read(path, &(struct input_options){ 0 }, part))) {
		trace_info_add_caveat(&r->all->info,
				      "a part of it could not be read, and is missing");
		return;
	}
	SCOPED(mem_drop) uint32_t *stacks = mem_alloc(stacks_count(&part->stacks), sizeof(*stacks));

	r->part = part;
	r->trace = trace;
	r->stacks = stacks;
	r->origin_ns = wait_now_ns() + part->info.start_unix_ns - wait_unix_ns();
	take_info(r, &part->info);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (part->series[kind].wanted)
			take_series(r, &part->series[kind]);
	if (kinds != 1U << SAMPLE_CPU)
		take_records(r);
}

static void add_caveats(struct replay *r)
{
	struct trace_info *info = &r->all->info;

	/* A recording's own events have no place for it. */
	SCOPED(mem_drop)
	char *estimate = mem_printf("its CPU time is an estimate %s",
				    r->all->series[SAMPLE_CPU].estimate ?: "");

	if (r->all->series[SAMPLE_CPU].estimate)
		trace_info_add_caveat(info, estimate);
	if (r->has_bursts)
		trace_info_add_caveat(
			info, "except after a trigger, it has samples only of short bursts");
	if (r->history->dropped_ns >= r->from_ns || r->history->is_full)
		trace_info_add_caveat(info, "it is shorter than usual, since the ring was full");
}

static void add_number(struct replay *r, const char *key, uint64_t number)
{
	SCOPED(mem_drop) char *text = mem_printf("%" PRIu64, number);

	if (number)
		sample_file_property(&r->file, key, text);
}

/* The parts before and after a trigger were sampled at different rates. */
static uint64_t mean_interval_ns(const struct replay *r, uint64_t interval_ns)
{
	uint64_t cpu_ns = 0, count = 0;

	VEC_EACH (sample, &r->samples) {
		cpu_ns += sample->kind == SAMPLE_CPU ? sample->weight : 0;
		count += sample->kind == SAMPLE_CPU;
	}
	return r->detail_to_ns && count ? MAX(cpu_ns / count, interval_ns) : 0;
}

static void write_properties(struct replay *r)
{
	const struct history *history = r->history;
	const struct trace_info *info = &r->all->info;
	struct sample_file *file = &r->file;

	sample_file_property(file, OWN_KEY_RECORDER, "sideflame " SIDEFLAME_VERSION);
	sample_file_property(file, OWN_KEY_ENGINE, info->engine ?: "metrics");
	LABELS_EACH (key, &history->properties)
		sample_file_property(file, key, labels_value(key));
	VEC_EACH (caveat, &info->caveats)
		sample_file_property(file, OWN_KEY_CAVEAT, *caveat);
	if (info->told_unnamed_reason)
		sample_file_property(file, OWN_KEY_UNNAMED, info->told_unnamed_reason);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		SCOPED(mem_drop)
		char *key = mem_printf(OWN_KEY_ESTIMATE "%s", sample_kinds[kind].name);

		if (kind != SAMPLE_CPU && r->all->series[kind].estimate)
			sample_file_property(file, key, r->all->series[kind].estimate);
	}
	sample_file_property(file, OWN_KEY_ENDED,
			     history->end_ns ? history->how ?: EXIT_UNKNOWN : "");
	if (history->cause.is_oom_kill || history->cause.may_be_oom_kill)
		sample_file_property(file, OWN_KEY_OOM_KILL,
				     history->cause.is_oom_kill ? "yes" : "maybe");
	file->writer.lost = (uint32_t)info->lost_events;
}

static void write_record(void *context, const struct record *record)
{
	struct replay *r = context;
	struct record dated = *record;

	dated.time_ns -= MIN(r->file.start_ns - r->from_ns, dated.time_ns);
	r->file.payload.size = 0;
	own_event_record(&r->file.payload, &dated, &r->all->strings);
	sample_file_own_event(&r->file, OWN_RECORD, 0, &r->file.payload);
	/* A block has a limit, and only samples end one by themselves. */
	if (r->file.writer.rows.bytes.size > WRITE_SIZE)
		v6_flush(&r->file.writer);
}

static void write_records(struct replay *r)
{
	struct records *records = r->all->records;
	unsigned recorded = 0;

	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++)
		recorded |= records->lists[kind].coverage == COVERAGE_RECORDED ? 1U << kind : 0;
	add_number(r, OWN_KEY_RECORDS, recorded);
	add_number(r, OWN_KEY_LOCK_THRESHOLD, records->lists[RECORD_LOCK].threshold_ns);
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++)
		records_replay(records, kind, write_record, r);
}

static const struct metric_reading *reading_at(const struct replay *r, uint64_t number)
{
	return readings_get(r->history->readings, number);
}

static struct reading_range find_readings(const struct replay *r)
{
	struct reading_range range = readings_range(r->history->readings);

	while (range.first < range.end && reading_at(r, range.first)->time_ns < r->from_ns)
		range.first++;
	while (range.first < range.end && reading_at(r, range.end - 1)->time_ns > r->to_ns)
		range.end--;
	return range;
}

/* Of @all, those around the moment when the trigger fired in which its rule held. */
static struct reading_range find_firing(const struct replay *r, struct reading_range all)
{
	const struct trigger *trigger = r->history->fired;
	uint64_t fired_ns = r->history->fired_ns, run = all.first;
	struct reading_range held = { 0 };

	for (uint64_t i = all.first; trigger && i < all.end; i++) {
		const struct metric_reading *reading = reading_at(r, i);
		double value = trigger_measure(trigger, reading);

		if (isnan(value))
			continue;
		if (!trigger_holds(trigger, value)) {
			if (reading->time_ns >= fired_ns)
				break;
			run = i + 1;
		} else if (reading->time_ns + trigger->window_ns >= fired_ns) {
			held = (struct reading_range){ held.end ? held.first : run, i + 1 };
		}
	}
	return held;
}

static void write_reading(struct replay *r, uint64_t number, struct reading_range firing)
{
	struct metric_reading reading = *reading_at(r, number);
	uint64_t time_ns = reading.time_ns;

	/* Its own kill is counted a little before it ends, and would pass for another's. */
	if (r->history->cause.is_oom_kill && time_ns + DYING_NS > r->to_ns)
		reading.values[METRIC_OOM_KILLS] = NAN;
	reading.time_ns -= r->file.start_ns;
	own_event_metrics(&r->file.payload, &reading);
	sample_file_own_event(&r->file, OWN_METRICS, time_ns, &r->file.payload);
	if (number < firing.first || number >= firing.end)
		return;
	const struct trigger *trigger = r->history->fired;
	SCOPED(mem_drop) char *name = mem_printf(OWN_TRIGGER_COUNTER "%s]", trigger->rule);
	struct counter_reading counter = { trigger_unit(trigger), reading.time_ns,
					   reading.window_ns, trigger_measure(trigger, &reading) };

	counter.info.name = name;
	own_event_counter(&r->file.payload, &counter);
	sample_file_own_event(&r->file, OWN_COUNTER, time_ns, &r->file.payload);
}

static const struct file_thread *declare_thread(struct replay *r, uint32_t index)
{
	const struct thread *thread = &r->all->threads.items[index];
	bool is_first = !r->threads.count;

	while (r->threads.count <= index)
		VEC_PUSH(&r->threads, (struct file_thread){ (uint64_t)r->history->inner_pid });
	struct file_thread *declared = &r->threads.items[index];

	declared->tid = thread->tid;
	sample_file_name_thread(&r->file, declared, strtab_get(&r->all->strings, thread->name));
	if (is_first)
		sample_file_name_process(&r->file, declared, history_service(r->history));
	return declared;
}

/* CPU time is written in whole intervals, and what is left over goes to the next sample. */
static void write_sample(struct replay *r, const struct timed_sample *sample, uint64_t interval_ns)
{
	const struct file_thread *thread = declare_thread(r, sample->thread);

	stacks_unfold(&r->all->stacks, sample->stack, &r->frames);
	if (sample->kind != SAMPLE_CPU) {
		sample_file_own_sample(&r->file, thread, sample->time_ns, &r->frames, sample->kind,
				       sample->weight);
		return;
	}
	r->unwritten_cpu_ns += sample->weight;
	if (r->unwritten_cpu_ns >= interval_ns)
		sample_file_sample(&r->file, thread, sample->time_ns, &r->frames, STANDARD_CPU,
				   r->unwritten_cpu_ns / interval_ns);
	r->unwritten_cpu_ns %= interval_ns;
}

static int by_time(const void *left, const void *right)
{
	return COMPARE(((const struct timed_sample *)left)->time_ns,
		       ((const struct timed_sample *)right)->time_ns);
}

/* The detailed trace is first, since it decides what is taken of the others. */
static void read_traces(struct replay *r)
{
	for (int is_detailed = 1; is_detailed >= 0; is_detailed--)
		VEC_EACH (trace, &r->history->ring)
			if (trace->is_detailed == is_detailed && trace->end_ns >= r->from_ns)
				take_trace(r, trace);
	VEC_SORT(&r->samples, by_time);
	add_caveats(r);
}

struct error *replay_history(const struct history *history, const struct watch_options *options,
			     uint64_t *start_ns_out,
			     struct error *(*write)(void *context, const struct buffer *bytes),
			     void *context)
{
	/* Only the end of a process makes a recording begin a minute back. */
	SCOPED(replay_deinit)
	struct replay r = { history, options,
			    MAX(history_start_ns(history, WAIT_FOREVER), history->dropped_ns),
			    history->end_ns ?: history->until_ns, WAIT_FOREVER };
	struct buffer *out = &r.file.writer.out;

	r.all = sum_create_profile(options->kinds, DETAIL_RECORDS);
	read_traces(&r);
	struct reading_range readings = find_readings(&r), firing = find_firing(&r, readings);
	uint64_t interval_ns = r.all->info.interval_ns ?: options->interval_ns;

	if (readings.first < readings.end)
		r.first_ns = MIN(r.first_ns, reading_at(&r, readings.first)->time_ns);
	*start_ns_out = MIN(MAX(r.first_ns, r.from_ns), r.to_ns);
	sample_file_init(&r.file,
			 &(struct v6_header){ *start_ns_out, (uint64_t)history->inner_pid,
					      r.all->info.engine ? interval_ns : 0 },
			 &r.table, 0);
	write_properties(&r);
	add_number(&r, OWN_KEY_INTERVAL, mean_interval_ns(&r, interval_ns));
	write_records(&r);
	r.unwritten_cpu_ns = interval_ns / 2;
	VEC_EACH (sample, &r.samples) {
		while (readings.first < readings.end &&
		       reading_at(&r, readings.first)->time_ns <= sample->time_ns)
			write_reading(&r, readings.first++, firing);
		write_sample(&r, sample, interval_ns);
		if (out->size < WRITE_SIZE)
			continue;
		TRY(write(context, out));
		out->size = 0;
	}
	while (readings.first < readings.end)
		write_reading(&r, readings.first++, firing);
	/* This last event gives the trace its length. */
	own_event_property(&r.file.payload, OWN_KEY_RECORDER, "sideflame " SIDEFLAME_VERSION);
	sample_file_own_event(&r.file, OWN_PROPERTY, r.to_ns, &r.file.payload);
	v6_finish(&r.file.writer);
	return write(context, out);
}

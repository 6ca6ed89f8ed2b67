/* perf_script.c: the samples that `perf script` prints, which perfcollect keeps as perf.data.txt.
 */
#include "base/text.h"
#include "read/text/lines.h"
#include "read/text/perf_line.h"

#include <inttypes.h>

#define KERNEL_START 0xffff800000000000
#define MAX_EVENT_TYPES 10000

/* Samples of cycles have no time of their own; so many of them tell the interval. */
#define MEASURED_SAMPLES 1000

struct timed_sample {
	struct sample sample;
	uint64_t time_ns;
};

struct perf_script {
	struct text_reader text;
	struct idmap type_ids;
	VEC(struct event_schema) types;
	uint32_t cpu_event; /* the string + 1 of the event that the profile is made of */
	uint64_t start_ns, total_ns, interval_ns;
	bool has_many_pids;
	VEC(struct timed_sample) waiting; /* until ->interval_ns is known */

	/* The sample whose frames are being read. Its slices are gone. */
	bool is_open, frames_name_files;
	struct perf_heading heading;
	uint32_t command, event, own_frame; /* the last is a symbol + 1 */
	id_list frames;
	struct buffer scratch;
};

/* Returns the symbol + 1, or 0 if @line is no frame. */
static uint32_t take_frame(struct perf_script *p, struct slice line)
{
	struct perf_frame frame;

	if (!perf_parse_frame(line, &frame))
		return 0;
	enum frame_kind kind = frame.address >= KERNEL_START ? FRAME_KERNEL : FRAME_NATIVE;

	p->frames_name_files |= frame.has_file;
	if (slice_starts(frame.module, "perf-") &&
	    slice_is(slice_from(frame.module, frame.module.size - 4), ".map")) {
		kind = FRAME_MANAGED;
		frame.module.size = 0;
	}
	if (!frame.symbol.size) {
		p->scratch.size = 0;
		slice_print(&p->scratch, frame.module);
		buffer_printf(&p->scratch, "%s0x%" PRIx64, frame.module.size ? "+" : "",
			      frame.address);
		frame.symbol =
			slice_of(p->text.profile->raw ? "[unknown]" : buffer_text(&p->scratch));
		kind = FRAME_UNNAMED;
	}
	return text_reader_symbol(&p->text, frame.symbol, frame.module, kind) + 1;
}

static bool is_clock(const char *event)
{
	return text_starts_with(event, "cpu-clock") || text_starts_with(event, "task-clock");
}

/* With modifiers and a PMU, as in "cpu_core/cycles:P/". Without a name, it is perf's default. */
static bool counts_cpu_time(const char *event)
{
	return !*event || is_clock(event) || text_starts_with(event, "cycles") ||
	       text_starts_with(event, "cpu-cycles") || strstr(event, "/cycles") ||
	       strstr(event, "/cpu-cycles");
}

static void add_sample(struct perf_script *p, struct timed_sample timed)
{
	struct series *series = &p->text.profile->series[SAMPLE_CPU];

	timed.sample.weight = MIN(p->interval_ns, TEXT_MAX_TOTAL_NS - p->total_ns);
	p->total_ns += timed.sample.weight;
	if (series->wanted)
		series_add(series, &timed.sample,
			   timed.time_ns - MIN(timed.time_ns, timed.sample.weight));
}

static int by_number(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The interval is the usual gap between two samples of one thread. */
static void settle_interval(struct perf_script *p)
{
	struct profile *profile = p->text.profile;
	SCOPED(mem_drop) uint64_t *last_ns = mem_alloc(profile->threads.count, sizeof(*last_ns));
	uint64_t gaps[MEASURED_SAMPLES];
	size_t count = 0;

	VEC_EACH (timed, &p->waiting) {
		uint64_t *last = &last_ns[timed->sample.thread];

		if (*last && timed->time_ns > *last)
			gaps[count++] = timed->time_ns - *last;
		*last = timed->time_ns;
	}
	qsort(gaps, count, sizeof(*gaps), by_number);
	p->interval_ns = count ? gaps[count / 2] : TEXT_GUESSED_INTERVAL_NS;
	profile->series[SAMPLE_CPU].estimate =
		count ? "from the usual time between a thread's samples" :
			"that takes each sample for 1 ms";
	VEC_EACH (timed, &p->waiting)
		add_sample(p, *timed);
	p->waiting.count = 0;
}

static void take_cpu_sample(struct perf_script *p, struct timed_sample timed, const char *event)
{
	p->text.profile->info.samples++;
	if (is_clock(event) && p->heading.period && !p->waiting.count &&
	    !(p->interval_ns && p->text.profile->raw))
		p->interval_ns = p->heading.period;
	if (p->interval_ns)
		add_sample(p, timed);
	else
		VEC_PUSH(&p->waiting, timed);
	if (p->waiting.count == MEASURED_SAMPLES)
		settle_interval(p);
}

static struct event_schema *type_of(struct perf_script *p, const char *name)
{
	static const struct field fields[] = { { "comm", FIELD_UTF8 },
					       { "period", FIELD_VARUINT } };
	struct event_schema *schema = IDMAP_ITEM(&p->type_ids, &p->types, p->event);

	if (!schema->provider)
		*schema = (struct event_schema){
			.provider = "perf",
			.name = *name ? name : "sample",
			.payload = { "", FIELD_STRUCT, 0, ARRAY_SIZE(fields), fields },
		};
	return schema;
}

static void hand_over(struct perf_script *p, struct event event, const char *command)
{
	p->scratch.size = 0;
	buffer_add(&p->scratch, command, strlen(command) + 1);
	if (p->heading.period)
		buffer_add_varint(&p->scratch, p->heading.period);
	event.payload = (const uint8_t *)p->scratch.data;
	event.payload_size = p->scratch.size;
	p->text.profile->events->take(p->text.profile->events, &event);
}

static void close_sample(struct perf_script *p)
{
	struct profile *profile = p->text.profile;
	struct trace_info *info = &profile->info;

	if (!p->is_open)
		return;
	p->is_open = false;
	const char *name = strtab_get(&p->text.strings, p->event),
		   *command = strtab_get(&p->text.strings, p->command);
	struct event event = { type_of(p, name), .tid = p->heading.tid, .pid = p->heading.pid };
	uint32_t thread = profile_thread(profile, event.tid);

	if (!info->events++) {
		p->start_ns = p->heading.time_ns;
		info->pid = event.pid;
		trace_info_set(&info->command, command);
	}
	event.schema->count++;
	event.time_ns = p->heading.time_ns - MIN(p->start_ns, p->heading.time_ns);
	info->duration_ns = MAX(info->duration_ns, event.time_ns);
	p->has_many_pids |= event.pid != info->pid;
	profile->threads.items[thread].name = profile_string(profile, command);
	if (!p->frames.count)
		VEC_PUSH(&p->frames, p->own_frame ?
					     p->own_frame - 1 :
					     text_reader_symbol(&p->text, slice_of("[no stack]"),
								slice_of(""), FRAME_LABEL));
	for (size_t i = p->frames.count; i--;)
		event.stack = stacks_push(&p->text.tree, event.stack, p->frames.items[i]);
	if (!p->cpu_event && counts_cpu_time(name))
		p->cpu_event = p->event + 1;
	/* Each kind of core of a hybrid processor has an event of its own. */
	if (p->cpu_event == p->event + 1 ||
	    (text_starts_with(name, "cpu_") && counts_cpu_time(name)))
		take_cpu_sample(p,
				(struct timed_sample){ { thread, event.stack, 1 }, event.time_ns },
				name);
	if (profile->events)
		hand_over(p, event, command);
}

static const char *open_sample(struct perf_script *p, const struct perf_heading *h)
{
	struct slice rest = h->rest;
	uint64_t lost;

	close_sample(p);
	if (slice_eat(&rest, "PERF_RECORD_LOST lost ") && text_parse_number(rest, &lost))
		p->text.profile->info.lost_events += lost;
	if (slice_starts(h->rest, "PERF_RECORD_") || slice_starts(h->event, "PERF_RECORD_"))
		return NULL;
	if (slice_is(h->event, "idle")) /* what write/perf_script.c adds for PerfView */
		return NULL;
	p->event = text_reader_string(&p->text, h->event);
	if (p->types.count >= MAX_EVENT_TYPES && idmap_find(&p->type_ids, p->event) == IDMAP_NONE)
		return "there are more types of event than the limit of 10,000";
	p->is_open = true;
	p->heading = *h;
	p->command = text_reader_string(&p->text, h->command);
	p->own_frame = take_frame(p, h->rest);
	p->frames.count = 0;
	return NULL;
}

static bool is_indented(struct slice line)
{
	return line.size && (*line.text == '\t' || *line.text == ' ');
}

static const char *take_line(struct text_reader *r, struct slice line)
{
	struct perf_script *p = (struct perf_script *)r;
	struct perf_heading heading;

	if (!text_strip(line).size || *line.text == '#' || slice_starts(line, "PERF_RECORD_"))
		return NULL;
	if (r->is_cut && p->frames_name_files && slice_last(text_strip(line)) != ')') {
		p->is_open &= *line.text != '\t'; /* it would lack its root end */
		return "the text is cut short";
	}
	if (*line.text != '\t' && perf_parse_heading(line, &heading))
		return open_sample(p, &heading);
	if (!is_indented(line)) {
		close_sample(p);
		return "this is neither a sample nor a frame";
	}
	uint32_t frame = p->is_open ? take_frame(p, line) : 0;

	if (frame && p->frames.count == STACK_MAX_DEPTH) {
		p->is_open = false;
		return "a stack is deeper than the limit of 8,192 frames";
	}
	if (frame) /* else a source line, say */
		VEC_PUSH(&p->frames, frame - 1);
	return NULL;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct perf_script *p = (struct perf_script *)reader;
	struct trace_info *info = &p->text.profile->info;

	text_reader_drain(&p->text);
	p->is_open &= !cause;
	close_sample(p);
	if (p->waiting.count)
		settle_interval(p);
	text_reader_conclude(&p->text, cause);
	VEC_EACH (type, &p->types)
		trace_info_count(info, type->provider, type->name, 0, type->count);
	trace_info_sort_counts(info);
	if (p->has_many_pids) {
		info->pid = 0;
		mem_replace(&info->command, NULL);
	}
	info->interval_ns = info->samples ? p->total_ns / info->samples : 0;
	trace_info_set(&info->engine, "perf record");
	trace_info_set(&info->unnamed_reason, "perf found no symbols for that code");
	trace_info_set(&info->no_samples_reason, "none is of cpu-clock, task-clock or cycles");
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct perf_script *p = (struct perf_script *)reader;

	text_reader_deinit(&p->text);
	idmap_deinit(&p->type_ids);
	free(p->types.items);
	free(p->waiting.items);
	id_list_deinit(&p->frames);
	buffer_deinit(&p->scratch);
	free(p);
}

static struct reader *create(struct profile *profile)
{
	struct perf_script *p = NEW(struct perf_script);

	p->text = (struct text_reader){ { .finish = finish, .destroy = destroy },
					.take_line = take_line };
	text_reader_init(&p->text, profile, "perf-script");
	return &p->text.reader;
}

/* A heading with a frame in or below it. perf's warnings may come first, if they were redirected.
 */
static bool recognize(struct bytes head)
{
	struct slice rest = text_of(head);
	struct perf_heading h;
	struct perf_frame frame;

	for (int others = 0; rest.size && others < 20;) {
		struct slice line = text_take_line(&rest), ahead = rest,
			     next = text_take_line(&ahead);

		if (!line.size || *line.text == '#')
			continue;
		if (!perf_parse_heading(line, &h))
			others++;
		else if ((h.has_time && h.event.size) || perf_parse_frame(h.rest, &frame) ||
			 (is_indented(next) && perf_parse_frame(next, &frame)))
			return true;
	}
	return false;
}

const struct read_format perf_script_format = { recognize, create };

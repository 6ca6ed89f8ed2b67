/* reader.c: the samples that `perf script` prints, which perfcollect keeps as perf.data.txt. */
#include "base/text.h"
#include "format/perf_script/perf_event.h"
#include "format/perf_script/perf_line.h"
#include "format/text/lines.h"

#include <inttypes.h>

#define KERNEL_START 0xffff800000000000
#define MAX_EVENT_TYPES 10000
#define MAX_EVENTS_LISTED 8
#define ADDRESS_WIDTH 16

struct event_type {
	struct event_schema schema;
	enum sample_kind kind; /* SAMPLE_KINDS if its samples are left out */
};

struct perf_script {
	struct text_reader text;
	struct idmap type_ids;
	VEC(struct event_type) types;
	struct perf_events events;
	struct {
		uint64_t count, weight, first_weight;
	} totals[SAMPLE_KINDS];
	uint64_t start_ns;
	bool has_many_pids, has_times, has_threads;
	bool has_sure_headings; /* else a sample is known only by the blank line before it */
	bool is_between; /* the last line ended a sample */

	/* The sample whose frames are being read. Its slices are gone. */
	bool is_open, has_tabs, frames_name_files;
	struct perf_heading heading;
	uint32_t command, event, own_frame; /* the last is a symbol + 1 */
	id_list frames;
	struct buffer scratch;
};

/* Returns the symbol + 1, or 0 if @line is no frame. */
static uint32_t parse_frame(struct perf_script *p, struct slice line)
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

static uint32_t take_frame(struct perf_script *p, struct slice line)
{
	uint32_t *memo = text_reader_memo(&p->text, line);

	if (UNLIKELY(!*memo))
		*memo = parse_frame(p, line);
	return *memo;
}

/* The kernel's idle task does real work only when it serves an interrupt. */
static bool is_idle(const struct perf_script *p, const char *command)
{
	bool is_swapper = !strcmp(command, "swapper") || text_starts_with(command, "swapper/");

	if (p->heading.tid || !(is_swapper || (p->heading.has_tid && !*command)))
		return false;
	VEC_EACH (frame, &p->frames) {
		const char *name = strtab_get(&p->text.strings, p->text.symbols.items[*frame].name);

		if (strstr(name, "softirq") || text_starts_with(name, "handle_irq_event"))
			return false;
	}
	return true;
}

/* The gaps between samples say nothing: a thread may have slept in them. */
static void take_sample(struct perf_script *p, enum sample_kind kind, struct sample sample,
			uint64_t time_ns)
{
	struct profile *profile = p->text.profile;
	struct series *series = &profile->series[kind];
	bool is_time = series_kind(series)->unit == UNIT_NANOSECONDS;

	sample.weight = p->heading.period ?: is_time ? TEXT_GUESSED_INTERVAL_NS : 1;
	if (!p->heading.period && is_time)
		series->estimate = "that takes each sample for 1 ms, since no period is given";
	else if (!p->heading.period && kind != SAMPLE_OWN)
		series->estimate = "that counts each sample as one, since no period is given";
	else if (!*strtab_get(&p->text.strings, p->event))
		series->estimate =
			"that takes each period for nanoseconds, since no event is named";
	profile->info.samples++;
	if (!p->totals[kind].count++)
		p->totals[kind].first_weight = sample.weight;
	if (profile->raw && series_shows_cpu(series))
		sample.weight = p->totals[kind].first_weight;
	if (sample.weight > TEXT_MAX_TOTAL_NS - p->totals[kind].weight) {
		p->text.limit = "the periods add up to more than the limit of 2^62";
		return;
	}
	p->totals[kind].weight += sample.weight;
	if (series->wanted)
		series_add(series, &sample, time_ns - (is_time ? MIN(time_ns, sample.weight) : 0));
}

static struct event_type *type_of(struct perf_script *p, const char *name)
{
	static const struct field fields[] = { { "comm", FIELD_UTF8 },
					       { "period", FIELD_VARUINT } };
	struct event_type *type = IDMAP_ITEM(&p->type_ids, &p->types, p->event);

	if (type->schema.provider)
		return type;
	type->schema = (struct event_schema){
		.provider = "perf",
		.name = *name ? name : "sample",
		.payload = { "", FIELD_STRUCT, 0, ARRAY_SIZE(fields), fields },
	};
	type->kind = perf_events_admit(&p->events, name);
	if (type->kind == SAMPLE_OWN)
		profile_own_series(p->text.profile, name, UNIT_COUNT);
	return type;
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
	struct event_type *type = type_of(p, name);
	struct event event = { &type->schema, .tid = p->heading.tid, .pid = p->heading.pid };
	struct thread own = { event.tid, profile_string(profile, command) };
	uint32_t thread = p->heading.has_tid ? profile_thread(profile, own.tid) :
					       profile_named_thread(profile, own);

	if (!info->events++) {
		p->start_ns = p->heading.time_ns;
		info->pid = event.pid;
		trace_info_set(&info->command, command);
	}
	event.schema->count++;
	event.time_ns = p->heading.time_ns - MIN(p->start_ns, p->heading.time_ns);
	info->duration_ns = MAX(info->duration_ns, event.time_ns);
	p->has_many_pids |= event.pid != info->pid;
	p->has_times |= p->heading.has_time;
	p->has_threads |= own.tid || own.name;
	profile->threads.items[thread].name = own.name;
	if (!p->frames.count)
		VEC_PUSH(&p->frames, p->own_frame ?
					     p->own_frame - 1 :
					     text_reader_symbol(&p->text, slice_of("[no stack]"),
								slice_of(""), FRAME_LABEL));
	for (size_t i = p->frames.count; i--;)
		event.stack = stacks_push(&p->text.tree, event.stack, p->frames.items[i]);
	if (type->kind != SAMPLE_KINDS &&
	    !(series_shows_cpu(&profile->series[type->kind]) && is_idle(p, command)))
		take_sample(p, type->kind, (struct sample){ thread, event.stack, 1 },
			    event.time_ns);
	if (profile->events)
		hand_over(p, event, command);
}

static void open_sample(struct perf_script *p, const struct perf_heading *h)
{
	struct slice rest = h->rest;
	uint64_t lost;

	close_sample(p);
	if (slice_eat(&rest, "PERF_RECORD_LOST lost ") && text_parse_number(rest, &lost))
		p->text.profile->info.lost_events += lost;
	if (slice_starts(h->rest, "PERF_RECORD_") || slice_starts(h->event, "PERF_RECORD_"))
		return;
	if (slice_is(h->event, "idle")) /* what write/perf_script.c adds for PerfView */
		return;
	p->event = text_reader_string(&p->text, h->event);
	if (p->types.count >= MAX_EVENT_TYPES && idmap_find(&p->type_ids, p->event) == IDMAP_NONE)
		p->text.limit = "there are more types of event than the limit of 10,000";
	p->is_open = true;
	p->has_tabs = false;
	p->heading = *h;
	p->command = text_reader_string(&p->text, h->command);
	p->own_frame = take_frame(p, h->rest);
	p->frames.count = 0;
}

static bool is_indented(struct slice line)
{
	return line.size && (*line.text == '\t' || *line.text == ' ');
}

/* Fields that perf prints below a call chain, in place of the blank line. */
static bool is_trailer(struct slice line)
{
	line = text_strip(line);
	return slice_starts(line, "ilen: ") || slice_starts(line, "insn: ") ||
	       slice_starts(line, "ABI:") || slice_starts(line, "IPC: ");
}

/* perf indents a frame by a tab and aligns its address in 16 columns, which no heading fills. */
static bool is_laid_out_as_frame(struct slice line)
{
	struct slice word = text_strip(line);
	struct perf_frame frame;

	word = slice_split(&word, ' ');
	return is_indented(line) &&
	       (*line.text == '\t' || word.text + word.size - line.text > ADDRESS_WIDTH) &&
	       perf_parse_frame(line, &frame);
}

/* Text that was pasted may have lost its indentation. A word such as "add" is an address too. */
static bool is_unindented_frame(struct slice line)
{
	struct perf_frame frame;

	return perf_parse_frame(line, &frame) && (frame.has_file || frame.address > 0xfff);
}

static void add_frame(struct perf_script *p, struct slice line)
{
	bool has_tab = *line.text == '\t';
	uint32_t frame = p->is_open && (has_tab || !p->has_tabs) ? take_frame(p, line) : 0;

	if (!frame) /* a source line, say */
		return;
	if (p->frames.count == STACK_MAX_DEPTH)
		p->text.limit = TEXT_TOO_DEEP;
	p->has_tabs = has_tab;
	VEC_PUSH(&p->frames, frame - 1);
}

/* With few enough fields, a heading is a command or a number alone, or is not there at all. */
static void take_unsure_line(struct perf_script *p, struct slice line, bool was_between,
			     const struct perf_heading *heading)
{
	bool is_frame = is_laid_out_as_frame(line);

	if (is_frame && was_between && (!p->is_open || p->frames.count))
		open_sample(p, &(struct perf_heading){ slice_of(""), slice_of(""), slice_of("") });
	if (is_frame) {
		add_frame(p, line);
	} else if (was_between || !is_indented(line)) {
		/* What comes before the first sample, and has no frames, is a message of perf's. */
		p->is_open &= p->frames.count || p->text.profile->info.events;
		open_sample(p, heading);
	}
}

static const char *take_line(struct text_reader *r, struct slice line)
{
	struct perf_script *p = (struct perf_script *)r;
	bool was_between = p->is_between;
	struct perf_heading heading = { slice_of(""), slice_of(""), slice_of("") };

	if (p->has_sure_headings && !r->is_cut &&
	    slice_starts(line, "\t")) { /* nearly every line */
		add_frame(p, line);
		return NULL;
	}
	p->is_between = !text_strip(line).size || *line.text == '#' || *line.text == '|' ||
			slice_starts(line, "PERF_RECORD_") || is_trailer(line);
	if (p->is_between)
		return NULL;
	if (r->is_cut && p->frames_name_files && slice_last(text_strip(line)) != ')') {
		p->is_open &= *line.text != '\t'; /* it would lack its root end */
		return "the text is cut short";
	}
	if (*line.text != '\t' && perf_parse_heading(line, &heading)) {
		bool follows_junk = !p->has_sure_headings && p->is_open;

		p->is_open &= !follows_junk;
		p->has_sure_headings = true;
		open_sample(p, &heading);
		return follows_junk ? "the lines before this one are no sample" : NULL;
	}
	if (!p->has_sure_headings) {
		take_unsure_line(p, line, was_between, &heading);
		return NULL;
	}
	if (!is_indented(line) && !(p->is_open && !p->has_tabs && is_unindented_frame(line))) {
		close_sample(p);
		return "this is neither a sample nor a frame";
	}
	add_frame(p, line);
	return NULL;
}

static void explain_empty_series(struct perf_script *p)
{
	SCOPED(buffer_deinit) struct buffer why = { 0 };

	for (size_t i = 0; i < MIN(p->types.count, MAX_EVENTS_LISTED); i++)
		buffer_printf(&why, "%s%.60s", i ? ", " : "its events are ",
			      p->types.items[i].schema.name);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		p->text.profile->series[kind].why_empty =
			profile_keep(p->text.profile, buffer_text(&why));
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct perf_script *p = (struct perf_script *)reader;
	struct trace_info *info = &p->text.profile->info;

	TRY(text_reader_drain(&p->text));
	p->is_open &= !cause;
	close_sample(p);
	if (p->text.limit)
		return error_create(ERROR_BAD_INPUT, "%s", p->text.limit);
	text_reader_conclude(&p->text, cause);
	VEC_EACH (type, &p->types)
		trace_info_count(info, "perf", type->schema.name, 0, type->schema.count);
	trace_info_sort_counts(info);
	if (p->has_many_pids) {
		info->pid = 0;
		mem_replace(&info->command, NULL);
	}
	if (p->totals[SAMPLE_CPU].count && !p->text.profile->series[SAMPLE_CPU].estimate)
		info->interval_ns = p->totals[SAMPLE_CPU].weight / p->totals[SAMPLE_CPU].count;
	if (info->samples > p->totals[SAMPLE_CPU].count)
		explain_empty_series(p);
	info->lacks_times = info->events && !p->has_times;
	info->lacks_threads = info->events && !p->has_threads;
	trace_info_set(&info->engine, "perf record");
	trace_info_set(&info->unnamed_reason, "perf found no symbols for that code");
	trace_info_set(&info->no_samples_reason, "the processors were idle in all of them");
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct perf_script *p = (struct perf_script *)reader;

	text_reader_deinit(&p->text);
	idmap_deinit(&p->type_ids);
	free(p->types.items);
	perf_events_deinit(&p->events);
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
	p->is_between = true;
	return &p->text.reader;
}

/* Exactly as perf prints it. A tab and a number start lines of other text too. */
static bool is_tabbed_frame(struct slice line)
{
	struct slice address = slice_to(slice_from(line, 1), ADDRESS_WIDTH);
	struct perf_frame frame;

	return slice_starts(line, "\t") && address.size == ADDRESS_WIDTH &&
	       slice_last(address) != ' ' && perf_parse_frame(address, &frame) &&
	       !frame.symbol.size && perf_parse_frame(line, &frame);
}

/*
 * A heading with a frame in or below it. perf's warnings may come first, if they were redirected.
 */
static bool recognize(struct bytes head)
{
	struct slice rest = text_of(head);
	struct perf_heading h;
	struct perf_frame frame;

	for (int others = 0; rest.size && others < 20;) {
		struct slice line = text_take_line(&rest), ahead = rest,
			     next = text_take_line(&ahead);

		if (is_tabbed_frame(line))
			return true;
		if (!line.size || *line.text == '#')
			continue;
		bool is_sure = *line.text != '\t' && perf_parse_heading(line, &h);

		if (is_sure && ((h.has_time && h.event.size) || perf_parse_frame(h.rest, &frame) ||
				(is_indented(next) && perf_parse_frame(next, &frame)) ||
				is_unindented_frame(next)))
			return true;
		others += !is_sure;
	}
	return false;
}

const struct read_format perf_script_format = { recognize, create };

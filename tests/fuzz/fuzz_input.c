/*
 * A file of any format, read, written in every format, reported on and merged. Its size chooses
 * what is asked of the reader, so that each input is also one that the program itself takes.
 */
#include "base/fd.h"
#include "format/event_lines/writer.h"
#include "format/input/input.h"
#include "format/metric_rows/writer.h"
#include "format/writer.h"
#include "fuzz.h"
#include "model/filter.h"
#include "model/merge.h"
#include "report/metric_table.h"
#include "report/summary.h"
#include "report/topics.h"
#include "runtime/purposes.h"

enum { ASKS_RAW = 1 << 0, ASKS_EVENTS = 1 << 1, ASKS_JSON = 1 << 2, ASKS_DETAILS = 1 << 3 };

static const struct write_format *const formats[] = {
	&html_format,	  &svg_format,	 &speedscope_format,
	&chromium_format, &pprof_format, &collapsed_format,
};

static void write_series(struct profile *profile, const struct series *series, unsigned details,
			 struct output *output)
{
	SCOPED(facts_deinit) struct facts facts = { 0 };

	facts_init(&facts, profile, series);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct view view = { profile, series, &facts, "title" };

		if (formats[i]->details & ~details)
			continue;
		view.as_timeline = formats[i]->timeline_bytes &&
				   sample_kinds[series->kind].unit == UNIT_NANOSECONDS &&
				   formats[i]->timeline_bytes(&view) < MIB;
		view.as_timeline |= formats[i]->is_interactive;
		if (!error_ignore(write_format_check(formats[i], &view)))
			formats[i]->write(&view, output);
	}
}

static void report(struct profile *profile, bool as_json)
{
	static const struct topic *const topics[] = { &gc_topic,	 &alloc_topic,
						      &exceptions_topic, &locks_topic,
						      &jit_topic,	 &threads_topic,
						      &requests_topic };
	const struct series *series = &profile->series[SAMPLE_CPU];
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(facts_deinit) struct facts facts = { 0 };
	SCOPED(figures_deinit) struct figures figures = { 0 };
	struct top_options top = { 5, false, 80 };
	struct json json = { .out = &text };
	struct sheet sheet = { &text, as_json ? &json : NULL, top.rows, top.width };

	facts_init(&facts, profile, series);
	figures_init(&figures, profile, runtime_purpose_of, top.rows);
	summary_print(&sheet, &figures, series, &facts, &top, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
		if (!error_ignore(topic_check(topics[i], &figures)))
			topic_print(&sheet, topics[i], &figures, &facts);
	REQUIRE(!memchr(text.data, '\033', text.size));
}

static void write_row(void *text, const struct metric_row *row)
{
	((struct buffer *)text)->size = 0;
	metric_rows_json(text, row);
	metric_rows_csv(text, row, true);
	metric_line_print(text, row);
}

static void print_metrics(const struct profile *profile)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(metric_row_deinit)
	struct metric_row row = { profile->metrics, profile->info.start_unix_ns };

	metric_row_replay(&row, write_row, &text);
	metric_table_print(&text, profile->metrics, NULL, 80);
	REQUIRE(!memchr(text.data, '\033', text.size));
}

static struct profile *create_profile(unsigned details)
{
	struct profile *profile = profile_create();

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		profile_want(profile, kind, details);
	return profile;
}

static void merge(struct profile *part, unsigned details)
{
	SCOPED(profile_drop) struct profile *whole = create_profile(details);

	if (!error_ignore(merge_profile(whole, part, "part", "input=part")))
		REQUIRE(whole->series[SAMPLE_CPU].weight == part->series[SAMPLE_CPU].weight);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(fd_close) int fd = fuzz_file(data, size);
	SCOPED(output_drop) struct output *output = NULL;
	SCOPED(event_lines_deinit) struct event_lines lines = { 0 };
	struct event_queue *queue = NULL;
	unsigned details = size & ASKS_DETAILS ? DETAIL_RECORDS : 0;
	char path[32];

	fuzz_must(output_open("/dev/null", &output));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	for (size_t i = 0; size & ASKS_DETAILS && i < ARRAY_SIZE(formats); i++)
		details |= formats[i]->details;
	struct profile *profile = create_profile(details);

	profile->raw = size & ASKS_RAW;
	if (size & ASKS_EVENTS) {
		event_lines_init(&lines, profile, output, size & ASKS_JSON);
		queue = event_queue_create(profile, &lines.consumer,
					   &(struct event_queue_options){ .with_stacks = true });
	}
	bool is_read = !error_ignore(input_read(path, &(struct input_options){ 0 }, profile));

	if (is_read)
		filter_apply(profile);
	for (enum sample_kind kind = 0; is_read && kind < SAMPLE_KINDS; kind++)
		if (profile->series[kind].weight)
			write_series(profile, &profile->series[kind], details, output);
	if (is_read && profile->records)
		report(profile, size & ASKS_JSON);
	print_metrics(profile);
	if (is_read)
		merge(profile, details);
	event_queue_destroy(queue);
	profile_destroy(profile);
	return 0;
}

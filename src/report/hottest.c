#include "report/hottest.h"

#include "base/columns.h"
#include "base/json.h"
#include "base/text.h"
#include "model/filter.h"
#include "report/application.h"

#include <inttypes.h>

#define MIN_NAME_WIDTH 20
#define THREAD_NAME_WIDTH 24

/* A timer that falls short of its rate makes each sample weigh more. */
static uint64_t interval_ns(const struct hottest *h)
{
	if (h->series->kind == SAMPLE_CPU && !h->series->estimate && h->sum->count)
		return h->sum->weight / h->sum->count;
	return sample_kind_is_timed(h->series->kind) ? h->profile->info.interval_ns : 0;
}

static struct label per_second(const struct hottest *h, uint64_t weight)
{
	double rate = h->sum->span_ns ? (double)weight / (double)h->sum->span_ns : 0;

	return series_amount(h->series, (uint64_t)(rate * NS_PER_S));
}

static void print_share(struct buffer *out, uint64_t part, uint64_t whole, const char *what)
{
	if (part)
		buffer_printf(out, ", %.1f%% %s", units_percent(part, whole), what);
}

void hottest_print_header(struct buffer *out, const struct hottest *h)
{
	const struct trace_info *info = &h->profile->info;
	const struct recent_sum *sum = h->sum;
	SCOPED(mem_drop) char *total = series_describe(h->series, sum->weight);

	buffer_printf(out, "%s", info->engine ?: "jfr");
	if (interval_ns(h))
		buffer_printf(out, " at %.0f Hz", 1e9 / (double)interval_ns(h));
	buffer_printf(out, ", %s lost; %s%s%s; %" PRIu64 ":%02" PRIu64 "\n",
		      units_count(info->lost_events).text, h->process, info->runtime ? ", " : "",
		      info->runtime ?: "", h->elapsed_ns / NS_PER_S / 60,
		      h->elapsed_ns / NS_PER_S % 60);
	buffer_printf(out, "Last %.1f s: %s%s (%s/s) in %s sample%s", (double)sum->span_ns / 1e9,
		      total, h->series->estimate ? ", estimated" : "",
		      per_second(h, sum->weight).text, units_count(sum->count).text,
		      sum->count == 1 ? "" : "s");
	print_share(out, sum->unnamed_weight, sum->weight, "unnamed");
	print_share(out, sum->cut_weight, sum->weight, "cut");
	SCOPED(mem_drop) char *filter = filter_spell(h->profile);

	buffer_add_text(out, filter ? "; " : "");
	text_clean(out, filter ?: "", strlen(filter ?: ""));
	buffer_add_byte(out, '\n');
	VEC_EACH (warning, &h->warnings)
		buffer_printf(out, "Warning: %s\n", *warning);
}

void hottest_print_application(struct buffer *out, const struct hottest *h, size_t rows)
{
	if (!h->ranks_all && rows)
		application_print_table(out, h->profile, h->series, &h->sum->charges,
					&(struct top_options){ .rows = rows, .width = h->width });
}

/* End a line, of which @used columns are taken. */
static void print_name(struct buffer *out, const struct hottest *h, uint32_t box, size_t used)
{
	top_add_name(out, profile_frame_name(h->profile, box),
		     h->width ? MAX(h->width, used + MIN_NAME_WIDTH) - used : 0);
	buffer_add_byte(out, '\n');
}

void hottest_print_method(struct buffer *out, const struct hottest *h, const struct recent_row *row,
			  uint64_t whole)
{
	size_t start = out->size;

	if (!row) {
		buffer_printf(out, "%6s %6s %10s  Method\n", "Self", "Total",
			      h->by_total ? "Total/s" : "Self/s");
		return;
	}
	buffer_printf(out, "%5.1f%% %5.1f%% %10s  ", units_percent(row->weight.self, whole),
		      units_percent(row->weight.total, whole),
		      per_second(h, h->by_total ? row->weight.total : row->weight.self).text);
	print_name(out, h, row->box, out->size - start);
}

static const char *thread_name(const struct hottest *h, const struct recent_row *row)
{
	return strtab_get(&h->profile->strings, h->profile->threads.items[row->thread].name);
}

void hottest_print_thread(struct buffer *out, const struct hottest *h, const struct recent_row *row)
{
	size_t start = out->size, width = h->width ? MAX(h->width / 5, 15) : THREAD_NAME_WIDTH;

	if (!row) {
		buffer_printf(out, "%6s %9s %7s  %-*s Hottest method\n", "Share", "Weight/s",
			      "Thread", (int)width, "Name");
		return;
	}
	const char *name = thread_name(h, row);

	buffer_printf(
		out, "%5.1f%% %9s %7" PRIu64 "  ", units_percent(row->weight.total, h->sum->weight),
		per_second(h, row->weight.total).text, h->profile->threads.items[row->thread].tid);
	size_t used = out->size - start + width + 1;

	if (h->width)
		columns_fit(out, name, strlen(name), width, true);
	else
		buffer_printf(out, "%-*s", (int)width, name);
	buffer_add_byte(out, ' ');
	print_name(out, h, row->box, used);
}

void hottest_print_text(struct buffer *out, const struct hottest *h, size_t rows)
{
	SCOPED(recent_row_list_deinit)
	recent_row_list methods = recent_methods(h->sum, RECENT_ALL_THREADS, h->by_total);
	SCOPED(recent_row_list_deinit) recent_row_list threads = recent_threads(h->sum);

	hottest_print_header(out, h);
	hottest_print_application(out, h, rows);
	hottest_print_method(out, h, NULL, 0);
	for (size_t i = 0; i < MIN(rows, methods.count); i++)
		hottest_print_method(out, h, &methods.items[i], h->sum->weight);
	hottest_print_thread(out, h, NULL);
	for (size_t i = 0; i < MIN(rows, threads.count); i++)
		hottest_print_thread(out, h, &threads.items[i]);
	buffer_add_byte(out, '\n');
}

static void print_rows_json(struct json *json, const struct hottest *h, size_t rows)
{
	SCOPED(recent_row_list_deinit)
	recent_row_list methods = recent_methods(h->sum, RECENT_ALL_THREADS, h->by_total);
	SCOPED(recent_row_list_deinit) recent_row_list threads = recent_threads(h->sum);

	methods.count = MIN(methods.count, rows);
	threads.count = MIN(threads.count, rows);
	json_open(json, "methods", '[');
	VEC_EACH (row, &methods) {
		json_open(json, NULL, '{');
		json_string(json, "name", profile_frame_name(h->profile, row->box));
		json_string(json, "module", profile_frame_module(h->profile, row->box));
		json_number(json, "self", row->weight.self);
		json_number(json, "total", row->weight.total);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_open(json, "threads", '[');
	VEC_EACH (row, &threads) {
		json_open(json, NULL, '{');
		json_number(json, "tid", h->profile->threads.items[row->thread].tid);
		json_string(json, "name", thread_name(h, row));
		json_number(json, "total", row->weight.total);
		json_string(json, "hottest", profile_frame_name(h->profile, row->box));
		json_close(json, '}');
	}
	json_close(json, ']');
}

void hottest_print_json(struct buffer *out, const struct hottest *h, size_t rows)
{
	const struct sample_kind_info *kind = series_kind(h->series);
	struct json json = { .out = out, .is_one_line = true };

	json_open(&json, NULL, '{');
	json_number(&json, "elapsed_ns", h->elapsed_ns);
	json_number(&json, "window_ns", h->sum->span_ns);
	json_string(&json, "engine", h->profile->info.engine ?: "jfr");
	json_number(&json, "interval_ns", interval_ns(h));
	json_number(&json, "lost_events", h->profile->info.lost_events);
	json_string(&json, "event", kind->name);
	json_string(&json, "unit", weight_unit_names[kind->unit]);
	json_string(&json, "estimate", h->series->estimate);
	json_number(&json, "samples", h->sum->count);
	json_number(&json, "total", h->sum->weight);
	json_number(&json, "unnamed", h->sum->unnamed_weight);
	json_number(&json, "cut", h->sum->cut_weight);
	json_open(&json, "warnings", '[');
	VEC_EACH (warning, &h->warnings)
		json_string(&json, NULL, *warning);
	json_close(&json, ']');
	application_add_json(&json, h->profile, h->series, &h->sum->charges, rows);
	print_rows_json(&json, h, rows);
	json_close(&json, '}');
}

#include "report/top.h"

#include "base/json.h"
#include "base/text.h"
#include "model/filter.h"
#include "model/method_weights.h"

#define SHARE_COLUMNS_WIDTH 24
#define MIN_WEIGHT_WIDTH 10
#define MIN_NAME_WIDTH 30

struct row {
	uint32_t frame;
	uint64_t self, total;
	uint64_t rank_by, then_by;
	const char *name;
};

typedef VEC(struct row) row_list;

static int by_rank(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->rank_by, a->rank_by)	       ?:
		       COMPARE(b->then_by, a->then_by) ?:
							 strcmp(a->name, b->name);
}

static row_list rank(const struct profile *profile, const struct series *series,
		     const struct top_options *options)
{
	SCOPED(mem_drop) struct method_weight *all = method_weights(profile, series);
	row_list rows = { 0 };

	for (uint32_t frame = 0; frame < profile->frames.count; frame++) {
		struct row row = { frame, all[frame].self, all[frame].total };

		row.name = profile_frame_name(profile, frame);
		row.rank_by = options->inclusive ? row.total : row.self;
		row.then_by = options->inclusive ? row.self : row.total;
		if (row.rank_by)
			VEC_PUSH(&rows, row);
	}
	VEC_SORT(&rows, by_rank);
	rows.count = MIN(rows.count, options->rows);
	return rows;
}

/* The middle of a name says least: the namespace starts it, and the method is near its end. */
void top_add_name(struct buffer *out, const char *name, size_t width)
{
	size_t length = text_characters(name);

	if (!width || length <= width) {
		buffer_add_text(out, name);
		return;
	}
	SCOPED(mem_drop) char *stem = mem_strndup(name, strcspn(name, "("));
	size_t stem_length = text_characters(stem);
	size_t skipped = stem_length + 4 > width ? stem_length + 7 - width : 0;

	name += text_prefix_size(name, skipped);
	buffer_add_text(out, skipped ? "..." : "");
	buffer_add(out, name, text_prefix_size(name, width - (skipped ? 6 : 3)));
	buffer_add_text(out, "...");
}

void top_print_table(struct buffer *out, const struct profile *profile, const struct series *series,
		     const struct top_options *options)
{
	row_list rows = rank(profile, series, options);
	size_t weight_width = MIN_WEIGHT_WIDTH;

	VEC_EACH (row, &rows)
		weight_width = MAX(weight_width, strlen(series_amount(series, row->rank_by).text));
	size_t taken = SHARE_COLUMNS_WIDTH + weight_width;
	size_t width = options->width ? MAX(options->width, taken + MIN_NAME_WIDTH) - taken : 0;

	buffer_printf(out, "Top %zu by %s %s%s\n", rows.count,
		      options->inclusive ? "inclusive" : "exclusive", series_kind(series)->measure,
		      series->estimate ? " (estimate)" : "");
	buffer_printf(out, "%9s  %9s  %*s  %s\n", "Exclusive", "Inclusive", (int)weight_width,
		      "Weight", "Method");
	VEC_EACH (row, &rows) {
		buffer_printf(out, "%8.2f%%  %8.2f%%  %*s  ",
			      units_percent(row->self, series->weight),
			      units_percent(row->total, series->weight), (int)weight_width,
			      series_amount(series, row->rank_by).text);
		top_add_name(out, row->name, width);
		buffer_add_byte(out, '\n');
	}
	free(rows.items);
}

void top_add_json(struct json *json, const struct profile *profile, const struct series *series,
		  const struct facts *facts, const struct top_options *options)
{
	row_list rows = rank(profile, series, options);

	json_string(json, "event", series_kind(series)->name);
	json_string(json, "unit", weight_unit_names[series_kind(series)->unit]);
	json_string(json, "estimate", series->estimate);
	json_string(json, "engine", profile->info.engine);
	json_number(json, "interval_ns", profile->info.interval_ns);
	json_number(json, "samples", series->count);
	json_number(json, "total", series->weight);
	json_number(json, "unnamed", facts->unnamed_weight);
	json_number(json, "cut", facts->cut_weight);
	json_number(json, "inferred", facts->inferred_weight);
	json_number(json, "lost_events", profile->info.lost_events);
	json_bool(json, "truncated", profile->info.damage);
	filter_print_json(json, profile, series);
	json_open(json, "methods", '[');
	VEC_EACH (row, &rows) {
		json_open(json, NULL, '{');
		json_string(json, "name", row->name);
		json_string(json, "module", profile_frame_module(profile, row->frame));
		json_number(json, "exclusive", row->self);
		json_number(json, "inclusive", row->total);
		json_real(json, "exclusive_percent", units_percent(row->self, series->weight));
		json_real(json, "inclusive_percent", units_percent(row->total, series->weight));
		json_close(json, '}');
	}
	json_close(json, ']');
	free(rows.items);
}

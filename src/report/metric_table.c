#include "report/metric_table.h"

#include "base/columns.h"
#include "base/text.h"

#define FIGURE_WIDTH 11
#define LABEL_WIDTH 18
#define USUAL_WIDTH 100
#define MIN_TREND_WIDTH 10
#define MAX_TREND_WIDTH 40
#define TALLEST_BAR 7

/* A level's trend is scaled to its own range, but no less of its size, so that noise stays flat. */
#define LEAST_RANGE 0.1

/* What tells most comes first, for a short screen. Limits stand beside what they limit. */
static const struct {
	enum metric metric, limit;
	bool is_rare; /* it is left out for as long as it is zero */
} lines[] = {
	{ METRIC_CPU, METRIC_CPU_LIMIT },
	{ METRIC_THROTTLED },
	{ METRIC_CPU_WAIT },
	{ METRIC_MEMORY, METRIC_MEMORY_LIMIT },
	{ METRIC_OOM_KILLS, .is_rare = true },
	{ METRIC_RSS },
	{ METRIC_SWAP, .is_rare = true },
	{ METRIC_HEAP, METRIC_HEAP_LIMIT },
	{ METRIC_HEAP_AFTER_GC },
	{ METRIC_ALLOC },
	{ METRIC_GC_PAUSE },
	{ METRIC_THREADS, METRIC_THREAD_LIMIT },
	{ METRIC_POOL_THREADS },
	{ METRIC_POOL_QUEUE },
	{ METRIC_POOL_COMPLETED },
	{ METRIC_CONTENTIONS },
	{ METRIC_EXCEPTIONS },
	{ METRIC_DESCRIPTORS, METRIC_DESCRIPTOR_LIMIT },
	{ METRIC_SOCKETS },
	{ METRIC_GC_YOUNG },
	{ METRIC_GC_MIDDLE },
	{ METRIC_GC_OLD },
	{ METRIC_HEAP_YOUNG },
	{ METRIC_HEAP_MIDDLE },
	{ METRIC_HEAP_OLD },
	{ METRIC_HEAP_LARGE },
	{ METRIC_HEAP_PINNED },
	{ METRIC_HEAP_COMMITTED },
	{ METRIC_METASPACE },
	{ METRIC_CLASSES },
	{ METRIC_JIT_METHODS },
	{ METRIC_JIT_TIME },
	{ METRIC_MAJOR_FAULTS, .is_rare = true },
};

struct table {
	struct buffer *out;
	const struct metrics *metrics;
	const struct metric_row *now;
	size_t label_width, trend_width;
};

static void add_trend(const struct table *t, const struct metric_series *series)
{
	static const char *const bars[TALLEST_BAR + 1] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	size_t end = series->points.count, cells = MIN(end, t->trend_width);
	size_t first = t->now ? end - cells : 0, count = end - first;
	struct metric_point whole = metric_join(series, first, end);
	double low = series->info.is_rate ?
			     fmin(whole.min, 0) :
			     fmin(whole.min, whole.max - fabs(whole.max) * LEAST_RANGE);
	double range = whole.max - low;

	if (!series->info.is_rate)
		low = whole.min;
	buffer_printf(t->out, "%*s", (int)(t->trend_width - cells),
		      ""); /* all end at the present */
	for (size_t i = 0; i < cells; i++) {
		double value = metric_join(series, first + i * count / cells,
					   first + (i + 1) * count / cells)
				       .max;
		double height = range > 0 ? (value - low) / range * TALLEST_BAR : 0;

		buffer_add_text(t->out, bars[(size_t)(height + 0.5)]);
	}
}

static void add_figure(struct buffer *out, const struct metric_info *info, double value)
{
	buffer_printf(out, " %*s", FIGURE_WIDTH, metric_format(info, value).text);
}

static void add_line(const struct table *t, size_t index, enum metric limit)
{
	const struct metric_series *series = &t->metrics->series.items[index];
	const struct metric_info *info = &series->info;
	struct metric_point sum = metric_summarize(series);
	double most = limit ? metric_summarize(metrics_get(t->metrics, limit)).last : NAN;
	SCOPED(mem_drop)
	char *label = isnan(most) ? mem_strdup(info->label) :
				    mem_printf("%s, of %s", info->label,
					       metric_format(&metric_table[limit], most).text);
	bool is_long = text_characters(label) > t->label_width;

	if (is_long)
		buffer_printf(t->out, "%s\n", label);
	columns_fit(t->out, label, is_long ? 0 : strlen(label), t->label_width, true);
	add_figure(t->out, info,
		   !t->now			? sum.last :
		   index < t->now->values.count ? t->now->values.items[index] :
						  NAN);
	add_figure(t->out, info, sum.mean);
	add_figure(t->out, info, sum.max);
	buffer_add_text(t->out, "  ");
	add_trend(t, series);
	buffer_add_byte(t->out, '\n');
}

static int by_name(const void *left, const void *right)
{
	const struct metric_series *const *a = left, *const *b = right;

	return strcmp((*a)->info.name, (*b)->info.name);
}

static void add_counters(const struct table *t)
{
	const struct metric_series *all = t->metrics->series.items;
	VEC(const struct metric_series *) counters = { 0 };

	for (size_t i = METRICS; i < t->metrics->series.count; i++)
		if (all[i].points.count)
			VEC_PUSH(&counters, &all[i]);
	VEC_SORT(&counters, by_name);
	VEC_EACH (counter, &counters)
		add_line(t, (size_t)(*counter - all), 0);
	free(counters.items);
}

void metric_table_print(struct buffer *out, const struct metrics *metrics,
			const struct metric_row *now, size_t width)
{
	size_t room = width ?: USUAL_WIDTH, label_width = LABEL_WIDTH + FIGURE_WIDTH;

	room -= MIN(room, 3 * (FIGURE_WIDTH + 1) + 2 + MIN_TREND_WIDTH);
	for (size_t i = METRICS; i < metrics->series.count; i++)
		label_width = MAX(label_width,
				  MIN(text_characters(metrics->series.items[i].info.label), room));
	room -= MIN(room, label_width);
	size_t most_points = 0;

	VEC_EACH (series, &metrics->series)
		most_points = MAX(most_points, series->points.count);
	struct table t = { out, metrics, now, label_width,
			   MIN(MIN(MIN_TREND_WIDTH + room, MAX_TREND_WIDTH), most_points) };

	buffer_printf(out, "%*s %*s %*s %*s  Trend\n", (int)label_width, "", FIGURE_WIDTH,
		      now ? "Now" : "Last", FIGURE_WIDTH, "Average", FIGURE_WIDTH, "Highest");
	/* Live, counters are there because they were asked for. */
	if (now)
		add_counters(&t);
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		const struct metric_series *series = metrics_get(metrics, lines[i].metric);

		if (series->points.count && (!lines[i].is_rare || metric_summarize(series).max > 0))
			add_line(&t, lines[i].metric, lines[i].limit);
	}
	if (!now)
		add_counters(&t);
}

static const struct {
	enum metric metric;
	const char *heading;
	int width;
} columns[] = {
	{ METRIC_CPU, "CPU", 7 },
	{ METRIC_THROTTLED, "Throttled", 9 },
	{ METRIC_RSS, "RSS", 9 },
	{ METRIC_HEAP, "Heap", 9 },
	{ METRIC_ALLOC, "Allocation", 11 },
	{ METRIC_GC_PAUSE, "GC", 6 },
	{ METRIC_THREADS, "Threads", 7 },
	{ METRIC_POOL_QUEUE, "Queue", 7 },
	{ METRIC_CONTENTIONS, "Contention", 10 },
	{ METRIC_EXCEPTIONS, "Exceptions", 10 },
	{ METRIC_DESCRIPTORS, "Descriptors", 11 },
};

void metric_line_print_heading(struct buffer *out)
{
	buffer_printf(out, "%8s", "Seconds");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		buffer_printf(out, " %*s", columns[i].width, columns[i].heading);
	buffer_add_byte(out, '\n');
}

void metric_line_print(struct buffer *out, const struct metric_row *row)
{
	const double *values = row->values.items;

	buffer_printf(out, "%8.1f", (double)row->time_ns / (double)NS_PER_S);
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		buffer_printf(
			out, " %*s", columns[i].width,
			metric_format(&metric_table[columns[i].metric], values[columns[i].metric])
				.text);
	buffer_add_byte(out, '\n');
	for (size_t i = METRICS; i < row->values.count; i++) {
		const struct metric_info *info = &row->metrics->series.items[i].info;

		if (!isnan(values[i]))
			buffer_printf(out, "%16s  %s\n", metric_format(info, values[i]).text,
				      info->name);
	}
}

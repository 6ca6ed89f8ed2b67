#include "model/metrics.h"

#include "base/text.h"

#define MAX_NAME 300

struct metrics *metrics_create(void)
{
	struct metrics *metrics = NEW(struct metrics);

	for (enum metric metric = 0; metric < METRICS; metric++)
		VEC_PUSH(&metrics->series,
			 (struct metric_series){ metric_table[metric], .per_point = 1 });
	return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
	if (!metrics)
		return;
	VEC_EACH (series, &metrics->series)
		free(series->points.items);
	free(metrics->series.items);
	strtab_deinit(&metrics->names);
	free(metrics);
}

static void join(struct metric_point *point, const struct metric_point *next)
{
	point->weight += next->weight;
	if (point->weight > 0)
		point->mean += (next->mean - point->mean) * (next->weight / point->weight);
	point->end_ns = next->end_ns;
	point->min = fmin(point->min, next->min);
	point->max = fmax(point->max, next->max);
	point->last = next->last;
}

static void halve(struct metric_series *series)
{
	struct metric_point *points = series->points.items;

	series->points.count /= 2;
	for (size_t i = 0; i < series->points.count; i++) {
		points[i] = points[2 * i];
		join(&points[i], &points[2 * i + 1]);
	}
	series->per_point *= 2;
}

static struct metric_point *last_point(const struct metric_series *series)
{
	return series->points.count ? &series->points.items[series->points.count - 1] : NULL;
}

static void add_point(struct metric_series *series, struct metric_point point)
{
	struct metric_point *last = last_point(series);

	if (last && point.end_ns < last->end_ns)
		return;
	point.start_ns = MAX(point.start_ns, last ? last->end_ns : 0);
	if (last && series->in_last < series->per_point) {
		join(last, &point);
		series->in_last++;
		return;
	}
	if (last && series->points.count == METRIC_MAX_POINTS)
		halve(series);
	VEC_PUSH(&series->points, point);
	series->in_last = 1;
}

/*
 * A recording's last window may be a few milliseconds, and a rate over that is mostly noise. So it
 * only lengthens the window before it.
 */
static bool add_remainder(struct metric_series *series, const struct metric_point *point)
{
	struct metric_point *last = last_point(series);

	if (!last || !series->info.is_rate || point->start_ns != last->end_ns ||
	    point->end_ns - point->start_ns >=
		    (last->end_ns - last->start_ns) / series->in_last / 4)
		return false;
	struct metric_point before = *last;

	join(last, point);
	last->min = series->in_last == 1 ? last->mean : fmin(before.min, last->mean);
	last->max = series->in_last == 1 ? last->mean : fmax(before.max, last->mean);
	last->last = series->in_last == 1 ? last->mean : before.last;
	return true;
}

static bool is_usable(double value)
{
	return fabs(value) <= METRIC_MAX_VALUE;
}

/* A rate's @weight is that of one second. */
static void add_value(struct metric_series *series, uint64_t time_ns, uint64_t window_ns,
		      double value, double weight)
{
	struct metric_point point = { time_ns, time_ns, value, value, value, value, 1 };

	if (!is_usable(value) || (series->info.is_rate && !window_ns))
		return;
	if (series->info.is_rate) {
		point.start_ns -= MIN(window_ns, time_ns);
		point.weight = weight * (double)window_ns / (double)NS_PER_S;
	}
	if (!add_remainder(series, &point))
		add_point(series, point);
}

/* Files are untrusted, and no well-known metric is negative. */
static double known_value(const struct metric_reading *reading, enum metric metric)
{
	double value = reading->values[metric];

	return value >= 0 && is_usable(value) ? value : NAN;
}

void metrics_add(struct metrics *metrics, const struct metric_reading *reading)
{
	double periods = known_value(reading, METRIC_CPU_PERIODS);

	for (enum metric metric = 0; metric < METRICS; metric++) {
		struct metric_series *series = &metrics->series.items[metric];
		double value = known_value(reading, metric);

		if (!series->is_measured && !isnan(value)) {
			series->points.count = 0;
			series->per_point = 1;
			series->is_measured = true;
		}
		add_value(series, reading->time_ns, reading->window_ns, value,
			  metric == METRIC_THROTTLED && !isnan(periods) ? periods : 1);
	}
}

void metrics_add_substitute(struct metrics *metrics, enum metric metric, uint64_t time_ns,
			    uint64_t window_ns, double value)
{
	if (!metrics->series.items[metric].is_measured && value >= 0)
		add_value(&metrics->series.items[metric], time_ns, window_ns, value, 1);
}

/* NULL if there are too many. */
static struct metric_series *find_counter(struct metrics *metrics, const struct metric_info *info)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	text_clean(&name, info->name, strnlen(info->name, MAX_NAME));
	if (!name.size)
		return NULL;
	if (metrics->series.count == METRICS + METRIC_MAX_COUNTERS) {
		for (size_t i = METRICS; i < metrics->series.count; i++)
			if (!strcmp(metrics->series.items[i].info.name, buffer_text(&name)))
				return &metrics->series.items[i];
		metrics->has_dropped_counters = true;
		return NULL;
	}
	uint32_t id = strtab_intern(&metrics->names, name.data, name.size);
	const char *kept = strtab_get(&metrics->names, id);

	if (METRICS + id > metrics->series.count)
		VEC_PUSH(&metrics->series,
			 (struct metric_series){ { kept, kept, info->unit, info->is_rate },
						 .per_point = 1 });
	return &metrics->series.items[METRICS + id - 1];
}

void metrics_add_counter(struct metrics *metrics, const struct counter_reading *reading)
{
	struct metric_series *series = find_counter(metrics, &reading->info);

	if (series)
		add_value(series, reading->time_ns, reading->window_ns, reading->value, 1);
}

void metrics_append(struct metrics *whole, const struct metrics *part, uint64_t begin_ns,
		    uint64_t offset_ns)
{
	whole->has_dropped_counters |= part->has_dropped_counters;
	for (size_t i = 0; i < part->series.count; i++) {
		const struct metric_series *from = &part->series.items[i];
		struct metric_series *to = i < METRICS ? &whole->series.items[i] :
							 find_counter(whole, &from->info);

		for (size_t j = 0; to && j < from->points.count; j++) {
			struct metric_point point = from->points.items[j];

			point.start_ns += offset_ns - MIN(begin_ns, point.start_ns);
			point.end_ns += offset_ns - MIN(begin_ns, point.end_ns);
			add_point(to, point);
		}
	}
}

bool metrics_exist(const struct metrics *metrics)
{
	VEC_EACH (series, &metrics->series)
		if (series->points.count)
			return true;
	return false;
}

struct metric_point metric_join(const struct metric_series *series, size_t first, size_t end)
{
	if (first >= end)
		return (struct metric_point){ 0, 0, NAN, NAN, NAN, NAN, 0 };
	struct metric_point sum = series->points.items[first];

	while (++first < end)
		join(&sum, &series->points.items[first]);
	return sum;
}

struct metric_point metric_summarize(const struct metric_series *series)
{
	return metric_join(series, 0, series->points.count);
}

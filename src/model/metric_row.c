#include "model/metric_row.h"

void metric_row_set(struct metric_row *row, const struct metric_reading *reading,
		    uint64_t max_age_ns)
{
	row->time_ns = reading->time_ns;
	row->window_ns = reading->window_ns;
	row->values.count = 0;
	VEC_EACH (series, &row->metrics->series) {
		size_t count = series->points.count;
		const struct metric_point *last = count ? &series->points.items[count - 1] : NULL;
		double value = series->is_measured ? reading->values[row->values.count] :
			       last && last->end_ns + max_age_ns >= reading->time_ns ? last->last :
										       NAN;

		VEC_PUSH(&row->values, value);
	}
}

/* The series whose times the rows have. */
static const struct metric_series *choose_clock(const struct metrics *metrics)
{
	const struct metric_series *clock = metrics_get(metrics, METRIC_CPU);

	if (clock->points.count)
		return clock;
	VEC_EACH (series, &metrics->series)
		if (series->points.count > clock->points.count)
			clock = series;
	return clock;
}

/* The points from *@next on that end by @until_ns, as one value. */
static double take_points(const struct metric_series *series, size_t *next, uint64_t until_ns)
{
	size_t first = *next;

	while (*next < series->points.count && series->points.items[*next].end_ns <= until_ns)
		++*next;
	struct metric_point point = metric_join(series, first, *next);

	return series->info.is_rate ? point.mean : point.last;
}

void metric_row_replay(struct metric_row *row,
		       void (*visit)(void *context, const struct metric_row *row), void *context)
{
	const struct metrics *metrics = row->metrics;
	const struct metric_series *clock = choose_clock(metrics);
	SCOPED(mem_drop) size_t *next = mem_alloc(metrics->series.count, sizeof(*next));

	for (size_t i = 0; i < clock->points.count; i++) {
		const struct metric_point *point = &clock->points.items[i];
		uint64_t until_ns = i + 1 < clock->points.count ?
					    point->end_ns + (point[1].end_ns - point->end_ns) / 2 :
					    UINT64_MAX;

		row->time_ns = point->end_ns;
		row->window_ns = point->end_ns - point->start_ns;
		row->values.count = 0;
		for (size_t j = 0; j < metrics->series.count; j++)
			VEC_PUSH(&row->values,
				 take_points(&metrics->series.items[j], &next[j], until_ns));
		visit(context, row);
	}
}

#include "model/metric_row.h"

static double latest_value(const struct metric_series *series, uint64_t oldest_ns,
			   uint64_t *shown_ns)
{
	size_t end = series->points.count,
	       first = VEC_COUNT_UP_TO(&series->points, end_ns, *shown_ns);
	const struct metric_point *last = end ? &series->points.items[end - 1] : NULL;

	if (!last || (first == end && last->end_ns < oldest_ns))
		return NAN;
	*shown_ns = last->end_ns;
	return series->info.is_rate && first + 1 < end ? metric_join(series, first, end).mean :
							 last->last;
}

void metric_row_set(struct metric_row *row, const struct metric_reading *reading,
		    uint64_t max_age_ns)
{
	uint64_t oldest_ns = reading->time_ns - MIN(max_age_ns, reading->time_ns);

	row->time_ns = reading->time_ns;
	row->window_ns = reading->window_ns;
	row->values.count = 0;
	for (size_t i = 0; i < row->metrics->series.count; i++) {
		const struct metric_series *series = &row->metrics->series.items[i];

		if (i == row->shown_ns.count)
			VEC_PUSH(&row->shown_ns, 0);
		VEC_PUSH(&row->values, series->is_measured ? reading->values[i] :
							     latest_value(series, oldest_ns,
									  &row->shown_ns.items[i]));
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

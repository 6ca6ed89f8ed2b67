#include "report/trend.h"

#define PARTS 3

#define MIN_PACE 0.3 /* of each part, against the whole */
#define MAX_FALLS 0.25 /* of the whole growth */

struct trend trend_find(const trend_points *points)
{
	const struct trend_point *at = points->items;

	if (points->count < 2 || at[points->count - 1].time_ns <= at->time_ns)
		return (struct trend){ 0 };
	size_t last = points->count - 1;
	struct trend trend = { .is_known = last >= PARTS,
			       .first = at->value,
			       .last = at[last].value,
			       .growth = at[last].value - at->value,
			       .duration_ns = at[last].time_ns - at->time_ns };
	double falls = 0;

	trend.per_second = trend.growth * NS_PER_S / (double)trend.duration_ns;
	for (size_t i = 0; i < last; i++)
		falls += MAX(at[i].value - at[i + 1].value, 0);
	trend.is_steady = trend.is_known && trend.growth > 0 && falls <= MAX_FALLS * trend.growth;
	for (size_t part = 0; part < PARTS; part++) {
		const struct trend_point *from = &at[last * part / PARTS],
					 *to = &at[last * (part + 1) / PARTS];
		double seconds = (double)(to->time_ns - from->time_ns) / NS_PER_S;

		trend.is_steady &= to->value - from->value >= MIN_PACE * trend.per_second * seconds;
	}
	return trend;
}

struct trend trend_of_metric(const struct metrics *metrics, enum metric metric)
{
	SCOPED(trend_points_deinit) trend_points points = { 0 };

	VEC_EACH (point, &metrics_get(metrics, metric)->points)
		VEC_PUSH(&points, (struct trend_point){ point->end_ns, point->last });
	return trend_find(&points);
}

/* trend.h: whether an amount grows steadily, as opposed to once, or up and down. */
#pragma once

#include "model/metrics.h"

struct trend_point {
	uint64_t time_ns;
	double value;
};

/** In order of time. */
typedef VEC(struct trend_point) trend_points;

struct trend {
	bool is_known; /* there were enough points */
	bool is_steady; /* it rose in each third of them, and hardly ever fell */
	double first, last, growth, per_second;
	uint64_t duration_ns;
};

struct trend trend_find(const trend_points *points);
struct trend trend_of_metric(const struct metrics *metrics, enum metric metric);

static inline void trend_points_deinit(trend_points *points)
{
	free(points->items);
}

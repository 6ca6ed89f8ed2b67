/*
 * metrics.h: metrics over time, in bounded memory. Every profile has them, as ->metrics.
 *
 * A series keeps each reading as a point until it has METRIC_MAX_POINTS. Then neighbours are
 * joined, and the lowest and highest value in each point still show a short spike. A series with no
 * points was not recorded.
 */
#pragma once

#include "base/strtab.h"
#include "model/metric.h"

#define METRIC_MAX_POINTS 1024
#define METRIC_MAX_COUNTERS 1000

/** One reading, or several that were joined. No value is NAN. */
struct metric_point {
	uint64_t start_ns, end_ns; /* since the trace began; equal for one reading of a level */
	double mean, min, max, last;
	double weight; /* of ->mean: a rate's seconds, a level's readings, or throttling's periods
			*/
};

struct metric_series {
	struct metric_info info;
	VEC(struct metric_point) points; /* in order of time; there may be gaps between them */
	uint64_t per_point, in_last; /* readings */
	bool is_measured; /* by metrics_add() */
};

/** All zeroes is not valid: see metrics_create(). */
struct metrics {
	/* First the well-known ones, by enum metric; then the counters, as they appeared. */
	VEC(struct metric_series) series;
	struct strtab names; /* of the counters */
	bool has_dropped_counters; /* there were more than METRIC_MAX_COUNTERS */
};

/** A value of a metric that is not in the table, such as one of --counters. */
struct counter_reading {
	struct metric_info
		info; /* ->name is "Provider[counter]" or "Meter[instrument;tag=value]" */
	uint64_t time_ns, window_ns;
	double value;
};

struct metrics *metrics_create(void);

/** Accepts NULL. */
void metrics_destroy(struct metrics *metrics);

/** Add the values of @reading that are known. Those older than a series' last point are dropped. */
void metrics_add(struct metrics *metrics, const struct metric_reading *reading);

/**
 * Add a value from a second source, such as a runtime's own counters. Those stand in for a metric
 * only as long as metrics_add() has not given it, so that no series mixes two ways to measure.
 */
void metrics_add_substitute(struct metrics *metrics, enum metric metric, uint64_t time_ns,
			    uint64_t window_ns, double value);

/** Its name is cleaned and copied, and serves as the label too. */
void metrics_add_counter(struct metrics *metrics, const struct counter_reading *reading);

/** Append all of @part, moved so that its @begin_ns falls on @offset_ns. */
void metrics_append(struct metrics *whole, const struct metrics *part, uint64_t begin_ns,
		    uint64_t offset_ns);

static inline const struct metric_series *metrics_get(const struct metrics *metrics,
						      enum metric metric)
{
	return &metrics->series.items[metric];
}

/** Whether any series has a point. */
bool metrics_exist(const struct metrics *metrics);

/**
 * The points of @series from @first to before @end as one. Its values are NAN if there are none.
 */
struct metric_point metric_join(const struct metric_series *series, size_t first, size_t end);

/** All points of @series joined into one. Its values are NAN if there are none. */
struct metric_point metric_summarize(const struct metric_series *series);

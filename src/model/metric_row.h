/* metric_row.h: the values of all series at one moment, as tables have them. */
#pragma once

#include "model/metrics.h"

/** Set the first two members, and zero the rest. */
struct metric_row {
	const struct metrics *metrics;
	uint64_t start_unix_ns; /* of the trace; 0 if unknown */

	uint64_t time_ns, window_ns;
	VEC(double) values; /* one for each series; NAN where it is not known */
	VEC(uint64_t) shown_ns; /* live: the end of each series' last point that a row has had */
};

static inline void metric_row_deinit(struct metric_row *row)
{
	free(row->values.items);
	free(row->shown_ns.items);
}

/**
 * Fill @row from a live @reading. What another source gives comes at times of its own: for that it
 * takes the last value, unless that is older than @max_age_ns; of a rate, the mean of all new ones.
 */
void metric_row_set(struct metric_row *row, const struct metric_reading *reading,
		    uint64_t max_age_ns);

/** Fill @row with each moment of its ->metrics in turn, and call @visit. */
void metric_row_replay(struct metric_row *row,
		       void (*visit)(void *context, const struct metric_row *row), void *context);

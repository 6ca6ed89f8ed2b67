/* profile_metrics.h: how readers add metrics to a profile. */
#pragma once

#include "model/metrics.h"

struct profile;

/**
 * metrics_add() if the profile's time range holds @reading. It also adds the reading
 * to the profile's ->info.limits.
 */
void profile_add_metrics(struct profile *profile, const struct metric_reading *reading);
void profile_add_counter(struct profile *profile, const struct counter_reading *reading);
void profile_add_substitute(struct profile *profile, enum metric metric, uint64_t time_ns,
			    uint64_t window_ns, double value);

#include "model/profile_metrics.h"

#include "model/filter.h"

static uint64_t whole(double value)
{
	return value >= 0 && value <= METRIC_MAX_VALUE ? (uint64_t)llround(value) : 0;
}

static void add_to_limits(struct resource_limits *limits, const struct metric_reading *reading)
{
	const double *values = reading->values;
	double window_ns = (double)reading->window_ns;
	double periods = values[METRIC_CPU_PERIODS] * window_ns / (double)NS_PER_S;

	limits->cpu_quota_milli = whole(values[METRIC_CPU_LIMIT] * 10) ?: limits->cpu_quota_milli;
	limits->periods += whole(periods);
	limits->throttled_periods += whole(periods * values[METRIC_THROTTLED] / 100);
	limits->throttled_ns += whole(values[METRIC_THROTTLED_TIME] / 100 * window_ns);
	limits->memory_limit = whole(values[METRIC_MEMORY_LIMIT]) ?: limits->memory_limit;
	limits->memory_used = MAX(limits->memory_used, whole(values[METRIC_MEMORY]));
}

/* A window counts for the range that holds its middle. */
static bool is_in_range(const struct profile *profile, uint64_t time_ns, uint64_t window_ns)
{
	return time_ns <= RECORD_MAX_VALUE && window_ns <= RECORD_MAX_VALUE &&
	       filter_keeps_time(profile, time_ns - MIN(window_ns / 2, time_ns));
}

void profile_add_metrics(struct profile *profile, const struct metric_reading *reading)
{
	if (!is_in_range(profile, reading->time_ns, reading->window_ns))
		return;
	metrics_add(profile->metrics, reading);
	add_to_limits(&profile->info.limits, reading);
}

void profile_add_counter(struct profile *profile, const struct counter_reading *reading)
{
	if (is_in_range(profile, reading->time_ns, reading->window_ns))
		metrics_add_counter(profile->metrics, reading);
}

void profile_add_substitute(struct profile *profile, enum metric metric, uint64_t time_ns,
			    uint64_t window_ns, double value)
{
	if (is_in_range(profile, time_ns, window_ns))
		metrics_add_substitute(profile->metrics, metric, time_ns, window_ns, value);
}

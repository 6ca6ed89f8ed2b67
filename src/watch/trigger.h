/* trigger.h: rules that tell when a process's metrics deserve a closer look. */
#pragma once

#include "base/error.h"
#include "base/mem.h"
#include "model/metric.h"

enum capture_kind { CAPTURE_RECORDING, CAPTURE_STACKS, CAPTURE_HEAP, CAPTURE_KINDS };

struct trigger {
	char rule[80]; /* as it was given, without what to capture */
	enum metric metric;
	enum metric limit; /* of which the metric is taken as a percentage; or METRICS */
	bool is_below;
	double threshold;
	uint64_t window_ns; /* over which the mean counts; 0 for each reading */
	unsigned captures; /* 1 << kind for each */
};

/** Read "METRIC>VALUE[:DURATION][:CAPTURE,...]", as in "memory>80%:10s:recording,heap". */
MUST_CHECK struct error *trigger_parse(struct trigger *trigger, const char *text);

/** What @trigger compares with its threshold; NAN if @reading does not tell. */
double trigger_measure(const struct trigger *trigger, const struct metric_reading *reading);

/** The unit of that. */
struct metric_info trigger_unit(const struct trigger *trigger);

static inline bool trigger_holds(const struct trigger *trigger, double value)
{
	return trigger->is_below ? value < trigger->threshold : value > trigger->threshold;
}

struct trigger_point {
	uint64_t time_ns;
	double integral;
};

/** What one trigger has seen of one process. All zeroes at first. */
struct trigger_state {
	VEC(struct trigger_point) points;
	uint64_t quiet_until_ns;
};

void trigger_state_deinit(struct trigger_state *state);

/**
 * Take the next @reading. Returns the mean over the trigger's window, or NAN if it has none yet.
 */
double trigger_follow(const struct trigger *trigger, struct trigger_state *state,
		      const struct metric_reading *reading);

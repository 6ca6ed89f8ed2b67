/* stats_live.h: follow a live process's metrics, on the screen and into files. */
#pragma once

#include "cli/stats_outputs.h"
#include "source/counters/counter_list.h"

struct stats_request {
	const struct process *process;
	uint64_t interval_ns, duration_ns, count,
		timeout_ns; /* the middle two are 0 for no limit */
	struct counter_list counters;
	bool is_passive; /* nothing is asked of the process */
	bool has_screen;
	struct stats_outputs outputs;
};

/** Run until the request's limits, an interrupt, or the process's end. */
MUST_CHECK struct error *stats_follow(struct stats_request *request);

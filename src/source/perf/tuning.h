/*
 * tuning.h: fit what the kernel captures to what the target's stacks need and the rings can take.
 */
#pragma once

#include "source/perf/source.h"
#include "source/sampling/sampler.h"

/** All zeroes at first. */
struct perf_tuning {
	uint64_t lost; /* by the source, when it was last looked at */
	unsigned overflows; /* of a ring of switches, since each lowers the rate of stacks */
};

/** Choose ->copy_size of @source. If that changes, restart the counts of @stats and return true. */
bool perf_tune_copies(struct perf_tuning *tuning, struct perf_source *source,
		      struct copy_stats *stats);

/**
 * Choose how many switches there are to each stack, now that @count were read in @elapsed_ns.
 * Returns whether that has changed. Call it before perf_tune_copies().
 */
bool perf_tune_switches(struct perf_tuning *tuning, struct perf_source *source, uint64_t count,
			uint64_t elapsed_ns);

/** How often threads end, against how much is sampled. All zeroes is a start. */
struct perf_churn {
	uint64_t endings, samples, time_ns; /* the totals at the last call */
	uint64_t level;
};

/** Given the totals by now: whether timers that end with their threads miss too much. */
bool perf_churn_is_high(struct perf_churn *churn, uint64_t endings, uint64_t samples,
			uint64_t now_ns);

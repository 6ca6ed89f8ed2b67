/* writer.h: CPU samples as "perf script" prints them for perfcollect, which PerfView reads. */
#pragma once

#include "base/output.h"
#include "model/profile.h"

struct perf_script {
	struct profile *profile; /* whose CPU series has a timeline */
	const char *name; /* for threads that have none */
	uint32_t pid;
	uint64_t start_ns; /* CLOCK_MONOTONIC at the profile's start, as LTTng's times are */
	uint64_t interval_ns;
};

/** Append a sample for each interval of the timeline, in order of time. */
void perf_script_write(const struct perf_script *script, struct output *output);

/* perf_event.h: which of the events in perf's text add up to a profile of the processors' time. */
#pragma once

#include "base/slice.h"
#include "base/strtab.h"

enum perf_counter { PERF_OTHER, PERF_UNNAMED, PERF_CPU_CLOCK, PERF_TASK_CLOCK, PERF_CYCLES };

/** All zeroes has none yet. */
struct perf_cpu_events {
	enum perf_counter counter; /* of the first that was admitted */
	struct strtab pmus;
	VEC(uint8_t) levels; /* by PMU: the privilege levels that are counted */
};

/**
 * Whether the event @name, which is new, belongs with those so far: it has the same counter, and
 * covers another privilege level or another kind of core, so that nothing counts twice.
 */
bool perf_cpu_events_admit(struct perf_cpu_events *events, struct slice name);
void perf_cpu_events_deinit(struct perf_cpu_events *events);

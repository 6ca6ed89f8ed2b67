/* perf_event.h: which kind of sample each event in perf's text is. */
#pragma once

#include "base/idmap.h"
#include "base/strtab.h"
#include "model/kind.h"

/** All zeroes has seen no event. */
struct perf_events {
	struct strtab names;
	uint32_t counters[SAMPLE_KINDS]; /* the name + 1 of the first event of each kind */
	struct idmap places; /* a kind and a PMU */
	VEC(uint8_t) levels; /* by place: the privilege levels that are counted */
};

/**
 * The kind of the new event @name; or SAMPLE_KINDS if it must be left out. Events of one kind add
 * up only if they have the same counter, at another privilege level or on another kind of core.
 */
enum sample_kind perf_events_admit(struct perf_events *events, const char *name);
void perf_events_deinit(struct perf_events *events);

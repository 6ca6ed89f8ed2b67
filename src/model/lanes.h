/* lanes.h: the threads of a series, busiest first, and the pools that their names put them in. */
#pragma once

#include "model/profile.h"

/** Pools beyond the heaviest 64 are merged; threads beyond the limit are shown only by pool. */
#define LANES_MAX_POOLS 64
#define LANES_MAX_THREADS 2000

struct pool {
	uint32_t name; /* in lanes.names, with * for each number */
	uint32_t threads;
};

struct lane {
	uint32_t thread, pool;
	uint64_t weight;
};

struct lanes {
	VEC(struct lane) list;
	VEC(struct pool) pools;
	struct strtab names;
};

void lanes_init(struct lanes *lanes, const struct profile *profile, const struct series *series);
void lanes_deinit(struct lanes *lanes);

/** Whether the timeline of @series can be read, and tells when its samples were taken. */
bool series_has_times(const struct series *series);

/** Whether @series tells which thread each sample is of. Else they all seem to be of the first. */
bool series_has_threads(const struct series *series);

/** Call @visit for all of @series: its timeline, or if it has none its sums, which start at 0. */
void series_replay(const struct series *series, const struct profile *profile,
		   void (*visit)(void *context, uint32_t thread, const struct span *span),
		   void *context);

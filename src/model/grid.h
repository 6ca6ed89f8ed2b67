/*
 * grid.h: a series added up by stack, thread, route and time, in a bounded number of cells.
 *
 * A grid that grows past its budget doubles its buckets, and then merges threads by pool. No weight
 * is dropped, so the coarsest grid can still exceed the budget: it has a cell for each distinct
 * stack.
 */
#pragma once

#include "model/lanes.h"

#define AXIS_MAX_BUCKETS 1000
#define GRID_MAX_ROUTES 200

struct time_axis {
	uint64_t start_ns, bucket_ns;
	uint32_t buckets; /* 0 if the samples have no times */
};

/** Round buckets that cover the time given, and are long enough to hold a few samples. */
struct time_axis time_axis_over(uint64_t start_ns, uint64_t end_ns, uint64_t interval_ns);

/** The bucket of @time_ns, or the nearest one. */
static inline uint32_t time_axis_bucket(const struct time_axis *axis, uint64_t time_ns)
{
	if (time_ns <= axis->start_ns || !axis->buckets)
		return 0;
	return (uint32_t)MIN((time_ns - axis->start_ns) / axis->bucket_ns, axis->buckets - 1);
}

struct cell {
	uint32_t node;
	uint16_t lane; /* in ->lanes.list; in ->lanes.pools if ->by_pool */
	uint16_t route; /* from 1, as ->routes of the source numbers them; else 0 */
	uint16_t bucket; /* of the axis, shifted right by ->shift */
	uint64_t weight;
};

struct grid {
	struct time_axis axis;
	struct lanes lanes;
	unsigned shift;
	bool by_pool;
	bool is_time; /* a weight is how long its sample lasts */
	VEC(struct cell) cells; /* by node, lane, route and bucket */
	uint64_t
		heat[AXIS_MAX_BUCKETS]; /* the weight in each bucket of the axis, never coarsened */
};

struct grid_source {
	struct profile *profile;
	const struct series *series;
	const uint32_t *nodes; /* what to call each of the profile's stacks; several may be one */
	struct time_axis axis; /* ignored if the series has no times */
	size_t budget; /* in cells */
	const struct idmap *routes; /* the strings of those to tell apart; or NULL */
};

void grid_init(struct grid *grid, const struct grid_source *source);
void grid_deinit(struct grid *grid);

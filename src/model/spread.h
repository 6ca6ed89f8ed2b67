/* spread.h: how durations are distributed, in memory that does not grow with their number. */
#pragma once

#include "base/idmap.h"

struct spread_bucket {
	uint64_t count, largest;
};

/** All zeroes is an empty one. */
struct spread {
	uint64_t count, total, longest;
	struct idmap index;
	VEC(struct spread_bucket) buckets;
};

void spread_deinit(struct spread *spread);
void spread_add(struct spread *spread, uint64_t value);

/** Add all the values of @part. */
void spread_merge(struct spread *spread, const struct spread *part);

/** By nearest rank. It is one of the values, and less than 1% above the exact one. */
uint64_t spread_percentile(const struct spread *spread, unsigned percent);

/* tally.h: amounts added up by name, and their percentiles, in memory that does not grow with them.
 */
#pragma once

#include "base/idmap.h"

struct sum {
	uint32_t name, detail; /* its key; strings of the profile, unless its user says otherwise */
	uint64_t count, total, longest;
	uint64_t bytes; /* for its user to add to */
};

/** All zeroes is an empty one. */
struct tally {
	struct idmap index;
	VEC(struct sum) sums;
};

void tally_deinit(struct tally *tally);

/** The result lasts until the next call. */
struct sum *tally_add(struct tally *tally, uint32_t name, uint32_t detail, uint64_t count,
		      uint64_t amount);

/** Put the largest total first. Nothing may be added afterwards. */
void tally_sort(struct tally *tally);

/** The first sum, or one of zeroes. */
struct sum tally_first(const struct tally *tally);

struct spread_bucket {
	uint64_t count, largest;
};

/** How durations are distributed. All zeroes is an empty one. */
struct spread {
	uint64_t count, total, longest;
	struct spread_bucket *buckets;
};

void spread_deinit(struct spread *spread);
void spread_add(struct spread *spread, uint64_t value);

/** By nearest rank. It is one of the values, and less than 1% above the exact one. */
uint64_t spread_percentile(const struct spread *spread, unsigned percent);

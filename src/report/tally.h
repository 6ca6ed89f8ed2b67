/* tally.h: amounts added up by name. */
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

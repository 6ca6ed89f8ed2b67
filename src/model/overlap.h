/*
 * overlap.h: the parts of a recording that have been read. Two dumps of one running recording have
 * parts in common, which must count once. All zeroes is an empty set.
 */
#pragma once

#include "base/idmap.h"

/** How far a part was read. A later copy may be longer, if the first was still being written. */
struct part_read {
	uint64_t size, duration_ns;
};

struct overlap {
	struct idmap index; /* by a hash that identifies the part */
	VEC(struct part_read) parts;

	/* Of the input at hand, within the time range. */
	uint64_t repeated_ns; /* that earlier inputs have covered */
	uint64_t leading_ns; /* of that, what comes before the first new part */
	bool has_new_parts;
};

static inline void overlap_deinit(struct overlap *overlap)
{
	idmap_deinit(&overlap->index);
	free(overlap->parts.items);
}

static inline void overlap_begin_input(struct overlap *overlap)
{
	overlap->repeated_ns = overlap->leading_ns = 0;
	overlap->has_new_parts = false;
}

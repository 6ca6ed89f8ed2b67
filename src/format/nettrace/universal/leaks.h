/* leaks.h: the samples of native memory that wait to be freed. All zeroes is an empty set. */
#pragma once

#include "model/series.h"

struct held_block {
	struct sample sample; /* its weight is 0 once it is freed */
	uint64_t start_ns;
};

/** The recorder reuses the numbers of blocks, so memory follows the most that were held at once. */
struct leaks {
	struct idmap numbers;
	VEC(struct held_block) blocks;
	bool has_samples;
};

void leaks_deinit(struct leaks *leaks);

/** Block @number was allocated; any earlier one of that number was freed. 0 is never held. */
void leaks_allocate(struct leaks *leaks, uint64_t number, const struct sample *sample,
		    uint64_t start_ns);
void leaks_free(struct leaks *leaks, uint64_t number);

/** Add what is still held to @series, and label that so. */
void leaks_finish(struct leaks *leaks, struct series *series);

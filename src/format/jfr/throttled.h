/*
 * throttled.h: the weights of jdk.ObjectAllocationSample. Each weighs all that its platform thread
 * has allocated since its last sample, which for the first may be since the thread began. Those
 * that may be first ones are held back, and their weights are capped later.
 */
#pragma once

#include "model/series.h"

struct jfr_allocation {
	struct sample sample; /* with a count of 0 if there is none */
	uint64_t time_ns;
};

struct jfr_first_allocation {
	struct jfr_allocation held;
	bool is_seen;
};

/** Set the first two members. */
struct jfr_throttled {
	void (*add)(void *context, const struct jfr_allocation *allocation);
	void *context;

	VEC(struct jfr_first_allocation) firsts; /* by thread */
	VEC(struct jfr_allocation) heaviest; /* of virtual threads, the lightest first */
	uint64_t usual_limit; /* the heaviest sample that was not held back */
	uint64_t virtual_bytes; /* added so far */
};

void jfr_throttled_deinit(struct jfr_throttled *throttled);

void jfr_throttled_take(struct jfr_throttled *throttled, struct jfr_allocation allocation);

/** Note that another input counted a sample of @thread, so later ones are not its first. */
void jfr_throttled_skip(struct jfr_throttled *throttled, uint32_t thread);

/** A virtual thread's sample does not say which of the @carriers it ran on. */
void jfr_throttled_take_virtual(struct jfr_throttled *throttled, struct jfr_allocation allocation,
				size_t carriers);

/** Add what is held back. @carrier_bytes is what carriers allocated so far; 0 if unknown. */
void jfr_throttled_flush(struct jfr_throttled *throttled, uint64_t carrier_bytes);

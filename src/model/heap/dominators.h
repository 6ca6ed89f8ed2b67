/*
 * dominators.h: which objects are reachable, and for each the nearest object that lies on every
 * path to it. Removing an object would free all that it dominates: that is its retained size.
 */
#pragma once

#include "model/heap/graph.h"

/** The dominator of an object that no other object holds alone. */
#define HEAP_ROOTS (HEAP_NONE - 1)

struct dominators {
	struct spill_pool *pool;
	uint32_t count; /* of reachable objects */
	SPILL(uint32_t) order; /* those objects, each after its dominator */
	SPILL(uint32_t) of; /* by object: its dominator, HEAP_ROOTS, or HEAP_NONE if unreachable */
};

/** Takes O(references * log objects) time and no stack. @graph is sealed. */
MUST_CHECK struct error *dominators_find(struct dominators *dominators, struct heap_graph *graph);

/** Accepts all zeroes. */
void dominators_deinit(struct dominators *dominators);

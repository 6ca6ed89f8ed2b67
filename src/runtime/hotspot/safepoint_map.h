/*
 * safepoint_map.h: the safepoints around an instruction of a compiled method.
 *
 * By default the JVM records which bytecode is running only at safepoints. The next one in memory
 * may be in code that never runs, so this follows the jumps in the machine code.
 */
#pragma once

#include "runtime/hotspot/inline_tree.h"

struct safepoint_map {
	struct inline_tree tree;
	VEC(struct machine_instruction) instructions;
	struct flow_graph flow;
	size_t size; /* about how many bytes all this takes */
};

/**
 * Fails if the code or its bytecodes cannot be followed. Call safepoint_map_deinit() either way.
 */
bool safepoint_map_init(struct safepoint_map *map, struct jvm *jvm, struct blobs *blobs,
			const struct blob *blob, uint64_t time_ns);
void safepoint_map_deinit(struct safepoint_map *map);

#define MAX_NEIGHBOURS 3

/** Steps of the map's tree, nearest first, with no other safepoint on the way to each. */
struct neighbours {
	uint32_t steps[2][MAX_NEIGHBOURS]; /* by direction */
	size_t counts[2];
	bool is_in_loop; /* the instruction can run again with no safepoint in between */
	uint32_t own; /* the step of the instruction itself; or NOWHERE */
};

/** For the work that was done last by a thread that is now at @offset in the code. */
bool safepoint_map_find(const struct safepoint_map *map, uint64_t offset,
			struct neighbours *found_out);

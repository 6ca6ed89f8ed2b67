/*
 * cut_stacks.h: infer the outer frames of stack traces that EventPipe cut at 100 frames.
 *
 * A cut stack's outermost address is its anchor. The missing root is copied from the thread's
 * previous or next sample, if the anchor occurs once there and the root has no recursion. The guess
 * is withdrawn if any sample of the thread reaches the anchor through other callers. All zeroes is
 * empty.
 */
#pragma once

#include "runtime/dotnet_trace/thread_time.h"

/** A stack as one thread had it. */
struct seen_stack {
	uint32_t thread, node;
	uint32_t version; /* for its samples: one of its own, if it may get a root */
	uint32_t root; /* a node, or 0 */
	uint32_t source; /* the index + 1 of the stack that the root is from, if that is cut too */
	uint16_t attempts;
	bool is_cut, is_hopeless;
};

struct anchor {
	uint32_t root;
	bool is_ambiguous;
};

struct thread_roots {
	uint32_t version, seen; /* of its last sample, each plus one */
	uint32_t result; /* the version that that sample was given */
	id_list rootless; /* the cut stacks that it has had since the last one with a root */
};

struct cut_stacks {
	struct idmap seen_keys, anchor_keys;
	VEC(struct seen_stack) seen;
	VEC(struct anchor) anchors;
	VEC(struct thread_roots) threads;
	id_list rooted; /* indexes of ->seen, each after its source */
	id_list frames, root_frames;
};

void cut_stacks_deinit(struct cut_stacks *roots);

/** Take samples in order of time, and replace the versions of those that are cut. */
void cut_stacks_add(struct cut_stacks *roots, struct address_stacks *set,
		    struct thread_sample *samples, size_t count);

/** Call before naming: complete each cut stack, or mark it as cut. */
void cut_stacks_finish(struct cut_stacks *roots, struct address_stacks *set);

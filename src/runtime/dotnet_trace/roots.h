/*
 * roots.h: give back to a stack that EventPipe has cut the root end that it lost.
 *
 * The outermost address that is left is its anchor. A root is taken from the thread's sample before
 * or after, if the anchor is in that once and nothing in the root recurs. It is withdrawn if any
 * sample of the thread reaches the anchor in another way. All zeroes is an empty one.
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

struct roots {
	struct idmap seen_keys, anchor_keys;
	VEC(struct seen_stack) seen;
	VEC(struct anchor) anchors;
	VEC(struct thread_roots) threads;
	id_list rooted; /* indexes of ->seen, each after its source */
	id_list frames, root_frames;
};

void roots_deinit(struct roots *roots);

/** Take samples in order of time, and replace the versions of those that are cut. */
void roots_see(struct roots *roots, struct address_stacks *set, struct thread_sample *samples,
	       size_t count);

/** Before naming: make each such version whole or cut, by all that has been seen. */
void roots_conclude(struct roots *roots, struct address_stacks *set);

/* tree.h: a series as one call tree over all threads, laid out for drawing. */
#pragma once

#include "model/profile.h"

struct tree_node {
	uint32_t stack, frame; /* as in boxes.h */
	enum frame_kind kind; /* the one that weighs most here */
	uint32_t depth; /* 0 for a root */
	uint64_t offset; /* the weight to its left */
	uint64_t total, self;
	uint64_t self_count;
};

struct tree {
	VEC(struct tree_node) nodes; /* parents before children, siblings by name */
	uint32_t height;
};

void tree_init(struct tree *tree, const struct profile *profile, const struct series *series);
void tree_deinit(struct tree *tree);

/*
 * boxes.h: stacks with one frame for each function. Such a frame is a box of a flame graph.
 *
 * Frames keep their line, offset and kind; graphs and tables merge them by function. Most profiles
 * have nothing to merge, and their stacks are then used as they are.
 */
#pragma once

#include "model/profile.h"

struct boxes {
	const struct stacks *stacks; /* of frames that are their own ->box */
	struct stacks merged;
	uint32_t *map; /* from the profile's stacks to ->merged; NULL if there is no need */
};

/** The same profile always gives the same ids. @boxes must not be moved afterwards. */
void boxes_init(struct boxes *boxes, const struct profile *profile);
void boxes_deinit(struct boxes *boxes);

/** The id in ->stacks of the profile's @stack. */
static inline uint32_t boxes_stack(const struct boxes *boxes, uint32_t stack)
{
	return boxes->map ? boxes->map[stack] : stack;
}

/** For each of ->stacks, the kind of leaf frame that weighs most there. The caller frees it. */
uint8_t *boxes_weigh_kinds(const struct boxes *boxes, const struct profile *profile,
			   const struct series *series);

/** "Cart.cs:12"; "line 12" if its file is unknown; or empty. The caller frees it. */
char *boxes_describe_line(const struct profile *profile, uint32_t frame);

/** For each box, its frame that weighs most, preferring those with a line. The caller frees it. */
uint32_t *boxes_weigh_lines(const struct profile *profile, const struct series *series);

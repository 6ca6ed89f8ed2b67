/* stacks.h: the frames and stacks of a page or an SVG, as viewer/stacks.js reads them. */
#pragma once

#include "format/html/pack.h"

struct page_stacks {
	const struct profile *profile;
	struct idmap frames; /* numbers them by frame, shade and whether the line counts */
	struct stacks tree; /* of those numbers, while it is made */
	uint32_t *stacks; /* by the profile's stack: that of ->tree */
	uint32_t *nodes; /* by stack of ->tree: its place in ->walk, from 1 */
	VEC(struct walked_node) walk;
};

/**
 * Take the stacks of @series, whose weights choose each box's shade. With @wants_lines, calls from
 * different lines stay apart as far as the page can afford.
 */
void page_stacks_init(struct page_stacks *page, const struct profile *profile,
		      const struct series *series, bool wants_lines);
void page_stacks_deinit(struct page_stacks *page);

/** The node for one of the stacks that were taken. */
static inline uint32_t page_stacks_node(const struct page_stacks *page, uint32_t stack)
{
	return page->nodes[page->stacks[stack]];
}

/** Write the member "charges": whom the samples of @series are charged to. Call it first. */
void page_stacks_write_charges(struct page_stacks *page, const struct series *series,
			       struct buffer *out);

/** Write the members "tree", "frames" and "shades". Names stay plain text up to @plain_bytes. */
void page_stacks_write(const struct page_stacks *page, size_t plain_bytes, struct buffer *out);

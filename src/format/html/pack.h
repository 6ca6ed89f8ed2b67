/* pack.h: the bulk of a page's data, made small. viewer/unpack.js reads it back. */
#pragma once

#include "model/grid.h"

/** A node of a tree, in a walk that takes parents first. Frames are numbered as it meets them. */
struct walked_node {
	uint32_t frame, depth; /* 0 for a root */
};

/** Append @bytes as a JSON string: in zlib's format, and then in base64. */
void pack_bytes(struct buffer *out, const struct buffer *bytes);

/** Each appends such a string. */
void pack_numbers(struct buffer *out, const uint32_t *numbers, size_t count);
void pack_tree(struct buffer *out, const struct walked_node *nodes, size_t count);
void pack_cells(struct buffer *out, const struct grid *grid);

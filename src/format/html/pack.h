/* pack.h: the bulk of an HTML page's data, made small. viewer/unpack.js reads it back. */
#pragma once

#include "base/output.h"
#include "model/grid.h"
#include "model/tree.h"

/** Write @bytes as a JSON string: in zlib's format, and then in base64. */
void pack_bytes(struct output *output, const struct buffer *bytes);

/** Write the nodes of @tree so. @frames numbers them by idmap_pair(kind, frame). */
void pack_tree(struct output *output, const struct tree *tree, struct idmap *frames);

/** Write the cells of @grid so. */
void pack_cells(struct output *output, const struct grid *grid);

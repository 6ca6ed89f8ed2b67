/* heap_format.h: what the reader of each format of heap snapshot provides. */
#pragma once

#include "format/stream.h"
#include "model/heap/graph.h"

struct heap_format {
	bool (*recognize)(struct bytes head);

	/**
	 * Fill the empty @graph from the decompressed @stream, and leave it unsealed. Damage is an
	 * error that gives the offset; the caller adds the file's name.
	 */
	struct error *(*read)(struct stream *stream, struct heap_graph *graph);
};

/* heap_input.h: read any heap snapshot into a graph, whatever its format and compression. */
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

/** Fill and seal @graph from the snapshot at @path; "-" is standard input. */
MUST_CHECK struct error *heap_input_read(const char *path, struct heap_graph *graph);

/** Whether the regular file at @path is a heap snapshot. */
bool heap_input_is_snapshot(const char *path);

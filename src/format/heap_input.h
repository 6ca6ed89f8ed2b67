/* heap_input.h: read any heap snapshot into a graph, whatever its format and compression. */
#pragma once

#include "base/error.h"
#include "model/heap/graph.h"

/** Fill and seal @graph from the snapshot at @path; "-" is standard input. */
MUST_CHECK struct error *heap_input_read(const char *path, struct heap_graph *graph);

/** Whether the regular file at @path is a heap snapshot. */
bool heap_input_is_snapshot(const char *path);

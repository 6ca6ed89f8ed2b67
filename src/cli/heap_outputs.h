/* heap_outputs.h: what the verbs heap and diff share: reading a heap, and writing about it. */
#pragma once

#include "cli/outputs.h"
#include "model/heap/analysis.h"

struct target;

struct heap {
	struct heap_graph *graph;
	struct heap_analysis analysis;
	char *name; /* of the process or file */
	bool is_only_saved; /* the analysis finds no more than what is reachable */
};

/** Create the graph, with a memory budget that our limits leave room for. @target may be NULL. */
void heap_init(struct heap *heap, const char *name, const struct target *target);
void heap_deinit(struct heap *heap);

/** Analyze the sealed graph, and warn of what it lacks. */
MUST_CHECK struct error *heap_conclude(struct heap *heap);

/** All of the above, for the snapshot at @path. */
MUST_CHECK struct error *heap_load(struct heap *heap, const char *path);

struct heap_view {
	struct outputs *outputs;
	const struct heap *heap, *earlier; /* the latter is NULL unless two are compared */
	const char *type;
	uint64_t rows; /* 0 for the default */
	bool is_json, is_verbose;
};

/** Write the flame graphs of retained sizes, and print the report. */
MUST_CHECK struct error *heap_show(const struct heap_view *view);

/** The verb diff, for two snapshots. @view lacks its heaps. */
MUST_CHECK struct error *heap_diff(struct heap_view view, const char *before, const char *after);

/* analysis.h: what holds the memory of a heap. Only reachable objects count. */
#pragma once

#include "model/heap/holders.h"

struct heap_type_total {
	uint32_t name;
	uint64_t count, bytes;
	uint64_t retained_bytes; /* of its objects and all that any one of them dominates */
};

struct heap_analysis {
	struct heap_graph *graph;
	struct heap_amount reachable, unreachable;
	VEC(struct heap_type_total) types; /* by retained size, largest first */
	struct holders retainers; /* along dominators, so a ->total_bytes is a retained size */
	struct holders paths; /* along a shortest path from the earliest kind of root */
	SPILL(uint32_t) retainer_of, path_of; /* by object; 0 if it is unreachable */
};

/** @graph is sealed, and must outlast @analysis. Call heap_analysis_deinit() either way. */
MUST_CHECK struct error *heap_analyze(struct heap_analysis *analysis, struct heap_graph *graph);

/** The part of that which a snapshot needs: the two amounts, and whether ->path_of is 0. */
MUST_CHECK struct error *heap_find_reachable(struct heap_analysis *analysis,
					     struct heap_graph *graph);

/** Accepts all zeroes. */
void heap_analysis_deinit(struct heap_analysis *analysis);

/** Release the graph's objects and all that is kept for each, leaving the sums. */
void heap_analysis_keep_sums(struct heap_analysis *analysis);

/** The one of ->paths that leads to most bytes of the objects of @retainer. */
uint32_t heap_usual_path(const struct heap_analysis *analysis, uint32_t retainer);

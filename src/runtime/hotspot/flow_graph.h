/* flow_graph.h: where control can go among numbered instructions, of the processor or of Java. */
#pragma once

#include "model/stacks.h"

#define NOWHERE UINT32_MAX

enum direction { FORWARD, BACKWARD };

/** All zeroes is an empty one. Add all edges, then finish it. */
struct flow_graph {
	VEC(struct flow_edge { uint32_t ends[2]; }) edges; /* from and to; until it is finished */
	uint32_t *starts[2], *neighbours[2]; /* by direction */
	size_t size; /* in bytes */
};

void flow_graph_deinit(struct flow_graph *graph);

static inline void flow_graph_add(struct flow_graph *graph, uint32_t from, uint32_t to)
{
	VEC_PUSH(&graph->edges, (struct flow_edge){ { from, to } });
}

/** Edges with an end of @count or more are dropped. */
void flow_graph_finish(struct flow_graph *graph, size_t count);

/** Point @next at each instruction that can come right after @at, or right before it. */
#define FLOW_EACH(next, graph, at, direction) \
	for (const uint32_t *next = \
		     (graph)->neighbours[direction] + (graph)->starts[direction][at]; \
	     next < (graph)->neighbours[direction] + (graph)->starts[direction][(at) + 1]; next++)

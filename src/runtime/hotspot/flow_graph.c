#include "runtime/hotspot/flow_graph.h"

void flow_graph_deinit(struct flow_graph *graph)
{
	free(graph->edges.items);
	for (int direction = FORWARD; direction <= BACKWARD; direction++) {
		free(graph->starts[direction]);
		free(graph->neighbours[direction]);
	}
	*graph = (struct flow_graph){ 0 };
}

void flow_graph_finish(struct flow_graph *graph, size_t count)
{
	size_t kept = 0;

	VEC_EACH (edge, &graph->edges)
		if (MAX(edge->ends[0], edge->ends[1]) < count)
			graph->edges.items[kept++] = *edge;
	graph->edges.count = kept;

	/* A counting sort, by the end that each direction starts from. */
	for (int direction = FORWARD; direction <= BACKWARD; direction++) {
		uint32_t *starts = mem_alloc(count + 1, sizeof(*starts));
		uint32_t *neighbours = mem_alloc(kept + 1, sizeof(*neighbours));

		VEC_EACH (edge, &graph->edges)
			starts[edge->ends[direction]]++;
		for (size_t i = 0; i < count; i++)
			starts[i + 1] += starts[i];
		VEC_EACH (edge, &graph->edges)
			neighbours[--starts[edge->ends[direction]]] = edge->ends[!direction];
		graph->starts[direction] = starts;
		graph->neighbours[direction] = neighbours;
	}
	graph->size = 2 * (count + kept) * sizeof(uint32_t);
	free(graph->edges.items);
	graph->edges = (__typeof__(graph->edges)){ 0 };
}

/*
 * The Semi-NCA algorithm of Georgiadis, Tarjan and Werneck. Vertices are objects, numbered from 1
 * in depth-first order; vertex 0 holds all the roots. Arrays are reused, since they are most of
 * our memory.
 */
#include "model/heap/dominators.h"

typedef SPILL(uint32_t) numbers;

struct search {
	struct heap_graph *graph;
	uint32_t count; /* of vertices */
	numbers vertex_of; /* by object; 0 if it is unreachable */
	numbers object_at, parent; /* by vertex */
	numbers semi; /* at first, where the vertex's ->sources start */
	numbers sources; /* of the edges that the depth-first tree lacks */
	numbers ancestor, label;
};

static void search_deinit(struct search *s)
{
	numbers *arrays[] = { &s->vertex_of, &s->object_at, &s->parent, &s->semi,
			      &s->sources,   &s->ancestor,  &s->label };

	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		SPILL_RELEASE(&s->graph->pool, arrays[i]);
}

static bool allocate(struct search *s, numbers *array, size_t count)
{
	return SPILL_RESIZE(&s->graph->pool, array, count + 2);
}

static ALWAYS_INLINE uint32_t discover(struct search *s, uint32_t object, uint32_t parent)
{
	uint32_t vertex = s->count++;

	s->vertex_of.items[object] = vertex;
	s->object_at.items[vertex] = object;
	s->parent.items[vertex] = parent;
	s->label.items[vertex] = s->graph->first.items[object];
	return vertex;
}

/* ->parent is the stack, and ->label holds each vertex's next reference. */
static void search_from(struct search *s, uint32_t root)
{
	const uint32_t *targets = s->graph->targets.items, *vertex_of = s->vertex_of.items;

	for (uint32_t vertex = discover(s, root, 0); vertex;) {
		uint32_t at = s->label.items[vertex];
		uint32_t end = s->graph->first.items[s->object_at.items[vertex] + 1];

		while (at < end && (targets[at] == HEAP_NONE || vertex_of[targets[at]]))
			at++;
		s->label.items[vertex] = at + 1;
		vertex = at < end ? discover(s, targets[at], vertex) : s->parent.items[vertex];
	}
}

static ALWAYS_INLINE void visit_edge(struct search *s, uint32_t from, uint32_t object, bool stores)
{
	uint32_t to = s->vertex_of.items[object];

	if (to == from || s->parent.items[to] == from)
		return;
	if (stores)
		s->sources.items[--s->semi.items[to]] = from;
	else
		s->semi.items[to]++;
}

/* Count the other edges into each vertex; or, with the running sums of those counts, store them. */
static ALWAYS_INLINE void visit_edges(struct search *s, bool stores)
{
	const struct heap_graph *graph = s->graph;

	VEC_EACH (root, &graph->roots)
		visit_edge(s, 0, root->object, stores);
	for (uint32_t object = 0; object < graph->count; object++) {
		uint32_t from = s->vertex_of.items[object];

		for (uint32_t at = graph->first.items[object];
		     from && at < graph->first.items[object + 1]; at++)
			if (graph->targets.items[at] != HEAP_NONE)
				visit_edge(s, from, graph->targets.items[at], stores);
	}
}

static bool find_sources(struct search *s)
{
	if (!allocate(s, &s->semi, s->count))
		return false;
	visit_edges(s, false);
	for (uint32_t vertex = 1; vertex <= s->count; vertex++)
		s->semi.items[vertex] += s->semi.items[vertex - 1];
	if (!allocate(s, &s->sources, s->semi.items[s->count]))
		return false;
	if (s->semi.items[s->count])
		visit_edges(s, true);
	return true;
}

/* The least semidominator among @from and its ancestors above @vertex, halving that path. */
static ALWAYS_INLINE uint32_t evaluate(struct search *s, uint32_t from, uint32_t vertex)
{
	uint32_t *ancestor = s->ancestor.items, *label = s->label.items, least = from;

	for (; from > vertex; from = ancestor[from]) {
		uint32_t above = ancestor[from];

		if (above > vertex) {
			label[from] = MIN(label[from], label[above]);
			ancestor[from] = ancestor[above];
		}
		least = MIN(least, label[from]);
	}
	return least;
}

static void find_semidominators(struct search *s)
{
	uint32_t end = s->semi.items[s->count];

	for (uint32_t vertex = s->count - 1; vertex; vertex--) {
		uint32_t start = s->semi.items[vertex], least = s->parent.items[vertex];

		for (uint32_t at = start; at < end; at++) {
			uint32_t candidate = evaluate(s, s->sources.items[at], vertex);

			least = MIN(least, candidate);
		}
		end = start;
		s->semi.items[vertex] = s->label.items[vertex] = least;
		s->ancestor.items[vertex] = s->parent.items[vertex];
	}
}

/*
 * A dominator is the first ancestor of the parent that is not after the semidominator. Climbing
 * to it one step at a time is quadratic for a long list whose items an array holds too, so each
 * vertex also gets a skew-binary jump pointer.
 */
static void replace_parents_by_dominators(struct search *s)
{
	uint32_t *up = s->parent.items, *jump = s->ancestor.items, *depth = s->label.items;

	jump[0] = depth[0] = 0;
	for (uint32_t vertex = 1; vertex < s->count; vertex++) {
		uint32_t at = up[vertex], semi = s->semi.items[vertex];

		while (at > semi)
			at = jump[at] > semi ? jump[at] : up[at];
		uint32_t far = jump[at];

		up[vertex] = at;
		depth[vertex] = depth[at] + 1;
		jump[vertex] = depth[at] - depth[far] == depth[far] - depth[jump[far]] ? jump[far] :
											 at;
	}
}

struct error *dominators_find(struct dominators *dominators, struct heap_graph *graph)
{
	SCOPED(search_deinit) struct search s = { .graph = graph, .count = 1 };

	*dominators = (struct dominators){ .pool = &graph->pool };
	if (!allocate(&s, &s.vertex_of, graph->count) ||
	    !allocate(&s, &s.object_at, graph->count) || !allocate(&s, &s.parent, graph->count) ||
	    !allocate(&s, &s.label, graph->count))
		return heap_error(graph);
	VEC_EACH (root, &graph->roots)
		if (!s.vertex_of.items[root->object])
			search_from(&s, root->object);
	if (!find_sources(&s))
		return heap_error(graph);
	SWAP(s.vertex_of, s.ancestor);
	find_semidominators(&s);
	replace_parents_by_dominators(&s);

	uint32_t *of = s.label.items, *object_at = s.object_at.items;

	object_at[0] = HEAP_ROOTS;
	for (uint32_t object = 0; object < graph->count; object++)
		of[object] = HEAP_NONE;
	for (uint32_t vertex = 1; vertex < s.count; vertex++)
		of[object_at[vertex]] = object_at[s.parent.items[vertex]];
	dominators->count = s.count - 1;
	for (uint32_t i = 0; i < dominators->count; i++)
		object_at[i] = object_at[i + 1];
	SWAP(dominators->of.spill, s.label.spill);
	SWAP(dominators->order.spill, s.object_at.spill);
	return NULL;
}

void dominators_deinit(struct dominators *dominators)
{
	if (!dominators->pool)
		return;
	SPILL_RELEASE(dominators->pool, &dominators->order);
	SPILL_RELEASE(dominators->pool, &dominators->of);
}

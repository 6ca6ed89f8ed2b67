#include "model/heap/analysis.h"

#include "model/heap/dominators.h"

#include <string.h>

static int compare_totals(const void *a, const void *b)
{
	const struct heap_type_total *one = a, *other = b;

	return COMPARE(other->retained_bytes, one->retained_bytes) ?:
		       COMPARE(other->bytes, one->bytes)	   ?:
								     COMPARE(one->name, other->name);
}

/*
 * Walk the dominator tree. A type retains all the bytes that pass from entering its outermost
 * object to leaving that. The two arrays that are not yet in use link children and siblings.
 */
static void add_up_types(struct heap_analysis *analysis, const struct dominators *dominators)
{
	const struct heap_graph *graph = analysis->graph;
	const uint32_t *up = dominators->of.items;
	uint32_t *child = analysis->retainer_of.items, *sibling = analysis->path_of.items, top = 0;
	size_t names = strtab_count(&graph->names);
	SCOPED(mem_drop) struct heap_type_total *totals = mem_alloc(names, sizeof(*totals));
	SCOPED(mem_drop) uint32_t *open = mem_alloc(names, sizeof(*open));
	uint64_t passed = 0;

	for (uint32_t object = graph->count; object--;) {
		if (up[object] == HEAP_NONE) {
			analysis->unreachable.count++;
			analysis->unreachable.bytes += heap_size(graph, object);
			continue;
		}
		uint32_t *head = up[object] == HEAP_ROOTS ? &top : &child[up[object]];

		sibling[object] = *head;
		*head = object + 1;
	}
	for (uint32_t next = top; next;) {
		uint32_t object = next - 1;
		uint32_t name = graph->types.items[graph->type_of.items[object]].name;

		totals[name].retained_bytes -= open[name]++ ? 0 : passed;
		totals[name].count++;
		totals[name].bytes += heap_size(graph, object);
		passed += heap_size(graph, object);
		for (next = child[object]; !next && object != HEAP_ROOTS; object = up[object]) {
			name = graph->types.items[graph->type_of.items[object]].name;
			totals[name].retained_bytes += --open[name] ? 0 : passed;
			next = sibling[object];
		}
	}
	analysis->reachable = (struct heap_amount){ dominators->count, passed };
	for (uint32_t name = 0; name < names; name++) {
		totals[name].name = name;
		if (totals[name].count)
			VEC_PUSH(&analysis->types, totals[name]);
	}
	VEC_SORT(&analysis->types, compare_totals);
	memset(sibling, 0, graph->count * sizeof(*sibling));
}

static ALWAYS_INLINE uint32_t follow(struct holders *holders, uint32_t holder, uint32_t from,
				     uint32_t slot, uint32_t to)
{
	const uint32_t *type_of = holders->graph->type_of.items;

	return holders_follow(holders,
			      (struct holder_edge){ holder, type_of[from], slot, type_of[to] });
}

/* What several roots hold is told apart by the first of them. */
static uint32_t place_shared(struct heap_analysis *analysis, uint32_t object)
{
	const struct holder *list = analysis->paths.list.items;
	uint32_t path = analysis->path_of.items[object];

	while (list[path].depth > 1)
		path = list[path].parent;
	SCOPED(mem_drop)
	char *label =
		mem_printf("%s, and other roots", heap_name(analysis->graph, list[path].name));

	return holders_under_label(&analysis->retainers, label,
				   analysis->graph->type_of.items[object]);
}

static void find_retainers(struct heap_analysis *analysis, const struct dominators *dominators)
{
	struct holders *holders = &analysis->retainers;
	const struct heap_graph *graph = analysis->graph;
	const uint32_t *up = dominators->of.items;
	uint32_t *holder_of = analysis->retainer_of.items;
	const uint32_t *path_of = analysis->path_of.items;
	SCOPED(mem_drop) uint32_t *shared = mem_alloc(analysis->paths.list.count, sizeof(*shared));

	/* A root that an earlier kind of root reaches too is shared. */
	VEC_EACH (root, &graph->roots)
		if (!holder_of[root->object] &&
		    analysis->paths.list.items[path_of[root->object]].depth == 2)
			holder_of[root->object] = holders_under_root(holders, root, false);
	for (uint32_t i = 0; i < dominators->count; i++) {
		uint32_t object = dominators->order.items[i], holder = holder_of[object];

		/* Its dominator has no reference to it, and so has not placed it. */
		if (!holder && up[object] != HEAP_ROOTS)
			holder = follow(holders, holder_of[up[object]], up[object], HEAP_NO_SLOT,
					object);
		else if (!holder)
			holder = shared[path_of[object]] = shared[path_of[object]] ?:
								   place_shared(analysis, object);
		holder_of[object] = holder;
		holders_count(holders, holder, object);
		for (uint32_t at = graph->first.items[object]; at < graph->first.items[object + 1];
		     at++) {
			uint32_t to = graph->targets.items[at];

			if (to != HEAP_NONE && up[to] == object && !holder_of[to])
				holder_of[to] =
					follow(holders, holder, object, graph->slots.items[at], to);
		}
	}
	holders_add_up(holders);
}

/* A class that is a root holds static fields, whatever kind of root it is. */
static enum heap_root_kind rank_of(const struct heap_graph *graph, const struct heap_root *root)
{
	return graph->types.items[graph->type_of.items[root->object]].statics_of ?
		       HEAP_ROOT_STATIC :
		       root->kind;
}

/* Visit all that the objects of @queue from @head to @tail reach first. Returns the new tail. */
static uint32_t spread(struct heap_analysis *analysis, uint32_t *queue, uint32_t head,
		       uint32_t tail)
{
	const struct heap_graph *graph = analysis->graph;
	uint32_t *path_of = analysis->path_of.items;

	for (; head < tail; head++) {
		uint32_t object = queue[head];

		holders_count(&analysis->paths, path_of[object], object);
		for (uint32_t at = graph->first.items[object]; at < graph->first.items[object + 1];
		     at++) {
			uint32_t to = graph->targets.items[at];

			if (to == HEAP_NONE || path_of[to])
				continue;
			path_of[to] = follow(&analysis->paths, path_of[object], object,
					     graph->slots.items[at], to);
			queue[tail++] = to;
		}
	}
	return tail;
}

/*
 * A stack often points at what a static field holds for good, so each kind of root takes all that
 * it reaches before the next one starts. Threads are kept for their own turn, since the runtime's
 * static list of them explains nothing.
 */
static void find_paths(struct heap_analysis *analysis, uint32_t *queue)
{
	const struct heap_graph *graph = analysis->graph;
	uint32_t *path_of = analysis->path_of.items, tail = 0;

	VEC_EACH (root, &graph->roots)
		if (rank_of(graph, root) == HEAP_ROOT_THREAD)
			path_of[root->object] = HEAP_NONE;
	for (enum heap_root_kind rank = 0; rank < HEAP_ROOT_KINDS; rank++) {
		uint32_t head = tail, unvisited = rank == HEAP_ROOT_THREAD ? HEAP_NONE : 0;

		VEC_EACH (root, &graph->roots) {
			if (path_of[root->object] != unvisited || rank_of(graph, root) != rank)
				continue;
			path_of[root->object] = holders_under_root(&analysis->paths, root, true);
			queue[tail++] = root->object;
		}
		tail = spread(analysis, queue, head, tail);
	}
	holders_add_up(&analysis->paths);
}

struct error *heap_analyze(struct heap_analysis *analysis, struct heap_graph *graph)
{
	SCOPED(dominators_deinit) struct dominators dominators = { 0 };

	*analysis = (struct heap_analysis){ .graph = graph, .unreachable = graph->left_out };
	holders_init(&analysis->retainers, graph);
	holders_init(&analysis->paths, graph);
	TRY(dominators_find(&dominators, graph));
	if (!SPILL_RESIZE(&graph->pool, &analysis->retainer_of, graph->count) ||
	    !SPILL_RESIZE(&graph->pool, &analysis->path_of, graph->count))
		return heap_error(graph);
	add_up_types(analysis, &dominators);
	find_paths(analysis, analysis->retainer_of.items);
	memset(analysis->retainer_of.items, 0, graph->count * sizeof(uint32_t));
	find_retainers(analysis, &dominators);
	return NULL;
}

/* ->path_of links the objects that wait to be visited, each as its number plus 2. */
struct error *heap_find_reachable(struct heap_analysis *analysis, struct heap_graph *graph)
{
	enum { END = 1, FIRST };
	uint32_t waiting = END;

	*analysis = (struct heap_analysis){ .graph = graph, .unreachable = graph->left_out };
	if (!SPILL_RESIZE(&graph->pool, &analysis->path_of, graph->count))
		return heap_error(graph);
	uint32_t *link = analysis->path_of.items;

	VEC_EACH (root, &graph->roots) {
		if (link[root->object])
			continue;
		link[root->object] = waiting;
		waiting = root->object + FIRST;
	}
	while (waiting != END) {
		uint32_t object = waiting - FIRST;

		waiting = link[object];
		for (uint32_t at = graph->first.items[object]; at < graph->first.items[object + 1];
		     at++) {
			uint32_t to = graph->targets.items[at];

			if (to == HEAP_NONE || link[to])
				continue;
			link[to] = waiting;
			waiting = to + FIRST;
		}
	}
	for (uint32_t object = 0; object < graph->count; object++) {
		struct heap_amount *sum = link[object] ? &analysis->reachable :
							 &analysis->unreachable;

		sum->count++;
		sum->bytes += heap_size(graph, object);
	}
	return NULL;
}

void heap_analysis_keep_sums(struct heap_analysis *analysis)
{
	SPILL_RELEASE(&analysis->graph->pool, &analysis->retainer_of);
	SPILL_RELEASE(&analysis->graph->pool, &analysis->path_of);
	heap_release_objects(analysis->graph);
}

void heap_analysis_deinit(struct heap_analysis *analysis)
{
	if (!analysis->graph)
		return;
	SPILL_RELEASE(&analysis->graph->pool, &analysis->retainer_of);
	SPILL_RELEASE(&analysis->graph->pool, &analysis->path_of);
	holders_deinit(&analysis->retainers);
	holders_deinit(&analysis->paths);
	free(analysis->types.items);
}

uint32_t heap_usual_path(const struct heap_analysis *analysis, uint32_t retainer)
{
	SCOPED(mem_drop) uint64_t *bytes = mem_alloc(analysis->paths.list.count, sizeof(*bytes));
	uint32_t best = 0;

	for (uint32_t object = 0; object < analysis->graph->count; object++) {
		if (analysis->retainer_of.items[object] != retainer)
			continue;
		uint32_t path = analysis->path_of.items[object];

		bytes[path] += heap_size(analysis->graph, object) + 1;
		best = bytes[path] > bytes[best] ? path : best;
	}
	return best;
}

#include "model/heap/graph.h"

#include "base/text.h"

struct heap_graph *heap_create(uint64_t memory_budget)
{
	struct heap_graph *graph = NEW(struct heap_graph);

	graph->pool.budget = memory_budget;
	return graph;
}

void heap_release_objects(struct heap_graph *graph)
{
	struct spill *arrays[] = { &graph->type_of.spill, &graph->sizes.spill,
				   &graph->first.spill,	  &graph->keys.spill,
				   &graph->pending.spill, &graph->targets.spill,
				   &graph->slots.spill };

	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		spill_release(&graph->pool, arrays[i]);
	graph->count = graph->capacity = graph->reference_count = graph->reference_capacity = 0;
}

void heap_reset(struct heap_graph *graph)
{
	heap_release_objects(graph);
	strtab_deinit(&graph->names);
	idmap_deinit(&graph->by_slot);
	idmap_deinit(&graph->by_object);
	VEC_EACH (caveat, &graph->caveats)
		free(*caveat);
	free(graph->caveats.items);
	free(graph->links.items);
	free(graph->types.items);
	free(graph->roots.items);
	free(graph->field_names.items);
	free(graph->huge_sizes.items);
	free(graph->spaces.items);
	free(graph->extents.items);
	*graph = (struct heap_graph){ .pool.budget = graph->pool.budget };
}

void heap_destroy(struct heap_graph *graph)
{
	if (graph)
		heap_reset(graph);
	free(graph);
}

uint32_t heap_intern(struct heap_graph *graph, const char *name)
{
	if (!name || !*name)
		return 0;
	SCOPED(mem_drop) char *clean = text_clean_copy(name);

	return strtab_intern(&graph->names, clean, strlen(clean));
}

uint32_t heap_add_type(struct heap_graph *graph, const char *name)
{
	VEC_PUSH(&graph->types, (struct heap_type){ .name = heap_intern(graph, name) });
	return (uint32_t)graph->types.count - 1;
}

void heap_name_type(struct heap_graph *graph, uint32_t type, const char *name)
{
	graph->types.items[type].name = heap_intern(graph, name);
}

void heap_name_field(struct heap_graph *graph, uint32_t type, uint32_t slot, const char *name)
{
	if (slot != HEAP_NO_SLOT && slot <= HEAP_MAX_SLOT)
		*IDMAP_ITEM(&graph->by_slot, &graph->field_names, idmap_pair(type, slot)) =
			heap_intern(graph, name);
}

uint32_t heap_field_name(const struct heap_graph *graph, uint32_t type, uint32_t slot)
{
	const uint32_t *name =
		IDMAP_LOOKUP(&graph->by_slot, &graph->field_names, idmap_pair(type, slot));

	return name ? *name : 0;
}

void heap_set_statics_of(struct heap_graph *graph, uint32_t type, const char *owner)
{
	graph->types.items[type].statics_of = heap_intern(graph, owner);
}

void heap_add_root(struct heap_graph *graph, enum heap_root_kind kind, const char *name,
		   uint64_t key)
{
	if (key)
		VEC_PUSH(&graph->roots, (struct heap_root){ .key = key,
							    .name = heap_intern(graph, name),
							    .kind = kind });
}

void heap_add_interior_root(struct heap_graph *graph, enum heap_root_kind kind, const char *name,
			    uint64_t address)
{
	heap_add_root(graph, kind, name, address);
	if (address)
		graph->roots.items[graph->roots.count - 1].is_interior = true;
}

void heap_add_link(struct heap_graph *graph, uint64_t from_key, uint64_t to_key)
{
	if (from_key && to_key)
		VEC_PUSH(&graph->links, (struct heap_range){ from_key, to_key });
}

void heap_add_space(struct heap_graph *graph, const char *name, uint64_t bytes)
{
	uint32_t id = heap_intern(graph, name);

	VEC_EACH (space, &graph->spaces)
		if (space->name == id) {
			space->bytes += bytes;
			return;
		}
	VEC_PUSH(&graph->spaces, (struct heap_space){ id, bytes });
}

void heap_add_caveat(struct heap_graph *graph, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	SCOPED(mem_drop) char *text = mem_vprintf(format, arguments);

	va_end(arguments);
	VEC_PUSH(&graph->caveats, text_clean_copy(text));
}

/* Mappings grow without being copied, so small steps cost little and keep the budget true. */
static uint32_t next_capacity(struct heap_graph *graph, uint32_t capacity, uint32_t most,
			      const char *limit)
{
	if (capacity == most)
		graph->limit = limit;
	if (graph->limit || graph->pool.os_errno)
		return 0;
	return (uint32_t)MIN((uint64_t)capacity + MAX(capacity / 4, 65536), most);
}

bool heap_grow_objects(struct heap_graph *graph)
{
	struct spill_pool *pool = &graph->pool;
	uint32_t capacity =
		next_capacity(graph, graph->capacity, HEAP_MAX_OBJECTS, "2,000,000,000 objects");

	if (!capacity || !SPILL_RESIZE(pool, &graph->keys, capacity) ||
	    !SPILL_RESIZE(pool, &graph->type_of, capacity) ||
	    !SPILL_RESIZE(pool, &graph->sizes, capacity) ||
	    !SPILL_RESIZE(pool, &graph->first, capacity + 1))
		return false;
	graph->capacity = capacity;
	return true;
}

bool heap_grow_references(struct heap_graph *graph)
{
	uint32_t capacity = next_capacity(graph, graph->reference_capacity, HEAP_MAX_REFERENCES,
					  "4,000,000,000 references");

	if (!capacity || !SPILL_RESIZE(&graph->pool, &graph->pending, capacity))
		return false;
	graph->reference_capacity = capacity;
	return true;
}

void heap_set_size(struct heap_graph *graph, uint32_t object, uint64_t size)
{
	graph->sizes.items[object] = (uint32_t)MIN(size, UINT32_MAX);
	if (size >= UINT32_MAX)
		*IDMAP_ITEM(&graph->by_object, &graph->huge_sizes, object) = size;
}

struct error *heap_error(const struct heap_graph *graph)
{
	if (graph->limit)
		return error_create(ERROR_BAD_INPUT,
				    "the heap has more than %s, which is the limit", graph->limit);
	return spill_error(&graph->pool);
}

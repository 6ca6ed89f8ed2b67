/* seal.c: turn the keys in references and roots into object numbers. */
#include "base/radix.h"
#include "model/heap/graph.h"

#include <inttypes.h>

#define BLOCK 64
#define EXTENT_GAP MIB

/* A position is a place in the order of keys. */
struct key_index {
	struct heap_graph *graph;
	SPILL(uint32_t) order; /* the object at each position */
	VEC(uint64_t) starts; /* the key at every BLOCKth position: small enough to stay cached */
	size_t last_block;
};

struct run {
	uint64_t key;
	uint32_t start, end;
};

static void key_index_deinit(struct key_index *index)
{
	SPILL_RELEASE(&index->graph->pool, &index->order);
	free(index->starts.items);
}

static uint64_t run_key(const void *run)
{
	return ((const struct run *)run)->key;
}

/* A heap is walked region by region, so sorting the regions usually sorts the objects. */
static bool order_by_runs(struct key_index *index)
{
	const uint64_t *keys = index->graph->keys.items;
	uint32_t count = index->graph->count, *order = index->order.items;
	VEC(struct run) runs = { 0 };
	bool is_sorted = true;
	uint64_t last = 0;

	for (uint32_t start = 0, end; start < count && is_sorted; start = end) {
		for (end = start + 1; end < count && keys[end] - keys[end - 1] - 1 < 64 * KIB;)
			end++;
		VEC_PUSH(&runs, (struct run){ keys[start], start, end });
		is_sorted = runs.count < count / 16 + 1024;
	}
	if (is_sorted && runs.count)
		VEC_RADIX_SORT(&runs, run_key);
	for (size_t i = 0; i < runs.count && is_sorted; i++) {
		is_sorted = runs.items[i].key > last;
		last = keys[runs.items[i].end - 1];
		for (uint32_t object = runs.items[i].start; object < runs.items[i].end; object++)
			*order++ = object;
	}
	free(runs.items);
	return is_sorted;
}

static bool order_by_digits(struct key_index *index)
{
	enum { BITS = 12, MASK = (1 << BITS) - 1 };
	struct heap_graph *graph = index->graph;
	const uint64_t *keys = graph->keys.items;
	__typeof__(index->order) spare = { 0 };
	uint64_t varies = 0;

	if (!SPILL_RESIZE(&graph->pool, &spare, graph->count))
		return false;
	for (uint32_t i = 0; i < graph->count; i++) {
		index->order.items[i] = i;
		varies |= keys[i] ^ keys[0];
	}
	for (int shift = varies ? __builtin_ctzll(varies) : 64; shift < 64 && varies >> shift;
	     shift += BITS) {
		uint32_t starts[MASK + 2] = { 0 };

		for (uint32_t i = 0; i < graph->count; i++)
			starts[(keys[i] >> shift & MASK) + 1]++;
		for (size_t digit = 1; digit <= MASK; digit++)
			starts[digit] += starts[digit - 1];
		for (uint32_t i = 0; i < graph->count; i++) {
			uint32_t object = index->order.items[i];

			spare.items[starts[keys[object] >> shift & MASK]++] = object;
		}
		SWAP(index->order, spare);
	}
	SPILL_RELEASE(&graph->pool, &spare);
	return true;
}

static struct error *key_index_build(struct key_index *index)
{
	struct heap_graph *graph = index->graph;
	struct heap_range *extent = NULL;
	uint64_t last = 0;

	if (!SPILL_RESIZE(&graph->pool, &index->order, graph->count) ||
	    !(order_by_runs(index) || order_by_digits(index)))
		return heap_error(graph);
	for (uint32_t position = 0; position < graph->count; position++) {
		uint32_t object = index->order.items[position];
		uint64_t key = graph->keys.items[object];

		if (key - 1 >= HEAP_MAX_KEY)
			return error_create(ERROR_BAD_INPUT,
					    "an object has the impossible address 0x%" PRIx64, key);
		if (key == last)
			return error_create(ERROR_BAD_INPUT,
					    "two objects have the address 0x%" PRIx64, key);
		last = key;
		if (position % BLOCK == 0)
			VEC_PUSH(&index->starts, key);
		if (!extent || key > extent->end + EXTENT_GAP) {
			VEC_PUSH(&graph->extents, (struct heap_range){ key, key });
			extent = &graph->extents.items[graph->extents.count - 1];
		}
		extent->end = key + heap_size(graph, object);
	}
	return NULL;
}

/* The object with the greatest key that is at most @key; or HEAP_NONE. */
static ALWAYS_INLINE uint32_t find_at_or_before(struct key_index *index, uint64_t key)
{
	const uint64_t *starts = index->starts.items, *keys = index->graph->keys.items;
	size_t blocks = index->starts.count, block = index->last_block;

	if (!blocks || key < starts[0])
		return HEAP_NONE;
	/* Most references lead to a neighbor of the last one. */
	if (key < starts[block] || (block + 1 < blocks && key >= starts[block + 1])) {
		block = 0;
		for (size_t left = blocks; left > 1; left -= left / 2)
			block += starts[block + left / 2] <= key ? left / 2 : 0;
		index->last_block = block;
	}
	const uint32_t *at = index->order.items + block * BLOCK;

	for (size_t left = MIN(BLOCK, index->graph->count - block * BLOCK); left > 1;
	     left -= left / 2)
		at += keys[at[left / 2]] <= key ? left / 2 : 0;
	return *at;
}

static ALWAYS_INLINE uint32_t find(struct key_index *index, uint64_t key, bool is_interior)
{
	uint32_t object = find_at_or_before(index, key);

	if (object == HEAP_NONE)
		return HEAP_NONE;
	uint64_t offset = key - index->graph->keys.items[object];

	return !offset || (is_interior && offset < heap_size(index->graph, object)) ? object :
										      HEAP_NONE;
}

static uint64_t link_source(const void *link)
{
	return ((const struct heap_range *)link)->start;
}

/* Working from the end, move each object's references up to make room for its links. */
static void merge_links(struct key_index *index)
{
	struct heap_graph *graph = index->graph;
	size_t left = 0;

	VEC_EACH (link, &graph->links) {
		link->start = find(index, link->start, false);
		if (link->start != HEAP_NONE && link->end <= HEAP_MAX_KEY)
			graph->links.items[left++] = *link;
	}
	if (!left)
		return;
	while (graph->reference_count + left > graph->reference_capacity)
		if (!heap_grow_references(graph))
			return;
	graph->links.count = left;
	VEC_RADIX_SORT(&graph->links, link_source);
	graph->reference_count += (uint32_t)left;

	uint64_t *pending = graph->pending.items;
	uint32_t *first = graph->first.items;

	for (uint32_t object = graph->count - 1; left; object--) {
		uint32_t end = first[object + 1];

		first[object + 1] += (uint32_t)left;
		for (; left && graph->links.items[left - 1].start == object; left--)
			pending[end + left - 1] = graph->links.items[left - 1].end << 16;
		memmove(pending + first[object] + left, pending + first[object],
			(end - first[object]) * sizeof(*pending));
	}
}

/* The targets take the place of the keys, which are twice as wide. */
static void resolve_references(struct key_index *index)
{
	struct heap_graph *graph = index->graph;
	const uint64_t *keys = graph->keys.items;
	char *bytes = graph->pending.spill.data;
	uint32_t target = 0;

	if (!SPILL_RESIZE(&graph->pool, &graph->slots, graph->reference_count))
		return;
	for (size_t i = 0; i < graph->reference_count; i++) {
		uint64_t reference;

		memcpy(&reference, bytes + i * sizeof(reference), sizeof(reference));
		if (target + 1 < graph->count && keys[target + 1] == reference >> 16)
			target++;
		else
			target = find(index, reference >> 16, false);
		memcpy(bytes + i * sizeof(target), &target, sizeof(target));
		graph->slots.items[i] = (uint16_t)reference;
	}
	SWAP(graph->pending.spill, graph->targets.spill);
	SPILL_RESIZE(&graph->pool, &graph->targets, graph->reference_count);
}

static uint64_t root_kind(const void *root)
{
	return ((const struct heap_root *)root)->kind;
}

static void resolve_roots(struct key_index *index)
{
	struct heap_graph *graph = index->graph;
	size_t kept = 0;

	VEC_EACH (root, &graph->roots) {
		root->object = find(index, root->key, root->is_interior);
		if (root->object != HEAP_NONE)
			graph->roots.items[kept++] = *root;
	}
	graph->roots.count = kept;
	if (kept)
		VEC_RADIX_SORT(&graph->roots, root_kind);
}

struct error *heap_seal(struct heap_graph *graph)
{
	SCOPED(key_index_deinit) struct key_index index = { .graph = graph };

	if (!graph->capacity)
		heap_grow_objects(graph);
	TRY(heap_error(graph));
	graph->first.items[graph->count] = graph->reference_count;
	TRY(key_index_build(&index));
	merge_links(&index);
	TRY(heap_error(graph));
	resolve_references(&index);
	resolve_roots(&index);
	SPILL_RELEASE(&graph->pool, &graph->keys);
	VEC_EACH (type, &graph->types)
		type->name = type->name ?: heap_intern(graph, "[unknown type]");
	return heap_error(graph);
}

#include "model/heap/analysis.h"
#include "model/heap/dominators.h"
#include "unit.h"

#include <string.h>

#define MOST 40
#define TYPES 3

/* A small graph, kept the plain way. */
struct plain {
	uint32_t count;
	bool is_root[MOST], refers[MOST][MOST];
	uint32_t types[MOST];
	uint64_t keys[MOST], sizes[MOST];
};

static void reach(const struct plain *plain, uint32_t without, bool *is_reached)
{
	for (uint32_t i = 0; i < plain->count; i++)
		is_reached[i] = plain->is_root[i] && i != without;
	for (uint32_t round = 0; round < plain->count; round++)
		for (uint32_t from = 0; from < plain->count; from++)
			for (uint32_t to = 0; is_reached[from] && to < plain->count; to++)
				is_reached[to] |= plain->refers[from][to] && to != without;
}

static struct heap_graph *make_random(struct plain *plain, uint64_t *seed, uint64_t budget)
{
	struct heap_graph *graph = heap_create(budget);
	uint32_t count = 1 + random_below(seed, MOST), stride = random_below(seed, 2) ? 1 : 37;

	*plain = (struct plain){ count };
	for (char name[] = "A"; *name < 'A' + TYPES; name[0]++)
		heap_add_type(graph, name);
	for (uint32_t i = 0; i < count; i++)
		plain->keys[i] = 4096 + 64 * (uint64_t)(i * stride % 41);
	for (uint32_t i = 0; i < count; i++) {
		plain->types[i] = random_below(seed, TYPES);
		plain->sizes[i] = random_below(seed, 50) ? 8 + random_below(seed, 50) : 5000 * MIB;
		heap_add_object(graph, plain->keys[i], plain->types[i], plain->sizes[i]);
		heap_add_reference(graph, plain->keys[i] + 1, 1); /* to no object */
		for (uint32_t left = random_below(seed, 4); left; left--) {
			uint32_t to = random_below(seed, count);

			plain->refers[i][to] = true;
			if (random_below(seed, 5))
				heap_add_reference(graph, plain->keys[to], left);
			else
				heap_add_link(graph, plain->keys[i], plain->keys[to]);
		}
		plain->is_root[i] = !i || !random_below(seed, 12);
		if (plain->is_root[i])
			heap_add_interior_root(graph, random_below(seed, HEAP_ROOT_KINDS), NULL,
					       plain->keys[i] + 7);
	}
	assert_null(heap_seal(graph));
	return graph;
}

/* By definition: an object dominates all that cannot be reached without it. */
static void check_against_removal(const struct plain *plain, struct heap_graph *graph)
{
	SCOPED(dominators_deinit) struct dominators dominators = { 0 };
	SCOPED(heap_analysis_deinit) struct heap_analysis analysis = { 0 };
	bool is_live[MOST], is_left[MOST], is_retained[TYPES][MOST] = { 0 };
	uint64_t bytes = 0;

	assert_null(dominators_find(&dominators, graph));
	assert_null(heap_analyze(&analysis, graph));
	reach(plain, HEAP_NONE, is_live);
	for (uint32_t removed = 0; removed < plain->count; removed++) {
		assert_int_equal(dominators.of.items[removed] != HEAP_NONE, is_live[removed]);
		bytes += is_live[removed] ? plain->sizes[removed] : 0;
		reach(plain, removed, is_left);
		for (uint32_t i = 0; i < plain->count; i++) {
			uint32_t at = i;

			while (at < HEAP_ROOTS && at != removed)
				at = dominators.of.items[at];
			if (is_live[i])
				assert_int_equal(at == removed, !is_left[i]);
			is_retained[plain->types[removed]][i] |= is_live[i] && !is_left[i];
		}
	}
	assert_int_equal(analysis.reachable.bytes, bytes);
	assert_int_equal(analysis.retainers.list.items[0].total_bytes, bytes);
	assert_int_equal(analysis.paths.list.items[0].total_bytes, bytes);
	VEC_EACH (type, &analysis.types) {
		bytes = 0;
		for (uint32_t i = 0; i < plain->count; i++)
			if (is_retained[*heap_name(graph, type->name) - 'A'][i])
				bytes += plain->sizes[i];
		assert_int_equal(type->retained_bytes, bytes);
	}
}

TEST(retained_sizes_are_what_removal_would_free)
{
	uint64_t seed = 1;
	struct plain plain;

	for (int i = 0; i < 500; i++) {
		bool spills = i % 50 == 0;
		SCOPED(heap_drop) struct heap_graph *graph = make_random(&plain, &seed, spills);

		assert_int_equal(graph->pool.on_disk > 0, spills);
		check_against_removal(&plain, graph);
	}
}

/*
 * Each node of the list has an item that an array holds too, which takes plain Semi-NCA quadratic
 * time. Keys come in no order, and the arrays outgrow their budget on the way.
 */
TEST(a_long_list_needs_no_stack_and_spills)
{
	enum { NODES = 1000000, PRIME = 2000003, ARRAY = PRIME + 1, BUDGET = 8 << 20 };
	SCOPED(heap_drop) struct heap_graph *graph = heap_create(BUDGET);
	SCOPED(heap_analysis_deinit) struct heap_analysis analysis = { 0 };
	uint32_t node = heap_add_type(graph, "Node"), item = heap_add_type(graph, "Item");

#define KEY(i) ((uint64_t)(i)*7919 % PRIME + 1)
	for (uint32_t i = 0; i < NODES; i++) {
		heap_add_object(graph, KEY(i), node, 24);
		heap_add_reference(graph, i + 1 < NODES ? KEY(i + 1) : 0, 1);
		heap_add_reference(graph, KEY(NODES + i), 2);
		heap_add_object(graph, KEY(NODES + i), item, 16);
	}
	heap_add_object(graph, ARRAY, heap_add_type(graph, "Item[]"), 8);
	for (uint32_t i = 0; i < NODES; i++)
		heap_add_reference(graph, KEY(NODES + i), HEAP_NO_SLOT);
	heap_add_root(graph, HEAP_ROOT_STATIC, "List.Head", KEY(0));
	heap_add_root(graph, HEAP_ROOT_STATIC, "List.All", ARRAY);
	assert_null(heap_seal(graph));
	assert_null(heap_analyze(&analysis, graph));
	assert_in_range(graph->pool.in_memory, 0, BUDGET);
	assert_int_equal(analysis.reachable.count, 2 * NODES + 1);
	assert_int_equal(analysis.types.items[0].retained_bytes, 24 * NODES);
	assert_int_equal(analysis.types.items[1].retained_bytes, 16 * NODES);
	assert_in_range(analysis.paths.list.count + analysis.retainers.list.count, 1, 30);
}

TEST(two_objects_at_one_address_are_refused)
{
	SCOPED(heap_drop) struct heap_graph *graph = heap_create(0);
	uint32_t type = heap_add_type(graph, "A");

	heap_add_object(graph, 64, type, 8);
	heap_add_object(graph, 64, type, 8);
	assert_true(error_ignore(heap_seal(graph)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(retained_sizes_are_what_removal_would_free),
		cmocka_unit_test(a_long_list_needs_no_stack_and_spills),
		cmocka_unit_test(two_objects_at_one_address_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

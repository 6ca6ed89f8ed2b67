#include "symbols/address_stacks.h"
#include "symbols/code_map.h"
#include "unit.h"

#define HEAP_START 0x7f0000000000
#define HEAP_SIZE 6000
#define STEPS 400
#define STEP_NS (10 * NS_PER_S)

/* A piece of code in a simulated runtime, alive from ->born up to but not at ->died. */
struct piece {
	uint64_t start;
	uint32_t size, born, died;
};

struct history {
	struct piece pieces[STEPS];
	uint32_t count;
};

/* At each step new code is loaded somewhere, and whatever was in its way is unloaded. */
static void simulate(struct history *h, uint64_t *seed)
{
	for (h->count = 0; h->count < STEPS; h->count++) {
		struct piece piece = { HEAP_START + random_below(seed, HEAP_SIZE),
				       1 + random_below(seed, h->count % 20 ? 100 : 3000), h->count,
				       STEPS };

		for (struct piece *old = h->pieces; old < h->pieces + h->count; old++)
			if (old->start < piece.start + piece.size &&
			    piece.start < old->start + old->size)
				old->died = MIN(old->died, piece.born);
		h->pieces[h->count] = piece;
	}
}

static uint32_t truth(const struct history *h, uint64_t address, uint32_t step)
{
	for (uint32_t i = 0; i < h->count; i++)
		if (address - h->pieces[i].start < h->pieces[i].size && h->pieces[i].born <= step &&
		    step < h->pieces[i].died)
			return i;
	return CODE_NONE;
}

static void tell(struct code_map *map, const struct history *h, uint32_t id)
{
	const struct piece *piece = &h->pieces[id];

	code_map_add(map, (struct code_range){ piece->start, piece->born * STEP_NS, piece->size, id,
					       CODE_LOADED });
	code_map_add(map,
		     (struct code_range){ piece->start, piece->died * STEP_NS, piece->size, id,
					  piece->died < STEPS ? CODE_UNLOADED : CODE_PRESENT });
}

TEST(agrees_with_a_simulated_runtime)
{
	for (uint64_t round = 0; round < 20; round++) {
		SCOPED(code_map_deinit) struct code_map map = { 0 };
		struct history h;
		uint64_t seed = round;

		simulate(&h, &seed);
		/* Out of order, and with look-ups between, so that the map is partly sorted. */
		for (uint32_t i = 0; i < STEPS; i++) {
			uint32_t id = i * 77 % STEPS;

			tell(&map, &h, id);
			assert_int_equal(code_map_find(&map, h.pieces[id].start, id * STEP_NS), id);
		}
		for (int i = 0; i < 3000; i++) {
			uint64_t address = HEAP_START - 10 + random_below(&seed, HEAP_SIZE + 4000);
			uint32_t step = random_below(&seed, STEPS);

			assert_int_equal(code_map_find(&map, address, step * STEP_NS + i % 2),
					 truth(&h, address, step));
		}
	}
}

/* A version stands for all its samples, so its first time must name the same code as theirs. */
TEST(a_stack_gets_a_new_version_when_its_code_changes)
{
	SCOPED(address_stacks_deinit) struct address_stacks set = { 0 };
	struct history h;
	uint64_t seed = 1, stacks[50][2];
	uint32_t handles[ARRAY_SIZE(stacks)];

	simulate(&h, &seed);
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		stacks[i][0] = HEAP_START + random_below(&seed, HEAP_SIZE);
		stacks[i][1] = HEAP_START + random_below(&seed, HEAP_SIZE);
		handles[i] = address_stacks_intern(&set, stacks[i], sizeof(stacks[i]), 8);
	}
	for (uint32_t step = 0; step < STEPS; step++) {
		for (const struct piece *p = h.pieces; p < h.pieces + h.count; p++)
			if (p->born == step || p->died == step)
				address_stacks_code_changed(&set, p->start, p->size, step);
		for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
			uint32_t version = address_stacks_at(&set, handles[i], step);
			uint32_t first = (uint32_t)set.versions.items[version].time_ns;

			assert_int_equal(truth(&h, stacks[i][0], first),
					 truth(&h, stacks[i][0], step));
			assert_int_equal(truth(&h, stacks[i][1], first),
					 truth(&h, stacks[i][1], step));
		}
	}
	assert_true(set.versions.count < STEPS * ARRAY_SIZE(stacks) / 4);
}

/* Were each look-up to visit every sighting, this would take minutes. */
TEST(one_place_may_be_taken_again_and_again)
{
	SCOPED(code_map_deinit) struct code_map map = { 0 };
	const uint32_t count = 200000;

	for (uint32_t id = 0; id < count; id++) {
		uint32_t size = 16 + id % 3;

		code_map_add(&map,
			     (struct code_range){ 0x100, id * STEP_NS, size, id, CODE_LOADED });
		code_map_add(&map, (struct code_range){ 0x100, (id + 1) * STEP_NS, size, id,
							CODE_UNLOADED });
	}
	for (uint32_t id = 0; id < count; id++)
		assert_int_equal(code_map_find(&map, 0x108, id * STEP_NS + id % 2), id);
}

TEST(code_seen_only_later_was_there_unless_it_was_loaded_later)
{
	SCOPED(code_map_deinit) struct code_map map = { 0 };

	code_map_add(&map, (struct code_range){ 0x100, STEP_NS, 16, 1, CODE_PRESENT });
	code_map_add(&map, (struct code_range){ 0x200, STEP_NS, 16, 2, CODE_UNLOADED });
	code_map_add(&map, (struct code_range){ 0x300, STEP_NS, 16, 3, CODE_LOADED });
	assert_int_equal(code_map_find(&map, 0x10f, 0), 1);
	assert_int_equal(code_map_find(&map, 0x110, 0), CODE_NONE);
	assert_int_equal(code_map_find(&map, 0x200, 0), 2);
	assert_int_equal(code_map_find(&map, 0x300, 0), CODE_NONE);
	assert_int_equal(code_map_find(&map, 0x300, STEP_NS - NS_PER_MS), 3);
}

TEST(code_of_unknown_size_reaches_to_the_next_piece)
{
	SCOPED(code_map_deinit) struct code_map map = { 0 };

	code_map_add(&map, (struct code_range){ 0x100, 0, 0, 1, CODE_PRESENT });
	code_map_add(&map, (struct code_range){ 0x200, 0, 16, 2, CODE_PRESENT });
	code_map_add(&map, (struct code_range){ 0x300, 0, 0, 3, CODE_PRESENT });
	assert_int_equal(code_map_find(&map, 0x1ff, 0), 1);
	assert_int_equal(code_map_find(&map, 0x210, 0), CODE_NONE);
	assert_int_equal(code_map_find(&map, 0x300 + MIB, 0), CODE_NONE);
}

TEST(impossible_ranges_are_ignored)
{
	SCOPED(code_map_deinit) struct code_map map = { 0 };

	code_map_add(&map, (struct code_range){ 0, 0, UINT32_MAX, 1, CODE_PRESENT });
	code_map_add(&map, (struct code_range){ UINT64_MAX - 4, 0, 16, 2, CODE_PRESENT });
	assert_int_equal(code_map_find(&map, 4, 0), CODE_NONE);
	assert_int_equal(code_map_find(&map, UINT64_MAX, 0), CODE_NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_a_simulated_runtime),
		cmocka_unit_test(a_stack_gets_a_new_version_when_its_code_changes),
		cmocka_unit_test(one_place_may_be_taken_again_and_again),
		cmocka_unit_test(code_seen_only_later_was_there_unless_it_was_loaded_later),
		cmocka_unit_test(code_of_unknown_size_reaches_to_the_next_piece),
		cmocka_unit_test(impossible_ranges_are_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/idmap.h"
#include "base/strtab.h"
#include "unit.h"

#include <stdio.h>

TEST(ids_follow_the_order_of_arrival)
{
	SCOPED(idmap_deinit) struct idmap map = { 0 };
	uint64_t seed = 1, model[3000];
	uint32_t count = 0;

	for (int i = 0; i < 10000; i++) {
		/* Keys that differ only in their high bits, or only in their low ones; and zero. */
		uint64_t key = (uint64_t)random_below(&seed, 700) << (18 * random_below(&seed, 4));
		uint32_t id = 0;

		while (id < count && model[id] != key)
			id++;
		if (i % 1000 == 0)
			idmap_reserve(&map, random_below(&seed, 20000));
		assert_int_equal(idmap_find(&map, key), id < count ? id : IDMAP_NONE);
		assert_int_equal(idmap_intern(&map, key), id);
		if (id == count)
			model[count++] = key;
	}
	assert_int_equal(map.keys.count, count);
	assert_memory_equal(map.keys.items, model, count * sizeof(*model));
}

TEST(items_start_zeroed_and_outlast_growth)
{
	SCOPED(idmap_deinit) struct idmap map = { 0 };
	VEC(uint64_t) items = { 0 };

	assert_null(IDMAP_LOOKUP(&map, &items, 0));
	for (uint64_t i = 0; i < 3000; i++)
		*IDMAP_ITEM(&map, &items, ~(i % 1000)) += i;
	for (uint64_t i = 0; i < 1000; i++) {
		const uint64_t *sum = IDMAP_LOOKUP(&map, &items, ~i);

		assert_true(sum && *sum == 3 * i + 3000);
	}
	free(items.items);
}

TEST(a_guess_is_nearly_always_right_in_a_sparse_map)
{
	SCOPED(idmap_deinit) struct idmap map = { 0 };
	uint64_t seed = 1;
	uint32_t right = 0;

	assert_int_equal(idmap_guess(&map, 1), IDMAP_NONE);
	idmap_reserve(&map, 4000);
	for (int i = 0; i < 1000; i++)
		idmap_intern(&map, random_next(&seed));
	for (uint32_t id = 0; id < 1000; id++) {
		uint32_t guess = idmap_guess(&map, map.keys.items[id]);

		assert_in_range(guess, 0, 999);
		right += guess == id;
	}
	assert_in_range(right, 900, 1000);
}

TEST(equal_strings_share_an_id)
{
	SCOPED(strtab_deinit) struct strtab table = { 0 };

	assert_int_equal(strtab_intern(&table, "", 0), 0);
	for (uint32_t i = 0; i < 20000; i++) {
		char text[16];
		size_t length = (size_t)snprintf(text, sizeof(text), "%u", i % 10000);
		uint32_t id = strtab_intern(&table, text, length);

		assert_int_equal(id, i % 10000 + 1);
		assert_string_equal(strtab_get(&table, id), text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ids_follow_the_order_of_arrival),
		cmocka_unit_test(items_start_zeroed_and_outlast_growth),
		cmocka_unit_test(a_guess_is_nearly_always_right_in_a_sparse_map),
		cmocka_unit_test(equal_strings_share_an_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/radix.h"
#include "unit.h"

struct item {
	uint64_t key, arrival;
};

static uint64_t key_of(const void *item)
{
	return ((const struct item *)item)->key;
}

static int by_key_then_arrival(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	return COMPARE(a->key, b->key) ?: COMPARE(a->arrival, b->arrival);
}

TEST(it_agrees_with_a_stable_sort_whichever_bytes_are_used)
{
	uint64_t seed = 1;

	for (unsigned bytes = 0; bytes < 256; bytes++) {
		struct item items[300] = { 0 }, expected[ARRAY_SIZE(items)];
		size_t count = (size_t)bytes * 37 % ARRAY_SIZE(items);

		for (size_t i = 0; i < count; i++) {
			items[i].arrival = i;
			for (unsigned byte = 0; byte < 8; byte++)
				if (bytes >> byte & 1)
					items[i].key |= (uint64_t)random_below(&seed, 4) * 85
							<< 8 * byte;
		}
		memcpy(expected, items, sizeof(items));
		qsort(expected, count, sizeof(*items), by_key_then_arrival);
		radix_sort(items, count, sizeof(*items), key_of);
		assert_memory_equal(items, expected, sizeof(items));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_a_stable_sort_whichever_bytes_are_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "model/records.h"
#include "unit.h"

#define COUNT 60000

/* Every member follows from the record's number, which is its thread. */
static struct record record_of(uint64_t number, uint64_t spread_ns)
{
	uint64_t seed = number;

	return (struct record){
		.kind = number % 3 ? RECORD_LOCK : RECORD_GC,
		.time_ns = number * 1000 + random_next(&seed) % spread_ns,
		.tid = number,
		.amount = random_next(&seed) % RECORD_MAX_VALUE,
		.duration_ns = random_next(&seed) % RECORD_MAX_VALUE,
		.heap_before = random_next(&seed) % RECORD_MAX_VALUE,
		.heap_after = random_below(&seed, 200),
		.name = (uint32_t)random_next(&seed),
		.detail = random_below(&seed, 9),
		.generation = (uint8_t)random_below(&seed, GENERATIONS),
		.cause = (uint8_t)random_below(&seed, GC_CAUSES),
		.flags = (uint8_t)random_next(&seed),
	};
}

struct check {
	uint64_t spread_ns, last_ns, count;
	bool seen[COUNT];
};

static void check_record(void *context, const struct record *record)
{
	struct check *check = context;
	struct record expected = record_of(record->tid, check->spread_ns);

	assert_true(record->tid < COUNT && !check->seen[record->tid]);
	assert_true(record->time_ns >= check->last_ns);
	assert_int_equal(record->kind, expected.kind);
	assert_memory_equal(&record->time_ns, &expected.time_ns,
			    offsetof(struct record, flags) + 1 - offsetof(struct record, time_ns));
	check->seen[record->tid] = true;
	check->last_ns = record->time_ns;
	check->count++;
}

TEST(records_come_back_whole_and_in_order_however_they_came)
{
	static const uint64_t spreads_ns[] = { 1, 10 * NS_PER_MS, UINT64_MAX / 2 };

	for (size_t i = 0; i < ARRAY_SIZE(spreads_ns); i++) {
		struct records *records = records_create();
		SCOPED(mem_drop) struct check *check = NEW(struct check);

		check->spread_ns = spreads_ns[i];
		for (uint64_t number = 0; number < COUNT; number++) {
			struct record record = record_of(number, spreads_ns[i]);

			records_add(records, &record);
		}
		records_replay(records, RECORD_GC, check_record, check);
		assert_int_equal(check->count, COUNT / 3);
		check->last_ns = 0;
		records_replay(records, RECORD_LOCK, check_record, check);
		records_replay(records, RECORD_JIT, check_record, check);
		assert_int_equal(check->count, COUNT);
		assert_true(records->spool.has_file);
		assert_false(error_ignore(records_error(records)));
		records_destroy(records);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_back_whole_and_in_order_however_they_came),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

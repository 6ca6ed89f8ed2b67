#include "base/mem.h"
#include "base/spool.h"
#include "model/timeline.h"
#include "unit.h"

#define THREADS 7
#define STACKS 300

typedef VEC(struct span) span_list;

TEST(the_spool_keeps_bytes_on_both_sides_of_its_spill)
{
	SCOPED(spool_deinit) struct spool spool = { 0 };
	const size_t size = 3 * MIB;
	SCOPED(mem_drop) uint8_t *model = mem_alloc(size, 1);
	SCOPED(mem_drop) uint8_t *copy = mem_alloc(size, 1);
	uint64_t seed = 1;

	for (size_t i = 0; i < size; i++)
		model[i] = (uint8_t)random_next(&seed);
	for (size_t done = 0, step; done < size; done += step) {
		step = MIN(1 + random_below(&seed, 50000), size - done);
		assert_int_equal(spool_reserve(&spool, step), done);
		spool_write(&spool, done, model + done, step);
	}
	assert_true(spool.has_file);
	spool_read(&spool, 0, copy, size);
	assert_memory_equal(copy, model, size);
	for (int i = 0; i < 100; i++) {
		size_t offset = random_below(&seed, size - 100000);

		spool_read(&spool, offset, copy, 100000);
		assert_int_equal(memcmp(copy, model + offset, 100000), 0);
	}
	assert_false(error_ignore(spool_error(&spool)));
}

static void collect(void *list, const struct span *span)
{
	VEC_PUSH((span_list *)list, *span);
}

static void expect_replay(struct timeline *timeline, uint32_t thread, const struct span *expected,
			  size_t count)
{
	span_list seen = { 0 };
	uint64_t weight = 0;

	timeline_replay(timeline, thread, collect, &seen);
	assert_int_equal(seen.count, count);
	for (size_t i = 0; i < MIN(count, seen.count); i++) {
		assert_int_equal(seen.items[i].start_ns, expected[i].start_ns);
		assert_int_equal(seen.items[i].duration_ns, expected[i].duration_ns);
		assert_int_equal(seen.items[i].stack, expected[i].stack);
		weight += expected[i].duration_ns;
	}
	assert_int_equal(timeline_weight(timeline, thread), weight);
	free(seen.items);
}

TEST(interleaved_threads_come_back_whole_from_the_file)
{
	struct timeline *timeline = timeline_create();
	span_list model[THREADS] = { 0 };
	uint64_t seed = 1, end_ns[THREADS] = { 0 };

	/* About 3 MB. Thread 0 stays empty, and the others are unequally busy. */
	for (int i = 0; i < 400000; i++) {
		uint32_t thread = 1 + random_below(&seed, 1 + random_below(&seed, THREADS - 1));
		struct span span = { .start_ns =
					     end_ns[thread] + random_below(&seed, 3) * NS_PER_S };

		span.duration_ns = random_next(&seed) >> (24 + random_below(&seed, 40));
		span.stack = random_below(&seed, STACKS);
		end_ns[thread] = span.start_ns + span.duration_ns;
		timeline_add(timeline, thread, span);
		VEC_PUSH(&model[thread], span);
	}
	for (uint32_t thread = 0; thread < THREADS; thread++) {
		expect_replay(timeline, thread, model[thread].items, model[thread].count);
		free(model[thread].items);
	}
	expect_replay(timeline, THREADS, NULL, 0);
	assert_false(error_ignore(timeline_error(timeline)));
	timeline_destroy(timeline);
}

TEST(overlaps_move_and_renumberings_compose)
{
	struct timeline *timeline = timeline_create();

	timeline_add(timeline, 0, (struct span){ 10, 10, 0 });
	timeline_add(timeline, 0, (struct span){ 15, 10, 1 });
	timeline_add(timeline, 0, (struct span){ 40, 10, 2 });
	timeline_renumber(timeline, (uint32_t[]){ STACK_DROPPED, 0, 1 }, 3);
	timeline_renumber(timeline, (uint32_t[]){ 7, 8 }, 2);
	expect_replay(timeline, 0, (struct span[]){ { 20, 10, 7 }, { 40, 10, 8 } }, 2);
	timeline_destroy(timeline);
}

TEST(unmoved_spans_keep_their_times_whatever_they_weigh)
{
	struct timeline *timeline = timeline_create();
	span_list model = { 0 }, seen = { 0 };
	uint64_t seed = 2, last_ns = 0;

	for (int i = 0; i < 5000; i++) {
		struct span span = { .start_ns = random_next(&seed) >> (4 + i % 50) };

		span.duration_ns = random_next(&seed) >> (4 + i % 47);
		last_ns = MAX(last_ns, span.start_ns);
		timeline_add(timeline, 0, span);
		VEC_PUSH(&model, span);
	}
	timeline_replay_unmoved(timeline, 0, collect, &seen);
	assert_int_equal(seen.count, model.count);
	for (size_t i = 0; i < MIN(seen.count, model.count); i++) {
		assert_int_equal(seen.items[i].start_ns, model.items[i].start_ns);
		assert_int_equal(seen.items[i].duration_ns, model.items[i].duration_ns);
	}
	assert_int_equal(timeline_last_start_ns(timeline), last_ns);
	free(model.items);
	free(seen.items);
	timeline_destroy(timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_spool_keeps_bytes_on_both_sides_of_its_spill),
		cmocka_unit_test(interleaved_threads_come_back_whole_from_the_file),
		cmocka_unit_test(overlaps_move_and_renumberings_compose),
		cmocka_unit_test(unmoved_spans_keep_their_times_whatever_they_weigh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

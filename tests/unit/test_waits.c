#include "model/waits.h"
#include "unit.h"

#define THREADS 12
#define LOCKS 8

/* Threads are numbered from 1. Each pair gets whether the first waits for the second, at any
 * remove. */
static void close_over(const struct wait_snapshot *snapshot, bool waits[THREADS + 1][THREADS + 1])
{
	VEC_EACH (thread, &snapshot->threads)
		VEC_EACH (owner, &snapshot->owners)
			waits[thread->tid][owner->tid] |= owner->lock == thread->lock &&
							  !thread->flags;
	for (int via = 1; via <= THREADS; via++)
		for (int from = 1; from <= THREADS; from++)
			for (int to = 1; to <= THREADS; to++)
				waits[from][to] |= waits[from][via] && waits[via][to];
}

TEST(deadlocks_are_the_threads_that_wait_for_each_other)
{
	static const uint32_t flags[8] = { WAIT_TIMED, WAIT_RUNNING };
	uint64_t seed = 1, found = 0;

	for (int round = 0; round < 2000; round++) {
		SCOPED(wait_snapshot_deinit) struct wait_snapshot snapshot = { 0 };
		bool waits[THREADS + 1][THREADS + 1] = { 0 };

		for (uint64_t tid = THREADS; tid; tid--) {
			struct wait_thread thread = { tid, .lock = random_below(&seed, LOCKS + 1) };

			thread.flags = flags[random_below(&seed, ARRAY_SIZE(flags))];
			VEC_PUSH(&snapshot.threads, thread);
		}
		for (uint32_t owners = random_below(&seed, (size_t)2 * LOCKS); owners; owners--) {
			struct lock_owner owner = { 1 + random_below(&seed, LOCKS) };

			owner.tid = 1 + random_below(&seed, THREADS);
			VEC_PUSH(&snapshot.owners, owner);
		}
		close_over(&snapshot, waits);
		wait_snapshot_finish(&snapshot);
		VEC_EACH (a, &snapshot.threads)
			VEC_EACH (b, &snapshot.threads)
				assert_int_equal(a->deadlock && a->deadlock == b->deadlock,
						 waits[a->tid][b->tid] && waits[b->tid][a->tid]);
		found += snapshot.deadlocks;
	}
	assert_true(found > 500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deadlocks_are_the_threads_that_wait_for_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

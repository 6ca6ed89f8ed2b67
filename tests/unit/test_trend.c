#include "report/trend.h"
#include "unit.h"

#define TREND(...) trend_of((double[]){ __VA_ARGS__ }, ARRAY_SIZE(((double[]){ __VA_ARGS__ })))

/* One value a second. */
static struct trend trend_of(const double *values, size_t count)
{
	SCOPED(trend_points_deinit) trend_points points = { 0 };

	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&points, (struct trend_point){ i * NS_PER_S, values[i] });
	return trend_find(&points);
}

TEST(only_lasting_growth_is_steady)
{
	assert_true(TREND(10, 20, 29, 41, 50, 49, 70).is_steady);
	assert_true(TREND(10, 20, 30, 40).per_second == 10);
	assert_false(TREND(10, 20, 30).is_known);
	assert_false(TREND(10, 10, 10, 10).is_steady);
	assert_false(TREND(10, 90, 91, 92, 93, 94, 95).is_steady);
	assert_false(TREND(10, 10, 10, 50, 50, 50, 50).is_steady);
	assert_false(TREND(30, 70, 36, 70, 43, 70, 60).is_steady);
	assert_false(TREND(40, 30, 20, 10).is_steady);
}

/* A leaking heap is collected in full each time that it has doubled. */
TEST(points_may_come_ever_more_rarely)
{
	SCOPED(trend_points_deinit) trend_points points = { 0 };

	for (uint64_t size = 1; size <= 32; size *= 2)
		VEC_PUSH(&points, (struct trend_point){ size * NS_PER_S, (double)size });
	assert_true(trend_find(&points).is_steady);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_lasting_growth_is_steady),
		cmocka_unit_test(points_may_come_ever_more_rarely),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

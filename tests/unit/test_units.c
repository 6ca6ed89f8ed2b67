#include "base/units.h"
#include "unit.h"

typedef bool parser(const char *text, uint64_t *value_out);

static void expect(parser *parse, const char *text, uint64_t expected)
{
	uint64_t value = 0;

	if (!parse(text, &value))
		fail_msg("'%s' was refused", text);
	assert_int_equal(value, expected);
}

static void refuse(parser *parse, const char *text)
{
	uint64_t value = 0;

	if (parse(text, &value))
		fail_msg("'%s' was accepted", text);
}

TEST(durations)
{
	expect(units_parse_duration, "30", 30 * NS_PER_S);
	expect(units_parse_duration, "0.5s", 500 * NS_PER_MS);
	expect(units_parse_duration, "250ms", 250 * NS_PER_MS);
	expect(units_parse_duration, "5m", 300 * NS_PER_S);
	expect(units_parse_duration, "1H", 3600 * NS_PER_S);
	refuse(units_parse_duration, "01:30");
	expect(units_parse_duration, "01:02:03", 3723 * NS_PER_S);
	expect(units_parse_duration, "02:00:00:08", 172808 * NS_PER_S);
	refuse(units_parse_duration, "1:2:3:4:5");
	refuse(units_parse_duration, "1::2");
	refuse(units_parse_duration, "1:");
	refuse(units_parse_duration, "1:30s");
}

TEST(intervals)
{
	expect(units_parse_interval, "10ms", 10 * NS_PER_MS);
	expect(units_parse_interval, "500us", 500000);
	expect(units_parse_interval, "99Hz", 10101010);
	expect(units_parse_interval, "2khz", 500000);
	expect(units_parse_interval, "1000000", NS_PER_MS);
	refuse(units_parse_interval, "0");
	refuse(units_parse_interval, "0hz");
	refuse(units_parse_interval, "0.1ns");
}

TEST(sizes)
{
	expect(units_parse_size, "512", 512);
	expect(units_parse_size, "64K", 64000);
	expect(units_parse_size, "100MB", 100000000);
	expect(units_parse_size, "1.5GiB", 1536 * MIB);
	refuse(units_parse_size, "5s");
}

static bool parse_percent(const char *text, uint64_t *value_out)
{
	return units_parse_number(text, 1, 100, value_out);
}

TEST(numbers)
{
	expect(parse_percent, "010", 10);
	expect(parse_percent, "100", 100);
	refuse(parse_percent, "0");
	refuse(parse_percent, "101");
	refuse(parse_percent, "1.5");
}

TEST(no_parser_takes_what_only_strtod_would)
{
	static const char *const texts[] = { "",
					     ".",
					     "-1",
					     "+1",
					     " 1",
					     "1 ",
					     "1e3",
					     "nan",
					     "inf",
					     "0x10",
					     "1.2.3",
					     "1x",
					     "99999999999999999999" };
	parser *const parsers[] = { units_parse_duration, units_parse_interval, units_parse_size,
				    parse_percent };

	for (size_t i = 0; i < ARRAY_SIZE(parsers); i++)
		for (size_t j = 0; j < ARRAY_SIZE(texts); j++)
			refuse(parsers[i], texts[j]);
}

static void expect_label(struct label label, const char *expected)
{
	assert_string_equal(label.text, expected);
}

TEST(labels_have_three_digits_also_after_rounding)
{
	expect_label(units_time(999), "999 ns");
	expect_label(units_time(1254000000), "1.25 s");
	expect_label(units_time(9996000), "10.0 ms");
	expect_label(units_time(999600000), "1.00 s");
	expect_label(units_size(61917746), "61.9 MB");
	expect_label(units_count(0), "0");
	expect_label(units_count(123456), "123,456");
	expect_label(units_count(UINT64_MAX), "18,446,744,073,709,551,615");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations),
		cmocka_unit_test(intervals),
		cmocka_unit_test(sizes),
		cmocka_unit_test(numbers),
		cmocka_unit_test(no_parser_takes_what_only_strtod_would),
		cmocka_unit_test(labels_have_three_digits_also_after_rounding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

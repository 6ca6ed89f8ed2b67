#include "base/mem.h"
#include "model/spread.h"
#include "model/statement.h"
#include "runtime/dotnet_requests/activity_path.h"
#include "runtime/dotnet_requests/route.h"
#include "unit.h"

static void expect_statement(const char *sql, const char *expected)
{
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	statement_scrub(&out, sql);
	assert_string_equal(buffer_text(&out), expected);
}

TEST(statements_keep_their_shape)
{
	expect_statement(
		"SELECT a1,\n  t.\"Name\" FROM \"Users\" AS t WHERE t.\"Id\" = $1 LIMIT 10",
		"SELECT a1, t.\"Name\" FROM \"Users\" AS t WHERE t.\"Id\" = $1 LIMIT ?");
	expect_statement("x IN (1, 2.5e-3, 0xFF, 'a''b', N'c') -- note\nAND [y] = @p0",
			 "x IN (?) AND [y] = @p0");
	expect_statement("INSERT INTO t (\"a\") VALUES (\"b\") RETURNING \"id\"",
			 "INSERT INTO t (\"a\") VALUES (?) RETURNING \"id\"");
	expect_statement("a = 'it\\'s' AND b = 'c'", "a = ? ...");
	expect_statement("CREATE USER u IDENTIFIED BY tiger", "CREATE USER u IDENTIFIED ...");
	expect_statement("'open", "? ...");
}

TEST(no_literal_survives_in_any_company)
{
	static const char *const parts[] = {
		"SELECT",
		"a.b",
		",",
		"(",
		")",
		"=",
		"$1",
		"@p",
		"\"Name\"",
		"IN",
		"\n",
		"'hush'",
		"'a''hush'",
		"E'a\\'hush'",
		"'hush\\'",
		"N'hush'",
		"x'hush'",
		"q'[a'hush]'",
		"$$hush$$",
		"$a$ $$ hush $a$",
		"/* hush */",
		"/* /* a */ hush */",
		"-- hush\n",
		"# hush\n",
		"'-- hush'",
		"/* ' hush */",
		"[it's] = 'hush'",
		"= \"hush\"",
		"\"a hush\"",
		"777",
		"0.777e+777",
	};
	uint64_t seed = 20;

	for (int round = 0; round < 20000; round++) {
		SCOPED(buffer_deinit) struct buffer sql = { 0 }, out = { 0 };

		for (uint32_t count = 1 + random_below(&seed, 8); count--;)
			buffer_printf(&sql, "%s ", parts[random_below(&seed, ARRAY_SIZE(parts))]);
		statement_scrub(&out, buffer_text(&sql));
		if (strstr(buffer_text(&out), "hush") || strstr(buffer_text(&out), "777"))
			fail_msg("%s became %s", buffer_text(&sql), buffer_text(&out));
	}
}

static void expect_route(const char *path, const char *values, const char *expected)
{
	SCOPED(mem_drop) char *route = route_of_endpoint("get", path, values);

	assert_string_equal(route, expected);
}

TEST(routes_lose_their_values)
{
	expect_route("/", "", "GET /");
	expect_route("/Orders/orders/", "[id, orders]", "GET /orders/{id}");
	expect_route("/a/1/b/1", "[x, 1],[y, 1]", "GET /a/{x}/b/{y}");
	expect_route("/f/a/b c", "[path, a/b c]", "GET /f/{path}");
	expect_route("/v2/doc.pdf", "[v, 2],[name, doc],[type, pdf]", "GET /v{v}/{name}.{type}");
	expect_route("/Cart/Show/7", "[controller, Cart],[action, Show],[id, 7]",
		     "GET /cart/show/{id}");
	expect_route("/do/hush", "[action, hush]", "GET /do/{action}");
	expect_route("/Index", "[page, /Index]", "GET /index");
	expect_route("/f/a],[hush, c", "[path, a],[hush, c]", "GET /f/...");
	expect_route("/hush1/x", "broken", "GET /...");
}

static struct activity_path path_of(const uint8_t id[ACTIVITY_ID_SIZE])
{
	struct activity_path path;

	activity_path_read(&path, id);
	return path;
}

TEST(an_activity_knows_its_ancestors)
{
	struct activity_path request = path_of((uint8_t[16]){ 0x1c, 0x57 });
	struct activity_path call = path_of((uint8_t[16]){ 0x1c, 0x57, 0x2d, 0x00, 0x01, 0x30 });
	struct activity_path other = path_of((uint8_t[16]){ 0x1c, 0x50 });

	assert_int_equal(path_of((uint8_t[16]){ 0 }).depth, 0);
	assert_int_equal(request.depth, 2);
	assert_int_equal(call.depth, 5);
	assert_int_equal(call.keys[1], activity_path_key(&request));
	assert_int_not_equal(call.keys[1], activity_path_key(&other));
}

TEST(merged_spreads_have_the_percentiles_of_all_values)
{
	SCOPED(spread_deinit) struct spread odd = { 0 }, even = { 0 };

	for (uint64_t i = 1; i <= 10000; i++)
		spread_add(i % 2 ? &odd : &even, i * 1000);
	spread_merge(&odd, &even);
	assert_in_range(spread_percentile(&odd, 50), 5000000, 5050000);
	assert_in_range(spread_percentile(&odd, 99), 9900000, 9999000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(statements_keep_their_shape),
		cmocka_unit_test(no_literal_survives_in_any_company),
		cmocka_unit_test(routes_lose_their_values),
		cmocka_unit_test(an_activity_knows_its_ancestors),
		cmocka_unit_test(merged_spreads_have_the_percentiles_of_all_values),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

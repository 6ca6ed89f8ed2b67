#include "unit.h"

#include "base/fd.h"
#include "runtime/aot/mangled.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms.h"
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct map_file {
	int fd;
	struct process_access access;
	struct perf_map *map;
	uint64_t now_ns;
	unsigned opens;
};

static int open_map(void *context, const char *path)
{
	struct map_file *file = context;

	assert_string_equal(path, "/tmp/perf-7.map");
	file->opens++;
	return file->fd < 0 ? -1 : dup(file->fd);
}

/* With a name, so that it does not look removed. */
static int named_file(char *path)
{
	int fd = mkstemp(path);

	assert_true(fd >= 0);
	return fd;
}

static void append(int fd, const char *text)
{
	assert_true(fd_write_all(fd, text, strlen(text)));
}

static const char *find_later(struct map_file *file, uint64_t address)
{
	return perf_map_find(file->map, address, file->now_ns += 2 * NS_PER_S, NULL) ?: "absent";
}

#define WITH_MAP(file) \
	char path[] = "/tmp/test-symbols-XXXXXX"; \
	struct map_file file = { named_file(path), { .open = open_map, .context = &(file) } }; \
	(file).map = perf_map_create(&(file).access, 7)

static void end_map(struct map_file *file, const char *path)
{
	perf_map_destroy(file->map);
	fd_close(&file->fd);
	unlink(path);
}

TEST(a_perf_map_is_followed_as_it_grows)
{
	WITH_MAP(file);
	uint64_t start = 0;

	append(file.fd,
	       "0x1000 0x10 old\nnonsense\n\n-5 10 x\n2000 20 JS:*f a.js:1\r\n3000 10 hal");
	assert_string_equal(find_later(&file, 0x100f), "old");
	assert_string_equal(find_later(&file, 0x1010), "absent");
	assert_string_equal(perf_map_find(file.map, 0x2005, file.now_ns, &start), "JS:*f a.js:1");
	assert_int_equal(start, 0x2000);
	assert_string_equal(find_later(&file, 0x3000), "absent");

	append(file.fd, "f\nff0 18 new\n");
	assert_null(perf_map_find(file.map, 0x3000, file.now_ns + 1, NULL));
	assert_string_equal(find_later(&file, 0x3000), "half");
	assert_string_equal(find_later(&file, 0x1000), "new");
	assert_int_equal(file.opens, 1);
	end_map(&file, path);
}

TEST(a_perf_map_may_come_late_and_be_written_anew)
{
	WITH_MAP(file);
	int fd = fd_take(&file.fd);

	for (uint64_t i = 1; i <= 1000; i++)
		assert_null(perf_map_find(file.map, 0x1000, i * NS_PER_MS, NULL));
	assert_int_equal(file.opens, 1);
	file.fd = fd;
	append(fd, "1000 10 first\n");
	assert_string_equal(find_later(&file, 0x1000), "first");

	lseek(fd, 0, SEEK_SET);
	append(fd, "5000 10 second, and longer\n");
	assert_null(perf_map_find(file.map, 0x1000, file.now_ns, NULL));
	assert_string_equal(find_later(&file, 0x5000), "second, and longer");

	lseek(fd, 0, SEEK_SET);
	append(fd, "ffffffffffffffff 6000 wraps\n");
	assert_null(perf_map_find(file.map, 0x5000, file.now_ns, NULL));
	end_map(&file, path);
}

TEST(a_huge_perf_map_keeps_its_latest_lines)
{
	WITH_MAP(file);
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	buffer_printf(&text, "10 8 %0200000d\n", 1);
	append(file.fd, buffer_text(&text));
	assert_int_equal(strspn(find_later(&file, 0x10), "0"), 4 * KIB - strlen("10 8 "));
	text.size = 0;
	for (uint64_t i = 1; i <= 700000; i++)
		buffer_printf(&text, "%" PRIx64 " 10 f%" PRIu64 "\n", i * 0x100, i);
	append(file.fd, buffer_text(&text));
	assert_string_equal(find_later(&file, UINT64_C(700000) * 0x100), "f700000");
	assert_string_equal(find_later(&file, UINT64_C(600000) * 0x100), "f600000");
	assert_string_equal(find_later(&file, 0x100), "absent");
	end_map(&file, path);
}

static void expect_kernel(const char *list, uint64_t address, const char *name, const char *module)
{
	char path[] = "/tmp/test-symbols-XXXXXX";
	SCOPED(fd_close) int fd = named_file(path);
	struct kallsyms *kallsyms = kallsyms_open_path(path);
	struct frame_text frame = { .name = "absent", .module = "" };

	append(fd, list);
	kallsyms_frame(kallsyms, address, &frame);
	assert_string_equal(frame.name, name);
	assert_string_equal(frame.module, module);
	kallsyms_close(kallsyms);
	unlink(path);
}

TEST(kernel_code_is_named_only_where_it_is_listed)
{
	static const char list[] = "0000000000000000 A fixed_percpu_data\n"
				   "ffffffff81000000 T __pfx_schedule\n"
				   "ffffffff81000010 T schedule\n"
				   "ffffffff81000100 T _etext\n"
				   "ffffffffc0002000 t late\t[nf_tables]\n"
				   "ffffffffc0001000 t early\t[ext4]\n";

	expect_kernel(list, 0xffffffff810000ff, "schedule", "[kernel]");
	expect_kernel(list, 0xffffffff81000100, "absent", "");
	expect_kernel(list, 0xffffffffc0001008, "early", "[ext4]");
	expect_kernel(list, 0xffffffffc0002008, "late", "[nf_tables]");
	expect_kernel(list, 0xffffffffc0100000, "absent", "");
	expect_kernel("0000000000000000 T hidden\n", 8, "absent", "");
}

static void expect_demangled(const char *symbol, const char *name)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	demangle(&text, symbol);
	assert_string_equal(buffer_text(&text), name);
}

TEST(cpp_and_rust_are_demangled)
{
	expect_demangled("_ZN4shop4Cart3addEPKci", "shop::Cart::add(char const*, int)");
	expect_demangled("_Z3sumIiET_S0_", "sum<int>(int)");
	expect_demangled("_ZN4shop4cart3add17h0123456789abcdefE", "shop::cart::add");
	expect_demangled("_RNvNtCs1234_4shop4cart3add", "shop::cart::add");
	expect_demangled("_start", "_start");
	expect_demangled("_Zbroken", "_Zbroken");
}

/* Each level is a pair of the one before, so in full these would never end. */
TEST(a_symbol_that_doubles_sixty_times_is_cut_short)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	SCOPED(buffer_deinit) struct buffer symbol = { 0 };

	buffer_add_text(&symbol, "_Z1f1pIiiE");
	for (int i = 0; i < 60; i++)
		for (int half = 0; half < 2; half++)
			buffer_printf(&symbol, "%sS%.*s%c_%s", half ? "" : "S_I", i / 36, "1",
				      digits[i % 36], half ? "E" : "");
	expect_demangled(buffer_text(&symbol), "f");

	symbol.size = 0;
	buffer_add_text(&symbol, "_Z1fDp1pI");
	for (int i = 0; i < 60; i++)
		buffer_add_text(&symbol, "S_I");
	buffer_add_text(&symbol, "iiE");
	for (int i = 0; i < 60; i++)
		buffer_printf(&symbol, "S%.*s%c_E", i / 36, "1", digits[i % 36]);
	expect_demangled(buffer_text(&symbol), buffer_text(&symbol));
}

TEST(nativeaot_symbols_read_as_csharp)
{
	static const char *const cases[][3] = {
		{ "Till_Shop_Cart__Add_0", "Till", "Shop.Cart.Add(...)" },
		{ "Shop_Core_Shop_Core_Cart___cctor", "Shop.Core",
		  "Shop.Core.Cart.static Cart(...)" },
		{ "String__Concat_5", "System.Private.CoreLib", "System.String.Concat(...)" },
		{ "System_Console_Interop_Sys__Read", "System.Console", "Interop.Sys.Read(...)" },
		{ "Till_Program___Main__", "Till", "Program.Main(...)" },
		{ "Till_Program___Main___d__0__MoveNext", "Till", "Program.Main(...)" },
		{ "Till_Cart___c__DisplayClass3_0___Sum_b__1_d__MoveNext", "Till",
		  "Cart.Sum.lambda#1(...)" },
		{ "unbox_S_P_CoreLib_System_Collections_Generic_List_1_Enumerator<Int32>__MoveNext",
		  "System.Private.CoreLib",
		  "System.Collections.Generic.List<T>.Enumerator.MoveNext(...)" },
		{ "Till_Cart__Map<Int32__System___Canon>", "Till", "Cart.Map<T1, T2>(...)" },
	};
	SCOPED(aot_spelling_deinit) struct aot_spelling spelling = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(buffer_deinit) struct buffer text = { 0 };

		assert_true(aot_unmangle(cases[i][0], "Till", &spelling));
		struct dotnet_method_name name = aot_spelling_name(&spelling);

		csharp_stem(&text, &name);
		csharp_parameters(&text, &name);
		assert_string_equal(buffer_text(&spelling.module), cases[i][1]);
		assert_string_equal(buffer_text(&text), cases[i][2]);
	}
	assert_false(aot_unmangle("RhpNewFast", "Till", &spelling));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_perf_map_is_followed_as_it_grows),
		cmocka_unit_test(a_perf_map_may_come_late_and_be_written_anew),
		cmocka_unit_test(a_huge_perf_map_keeps_its_latest_lines),
		cmocka_unit_test(kernel_code_is_named_only_where_it_is_listed),
		cmocka_unit_test(cpp_and_rust_are_demangled),
		cmocka_unit_test(a_symbol_that_doubles_sixty_times_is_cut_short),
		cmocka_unit_test(nativeaot_symbols_read_as_csharp),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "runtime/mono/layout.h"
#include "runtime/mono/names.h"
#include "unit.h"

static void expect(const char *text, const char *wrapper, const char *expected)
{
	SCOPED(mono_name_deinit) struct mono_name name = { 0 };
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	mono_name_parse(&name, text);
	csharp_stem(&out, &name.method);
	csharp_parameters(&out, &name.method);
	assert_string_equal(buffer_text(&out), expected);
	assert_string_equal(name.wrapper, wrapper);
}

TEST(names_read_as_csharp)
{
	expect("Shop.Cart:Add (int,string[],long&)", "", "Shop.Cart.Add(int, string[], ref long)");
	expect("string:.ctor (char[],intptr,single)", "",
	       "System.String.String(char[], nint, float)");
	expect("System.Collections.Generic.Dictionary`2<string, int>:FindEntry (string)", "",
	       "System.Collections.Generic.Dictionary<string, int>.FindEntry(string)");
	expect("Shop.Cart/Box`1<T_REF>:Hold (System.Collections.Generic.List`1<T_REF>)", "",
	       "Shop.Cart.Box<T>.Hold(List<T>)");
	expect("Shop.Map`2/Walk:MoveNext ()", "", "Shop.Map<T1, T2>.Walk.MoveNext()");
	expect("Shop.Cart:Find<int> (System.Nullable`1<int>)", "",
	       "Shop.Cart.Find<System.Int32>(int?)");
	expect("(wrapper managed-to-native) object:MemberwiseClone (object)", "managed-to-native",
	       "System.Object.MemberwiseClone(object)");
	expect("(wrapper dynamic-method) object:Made7 (int)", "", "Made7(int)");
	expect("(wrapper dynamic-method) object:Made7 (int,System.Coll", "", "Made7(int, )");
}

TEST(what_compilers_make_up)
{
	expect("Shop.Cart:<Total>m__1 (int)", "", "Shop.Cart.Total.lambda#1(int)");
	expect("Shop.Cart/<Total>c__AnonStorey1:<>m__0 ()", "", "Shop.Cart.Total.lambda#0()");
	expect("Shop.Cart/<>c:<Total>b__7_1 ()", "", "Shop.Cart.Total.lambda#1()");
	expect("Shop.Cart/<Items>c__Iterator0:MoveNext ()", "", "Shop.Cart.Items()");
	expect("Shop.Cart/<AddAsync>c__async0:MoveNext ()", "", "Shop.Cart.AddAsync()");
	expect("Shop.Cart/<AddAsync>d__3:MoveNext ()", "", "Shop.Cart.AddAsync()");
}

TEST(any_text_is_a_name)
{
	static const char *const parts[] = { "<",	  ">",	       "/",    ":",   " (",
					     ")",	  "(wrapper ", "int",  "`1",  ">m__",
					     ">c__async", ",",	       "_REF", "\xff" };
	SCOPED(mono_name_deinit) struct mono_name name = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	for (uint64_t seed = 1, i = 0; i < 20000; i++) {
		text.size = 0;
		for (uint32_t left = random_below(&seed, 12); left; left--)
			buffer_add_text(&text, parts[random_below(&seed, ARRAY_SIZE(parts))]);
		mono_name_parse(&name, buffer_text(&text));
		assert_int_equal(slice_last(slice_of(name.method.signature)), ')');
	}
}

#define ENTRY(code, ret) ((struct code_entry){ .prologue = code, .return_offset = (ret) })

static void expect_rule(struct code_entry entry, uint64_t offset, int base, int size, int saved_fp)
{
	struct frame_rule rule = mono_layout_at(&entry, offset);

	assert_true(rule.kind == RULE_OFFSETS || (!CPU_CALL_PUSHES && rule.kind == RULE_AT_LEAST));
	assert_int_equal(rule.base, base);
	assert_int_equal(rule.offset, size);
	assert_int_equal(rule.saved[0], saved_fp);
}

#ifdef __aarch64__
TEST(frames_at_each_instruction)
{
	/* stp x29, x30, [sp, -48]!; mov x29, sp; str x26, [x29, 16] */
	struct code_entry plain = ENTRY("\xfd\x7b\xbd\xa9\xfd\x03\x00\x91\xba\x0b\x00\xf9", 88);
	/* mov x16, sp; mov x17, 0x2000; sub x16, x16, x17; mov sp, x16; stp x29, x30, [sp]; mov
	 * x29, sp */
	struct code_entry large = ENTRY("\xf0\x03\x00\x91\x11\x00\x84\xd2\x10\x02\x11\xcb"
					"\x1f\x02\x00\x91\xfd\x7b\x00\xa9\xfd\x03\x00\x91",
					88);

	expect_rule(plain, 0, CPU_SP, 0, 0);
	expect_rule(plain, 4, CPU_SP, 48, -48);
	expect_rule(plain, 8, CPU_FP, 48, -48);
	expect_rule(plain, 88, CPU_SP, 0, 0);
	expect_rule(plain, 92, CPU_FP, 48, -48);
	expect_rule(large, 16, CPU_SP, 0, 0);
	/* The record is stored, at a distance that is not known. */
	assert_int_equal(mono_layout_at(&large, 20).kind, RULE_NONE);
	expect_rule(large, 24, CPU_FP, 16, -16);
	expect_rule(large, 96, CPU_SP, 0, 0);
}
#else
/* The code is Mono 6.8's. */
TEST(frames_at_each_instruction)
{
	/* sub rsp, 0x48; mov [rsp], rbx; mov [rsp + 8], rbp */
	struct code_entry plain = ENTRY("\x48\x83\xec\x48\x48\x89\x1c\x24\x48\x89\x6c\x24\x08", 90);
	/* push rbp; mov rbp, rsp; sub rsp, 0x40 */
	struct code_entry framed = ENTRY("\x55\x48\x8b\xec\x48\x83\xec\x40", 90);
	/* sub rsp, 0x1000; test [rsp], rsp; sub rsp, 0x808; mov [rsp], r15 */
	struct code_entry large = ENTRY("\x48\x81\xec\x00\x10\x00\x00\x48\x85\x24\x24"
					"\x48\x81\xec\x08\x08\x00\x00\x4c\x89\x3c\x24",
					90);
	/* The same for ten pages, in a loop that rax counts; then sub rsp, 0xf08 */
	struct code_entry huge =
		ENTRY("\xb8\x0a\x00\x00\x00\x48\x81\xec\x00\x10\x00\x00\x48\x85\x24\x24"
		      "\x48\x83\xe8\x01\x48\x83\xf8\x00\x75\xeb\x48\x81\xec\x08\x0f\x00\x00",
		      198);

	expect_rule(plain, 0, CPU_SP, 8, 0);
	expect_rule(plain, 8, CPU_SP, 0x50, 0);
	expect_rule(plain, 13, CPU_SP, 0x50, -0x48);
	expect_rule(plain, 90, CPU_SP, 8, 0);
	expect_rule(plain, 95, CPU_SP, 0x50, -0x48);
	expect_rule(framed, 0, CPU_SP, 8, 0);
	expect_rule(framed, 1, CPU_SP, 16, -16);
	expect_rule(framed, 4, CPU_FP, 16, -16);
	expect_rule(framed, 90, CPU_SP, 8, 0);
	expect_rule(large, 7, CPU_SP, 0x1008, 0);
	expect_rule(large, 40, CPU_SP, 0x1810, 0);
	expect_rule(huge, 100, CPU_SP, 0xaf10, 0);
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_read_as_csharp),
		cmocka_unit_test(what_compilers_make_up),
		cmocka_unit_test(any_text_is_a_name),
		cmocka_unit_test(frames_at_each_instruction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

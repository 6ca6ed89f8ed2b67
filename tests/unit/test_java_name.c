#include "base/mem.h"
#include "runtime/hotspot/java_name.h"
#include "unit.h"

static struct frame_text frame_of(const char *class_name, const char *name, const char *descriptor)
{
	static struct buffer storage;
	struct java_method_name method = { slice_of(class_name), slice_of(name),
					   slice_of(descriptor) };

	return java_frame(&storage, &method);
}

static void expect(const char *class_name, const char *name, const char *descriptor,
		   const char *expected)
{
	assert_string_equal(frame_of(class_name, name, descriptor).name, expected);
}

static void expect_class(const char *class_name, const char *expected)
{
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	java_class_name(&out, slice_of(class_name));
	assert_string_equal(buffer_text(&out), expected);
}

TEST(members)
{
	expect("shop/Cart$Line", "add", "(I[[Ljava/util/Map$Entry;Z)V",
	       "shop.Cart.Line.add(int, Map.Entry[][], boolean)");
	expect("shop/Cart$Line", "<init>", "(J)V", "shop.Cart.Line.Line(long)");
	expect("shop.Cart", "<clinit>", "()V", "shop.Cart.static Cart()");
	expect("shop/Cart$1", "run", "", "shop.Cart$1.run");
	expect("shop/Cart$", "apply", "()V", "shop.Cart$.apply()");
	expect("shop/Cart", "lambda$total$12", "(D)V", "shop.Cart.total.lambda#12(double)");
	expect("A", "\xed\xa0\xbd\xed\xb8\x80", "(Q", "A.\xf0\x9f\x98\x80(?)");
	assert_string_equal(frame_of("shop/Cart$Line", "<init>", "()V").raw_name,
			    "shop.Cart$Line.<init>");
}

TEST(hidden_classes_are_the_same_in_every_run)
{
	static const char *const spellings[] = {
		"shop/Cart$$Lambda$1",
		"shop/Cart$$Lambda$1/791452441",
		"shop/Cart$$Lambda$14.791452441",
		"shop/Cart$$Lambda$14+0x0000000800c01000",
		"shop/Cart$$Lambda$14+0x0000000800c01000.1831932724",
		"shop/Cart$$Lambda/0x00007f3c0e8",
		"shop.Cart$$Lambda.0x00007f3c0e8",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		expect(spellings[i], "run", "()V", "shop.Cart$$Lambda.run()");
	expect_class("java/lang/invoke/LambdaForm$MH+0x0000000800c01400",
		     "java.lang.invoke.LambdaForm.MH");
	expect_class("shop/v2/Cart2", "shop.v2.Cart2");
}

TEST(arrays_and_kinds)
{
	expect_class("[B", "byte[]");
	expect_class("[[Ljava/lang/String;", "java.lang.String[][]");
	expect_class("[?", "[?");
	assert_int_equal(frame_of("java/util/HashMap", "get", "").kind, FRAME_LIBRARY);
	assert_int_equal(frame_of("javafoo/Map", "get", "").kind, FRAME_MANAGED);
}

TEST(any_text_gives_a_bounded_name)
{
	static const char alphabet[] = "$$//.+0x19LI[[;()<A\xed\xa0\xb0\0";
	SCOPED(buffer_deinit) struct buffer storage = { 0 };
	uint64_t seed = 7;

	for (int round = 0; round < 20000; round++) {
		struct slice parts[3];

		for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
			size_t size = random_below(&seed, round % 500 ? 12 : 9000);
			char *text = mem_alloc(size, 1);

			for (size_t j = 0; j < size; j++)
				text[j] = alphabet[random_below(&seed, sizeof(alphabet) - 1)];
			parts[i] = (struct slice){ text, size };
		}
		struct java_method_name method = { parts[0], parts[1], parts[2] };
		struct frame_text frame = java_frame(&storage, &method);

		assert_in_range(strlen(frame.name), 0, JAVA_MAX_NAME);
		assert_in_range(strlen(frame.raw_name), !!parts[1].size, JAVA_MAX_NAME);
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			free((char *)parts[i].text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(members),
		cmocka_unit_test(hidden_classes_are_the_same_in_every_run),
		cmocka_unit_test(arrays_and_kinds),
		cmocka_unit_test(any_text_gives_a_bounded_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

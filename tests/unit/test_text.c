#include "base/mem.h"
#include "base/text.h"
#include "unit.h"

#include <locale.h>
#include <stdlib.h>
#include <uchar.h>
#include <wctype.h>

#define BAD "\xef\xbf\xbd"

static void clean(struct buffer *out, const char *text)
{
	text_clean(out, text, strlen(text));
}

static void expect(void (*write)(struct buffer *, const char *), const char *text,
		   const char *expected)
{
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	write(&out, text);
	assert_string_equal(buffer_text(&out), expected);
}

TEST(cleaning)
{
	expect(clean, "Größe 名前 😀 <&>", "Größe 名前 😀 <&>");
	expect(clean, "a\tb\r\nc", "a b  c");
	expect(clean, "\x1b[m\x7f\xc2\x9b", BAD "[m" BAD BAD);
	expect(clean, "\xe2\x80\xa8|\xef\xbf\xbf", BAD "|" BAD); /* U+2028, U+FFFF */
	expect(clean, "\xc0\xaf", BAD BAD); /* an overlong slash */
	expect(clean, "\xed\xa0\x80", BAD BAD BAD); /* a surrogate */
	expect(clean, "\xf4\x90\x80\x80", BAD BAD BAD BAD); /* past U+10FFFF */
	expect(clean, "x\xe5\x90", "x" BAD BAD);
}

TEST(escaping)
{
	expect(text_json, "a\"b\\c\n\xff", "\"a\\\"b\\\\c\\u000a" BAD "\"");
	expect(text_json, "List<T></script><!--", "\"List<T>\\u003c/script>\\u003c!--\"");
	expect(text_xml, "<a b=\"&'\">\x01", "&lt;a b=&#34;&#38;&#39;&#34;&gt;" BAD);
}

TEST(lone_surrogates_are_replaced)
{
	static const char16_t units[] = { 0xdc00, 0xd800, 'a', 0xd83d, 0xde00, 0, 0xd800 };
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	text_from_utf16(&out, (struct utf16){ (const uint8_t *)units, ARRAY_SIZE(units) });
	assert_string_equal(buffer_text(&out), BAD BAD "a😀" BAD BAD);
}

/* The C library is the independent decoder. */
TEST(any_bytes_clean_to_valid_text_that_survives_utf16)
{
	uint64_t seed = 1;

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int i = 0; i < 50000; i++) {
		SCOPED(buffer_deinit) struct buffer text = { 0 };
		SCOPED(buffer_deinit) struct buffer units = { 0 };
		SCOPED(buffer_deinit) struct buffer back = { 0 };
		uint8_t bytes[12];
		wchar_t wide[sizeof(bytes) + 1];

		for (size_t j = 0; j < sizeof(bytes); j++)
			bytes[j] = (uint8_t)(random_below(&seed, 2) ?
						     random_next(&seed) :
						     0x80 + random_below(&seed, 64));
		text_clean(&text, (const char *)bytes, sizeof(bytes));
		size_t length = mbstowcs(wide, buffer_text(&text), ARRAY_SIZE(wide));

		assert_int_equal(length, text_characters(text.data));
		for (size_t j = 0; j < length; j++)
			assert_false(iswcntrl((wint_t)wide[j]));
		text_to_utf16z(&units, text.data);
		text_from_utf16(&back, (struct utf16){ (uint8_t *)units.data, units.size / 2 - 1 });
		assert_string_equal(buffer_text(&back), text.data);
	}
}

TEST(prefixes_end_between_characters)
{
	assert_int_equal(text_prefix_size("ö名a", 0), 0);
	assert_int_equal(text_prefix_size("ö名a", 2), 5);
	assert_int_equal(text_prefix_size("ö名a", 9), 6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cleaning),
		cmocka_unit_test(escaping),
		cmocka_unit_test(lone_surrogates_are_replaced),
		cmocka_unit_test(any_bytes_clean_to_valid_text_that_survives_utf16),
		cmocka_unit_test(prefixes_end_between_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

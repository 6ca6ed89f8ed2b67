/* Version 6's descriptions of event types, and the payloads that they describe. */
#include "format/nettrace/metadata.h"
#include "model/value.h"
#include "unit.h"

#define BYTES(literal) ((struct slice){ literal, sizeof(literal) - 1 })

static void add_sized(struct buffer *out, struct slice bytes, size_t width)
{
	buffer_add_le(out, bytes.size, width);
	slice_print(out, bytes);
}

/* An event type with the field "x" of @type, and then the byte "end". */
static struct event_schema *declare(struct nettrace_metadata *table, const char *provider,
				    struct slice type, struct slice options)
{
	SCOPED(buffer_deinit) struct buffer row = { 0 };
	SCOPED(buffer_deinit) struct buffer data = { 0 };
	size_t pos;

	buffer_add_varint(&row, 300);
	add_sized(&row, slice_of(provider), 1);
	slice_print(&row, BYTES("\7\1E\2\0"));
	buffer_add_le(&row, type.size + 2, 2);
	add_sized(&row, BYTES("x"), 1);
	slice_print(&row, type);
	add_sized(&row, BYTES("\3end\6"), 2);
	add_sized(&row, options, 2);
	buffer_add_le(&data, 0, 2);
	add_sized(&data, (struct slice){ row.data, row.size }, 2);

	struct nettrace_block block = { .data = (uint8_t *)data.data,
					.size = data.size,
					.is_v6 = true };
	assert_null(nettrace_metadata_read(table, &block, 8, &pos));
	return nettrace_metadata_find(table, 300);
}

/* @expected is NULL where the field cannot be read. In @payload, a 9 follows the field. */
static void expect_in(const char *provider, struct slice type, struct slice payload,
		      const char *expected)
{
	SCOPED(nettrace_metadata_deinit) struct nettrace_metadata table = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct event event = { .schema = declare(&table, provider, type, BYTES("")),
			       .payload = (const uint8_t *)payload.text,
			       .payload_size = payload.size };

	assert_int_equal(event_field_text(&event, "x", &text), expected != NULL);
	if (!expected)
		return;
	assert_string_equal(buffer_text(&text), expected);
	text.size = 0;
	assert_true(event_field_text(&event, "end", &text));
	assert_string_equal(buffer_text(&text), "9");
}

#define EXPECT(type, payload, expected) expect_in("P", BYTES(type), BYTES(payload), expected)

TEST(numbers)
{
	EXPECT("\x07", "\xfe\xff\x09", "-2");
	EXPECT("\x14", "\x03\x09", "-2");
	EXPECT("\x14", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x09", "-9223372036854775808");
	EXPECT("\x15", "\xac\x02\x09", "300");
	EXPECT("\x15", "\xac", NULL);
	EXPECT("\x1a", "\x01\x09", "True");
	EXPECT("\x03", "\0\0\0\0\x09", "False");
}

TEST(arrays_and_structs)
{
	EXPECT("\x13\x15", "\2\0\x01\xac\x02\x09", "1,300");
	EXPECT("\x13\x17", "\3\0n\xc3\xa9\x09", "n\xc3\xa9");
	EXPECT("\x16\x06\3\0", "\1\2\3\x09", "1,2,3");
	EXPECT("\x16\x17\4\0", "sh\0\0\x09", "sh");
	EXPECT("\x16\x06\3\0", "\1\2", NULL);
	EXPECT("\x01\2\0\3\0\1p\x06\5\0\1q\x14..", "\5\1\x09", "5,-1");
}

TEST(locations)
{
	EXPECT("\x18\x08", "\1\0\4\0\x09\5\0\6\0", "5,6");
	EXPECT("\x19\x17", "\5\0\3\0\x09sh\0", "sh");
	EXPECT("\x19\x17", "\5\0\4\0\x09sh\0", NULL);
	EXPECT("\x19\x08", "\5\0\3\0\x09\1\2\3", NULL);
	EXPECT("\x19\x19\x06", "\0\0\4\0\x09", NULL);
}

TEST(a_later_type_costs_only_the_payload)
{
	EXPECT("\x63", "\1\x09", NULL);
}

TEST(universal_strings_are_counted)
{
	expect_in("Universal.System", BYTES("\x17"), BYTES("\2\0sh\x09"), "sh");
}

TEST(options)
{
	SCOPED(nettrace_metadata_deinit) struct nettrace_metadata table = { 0 };
	const struct event_schema *schema =
		declare(&table, "P", BYTES("\6"),
			BYTES("\1\x0a\4\1m\5\1t\6\1k\1v\7ghijklmnopqrstuv\3\0\1\0\0\0\0\0\0"
			      "\x08\4\x09\2\x63\x08\1"));

	assert_int_equal(schema->id, 7);
	assert_int_equal(schema->keywords, 256);
	assert_int_equal(schema->level, 4);
	assert_int_equal(schema->version, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers),
		cmocka_unit_test(arrays_and_structs),
		cmocka_unit_test(locations),
		cmocka_unit_test(a_later_type_costs_only_the_payload),
		cmocka_unit_test(universal_strings_are_counted),
		cmocka_unit_test(options),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

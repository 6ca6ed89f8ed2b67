/* Event fields, from their description in a metadata block to their text. */
#include "base/text.h"
#include "format/nettrace/metadata.h"
#include "model/value.h"
#include "unit.h"

/* System.TypeCode, and the format's additions to it. */
enum {
	OBJECT = 1,
	BOOLEAN = 3,
	CHAR,
	SBYTE,
	BYTE,
	INT16,
	INT32 = 9,
	UINT64 = 12,
	SINGLE,
	DOUBLE,
	DATE_TIME = 16,
	GUID,
	STRING,
	ARRAY,
	UNHEARD_OF = 77,
};

struct fixture {
	struct buffer fields; /* what follows the level in a metadata row */
	struct nettrace_metadata table;
	struct event event;
};

static void fixture_deinit(struct fixture *f)
{
	buffer_deinit(&f->fields);
	nettrace_metadata_deinit(&f->table);
}

static void word(struct fixture *f, uint32_t value)
{
	buffer_add_le(&f->fields, value, 4);
}

static void field(struct fixture *f, uint32_t type, const char *name)
{
	word(f, type);
	text_to_utf16z(&f->fields, name);
}

/* Begin something that states its size; end() fills that in. */
static size_t begin(struct fixture *f)
{
	word(f, 0);
	return f->fields.size - 4;
}

static void end(struct fixture *f, size_t start, size_t not_counted)
{
	uint32_t size = (uint32_t)(f->fields.size - start - not_counted);

	memcpy(f->fields.data + start, &size, sizeof(size));
}

static size_t begin_v2_field(struct fixture *f, uint32_t type, const char *name)
{
	size_t start = begin(f);

	text_to_utf16z(&f->fields, name);
	word(f, type);
	return start;
}

static void declare(struct fixture *f, const char *provider, uint32_t id, uint32_t pointer_size)
{
	static const uint8_t zeroes[18];
	SCOPED(buffer_deinit) struct buffer row = { 0 };
	SCOPED(buffer_deinit) struct buffer block = { 0 };
	size_t pos;

	buffer_add_le(&row, 1, 4);
	text_to_utf16z(&row, provider);
	buffer_add_le(&row, id, 4);
	buffer_add(&row, zeroes, 18); /* name, keywords, version, level */
	buffer_add(&row, f->fields.data, f->fields.size);

	buffer_add(&block, "\x14\0\1\0", 4); /* a header of 20 bytes; compressed rows */
	buffer_add(&block, zeroes, 16);
	buffer_add(&block, "\x80\0", 2); /* only a time and a size */
	buffer_add_varint(&block, row.size);
	buffer_add(&block, row.data, row.size);
	assert_null(nettrace_metadata_read(
		&f->table,
		&(struct nettrace_block){ .data = (uint8_t *)block.data, .size = block.size },
		pointer_size, &pos));
	f->event.schema = nettrace_metadata_find(&f->table, 1);
	assert_non_null(f->event.schema);
}

#define PAYLOAD(f, literal) \
	((f)->event.payload = (const uint8_t *)(literal), \
	 (f)->event.payload_size = sizeof(literal) - 1)

/* @expected is NULL if the field cannot be had. */
static void expect(const struct fixture *f, const char *name, const char *expected)
{
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	assert_int_equal(event_field_text(&f->event, name, &out), expected != NULL);
	if (expected)
		assert_string_equal(buffer_text(&out), expected);
}

TEST(scalars_read_as_dotnet_prints_them)
{
	static const struct {
		uint32_t type;
		const char *bytes;
		size_t size;
		const char *text;
	} cases[] = {
		{ SBYTE, "\xff", 1, "-1" },
		{ BYTE, "\xff", 1, "255" },
		{ INT16, "\0\x80", 2, "-32768" },
		{ UINT64, "\xff\xff\xff\xff\xff\xff\xff\xff", 8, "18446744073709551615" },
		{ SINGLE, "\xcd\xcc\xcc\x3d", 4, "0.1" },
		{ DOUBLE, "\x34\x33\x33\x33\x33\x33\xd3\x3f", 8, "0.30000000000000004" },
		{ CHAR, "\xf6\0", 2, "ö" },
		{ STRING, "h\0i\0\0\0", 6, "hi" },
		{ GUID, "\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16\17", 16,
		  "03020100-0504-0706-0809-0a0b0c0d0e0f" },
		{ DATE_TIME, "\x01\x80\x3e\xd5\xde\xb1\x9d\x01", 8,
		  "1970-01-01T00:00:00.0000001Z" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(fixture_deinit) struct fixture f = { 0 };

		word(&f, 1);
		field(&f, cases[i].type, "value");
		declare(&f, "Test", 1, 8);
		f.event.payload = (const uint8_t *)cases[i].bytes;
		f.event.payload_size = cases[i].size;
		expect(&f, "value", cases[i].text);
		f.event.payload_size--;
		expect(&f, "value", NULL);
	}
}

TEST(a_bool_has_one_byte_or_four)
{
	SCOPED(fixture_deinit) struct fixture f = { 0 };

	word(&f, 2);
	field(&f, BOOLEAN, "rush");
	field(&f, INT32, "count");
	declare(&f, "Test", 1, 8);
	PAYLOAD(&f, "\1\7\0\0\0");
	expect(&f, "rush", "True");
	expect(&f, "count", "7");
	PAYLOAD(&f, "\0\0\0\0\7\0\0\0");
	expect(&f, "rush", "False");
	expect(&f, "count", "7");
}

TEST(a_four_byte_bool_before_a_string_is_not_mistaken)
{
	SCOPED(fixture_deinit) struct fixture f = { 0 };

	word(&f, 2);
	field(&f, BOOLEAN, "rush");
	field(&f, STRING, "name");
	declare(&f, "Test", 1, 8);
	PAYLOAD(&f, "\1\0\0\0a\0\0\0");
	expect(&f, "name", "a");
	PAYLOAD(&f, "\1a\0\0\0");
	expect(&f, "name", "a");
}

TEST(structs_nest_and_a_nameless_wrapper_is_seen_through)
{
	SCOPED(fixture_deinit) struct fixture f = { 0 };

	word(&f, 1);
	word(&f, OBJECT);
	word(&f, 2);
	word(&f, OBJECT);
	word(&f, 2);
	field(&f, BYTE, "x");
	field(&f, BYTE, "y");
	text_to_utf16z(&f.fields, "point");
	field(&f, BYTE, "after");
	text_to_utf16z(&f.fields, "");
	declare(&f, "Test", 1, 8);
	PAYLOAD(&f, "\1\2\3");
	expect(&f, "point", "1,2");
	expect(&f, "after", "3");
	assert_true(event_schema_has_field(f.event.schema, "point"));
	assert_false(event_schema_has_field(f.event.schema, "x"));
}

TEST(version_5_describes_arrays_in_a_tag)
{
	SCOPED(fixture_deinit) struct fixture f = { 0 };

	word(&f, 0);
	buffer_add(&f.fields, "\1\0\0\0\1\x0a", 6); /* an opcode's tag comes first */
	size_t tag = begin(&f);
	buffer_add_byte(&f.fields, 2);
	word(&f, 3);
	size_t array = begin_v2_field(&f, ARRAY, "numbers");
	word(&f, INT16);
	word(&f, 0); /* padding */
	end(&f, array, 0);
	array = begin_v2_field(&f, ARRAY, "people");
	word(&f, OBJECT);
	word(&f, 2);
	end(&f, begin_v2_field(&f, STRING, "name"), 0);
	end(&f, begin_v2_field(&f, BYTE, "age"), 0);
	end(&f, array, 0);
	end(&f, begin_v2_field(&f, BYTE, "after"), 0);
	end(&f, tag, 5);
	declare(&f, "Test", 1, 8);

	PAYLOAD(&f, "\2\0\5\0\6\0"
		    "\2\0x\0\0\0\1y\0\0\0\2"
		    "\11");
	expect(&f, "numbers", "5,6");
	expect(&f, "people", "x,1,y,2");
	expect(&f, "after", "9");
	PAYLOAD(&f, "\0\0\0\0\11");
	expect(&f, "numbers", "");
	expect(&f, "after", "9");
	PAYLOAD(&f, "\xff\xff\5\0");
	expect(&f, "after", NULL);
}

TEST(an_unknown_type_costs_only_the_fields_from_there_on)
{
	SCOPED(fixture_deinit) struct fixture f = { 0 };

	word(&f, 3);
	field(&f, BYTE, "before");
	field(&f, UNHEARD_OF, "odd");
	field(&f, BYTE, "after");
	declare(&f, "Test", 1, 8);
	PAYLOAD(&f, "\1\2\3");
	expect(&f, "before", "1");
	expect(&f, "after", NULL);
}

TEST(the_runtimes_events_are_described_for_either_pointer_size)
{
	for (uint32_t pointer_size = 4; pointer_size <= 8; pointer_size += 4) {
		SCOPED(fixture_deinit) struct fixture f = { 0 };

		word(&f, 0);
		declare(&f, "Microsoft-Windows-DotNETRuntime", 80, pointer_size);
		PAYLOAD(&f, "E\0\0\0m\0\0\0"
			    "\0\0\0\0\4\0\0\0\10\0\0\0\0\0\0\0");
		expect(&f, "ExceptionType", "E");
		expect(&f, "ExceptionHRESULT", pointer_size == 4 ? "4" : "8");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scalars_read_as_dotnet_prints_them),
		cmocka_unit_test(a_bool_has_one_byte_or_four),
		cmocka_unit_test(a_four_byte_bool_before_a_string_is_not_mistaken),
		cmocka_unit_test(structs_nest_and_a_nameless_wrapper_is_seen_through),
		cmocka_unit_test(version_5_describes_arrays_in_a_tag),
		cmocka_unit_test(an_unknown_type_costs_only_the_fields_from_there_on),
		cmocka_unit_test(the_runtimes_events_are_described_for_either_pointer_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

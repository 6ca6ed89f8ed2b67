#include "format/jfr/decode.h"

#include "base/text.h"

#define MAX_NESTING 16

enum encoding { AS_NULL, AS_EMPTY, AS_KEY, AS_UTF8, AS_CHARS, AS_LATIN1 };

static void add_units(struct cursor *c, struct buffer *out, size_t limit, enum encoding encoding)
{
	SCOPED(buffer_deinit) struct buffer units = { 0 };

	for (size_t count = jfr_count(c); count && limit && !c->problem; count--, limit--) {
		uint64_t unit = encoding == AS_LATIN1 ? cursor_u8(c) : jfr_integer(c);

		if (out && unit && unit < 0x80 && !units.size)
			buffer_add_byte(out, (uint8_t)unit);
		else if (out)
			buffer_add_le(&units, unit, 2);
	}
	if (units.size)
		text_from_utf16(out, (struct utf16){ (const uint8_t *)units.data, units.size / 2 });
}

enum jfr_string_form jfr_string(struct cursor *c, struct buffer *out, size_t limit,
				uint64_t *key_out)
{
	enum encoding encoding = cursor_u8(c);
	struct cursor bytes;

	switch (encoding) {
	case AS_NULL:
		return JFR_STRING_NULL;
	case AS_EMPTY:
		return JFR_STRING_TEXT;
	case AS_KEY:
		*key_out = jfr_integer(c);
		return JFR_STRING_POOLED;
	case AS_UTF8:
		bytes = cursor_sub(c, jfr_count(c));
		if (out) /* the JVM's own strings are modified UTF-8 all the same */
			text_from_modified_utf8(out, (const char *)bytes.data,
						MIN(bytes.size, limit));
		return JFR_STRING_TEXT;
	case AS_CHARS:
	case AS_LATIN1:
		add_units(c, out, limit, encoding);
		return JFR_STRING_TEXT;
	default:
		cursor_fail(c, "a string has an unknown encoding");
		return JFR_STRING_NULL;
	}
}

/* Only the last byte of an integer lacks its top bit, unless it is a ninth. */
static void skip_integers(struct cursor *c, uint64_t count)
{
	const uint64_t tops = 0x8080808080808080;

	while (count >= 8 && cursor_left(c) >= 8) {
		uint64_t word;

		memcpy(&word, c->data + c->pos, sizeof(word));
		uint64_t ends = ~word & tops;
		if (UNLIKELY(!ends)) {
			jfr_integer(c);
			count--;
			continue;
		}
		count -= (ends >> 7) * 0x0101010101010101 >> 56;
		c->pos += 8 - (size_t)__builtin_clzll(ends) / 8;
	}
	for (; count && !c->problem; count--)
		jfr_integer(c);
}

static void skip_field(struct cursor *c, const struct jfr_field *field, int depth);

static void skip(struct cursor *c, const struct jfr_type *type, int depth)
{
	uint64_t key;

	switch (type->kind) {
	case JFR_UNDEFINED:
		cursor_fail(c, "a value is of a type that the metadata does not describe");
		break;
	case JFR_BOOLEAN:
	case JFR_BYTE:
		cursor_bytes(c, 1);
		break;
	case JFR_FLOAT:
	case JFR_DOUBLE:
		cursor_bytes(c, type->kind == JFR_FLOAT ? 4 : 8);
		break;
	case JFR_STRING:
		jfr_string(c, NULL, SIZE_MAX, &key);
		break;
	case JFR_STRUCT:
		if (depth == MAX_NESTING)
			cursor_fail(c, "values are nested too deeply");
		for (uint32_t i = 0; i < type->field_count && !c->problem; i++)
			skip_field(c, &type->fields[i], depth + 1);
		break;
	default:
		jfr_integer(c);
	}
}

static void skip_field(struct cursor *c, const struct jfr_field *field, int depth)
{
	size_t count = field->is_array ? jfr_count(c) : 1;

	if (field->is_pooled || field->type->is_integers)
		skip_integers(c, count * (field->is_pooled ? 1 : field->type->field_count));
	else
		for (; count && !c->problem; count--)
			skip(c, field->type, depth);
}

void jfr_skip(struct cursor *c, const struct jfr_type *type)
{
	skip(c, type, 0);
}

void jfr_skip_field(struct cursor *c, const struct jfr_field *field)
{
	skip_field(c, field, 0);
}

void jfr_read_mixed_row(struct cursor *c, const struct jfr_type *type, bool finds_end,
			struct jfr_row *row)
{
	memset(row, 0, sizeof(*row->at) * MIN(type->field_count, JFR_NAMED_FIELDS));
	for (uint32_t i = 0; i < type->field_count && !c->problem; i++) {
		const struct jfr_field *field = &type->fields[i];
		uint64_t value = c->pos;

		if (field->is_integer)
			value = jfr_integer(c);
		else if (field->type->kind == JFR_BOOLEAN && !field->is_array)
			value = cursor_u8(c);
		else if (finds_end || i + 1 < type->field_count)
			skip_field(c, field, 0);
		if (i < JFR_NAMED_FIELDS)
			row->at[i] = value;
	}
}

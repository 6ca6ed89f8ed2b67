/*
 * decode.h: JFR's values as they are stored. Cursors count their position from the chunk's start.
 */
#pragma once

#include "format/jfr/types.h"

/** Seven bits to a byte, but all eight of a ninth. Negative numbers are two's complement. */
static ALWAYS_INLINE uint64_t jfr_integer(struct cursor *c)
{
	size_t room = MIN(cursor_left(c), 9);
	uint64_t value = 0;

	if (LIKELY(room == 9)) {
		const uint8_t *at = c->data + c->pos;

#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++) {
			value |= (uint64_t)(at[i] & 0x7f) << 7 * i;
			if (at[i] < 0x80) {
				c->pos += i + 1;
				return value;
			}
		}
		c->pos += 9;
		return value | (uint64_t)at[8] << 56;
	}
	for (size_t i = 0; i < room; i++) {
		uint8_t byte = c->data[c->pos + i];

		value |= (uint64_t)(byte & 0x7f) << 7 * i;
		if (byte < 0x80) {
			c->pos += i + 1;
			return value;
		}
	}
	cursor_fail(c, "the data ends early");
	return 0;
}

/** A count of items of a byte or more each; zero if that many cannot fit in what is left. */
static inline size_t jfr_count(struct cursor *c)
{
	uint64_t count = jfr_integer(c);

	if (count <= cursor_left(c))
		return count;
	cursor_fail(c, "a count exceeds the remaining bytes");
	return 0;
}

enum jfr_string_form { JFR_STRING_NULL, JFR_STRING_TEXT, JFR_STRING_POOLED };

/**
 * Read a string. Append its text to @out, unless that is NULL, as UTF-8 with no zero byte; or, if
 * it is in the pool of strings, set *@key_out. A text of over @limit units is cut, and @c is then
 * of no use.
 */
enum jfr_string_form jfr_string(struct cursor *c, struct buffer *out, size_t limit,
				uint64_t *key_out);

/** Step over one value of @type. */
void jfr_skip(struct cursor *c, const struct jfr_type *type);

/** Step over the value of @field. */
void jfr_skip_field(struct cursor *c, const struct jfr_field *field);

/** For each field: the integer, key or boolean that it holds; or else the position of its value. */
struct jfr_row {
	uint64_t at[JFR_NAMED_FIELDS + 1];
};

/** Unless it @finds_end, @c may be left at the last field, which can be a long array. */
void jfr_read_mixed_row(struct cursor *c, const struct jfr_type *type, bool finds_end,
			struct jfr_row *row);

/** Read a struct of @type. */
static ALWAYS_INLINE void jfr_read_row(struct cursor *c, const struct jfr_type *type,
				       struct jfr_row *row)
{
	uint32_t count = type->field_count;

	row->at[JFR_NAMED_FIELDS] = 0;
	if (UNLIKELY(!type->is_integers || count > JFR_NAMED_FIELDS)) {
		struct cursor escaping = *c; /* so that the caller's can stay in registers */

		jfr_read_mixed_row(&escaping, type, true, row);
		*c = escaping;
		return;
	}
	for (uint32_t i = 0; i < count; i++)
		row->at[i] = jfr_integer(c);
}

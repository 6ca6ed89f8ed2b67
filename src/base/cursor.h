/*
 * cursor.h: bounded reading of untrusted bytes.
 *
 * The first failure sticks and later reads yield zero, so a parser reads like the format's
 * specification. Check ->problem before acting on what was read.
 */
#pragma once

#include "base/util.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "sideflame needs a little-endian host");

struct cursor {
	const uint8_t *data;
	size_t size, pos; /* pos <= size, always */
	const char *problem; /* the first failure, or NULL */
	size_t problem_pos;
};

/** UTF-16 text as it lies in the input: little-endian and not aligned. */
struct utf16 {
	const uint8_t *data;
	size_t units;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .data = data, .size = size };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->size - c->pos;
}

static ALWAYS_INLINE void cursor_fail(struct cursor *c, const char *problem)
{
	if (!c->problem) {
		c->problem = problem;
		c->problem_pos = c->pos;
	}
	c->pos = c->size;
}

/** The next @size bytes, or NULL. */
static ALWAYS_INLINE const uint8_t *cursor_bytes(struct cursor *c, size_t size)
{
	if (UNLIKELY(size > cursor_left(c) || !c->data)) {
		if (size)
			cursor_fail(c, "the data ends early");
		return NULL;
	}
	c->pos += size;
	return c->data + c->pos - size;
}

/** Step over the @size @bytes if they come next, and say whether they did. */
static inline bool cursor_eat(struct cursor *c, const char *bytes, size_t size)
{
	return cursor_left(c) >= size && !memcmp(c->data + c->pos, bytes, size) &&
	       cursor_bytes(c, size);
}

/** An unsigned little-endian integer of @width bytes, at most 8. */
static ALWAYS_INLINE uint64_t cursor_le(struct cursor *c, size_t width)
{
	const uint8_t *bytes = cursor_bytes(c, width);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, width);
	return value;
}

static ALWAYS_INLINE uint8_t cursor_u8(struct cursor *c)
{
	return (uint8_t)cursor_le(c, 1);
}

static ALWAYS_INLINE uint16_t cursor_u16(struct cursor *c)
{
	return (uint16_t)cursor_le(c, 2);
}

static ALWAYS_INLINE uint32_t cursor_u32(struct cursor *c)
{
	return (uint32_t)cursor_le(c, 4);
}

static ALWAYS_INLINE uint64_t cursor_u64(struct cursor *c)
{
	return cursor_le(c, 8);
}

/** An integer stored seven bits to a byte, in at most ten bytes. */
static ALWAYS_INLINE uint64_t cursor_varint(struct cursor *c)
{
	uint64_t value = 0;

	if (LIKELY(cursor_left(c) >= 3)) { /* most are this short */
		const uint8_t *at = c->data + c->pos++;

		if (at[0] < 0x80)
			return at[0];
		c->pos++;
		if (at[1] < 0x80)
			return (at[0] & 0x7fU) | (uint64_t)at[1] << 7;
		c->pos++;
		if (at[2] < 0x80)
			return (at[0] & 0x7fU) | (at[1] & 0x7fU) << 7 | (uint64_t)at[2] << 14;
		c->pos -= 3;
	}
	for (unsigned shift = 0; shift < 64 && c->pos < c->size; shift += 7) {
		uint8_t byte = c->data[c->pos++];

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor_fail(c, c->pos < c->size ? "an integer is too long" : "the data ends early");
	return 0;
}

/** A 32-bit count of items; zero if that many cannot fit in what is left. */
static inline size_t cursor_count(struct cursor *c, size_t item_size)
{
	size_t count = cursor_u32(c);

	if (count <= cursor_left(c) / item_size)
		return count;
	cursor_fail(c, "a count exceeds the remaining bytes");
	return 0;
}

/** A cursor over the next @size bytes; an empty one if they are not there. */
static inline struct cursor cursor_sub(struct cursor *c, size_t size)
{
	const uint8_t *bytes = cursor_bytes(c, size);

	return cursor_over(bytes, bytes ? size : 0);
}

/** A UTF-16 string that ends in a zero unit. */
static inline struct utf16 cursor_utf16z(struct cursor *c)
{
	size_t end = c->pos;

	/* Eight units at a time, while none of them is zero. */
	for (uint16_t __attribute__((vector_size(16))) units; end + sizeof(units) <= c->size;
	     end += sizeof(units)) {
		memcpy(&units, c->data + end, sizeof(units));
		__auto_type zeroes = (uint64_t __attribute__((vector_size(16))))(units == 0);

		if (zeroes[0] | zeroes[1]) {
			end += (size_t)(zeroes[0] ? __builtin_ctzll(zeroes[0]) :
						    64 + __builtin_ctzll(zeroes[1])) /
			       8;
			break;
		}
	}
	for (; end + 2 <= c->size; end += 2) {
		if (c->data[end] | c->data[end + 1])
			continue;
		struct utf16 text = { c->data + c->pos, (end - c->pos) / 2 };
		c->pos = end + 2;
		return text;
	}
	cursor_fail(c, "a string has no end");
	return (struct utf16){ 0 };
}

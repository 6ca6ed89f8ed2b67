/*
 * native_format.h: the integers and hash tables of NativeFormatReader.cs in dotnet/runtime, which
 * both ahead-of-time compilers write: NativeAOT and ReadyToRun.
 */
#pragma once

#include "base/cursor.h"

/** A part of the program's image. */
struct aot_blob {
	uint64_t address;
	const uint8_t *data;
	size_t size;
};

/** A cursor at @offset in @blob; a failed one if that is outside. */
static inline struct cursor aot_cursor(const struct aot_blob *blob, uint64_t offset)
{
	struct cursor c = cursor_over(blob->data, blob->size);

	cursor_bytes(&c, offset);
	return c;
}

/** The ones at the low end of the first byte count the bytes that follow it. */
static inline uint32_t aot_unsigned(struct cursor *c)
{
	uint8_t first = cursor_u8(c);
	unsigned more = (unsigned)__builtin_ctz(~(unsigned)first);

	if (more > 4)
		cursor_fail(c, "an integer is too long");
	if (more >= 4)
		return cursor_u32(c);
	return (uint32_t)((cursor_le(c, more) << 8 | first) >> (more + 1));
}

static inline int32_t aot_signed(struct cursor *c)
{
	size_t start = c->pos;
	uint32_t value = aot_unsigned(c);
	size_t bits = 7 * (c->pos - start);

	return (int32_t)(bits && bits < 32 && value >> (bits - 1) ? value | UINT32_MAX << bits :
								    value);
}

/** The address that a 32-bit distance from its own place points to. @c is over @blob. */
static inline uint64_t aot_pointer(const struct aot_blob *blob, struct cursor *c)
{
	uint64_t place = blob->address + c->pos;

	return place + (uint64_t)(int32_t)cursor_u32(c);
}

/** For aot_table_next(): the slots of all the buckets of the hash table in @blob. */
static inline struct cursor aot_table_slots(const struct aot_blob *blob)
{
	struct cursor c = aot_cursor(blob, 0);
	uint8_t header = cursor_u8(&c);
	size_t width = (size_t)1 << (header & 3), buckets = (size_t)1 << MIN(header >> 2, 32);
	uint64_t start = cursor_le(&c, width);

	cursor_bytes(&c, (buckets - 1) * width);
	uint64_t end = cursor_le(&c, width);

	return aot_cursor(&(struct aot_blob){ 0, blob->data, MIN(1 + end, blob->size) }, 1 + start);
}

static inline bool aot_table_next(const struct aot_blob *blob, struct cursor *slots,
				  struct cursor *entry_out)
{
	cursor_u8(slots); /* part of the hash */
	uint64_t place = slots->pos;

	*entry_out = aot_cursor(blob, place + (uint64_t)aot_signed(slots));
	return !slots->problem;
}

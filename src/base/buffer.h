/* buffer.h: growing bytes, for building strings and binary records. All zeroes is an empty one. */
#pragma once

#include "base/util.h"

#include <string.h>

struct buffer {
	char *data;
	size_t size, capacity;
};

void buffer_deinit(struct buffer *buffer);
void buffer_grow(struct buffer *buffer, size_t extra);

/** Room for @extra more bytes and a terminator. The caller adds what it used to ->size. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (UNLIKELY(extra >= buffer->capacity - buffer->size))
		buffer_grow(buffer, extra);
	return buffer->data + buffer->size;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	if (!size)
		return;
	memcpy(buffer_reserve(buffer, size), data, size);
	buffer->size += size;
}

static inline void buffer_add_byte(struct buffer *buffer, uint8_t byte)
{
	buffer_add(buffer, &byte, 1);
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

/** Append the low @width bytes of @value, least significant first. */
void buffer_add_le(struct buffer *buffer, uint64_t value, size_t width);

/** Append @value seven bits to a byte, as in protobuf and nettrace. */
static inline void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
	char *at = buffer_reserve(buffer, 10);

	for (; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	buffer->size = (size_t)(at - buffer->data);
}

/** Write @value in decimal, with a point before its last @decimals digits. Returns the end. */
static inline char *buffer_put_decimal(char *at, uint64_t value, int decimals)
{
	char digits[24];
	int count = 0;

	do
		digits[count++] = (char)('0' + value % 10);
	while ((value /= 10) || count <= decimals);
	while (count--) {
		*at++ = digits[count];
		if (count == decimals && decimals)
			*at++ = '.';
	}
	return at;
}

/** Append what buffer_put_decimal() writes. Much faster than buffer_printf(). */
static inline void buffer_add_decimal(struct buffer *buffer, uint64_t value, int decimals)
{
	const char *end = buffer_put_decimal(buffer_reserve(buffer, 32), value, decimals);

	buffer->size = (size_t)(end - buffer->data);
}

PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/** The contents as a C string, which lasts until the next change. */
char *buffer_text(struct buffer *buffer);

/** Give the contents away as a heap string, leaving @buffer empty. */
char *buffer_take(struct buffer *buffer);

/** Remove the first @size bytes. */
void buffer_shift(struct buffer *buffer, size_t size);

#include "base/buffer.h"

#include "base/mem.h"

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void buffer_grow(struct buffer *buffer, size_t extra)
{
	buffer->data = mem_grow(buffer->data, &buffer->capacity, buffer->size + extra + 1, 1);
}

void buffer_add_le(struct buffer *buffer, uint64_t value, size_t width)
{
	char *at = buffer_reserve(buffer, width);

	for (size_t i = 0; i < width; i++, value >>= 8)
		at[i] = (char)value;
	buffer->size += width;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	buffer_add_text(buffer, text);
}

char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 0) = '\0';
	return buffer->data;
}

char *buffer_take(struct buffer *buffer)
{
	char *text = buffer_text(buffer);

	*buffer = (struct buffer){ 0 };
	return text;
}

void buffer_shift(struct buffer *buffer, size_t size)
{
	buffer->size -= size;
	if (size && buffer->size)
		memmove(buffer->data, buffer->data + size, buffer->size);
}

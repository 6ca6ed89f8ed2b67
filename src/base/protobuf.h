/* protobuf.h: the fields of a Protocol Buffers message, from untrusted bytes. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_FIXED32 = 5 };

struct protobuf_field {
	uint64_t number;
	enum wire_type type;
	uint64_t value; /* for WIRE_BYTES, their number */
	struct cursor bytes; /* empty for the other types */
};

/** Read a field up to its bytes, if it has any. Returns false at the end, and on a problem. */
static inline bool protobuf_begin(struct cursor *c, struct protobuf_field *field)
{
	if (!cursor_left(c))
		return false;
	uint64_t key = cursor_varint(c);

	*field = (struct protobuf_field){ key >> 3, key & 7 };
	if (field->number && (field->type == WIRE_VARINT || field->type == WIRE_BYTES))
		field->value = cursor_varint(c);
	else if (field->number && (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32))
		field->value = cursor_le(c, field->type == WIRE_FIXED64 ? 8 : 4);
	else
		cursor_fail(c, "a field is of no known type");
	return !c->problem;
}

/** Read a whole field. Returns false at the end, and on a problem. */
static inline bool protobuf_next(struct cursor *c, struct protobuf_field *field)
{
	if (!protobuf_begin(c, field))
		return false;
	if (field->type == WIRE_BYTES)
		field->bytes = cursor_sub(c, field->value);
	return !c->problem;
}

/** Store each varint field below @count in @values[its number]. Returns NULL, or the problem. */
static inline const char *protobuf_numbers(struct cursor c, uint64_t *values, size_t count)
{
	for (struct protobuf_field field; protobuf_next(&c, &field);)
		if (field.number < count && field.type == WIRE_VARINT)
			values[field.number] = field.value;
	return c.problem;
}

static inline void protobuf_add_bytes(struct buffer *out, unsigned field, const char *data,
				      size_t size)
{
	buffer_add_varint(out, field << 3 | WIRE_BYTES);
	buffer_add_varint(out, size);
	buffer_add(out, data, size);
}

static inline void protobuf_add_text(struct buffer *out, unsigned field, const char *text)
{
	protobuf_add_bytes(out, field, text, strlen(text));
}

static inline void protobuf_add_number(struct buffer *out, unsigned field, uint64_t value)
{
	buffer_add_varint(out, field << 3 | WIRE_VARINT);
	buffer_add_varint(out, value);
}

/** Add @message to @out as one field, and empty it. */
static inline void protobuf_move(struct buffer *out, unsigned field, struct buffer *message)
{
	protobuf_add_bytes(out, field, message->data, message->size);
	message->size = 0;
}

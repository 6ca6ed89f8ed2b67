/* value.h: a payload decoded into its values. */
#pragma once

#include "base/mem.h"
#include "model/event.h"

/** What would take more values than this is left undecoded. */
#define VALUES_MAX 262144

/** What outputs call the bytes that are left undecoded, as the runtime's LTTng provider does. */
#define VALUES_REST_NAME "__data__"

enum value_kind {
	VALUE_UNSIGNED,
	VALUE_SIGNED,
	VALUE_BOOL,
	VALUE_FLOAT,
	VALUE_TIME, /* ->number, as its field's type counts */
	VALUE_UTF8, /* this and the next three have ->count bytes at ->data; text is not clean */
	VALUE_UTF16,
	VALUE_BYTES,
	VALUE_GUID,
	VALUE_NULL,
	VALUE_STRUCT, /* this and the next are followed by their ->count members */
	VALUE_ARRAY,
};

struct value {
	const struct field *field;
	const char *name; /* of the field, or of the optional one that it is the child of */
	enum value_kind kind;
	uint32_t count;
	union {
		uint64_t number;
		double real;
		const uint8_t *data;
	};
};

/** All zeroes is an empty one. It points into the payload and the schema. */
struct values {
	VEC(struct value) list; /* depth first, starting with a struct of the whole fields */
	const uint8_t *rest; /* what follows those: not described, or not as described */
	size_t rest_size;
};

static inline void values_deinit(struct values *values)
{
	free(values->list.items);
}

/** The struct of an event's fields. A self-describing event has it inside another. */
const struct field *values_top_level(const struct field *payload);

/** Replace @values with those of the @size bytes at @data, which the struct @layout describes. */
void values_decode(struct values *values, const struct field *layout, const uint8_t *data,
		   size_t size, uint32_t pointer_size);

/** The value after @value and all of its members. */
const struct value *value_skip(const struct value *value);

/**
 * Append @value as .NET would print it: decimal numbers, True and False, bare strings, members
 * between commas. Returns value_skip(@value).
 */
const struct value *value_text(const struct value *value, struct buffer *out);

/** Whether the top level of @schema has a field called @name. */
bool event_schema_has_field(const struct event_schema *schema, const char *name);

/**
 * Append the value of the top-level field @name as .NET would print it: decimal numbers, True and
 * False, bare strings. Returns false if the payload does not reach that field.
 */
bool event_field_text(const struct event *event, const char *name, struct buffer *out);

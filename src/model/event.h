/*
 * event.h: one thing that happened, with a payload that its schema describes.
 *
 * A payload is its fields one after another, little-endian and unaligned. A reader whose format
 * stores them otherwise encodes them anew. A payload may end before its schema's last fields.
 */
#pragma once

#include "base/buffer.h"

enum field_type {
	FIELD_UNKNOWN, /* nothing from here on can be decoded */
	FIELD_UNSIGNED,
	FIELD_SIGNED,
	FIELD_FLOAT,
	FIELD_BOOL,
	FIELD_CHAR, /* one code unit of UTF-8 or UTF-16, by its size */
	FIELD_POINTER, /* as wide as the traced process's */
	FIELD_GUID,
	FIELD_TIME, /* 100 ns ticks since 1601 */
	FIELD_OPAQUE, /* of known size, shown as hex */
	FIELD_STRING, /* UTF-16, ending in a zero unit */
	FIELD_STRUCT, /* its children, one after another */
	FIELD_ARRAY, /* a 16-bit count, then that many of its one child */
	FIELD_FIXED_ARRAY, /* ->size of its one child */
	FIELD_VARUINT, /* seven bits to a byte */
	FIELD_VARINT, /* the same, with the sign in the lowest bit */
	FIELD_LOCATION, /* the 16-bit position and size in the payload of a run of its one child */
	FIELD_RELATIVE_LOCATION, /* the same, with the position counted from this field's end */
	FIELD_UTF8, /* a string that ends in a zero byte */
	FIELD_LIST, /* a FIELD_VARUINT count, then that many of its one child */
	FIELD_COUNTED_ARRAY, /* its count is the integer that comes ->size fields before it */
	FIELD_OPTIONAL, /* a byte, then its one child unless that is zero */
	FIELD_UNIX_TIME, /* signed nanoseconds since 1970, in 8 bytes */
};

/** Schemas nest no deeper, so that decoding may recurse. */
#define FIELD_MAX_DEPTH 32

struct field {
	const char *name;
	enum field_type type;
	uint32_t size; /* in bytes, for types of fixed size */
	uint32_t child_count;
	const struct field *children;
	bool is_hex; /* an integer that reads best so */
};

struct event_schema {
	const char *provider;
	const char *name; /* as the provider spells it; "" if unknown */
	const char *alias; /* as other tools spell it, or NULL */
	uint32_t id, version, level;
	uint64_t keywords;
	struct field payload; /* a struct */
	uint32_t pointer_size;
	uint32_t role; /* for the reader: what the event means to it */
	uint64_t count; /* events so far */

	const char *label; /* to show in place of "provider:name", or NULL */
	struct field context; /* a struct, of what the tracer adds to an event; or all zeroes */
	bool lacks_version; /* the trace does not give it, and ->version is 0 */
	bool may_hold_arguments; /* redact_applies(), cached */
	uint32_t sink_id; /* the event_sink's; a reader leaves it 0 in a new or changed schema */
};

/** Whether the payload is that of @version or later. With no version given, it is of the newest. */
static inline bool event_schema_is_since(const struct event_schema *schema, uint32_t version)
{
	return schema->lacks_version || schema->version >= version;
}

/** Everything here is borrowed, and lasts for one callback. */
struct event {
	struct event_schema *schema;
	uint64_t time_ns; /* since the trace began */
	uint64_t tid;
	const uint8_t *payload;
	size_t payload_size;

	/* Only for an event_sink. Each is 0 if unknown. */
	uint64_t pid;
	uint32_t stack; /* see event_sink's ->name_stack */
	uint32_t context_size;
	const uint8_t *context;
};

/* event_codec.h: schemas and events as flat bytes, for a queue or a pipe; never for a file. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "model/event.h"

/** Append all of @schema but its role, count and sink id. Equal schemas give equal bytes. */
void event_schema_pack(struct buffer *out, const struct event_schema *schema);

/** A schema in @arena. It is no good if @c has failed. */
struct event_schema *event_schema_unpack(struct cursor *c, struct arena *arena);

/** Its context and its payload follow it. */
struct packed_event {
	uint64_t time_ns, tid;
	uint32_t pid, schema, stack, context_size, payload_size;
} __attribute__((packed));

static inline size_t packed_event_size(const struct packed_event *packed)
{
	return sizeof(*packed) + packed->context_size + packed->payload_size;
}

static inline void event_pack(struct buffer *out, const struct event *event, uint32_t schema)
{
	struct packed_event packed = {
		event->time_ns, event->tid,	     (uint32_t)event->pid,	   schema,
		event->stack,	event->context_size, (uint32_t)event->payload_size
	};

	buffer_add(out, &packed, sizeof(packed));
	buffer_add(out, event->context, event->context_size);
	buffer_add(out, event->payload, event->payload_size);
}

static inline struct event event_unpack(const struct packed_event *packed,
					struct event_schema *schema)
{
	const uint8_t *context = (const uint8_t *)(packed + 1);

	return (struct event){ schema,
			       packed->time_ns,
			       packed->tid,
			       context + packed->context_size,
			       packed->payload_size,
			       packed->pid,
			       packed->stack,
			       packed->context_size,
			       context };
}

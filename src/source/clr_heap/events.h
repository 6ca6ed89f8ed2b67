/*
 * events.h: a heap graph from the events in which a .NET runtime describes its heap.
 *
 * Objects and references come in separate events and are paired by their order alone, so nothing
 * can be made of a stream that lacks any.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "model/heap/graph.h"

/** GC, Type, GCHeapDump, GCHeapCollect and GCHeapAndTypeNames. */
#define HEAP_EVENT_KEYWORDS 0x1980001

struct event_type {
	uint64_t element; /* of an array; else 0 */
	bool has_name;
};

/** Set ->graph and zero the rest. */
struct heap_events {
	struct heap_graph *graph;
	struct idmap by_type; /* its ids are the graph's too */
	VEC(struct event_type) types;

	struct buffer objects, references; /* that wait for each other */
	uint64_t references_due; /* of the object that was added last */
	uint32_t next_index[4];
	uint64_t suspended_ns;
	bool has_ended, is_damaged;
};

void heap_events_deinit(struct heap_events *events);

/** Take the event @id of the runtime's provider. */
void heap_events_add(struct heap_events *events, uint32_t id, uint64_t time_ns,
		     struct cursor payload);

/** Whether all of a heap has come. */
bool heap_events_are_whole(const struct heap_events *events);

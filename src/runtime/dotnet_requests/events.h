/*
 * events.h: the events in which .NET's libraries tell of requests and calls.
 *
 * They hold paths, query strings and literals, so they are never stored: only what the tracker is
 * told of them is.
 */
#pragma once

#include "runtime/dotnet_requests/tracker.h"
#include "target/target.h"

#define REQUEST_PROVIDER_MAX_IDS 4

struct request_provider {
	const char *name;
	uint64_t keywords;
	bool begins_calls; /* whose stacks are needed */
	const char *
		arguments; /* only the bridge, which forwards what libraries tell their listeners */

	/* The events that are needed. Both are 0 if it numbers them anew in each process. */
	uint32_t start_id, other_ids[REQUEST_PROVIDER_MAX_IDS + 1];
};

/** The last has no name. */
extern const struct request_provider request_providers[];

/** It tells of threads that block, from .NET 9 on. Only this one needs the verbose level. */
extern const struct request_provider blocking_provider;
#define FIRST_WITH_BLOCKING_EVENTS 9

/** Whether @target may have a library that begins its calls only over the bridge. */
bool request_bridge_needs_stacks(const struct target *target);

struct library_event {
	const struct event_schema *schema;
	uint64_t time_ns, tid;
	const uint8_t *activity; /* its id */
	struct cursor payload;
	const uint64_t *addresses; /* leaf first */
	size_t depth;
};

bool request_events_need(const struct event_schema *schema);

/** Tell @tracker what @event means, whose type is needed. */
void request_events_take(struct request_tracker *tracker, const struct library_event *event);

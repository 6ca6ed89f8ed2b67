/*
 * events.h: the events in which .NET's libraries tell of requests and calls.
 *
 * They hold paths, query strings and literals, so they are never stored: only what the tracker is
 * told of them is.
 */
#pragma once

#include "runtime/dotnet_requests/tracker.h"

#define REQUEST_PROVIDER_MAX_IDS 4

struct request_provider {
	const char *name;
	uint64_t keywords;
	bool begins_calls; /* whose stacks are needed */
	const char *arguments;

	/* The events that are needed. Both are 0 if it numbers them anew in each process. */
	uint32_t start_id, other_ids[REQUEST_PROVIDER_MAX_IDS + 1];
};

/** They are needed at the informational level. The last has no name. */
extern const struct request_provider request_providers[];

struct library_event {
	const struct event_schema *schema;
	uint64_t time_ns, tid;
	const uint8_t *activity; /* its id */
	struct cursor payload;
	const uint64_t *addresses; /* leaf first */
	size_t depth;
};

/** Tell @tracker what @event means, if anything. */
void request_events_take(struct request_tracker *tracker, const struct library_event *event);

/* writer.h: events one to a line, as babeltrace prints them or as JSON. */
#pragma once

#include "base/output.h"
#include "model/event_queue.h"
#include "model/value.h"

/** What stands for the host of a trace that does not name it. */
#define UNKNOWN_HOST "unknown"

struct event_lines {
	struct event_consumer consumer;
	const struct profile *profile;
	struct output *output;
	bool is_json;

	struct values values;
	struct buffer text;
	VEC(struct buffer) types; /* what is the same in all lines of each */
	uint64_t last_ns, clock_second;
	char clock[32]; /* ->clock_second as it is shown */
	size_t clock_size; /* 0 before the first event */
};

void event_lines_init(struct event_lines *lines, const struct profile *profile,
		      struct output *output, bool is_json);
void event_lines_deinit(struct event_lines *lines);

/* writer.h: events one to a line, as babeltrace prints them or as JSON. */
#pragma once

#include "base/output.h"
#include "model/event_queue.h"
#include "model/value.h"

/** What stands for the host of a trace that does not name it. */
#define UNKNOWN_HOST "unknown"

/** What the lines of one type of event have in common. */
struct line_type {
	struct buffer head; /* what is between the time and the thread */
	struct buffer payload,
		fields; /* the last short payload, and its text; that is never empty */
};

/** A thread's ids as text, for the events that have no other context. */
struct line_thread {
	uint64_t pid, tid;
	char text[47];
	uint8_t size;
};

struct event_lines {
	struct event_consumer consumer;
	const struct profile *profile;
	struct output *output;
	bool is_json;

	struct values values;
	struct buffer text;
	VEC(struct line_type) types;
	struct line_thread threads[256]; /* the latest with each low byte of its id */
	uint64_t last_ns, clock_second;
	char clock[32]; /* ->clock_second as it is shown */
	size_t clock_size; /* 0 before the first event */
};

void event_lines_init(struct event_lines *lines, const struct profile *profile,
		      struct output *output, bool is_json);
void event_lines_deinit(struct event_lines *lines);

/* event_queue.h: the event_sink that puts events in order of time, in bounded memory. */
#pragma once

#include "model/profile.h"

/** What takes the ordered events. Their stacks are the profile's, and their names are clean. */
struct event_consumer {
	/** ->schema lasts as long as the queue, and its ->sink_id numbers it from 1. */
	void (*put)(struct event_consumer *consumer, const struct event *event);

	/** Nothing more is ready. Returns the consumer's failure, if it has failed. */
	struct error *(*flush)(struct event_consumer *consumer);
};

struct event_queue_options {
	bool with_stacks;
	bool is_live; /* pass events on at once, with the names known so far */

	/** Which types of event to keep, and which of their events. NULL keeps all. */
	bool (*keeps_type)(void *context, const struct event_schema *schema);
	bool (*keeps_event)(void *context, const struct event *event);
	void *context;
	bool with_arguments; /* else see redact.h */
};

struct event_queue_totals {
	uint64_t taken, passed;
	uint64_t late; /* arrived out of order, after a later event had been passed on */
};

struct event_queue;

/** Become the ->events of @profile, whose reader then feeds @consumer what its filter keeps. */
struct event_queue *event_queue_create(struct profile *profile, struct event_consumer *consumer,
				       const struct event_queue_options *options);

/** Accepts NULL. */
void event_queue_destroy(struct event_queue *queue);

struct event_queue_totals event_queue_totals(const struct event_queue *queue);

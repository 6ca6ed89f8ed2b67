/* request_feed.h: a .NET process's requests and calls, as events for a recording by any engine. */
#pragma once

#include "protocol/own_events.h"
#include "source/eventpipe/event_feed.h"

/** Where the events go. */
struct request_output {
	/** @addresses are of its stack, leaf first, which was taken at @time_ns on our clock. */
	void (*write)(void *context, enum own_event id, const struct buffer *payload,
		      uint64_t time_ns, const uint64_t *addresses, size_t depth);
	void *context;
};

/** Whether only samples of waiting threads can show that @runtime's threads block on tasks. */
bool request_feed_misses_blocking(const struct runtime *runtime);

struct request_feed;

/** Drive its event feed as any other, but take nothing from that. */
struct request_feed *request_feed_create(const struct target *target,
					 const struct recording *recording,
					 struct request_output output);

/** Accepts NULL. */
void request_feed_destroy(struct request_feed *feed);

struct event_feed *request_feed_events(const struct request_feed *feed);

/**
 * Write what is settled, to a recording that began at @origin_ns and ends at @end_ns, which is
 * WAIT_FOREVER until it is known. Once the feed has ended, so is what was unfinished.
 * Returns the number of events that were lost meanwhile.
 */
uint32_t request_feed_write(struct request_feed *feed, uint64_t origin_ns, uint64_t end_ns);

/** What is missing and why, once; else NULL. The caller frees it. */
char *request_feed_take_problem(struct request_feed *feed);

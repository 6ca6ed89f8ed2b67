/*
 * event_feed.h: a runtime's events, with their stacks and in order of time, for a recording whose
 * samples are taken by other means.
 */
#pragma once

#include "source/eventpipe/code_feed.h"
#include "source/eventpipe/keywords.h"

struct fed_event {
	const struct event_schema *schema; /* lasts as long as the feed */
	uint64_t time_ns, order, tid; /* the time is by our clock */
	uint8_t activity[16];
	uint32_t depth, payload_size;
	uint64_t addresses[]; /* leaf first; the payload follows them */
};

/** Which events a feed is for. */
struct event_choice {
	/** Fill the providers of two sessions. Either may stay empty. */
	struct error *(*plan)(const struct target *target, const struct recording *recording,
			      unsigned runtime_major, struct providers *first,
			      struct providers *second);
	bool (*keeps)(const struct event_schema *schema);
};

/** Those of the runtime's own events that the recording's profile needs. */
extern const struct event_choice runtime_event_choice;

struct event_feed;

/** It talks to @target, which must outlive it, only in event_feed_advance(). */
struct event_feed *event_feed_create(const struct target *target, const struct recording *recording,
				     const struct event_choice *choice);

/** Accepts NULL. */
void event_feed_destroy(struct event_feed *feed);

/**
 * Take what has arrived; or if it @may_connect, start its sessions. That waits for the runtime,
 * which does not answer while it is writing a rundown.
 */
enum feed_state event_feed_advance(struct event_feed *feed, bool may_connect);

/** End it now, with @reason as its problem. */
void event_feed_give_up(struct event_feed *feed, const char *reason);

/** As the runtime has told it, once the sessions have begun. */
unsigned event_feed_runtime_major(const struct event_feed *feed);

/** 1 << kind for each kind of record that its sessions tell of. */
unsigned event_feed_records(const struct event_feed *feed);

/** Ask for the last events. Go on advancing until the state is FEED_ENDED. */
void event_feed_stop(struct event_feed *feed);

/** Append the descriptors that have something for event_feed_advance(). */
void event_feed_watch(const struct event_feed *feed, poll_list *fds);

/** Times on our clock. */
struct event_span {
	uint64_t begin_ns; /* when both sessions had begun; 0 before */
	uint64_t end_ns; /* when they were asked to stop; WAIT_FOREVER before */
	uint64_t settled_ns; /* no earlier event is still to come; WAIT_FOREVER once it has ended */
};

struct event_span event_feed_span(const struct event_feed *feed);

/** The next event, if it is not after @time_ns or too many wait; else NULL. The caller frees it. */
struct fed_event *event_feed_take(struct event_feed *feed, uint64_t time_ns);

/** How many events the runtime has dropped since the last call. */
uint32_t event_feed_take_lost(struct event_feed *feed);

/** Why it has ended early, once; else NULL. The caller frees it. */
char *event_feed_take_problem(struct event_feed *feed);

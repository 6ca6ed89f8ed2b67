/*
 * counter_feed.h: an EventPipe session that brings a .NET process's EventCounters and Meters.
 * Unlike source.h it costs the process something: threads, a few megabytes, and some code to
 * compile.
 */
#pragma once

#include "source/counters/counter_list.h"
#include "source/eventpipe/client.h"

/** Set the first five members, and zero the rest. It must then stay where it is. */
struct counter_feed {
	struct counter_list *list; /* what goes into ->metrics, beside the well-known ones */
	struct metrics *metrics;
	uint64_t origin_ns; /* from which their times count */
	void (*complain)(void *context, const char *problem);
	void *context;

	struct endpoint endpoint;
	struct eventpipe_client client;
	struct counter_events events;
	struct buffer text;
	uint64_t interval_ns; /* at which values come */
};

/**
 * Start the session, unless @target cannot afford it. The runtime takes @interval_ns in whole
 * seconds. This waits for the runtime's answers, each for @timeout_ns. It may be tried again.
 */
MUST_CHECK struct error *counter_feed_start(struct counter_feed *feed, const struct target *target,
					    uint64_t interval_ns, uint64_t timeout_ns);

/** Take what has arrived; see client_watch(). After an error the session has ended. */
MUST_CHECK struct error *counter_feed_advance(struct counter_feed *feed);

/** End the session. */
void counter_feed_deinit(struct counter_feed *feed);

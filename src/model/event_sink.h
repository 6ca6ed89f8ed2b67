/*
 * event_sink.h: how a reader hands over each event of a trace. If its profile has ->events, it
 * sets the info's ->start_unix_ns, and then calls ->take() for every event, in any order.
 */
#pragma once

#include "base/error.h"
#include "model/event.h"

/** The ->sink_id of a schema whose events are only counted. They need no payload or stack. */
#define EVENT_LEFT_OUT UINT32_MAX

struct event_sink {
	/** Whatever it keeps of @event and its schema, it copies. */
	void (*take)(struct event_sink *sink, const struct event *event);

	/**
	 * No event before @time_ns is still to come. A reader need not call this: what is not
	 * settled waits for the trace's end, in a temporary file if it is much. UINT64_MAX settles
	 * only the events so far.
	 */
	void (*settle)(struct event_sink *sink, uint64_t time_ns);

	/** For whoever feeds the reader: the reader has finished, and is not yet destroyed. */
	void (*finish)(struct event_sink *sink);

	bool wants_stacks;
	bool is_alone; /* nothing is read of the profile, so a reader need not count samples */

	/**
	 * An event's ->stack is a stack of the profile; unless the reader, whose names come late,
	 * sets this to turn it into one. It may be called until the reader is destroyed.
	 */
	uint32_t (*name_stack)(void *context, uint32_t stack, uint64_t time_ns);
	void *name_context;

	/** The sink's first failure. Whoever feeds the reader takes it, and stops. */
	struct error *error;
};

/** Take the failure of @sink, which may be NULL. */
static inline MUST_CHECK struct error *event_sink_check(struct event_sink *sink)
{
	return sink ? MOVE(sink->error) : NULL;
}

/** Have @sink, which may be NULL, deal with the events that still wait. */
static inline MUST_CHECK struct error *event_sink_finish(struct event_sink *sink)
{
	if (sink)
		sink->finish(sink);
	return event_sink_check(sink);
}

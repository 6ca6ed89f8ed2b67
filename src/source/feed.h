/* feed.h: a recording under way, and the one loop that runs it for every engine. */
#pragma once

#include "base/wait.h"
#include "source/engine.h"

/** An engine's state begins with this, and is on the heap. The engine keeps it up to date. */
struct feed {
	const struct feed_ops *ops;
	const struct request *request;
	uint64_t start_ns; /* the duration counts from here */

	const struct target *target; /* the loop watches for its end; may be NULL */
	uint64_t life_check_ns; /* the least time between two such checks */
	uint64_t size; /* of the trace so far, for the progress line; 0 if unknown */

	/* Each of these ends the loop. */
	bool is_full; /* the trace has reached ->max_size */
	bool has_ended; /* the process has */
	bool is_done; /* for any other reason */
	bool has_failed; /* ->advance has returned an error */
};

struct feed_ops {
	/** Append the descriptors to wait for. Returns the time at which to advance regardless. */
	uint64_t (*watch)(struct feed *feed, poll_list *fds);

	/**
	 * Write what has arrived by @now_ns. It may wait only for commands that have a deadline.
	 */
	struct error *(*advance)(struct feed *feed, uint64_t now_ns);

	/** End the recording as of @end_ns, and wait for the rest of the trace. */
	struct error *(*stop)(struct feed *feed, uint64_t end_ns);

	/** Release all but @feed itself. Also called if the engine's ->open has failed. */
	void (*deinit)(struct feed *feed);
};

/**
 * Open the request's engine and record until the duration is over, the user presses Enter or
 * interrupts, the feed ends, or the process does. *@has_ended_out tells whether the process has.
 */
MUST_CHECK struct error *feed_record(const struct request *request, bool *has_ended_out);

/** Wait until @feed should advance, for an engine whose ->stop has to go on advancing. */
void feed_wait(struct feed *feed);

/* recorder.h: make an EventPipe recording, from its first session to the end of its file. */
#pragma once

#include "source/engine.h"
#include "source/eventpipe/providers.h"
#include "source/eventpipe/stop_rule.h"

#define EVENTPIPE_DEFAULT_BUFFER_MB 256

/** A profile chooses its own providers and rundown. */
struct eventpipe_options {
	struct providers providers;
	uint64_t rundown_keywords;
	uint64_t buffer_mb; /* 0 for as much of the default as the target has room for */
	uint64_t most_buffer_mb; /* takes the default's place, unless it is 0 */
	bool resume; /* a runtime that waits at start-up */
	struct stop_rule stop_rule;
};

void eventpipe_options_deinit(struct eventpipe_options *options);

/**
 * See ->open of struct engine; the subject's runtime has sent @greeting. Once the session has
 * begun, trouble with the target is no error: the trace is closed, and says what happened.
 */
MUST_CHECK struct error *eventpipe_open(const struct request *request,
					const struct runtime_greeting *greeting,
					struct feed **feed_out);

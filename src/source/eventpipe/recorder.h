/* recorder.h: make an EventPipe recording, from its first session to the end of its file. */
#pragma once

#include "source/engine.h"
#include "source/eventpipe/providers.h"
#include "source/eventpipe/stop_rule.h"

#define EVENTPIPE_DEFAULT_BUFFER_MB 256

struct eventpipe_options {
	struct providers providers;
	uint64_t rundown_keywords;
	uint64_t buffer_mb; /* 0 for as much of the default as the target has room for */
	uint64_t most_buffer_mb; /* takes the default's place, unless it is 0 */
	bool resume; /* a runtime that waits at start-up */
	struct stop_rule stop_rule;
};

void eventpipe_options_deinit(struct eventpipe_options *options);

/** Ask for samples and names, and nothing else. */
void eventpipe_options_for_profile(struct eventpipe_options *options);

/**
 * Record until @recording says to stop or the process ends; *@has_ended_out tells which. Once the
 * session has begun, trouble with the target is no error: the trace is closed, and says what
 * happened.
 */
MUST_CHECK struct error *eventpipe_record(struct subject *subject,
					  const struct runtime_greeting *greeting,
					  struct eventpipe_options *options,
					  const struct recording *recording, bool *has_ended_out);

/* recorder.h: record a process through its agent. */
#pragma once

#include "source/engine.h"

#define AGENT_DEFAULT_INTERVAL_NS (NS_PER_S / 99)

struct agent_options {
	bool has_process_timer; /* one timer for the process, in place of one for each thread */
	bool is_precise; /* have a JVM recompile its hot code */
	bool needs_async; /* fail unless samples can be put under the callers that are on the heap
			   */
	bool forbids_async; /* give stacks as the threads have them */
};

/** See ->open of struct engine. */
MUST_CHECK struct error *agent_open(const struct request *request, struct feed **feed_out);

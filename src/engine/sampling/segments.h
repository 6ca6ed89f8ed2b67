/*
 * segments.h: a recording with no end, delivered as one whole trace after another.
 *
 * Starting to sample costs far more than going on, so only the file is begun anew. Such a recording
 * is one of many on its machine: it wakes rarely, and has small buffers. It is of CPU time only.
 */
#pragma once

#include "base/error.h"

struct kallsyms;

struct segments {
	struct kallsyms *kernel; /* shared by all recordings */
	int fd; /* readable when ->next_cut may have a new answer */

	/** The time at which the current trace is to end, or WAIT_FOREVER if that is not known. */
	uint64_t (*next_cut)(void *context);

	/** The bytes that were written since the last call are a whole trace. */
	struct error *(*cut)(void *context);
};

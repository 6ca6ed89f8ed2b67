/*
 * segments.h: a recording with no end, delivered as one whole trace after another.
 *
 * Starting to sample costs far more than going on, so only the file is begun anew. Such a recording
 * is one of many on its machine: it wakes rarely, and has small buffers. Its owner reads the
 * process's metrics and tells of its end, so the traces have neither.
 *
 * EventPipe cannot go on past the end of a trace, so its recording stops when a cut is due.
 */
#pragma once

#include "base/error.h"
#include "base/wait.h"

struct kallsyms;
struct metric_source;

struct segments {
	struct kallsyms *kernel; /* shared by all recordings */
	int fd; /* readable when ->next_cut may have a new answer */

	/** The time at which the current trace is to end, or WAIT_FOREVER if that is not known. */
	uint64_t (*next_cut)(void *context);

	/** The bytes that were written since the last call are a whole trace. */
	struct error *(*cut)(void *context);

	/**
	 * If set, it is called before each wait, and at once when the process @has_ended. Returns
	 * when it is due again.
	 */
	uint64_t (*tend)(void *context, bool has_ended);
	int end_fd; /* readable once the process has ended; or -1 */
	const struct metric_source *metrics; /* that ->tend reads */
};

/** Whether the current trace was to end by now. @segments may be NULL, here and below. */
static inline bool segments_cut_is_due(const struct segments *segments, void *context)
{
	return segments && segments->next_cut(context) != WAIT_FOREVER;
}

/** All that was recorded up to @time_ns has been written: make the cuts that were due by then. */
static inline struct error *segments_cut_until(const struct segments *segments, void *context,
					       uint64_t time_ns)
{
	while (segments && segments->next_cut(context) <= time_ns)
		TRY(segments->cut(context));
	return NULL;
}

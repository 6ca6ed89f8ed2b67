/*
 * replay.h: one recording out of a history. Its traces, of whatever engines, are read into the
 * model and written again on one clock, with the metrics, the trigger and the process's end.
 */
#pragma once

#include "source/sampling/sample_file.h"
#include "watch/history.h"

/** What is written is passed on in parts, the first of them once *@start_ns_out is set. */
MUST_CHECK struct error *replay_history(
	const struct history *history, const struct watch_options *options, uint64_t *start_ns_out,
	struct error *(*write)(void *context, const struct buffer *bytes), void *context);

/*
 * segmenter.h: a worker's continuous recording, cut into segments where the supervisor says. Each
 * is sent as a pprof profile, and for the ring as the trace that it was read from.
 */
#pragma once

#include "watch/monitor.h"

struct kallsyms;

/** EventPipe samples in one burst for each segment, so its segments are to be no longer. */
#define SEGMENTER_MAX_BURST_GAP_NS (20 * NS_PER_S)

/** Set the first five members, and ->trace to -1; the rest is zeroes. */
struct segmenter {
	const struct watch_options *options;
	int channel;
	struct session *session;
	struct monitor *monitor;
	const struct buffer *labels;

	int trace; /* the bytes of this segment; -1 until there are any, or if none are kept */
	uint64_t trace_size;
	bool is_trace_broken;

	struct cut cut; /* the next, unless its time is 0 */
	uint64_t cut_seen_ns;
	uint64_t reader_start_ns; /* when the first bytes of the current trace came */
	struct profile *profile;
	struct reader *reader;

	const char *renewal; /* why it is stopping by itself; or NULL */
	uint64_t first_memory;
};

/** For the ->write of the session's recording, whose ->context must point to a segmenter. */
MUST_CHECK struct error *segmenter_take_bytes(struct segmenter *segmenter, const void *data,
					      size_t size);

/** Record with the session's engine, into @recording, until the process or we end. */
MUST_CHECK struct error *segmenter_record(struct segmenter *segmenter, struct recording *recording,
					  struct kallsyms *kernel);

/** Only keep bytes of a trace, for segmenter_send_trace(). */
void segmenter_keep_bytes(struct segmenter *segmenter, const void *data, size_t size);
void segmenter_send_trace(struct segmenter *segmenter, struct cut cut);

/* about.h: the events that describe the recording itself, which are read before all others. */
#pragma once

#include "format/jfr/periodic.h"
#include "model/info.h"

#define JFR_ASYNC_WALL_PERIOD_NS (50 * NS_PER_MS)

/** The recorder's settings, from the last chunk that has them. */
struct jfr_settings {
	uint64_t period_ns, wall_period_ns; /* between samples; 0 if unknown */
	uint64_t lock_threshold_ns, compilation_threshold_ns, socket_threshold_ns;
	unsigned mentioned, enabled; /* 1 << enum record_kind, in any chunk */
	bool is_async_profiler, samples_wall_only, samples_no_timer;
	bool has_tick_timer; /* async-profiler's itimer or ctimer: see tick.h */
	bool records_sockets, records_exceptions, throttles_exceptions;
};

/** Set the first two members, and begin the third. */
struct jfr_about {
	struct jfr_chunk *chunk;
	struct trace_info *info;
	struct jfr_periodic periodic;

	struct jfr_settings settings;
	uint64_t lost_bytes;
	struct buffer texts[2];

	/* The event at hand. */
	const struct jfr_type *type;
	const struct jfr_row *row;
};

void jfr_about_deinit(struct jfr_about *about);

/** Survey the chunk, whose types are loaded, and read its settings and JVM details. */
void jfr_about_survey(struct jfr_about *about);

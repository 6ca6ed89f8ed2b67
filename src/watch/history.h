/*
 * history.h: the black box of one process: its last minute of metrics and traces, and what its
 * triggers have asked for. The supervisor holds it, so that it outlasts the process and its
 * workers.
 */
#pragma once

#include "watch/journal.h"
#include "watch/note.h"
#include "watch/options.h"
#include "watch/readings.h"

#define HISTORY_BEFORE_TRIGGER_NS (30 * NS_PER_S)
#define HISTORY_BEFORE_END_NS (60 * NS_PER_S)

/** A whole trace in a temporary file, which the supervisor never reads. */
struct kept_trace {
	int fd;
	uint64_t size, end_ns;
	const struct engine *engine;
	bool is_detailed; /* else it is a segment */
};

struct history {
	pid_t pid, inner_pid;
	struct buffer labels, properties; /* empty until the process is chosen */
	const struct engine *engine; /* that samples it, or did last; or NULL */
	struct readings *readings;
	VEC(struct kept_trace) ring; /* in the order in which they came */
	uint64_t dropped_ns; /* what came before this was dropped for lack of room */

	uint64_t checked; /* readings that the triggers have seen */
	VEC(struct trigger_state) states; /* one for each trigger */
	unsigned wanted; /* 1 << kind for each capture that is yet to be begun */
	const struct trigger *fired; /* whose recording is under way; or NULL */
	uint64_t fired_ns;
	bool is_full; /* that recording must end, or lose the time before its trigger */
	uint64_t until_ns; /* where that recording ends; 0 until it has */

	uint64_t end_ns; /* 0 until the process has ended */
	struct exit_cause cause;
	char *how; /* or NULL */
};

/** Returns false if there is no memory for it. */
bool history_init(struct history *history, pid_t pid, const struct watch_options *options);
void history_deinit(struct history *history);

/** "Shop" */
const char *history_service(const struct history *history);

/** Where a recording of it would begin. */
uint64_t history_start_ns(const struct history *history, uint64_t now_ns);

/** Take @trace, and drop the segments that are too old, or that pass @max_size. While a trigger's
 * recording is under way, twice that is allowed. */
void history_keep(struct history *history, struct kept_trace trace, uint64_t max_size);

/** Show the new readings to the triggers. Returns how many have fired. */
unsigned history_check_triggers(struct history *history, const struct watch_options *options,
				struct journal *journal);

/** The trigger's recording has been handed to a worker. */
void history_end_recording(struct history *history);

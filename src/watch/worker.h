/*
 * worker.h: the child process that examines and records one process.
 *
 * All that a target can influence is done here: its files, its memory and its runtime's answers. So
 * a target can hang or crash nothing but its own worker.
 */
#pragma once

#include "base/child.h"
#include "watch/options.h"
#include "watch/retention.h"

struct kallsyms;

/** To a worker that has begun, unless it makes a detailed recording: end the current segment. */
struct cut {
	uint64_t time_ns;
	bool ends_period;
};

enum note_kind {
	NOTE_CHOSEN, /* the text is its labels */
	NOTE_BEGUN, /* the text says why no better engine is used */
	NOTE_WARNING,
	NOTE_SEGMENT, /* comes with a pprof file, if it has samples */
	NOTE_SAVED, /* the text is the path of a detailed recording */

	/* One of these is the last. */
	NOTE_UNMANAGED,
	NOTE_UNCHOSEN,
	NOTE_FAILED,
	NOTE_RENEWING, /* the text says why the process is to be attached to anew */
	NOTE_ENDED, /* the text, if any, says how the process has ended */
};

/** EventPipe samples in one burst for each segment, so its segments are to be no longer. */
#define WORKER_MAX_BURST_GAP_NS (20 * NS_PER_S)

#define NOTE_MAX_TEXT (32 * KIB)

/** From a worker. Its text is the rest of the message. */
struct note {
	enum note_kind kind;
	uint64_t quota_milli; /* NOTE_CHOSEN and NOTE_SEGMENT, if there is a trigger */
	const struct engine *engine; /* NOTE_BEGUN */

	struct cut cut; /* NOTE_SEGMENT: where it ends */
	uint64_t start_unix_ns, duration_ns, samples, lost;
};

struct assignment {
	const struct watch_options *options;
	pid_t pid;
	struct kallsyms *kernel;
	const struct retention *detailed; /* take one detailed recording, into this; or NULL */
};

/** Start a worker, which stops at SIGTERM and when we die. */
MUST_CHECK struct error *worker_start(const struct assignment *assignment, struct child *child_out);

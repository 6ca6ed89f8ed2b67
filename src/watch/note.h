/* note.h: what the supervisor and its workers tell each other. */
#pragma once

#include "source/engine.h"
#include "target/exit_watch.h"

/** To a worker that has begun to sample continuously: end the current segment. */
struct cut {
	uint64_t time_ns;
	bool ends_period;
};

enum note_kind {
	NOTE_CHOSEN, /* the text is its labels */
	NOTE_DESCRIBED, /* the text is the properties of its recordings, kept as labels are */
	NOTE_BEGUN, /* the text says why no better engine is used */
	NOTE_WARNING,
	NOTE_TRACE, /* comes with the trace of a segment or of a detailed recording */
	NOTE_SEGMENT, /* comes with a pprof file, if it has samples */
	NOTE_SAVED, /* the text is the path of what was captured */

	/* After these, a worker whose process was chosen goes on to read only its metrics. */
	NOTE_FAILED,
	NOTE_RENEWING, /* the text says why the process is to be attached to anew */

	/* One of these is the last. */
	NOTE_UNMANAGED,
	NOTE_UNCHOSEN,
	NOTE_STOPPED,
	NOTE_ENDED, /* the text, if any, says how the process has ended */
};

#define NOTE_MAX_TEXT (32 * KIB)

/** From a worker. Its text is the rest of the message. */
struct note {
	enum note_kind kind;
	pid_t inner_pid; /* NOTE_DESCRIBED */
	const struct engine *engine; /* NOTE_BEGUN and NOTE_TRACE */
	struct exit_cause cause; /* NOTE_ENDED */

	struct cut cut; /* NOTE_TRACE, NOTE_SEGMENT and NOTE_ENDED: where it ends */
	uint64_t start_unix_ns, duration_ns, samples, lost; /* NOTE_SEGMENT */
	uint64_t size; /* NOTE_TRACE */
};

/** @text and @fd may be NULL and -1. */
void note_send(int channel, const struct note *note, const struct buffer *text, int fd);
void note_say(int channel, enum note_kind kind, const char *text);

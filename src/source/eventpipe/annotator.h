/* annotator.h: add to a recording what only we know of it, as events of the Sideflame provider. */
#pragma once

#include "source/engine.h"
#include "source/eventpipe/splice.h"
#include "source/watcher.h"

struct annotator {
	struct splice *splice;
	const struct subject *subject;
	const char *version; /* as the runtime gave it; may be "" */
	struct watcher watcher; /* its ->target is NULL if we cannot see the process */
	bool with_arguments;
	struct nettrace_header header;
	uint64_t origin_ns; /* our clock at the trace's first tick */
};

/** @annotator must stay where it is. Threads' CPU times are of use only @with_samples. */
void annotator_init(struct annotator *annotator, struct splice *splice,
		    const struct subject *subject, const char *version, bool with_samples);
void annotator_deinit(struct annotator *annotator);

/** The trace has begun with @header, at some time between @asked_ns and @started_ns. */
void annotator_begin(struct annotator *annotator, const struct nettrace_header *header,
		     uint64_t asked_ns, uint64_t started_ns);

/** A time on our clock, on the trace's. */
uint64_t annotator_ticks(const struct annotator *annotator, uint64_t time_ns);

/** The trace has no closing rundown: for @reason or, if that is NULL, by the process's fate. */
void annotator_cut_short(struct annotator *annotator, const char *reason);

/** Say which kinds of record the session would tell of: 1 << kind for each. */
void annotator_tell_records(struct annotator *annotator, unsigned kinds);

/** Say what else is missing or uncertain. */
void annotator_caveat(struct annotator *annotator, const char *text);

/** The runtime has closed the session: give its process a moment to end, and tell how it did. */
void annotator_await_end(struct annotator *annotator);

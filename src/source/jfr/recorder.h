/* recorder.h: record a JVM with its own Flight Recorder. */
#pragma once

#include "source/engine.h"

struct jfr_options {
	const char *settings; /* a JDK's name for them, or a .jfc file; NULL for our own */
	pid_t client; /* the process that we record for; 0 for ourselves */
	bool is_continuous; /* the client makes segments: don't pause the JVM for thread dumps */
};

/**
 * See ->open of struct engine; the subject's JVM is known by now. What a recording costs depends on
 * the JVM's answers, so that is checked here, after attaching.
 *
 * Once something has been recorded, trouble with the JVM is a warning and no error. Nothing is
 * recorded while we, or the client, are stopped or blocked.
 */
MUST_CHECK struct error *jfr_open(const struct request *request, struct feed **feed_out);

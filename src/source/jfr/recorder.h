/* recorder.h: record a JVM that listens on its attach socket, with its own Flight Recorder. */
#pragma once

#include "source/engine.h"

struct jfr_job {
	const char *folder; /* from jfr_attach() */
	pid_t client; /* the process that we record for; 0 for ourselves */
	bool is_continuous; /* as under `watch`, which must not pause the JVM for thread dumps */
};

/**
 * Attach, and check that the JVM can afford a recording; if not, @diagnosis says why. The caller
 * frees *@folder_out.
 */
MUST_CHECK struct error *jfr_attach(const struct target *target, uint64_t timeout_ns,
				    struct diagnosis *diagnosis, char **folder_out);

/**
 * Record until @recording says to stop or the process ends; *@has_ended_out tells which. Once
 * something has been recorded, trouble with the JVM is a warning and no error. Nothing is
 * recorded while we, or the @job's client, are stopped or blocked.
 */
MUST_CHECK struct error *jfr_record(const struct target *target, const struct recording *recording,
				    const struct jfr_job *job, bool *has_ended_out);

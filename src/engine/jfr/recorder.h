/* recorder.h: record a JVM that listens on its attach socket, with its own Flight Recorder. */
#pragma once

#include "engine/engine.h"

/**
 * Record until @recording says to stop or the process ends; *@has_ended_out tells which. Once
 * something has been recorded, trouble with the JVM is a warning and no error.
 */
MUST_CHECK struct error *jfr_record(const struct target *target, const struct recording *recording,
				    bool *has_ended_out);

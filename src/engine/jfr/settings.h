/* settings.h: which events Flight Recorder is to record, as a .jfc file says it. */
#pragma once

#include "engine/engine.h"

/**
 * Replace @out with the .jfc file for @recording on version @major of the JDK; or with nothing if
 * the recording names settings that every JDK has.
 */
MUST_CHECK struct error *jfr_settings_text(const struct recording *recording, unsigned major,
					   struct buffer *out);

/* settings.h: which events Flight Recorder is to record, as a .jfc file says it. */
#pragma once

#include "source/engine.h"

/** What the settings depend on besides the recording. */
struct jfr_setting_facts {
	unsigned major; /* the JDK's version */
	bool may_dump_threads;
	bool is_first; /* of the recordings in the relay */
	const char *chosen; /* ->settings of struct jfr_options */
};

/** The JDK's own settings that @facts name, on top of which ours are laid; or NULL. */
const char *jfr_settings_base(const struct jfr_setting_facts *facts);

/** Replace @out with the .jfc file for @recording. */
MUST_CHECK struct error *jfr_settings_text(const struct recording *recording,
					   const struct jfr_setting_facts *facts,
					   struct buffer *out);

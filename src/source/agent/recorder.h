/* recorder.h: record a process through its agent. */
#pragma once

#include "source/engine.h"

#define AGENT_DEFAULT_INTERVAL_NS (NS_PER_S / 99)

/** See ->record of struct engine. */
MUST_CHECK struct error *agent_record(struct subject *subject, const struct recording *recording,
				      struct diagnosis *diagnosis, bool *has_ended_out);

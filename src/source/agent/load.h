/* load.h: get in touch with a target's agent, having its runtime load one if there is none. */
#pragma once

#include "source/agent/channel.h"
#include "source/engine.h"

/** See ->diagnose of struct engine. It loads nothing. */
void agent_diagnose(const struct process *process, uint64_t timeout_ns,
		    struct diagnosis *diagnosis);

MUST_CHECK struct error *agent_reach(struct agent_channel *channel, const struct process *process,
				     const struct recording *recording,
				     struct diagnosis *diagnosis);

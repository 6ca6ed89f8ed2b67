/* precise.h: have a JVM compile its hot code again, this time saying where inlined methods are. */
#pragma once

#include "source/agent/channel.h"
#include "source/sampling/process.h"

/** It samples for some seconds through @channel, and leaves the agent stopped. */
MUST_CHECK struct error *agent_make_precise(struct agent_channel *channel,
					    struct sampled_process *process,
					    struct diagnosis *diagnosis);

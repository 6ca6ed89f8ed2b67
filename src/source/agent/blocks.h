/* blocks.h: follow the agent's sampled blocks of native memory until they are freed. */
#pragma once

#include "source/agent/channel.h"
#include "source/sampling/sampler.h"

/** All zeroes is none. */
struct followed_blocks {
	id_list numbers; /* of those that the recording takes for held */
	uint8_t is_listed[AGENT_BLOCKS + 1];
};

void followed_blocks_destroy(struct followed_blocks *followed);

/** Give the sampler an AGENT_ALLOCATED @record. */
void followed_blocks_take(struct followed_blocks *followed, const struct agent_channel *channel,
			  struct sampler *sampler, struct sampled_thread *thread,
			  const struct agent_record *record, const struct capture *capture);

/** Tell the sampler of those that have been freed, as of @thread at @time_ns. */
void followed_blocks_review(struct followed_blocks *followed, const struct agent_channel *channel,
			    struct sampler *sampler, struct sampled_thread *thread,
			    uint64_t time_ns);

/** Put in the recording what the hooks have missed. */
void followed_blocks_tell_gaps(const struct agent_channel *channel, struct sampler *sampler);

#include "source/agent/blocks.h"

#define MAX_WEIGHT ((uint64_t)1 << 48)

void followed_blocks_destroy(struct followed_blocks *followed)
{
	if (followed)
		id_list_deinit(&followed->numbers);
	free(followed);
}

static bool is_held(const struct agent_channel *channel, uint32_t number)
{
	return number && __atomic_load_n(&channel->blocks->addresses[number - 1], __ATOMIC_RELAXED);
}

void followed_blocks_take(struct followed_blocks *followed, const struct agent_channel *channel,
			  struct sampler *sampler, struct sampled_thread *thread,
			  const struct agent_record *record, const struct capture *capture)
{
	uint32_t number = record->block;

	/* Most are freed by now, and need no number, unless an earlier block has that one. */
	if (!followed->is_listed[number] && !is_held(channel, number))
		number = 0;
	if (number && !followed->is_listed[number]) {
		followed->is_listed[number] = true;
		VEC_PUSH(&followed->numbers, number);
	}
	sampler_allocated(sampler, thread, capture, MIN(record->weight, MAX_WEIGHT), number);
}

void followed_blocks_review(struct followed_blocks *followed, const struct agent_channel *channel,
			    struct sampler *sampler, struct sampled_thread *thread,
			    uint64_t time_ns)
{
	size_t kept = 0;

	VEC_EACH (number, &followed->numbers) {
		if (is_held(channel, *number)) {
			followed->numbers.items[kept++] = *number;
			continue;
		}
		followed->is_listed[*number] = false;
		sampler_freed(sampler, thread, time_ns, *number);
	}
	followed->numbers.count = kept;
}

void followed_blocks_tell_gaps(const struct agent_channel *channel, struct sampler *sampler)
{
	if (channel->blocks->unhooked)
		gaps_caveat(
			&sampler->gaps, &sampler->file,
			"some libraries have their own allocator or another tool's hooks: their "
			"allocations are missing, and what they free may look leaked");
	if (channel->blocks->unfollowed)
		gaps_caveat(&sampler->gaps, &sampler->file,
			    "some sampled blocks found no room in the agent's table, and count as "
			    "freed");
}

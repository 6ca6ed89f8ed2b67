/*
 * The agent's ring, which the target can write: its records are taken, and their stacks unwound.
 * The input lies across the ring's end, and each record's seal is set right, as a target could.
 */
#include "fuzz.h"
#include "runtime/heap_copies.h"
#include "source/agent/channel.h"
#include "symbols/frame_table.h"
#include "symbols/unwinder.h"

#define BEFORE_END (4 * KIB)

static void seal(struct agent_channel *channel, size_t left)
{
	uint64_t value = left >= sizeof(value) ? channel->position + 1 : 0;

	memcpy(channel->ring->data + channel->position % AGENT_RING_SIZE, &value, sizeof(value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct agent_ring ring;
	const uint64_t first = AGENT_RING_SIZE - BEFORE_END;
	struct agent_channel channel = { .ring = &ring, .position = first };
	SCOPED(frame_table_deinit) struct frame_table table = { 0 };
	SCOPED(unwind_context_deinit) struct unwind_context context = { &table };
	struct process_access nothing = { 0 };
	SCOPED(unwinder_deinit) struct unwinder unwinder = { &context, &nothing };
	struct agent_record record;
	struct capture capture;

	size = MIN(size, AGENT_MAX_STACK);
	memcpy(ring.data + first, data, size);
	memcpy(ring.data, data + MIN(size, BEFORE_END), size - MIN(size, BEFORE_END));
	code_space_add(&unwinder.space, (struct code_region){ 1ULL << 46, 1ULL << 47 });
	for (const uint8_t *stack;; agent_channel_pass(&channel, &record)) {
		seal(&channel, size - MIN(size, channel.position - first));
		stack = agent_channel_peek(&channel, &record);
		if (!stack)
			break;
		REQUIRE(stack + record.stack_size <= ring.data + sizeof(ring.data));
		REQUIRE(record.size >= sizeof(record) && strlen(record.name) < sizeof(record.name));
		agent_record_capture(&record, stack, &capture);
		unwinder_run(&unwinder, &capture, false);
		for (const struct heap_copy *copy = NULL;
		     (copy = heap_copies_next(&capture, copy));)
			REQUIRE((const uint8_t *)copy->words + copy->size <=
				stack + record.size - sizeof(record));
	}
	memset(ring.data + first, 0, size);
	memset(ring.data, 0, size);
	return 0;
}

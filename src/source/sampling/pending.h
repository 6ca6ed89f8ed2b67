/* pending.h: a sampler's queue of what threads did, and the walking and writing of its stacks. */
#pragma once

#include "source/sampling/sampler.h"

enum pending_kind {
	PENDING_RAN,
	PENDING_WILL_WAIT,
	PENDING_WAITED,
	PENDING_OUT,
	PENDING_IN,
	PENDING_FREED,
	PENDING_ENDED
};

struct pending_event {
	struct pending_event *next;
	enum pending_kind kind;
	uint64_t time_ns;
	struct sampled_thread *thread;
	size_t size;
	struct capture *capture; /* it lies after this, with its chains and its stack */
	uint64_t intervals, wait_ns;
	uint32_t block; /* of native memory */
};

/** A thread table's ->retire; @sampler is the context. */
void pending_retire(void *sampler, struct sampled_thread *thread, uint64_t time_ns);

/** Queue a copy of @capture. If the queue is full, its oldest events are written first. */
struct pending_event *pending_add_capture(struct sampler *s, enum pending_kind kind,
					  struct sampled_thread *thread,
					  const struct capture *capture);

/** Returns false, and keeps the event, if it @may_wait for names and must. */
bool pending_write_first(struct sampler *s, bool may_wait);
void pending_drop_first(struct sampler *s);

/** Write the thread's wait up to @time_ns. It @goes_on, or is over. */
void pending_write_wait(struct sampler *s, struct sampled_thread *thread, uint64_t time_ns,
			bool goes_on);

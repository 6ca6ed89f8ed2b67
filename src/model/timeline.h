/* timeline.h: which stack each thread had when, in memory that does not grow with time. */
#pragma once

#include "base/error.h"

/** In a renumbering of stacks: leave this one out. */
#define STACK_DROPPED UINT32_MAX

struct span {
	uint64_t start_ns;
	uint64_t duration_ns; /* the sample's weight, which is no time if it is bytes or a count */
	uint32_t stack;
};

struct timeline;

struct timeline *timeline_create(void);
void timeline_destroy(struct timeline *timeline);

/** Append to @thread's spans. They may overlap, and be out of order. */
void timeline_add(struct timeline *timeline, uint32_t thread, struct span span);

/** Drop the spans of @thread. */
void timeline_forget(struct timeline *timeline, uint32_t thread);

/** From now on, read every stack s as @map[s]. The @count entries are copied. */
void timeline_renumber(struct timeline *timeline, const uint32_t *map, size_t count);

/** Call @visit with the spans of @thread, each moved to the end of the last if it starts before. */
void timeline_replay(struct timeline *timeline, uint32_t thread,
		     void (*visit)(void *context, const struct span *span), void *context);

/** The same, with each span as it was added. */
void timeline_replay_unmoved(struct timeline *timeline, uint32_t thread,
			     void (*visit)(void *context, const struct span *span), void *context);

/** What the spans of @thread add up to, less those that a renumbering has dropped. */
uint64_t timeline_weight(struct timeline *timeline, uint32_t thread);

/** The latest start of any span, dropped or not. It is 0 if the samples came without times. */
uint64_t timeline_last_start_ns(const struct timeline *timeline);

/** Whether the temporary file that holds a long timeline has failed. */
MUST_CHECK struct error *timeline_error(const struct timeline *timeline);

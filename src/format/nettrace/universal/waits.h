/* waits.h: the snapshots of who waits for what, from the events that our recorder writes. */
#pragma once

#include "model/event.h"
#include "model/profile.h"

/** Until they are named, stacks are the trace's own numbers plus 1. All zeroes is none. */
struct universal_waits {
	struct wait_snapshot open; /* its own event has yet to come */
	wait_snapshots whole;
	struct lock_holdings holdings;
};

void universal_waits_deinit(struct universal_waits *waits);

/** Take an event of the role UNIVERSAL_OWN_WAIT. @stack is 0 if it has none. */
void universal_waits_take(struct universal_waits *waits, struct profile *profile,
			  const struct event *event, uint32_t stack);

/** Move all to @profile. @named has the profile's stack for each of the trace's. */
void universal_waits_publish(struct universal_waits *waits, struct profile *profile,
			     const uint32_t *named);

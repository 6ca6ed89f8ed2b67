/* insides.h: end an event's stack at the code that caused it, and not in the runtime's own. */
#pragma once

#include "model/profile.h"

/** @stack without the frames on top that only allocate, throw, or write the event. */
uint32_t insides_leave_runtime(const struct profile *profile, uint32_t stack);

/**
 * The same for a wait, and without the lock's own frames too. Returns the lock's class.
 * If the wait @may_be_idle, that is NULL unless its stack shows a lock that tells of no contention.
 */
const char *insides_leave_lock(const struct profile *profile, uint32_t *stack, bool may_be_idle);

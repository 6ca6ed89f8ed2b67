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

enum thrower {
	THROWER_CODE,
	THROWER_DISPATCH, /* ExceptionDispatchInfo, as at an await */
	THROWER_REFLECTION, /* which also throws again what the method that it called has thrown */
};

/** What threw the exception whose event has @stack. */
enum thrower insides_thrower(const struct profile *profile, uint32_t stack);

/** As insides_leave_runtime(), and without the code that throws on behalf of an await. */
uint32_t insides_leave_throw(const struct profile *profile, uint32_t stack);

/* internal_frames.h: drop the runtime's frames from the top of an event's stack trace. */
#pragma once

#include "model/profile.h"

/** @stack without the frames on top that only allocate, throw, or write the event. */
uint32_t internal_frames_drop(const struct profile *profile, uint32_t stack);

/**
 * The same for a wait, and without the lock's own frames. Returns the lock's class. If the wait
 * @may_be_idle, returns NULL unless it is for a lock that raises no contention event.
 */
const char *internal_frames_drop_lock(const struct profile *profile, uint32_t *stack,
				      bool may_be_idle);

enum thrower {
	THROWER_CODE,
	THROWER_DISPATCH, /* ExceptionDispatchInfo, as at an await */
	THROWER_REFLECTION, /* which also throws again what the method that it called has thrown */
};

/** What threw the exception whose event has @stack. */
enum thrower internal_frames_thrower(const struct profile *profile, uint32_t stack);

/** As internal_frames_drop(), and without the code that throws on behalf of an await. */
uint32_t internal_frames_drop_throw(const struct profile *profile, uint32_t stack);

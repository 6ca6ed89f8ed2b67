/*
 * guard.h: a small child process that stops our sessions if we die or stall, or if the target runs
 * short of memory.
 *
 * A runtime notices a dead client only when it next writes, so a quiet session would live on, and
 * a runtime allows only 64. The guard holds a copy of each stream, which keeps the session's id
 * from being given to another's before it is used. While nobody reads a stream, the runtime fills
 * its buffer and cannot exit.
 */
#pragma once

#include "base/child.h"
#include "protocol/dotnet/endpoint.h"

/** Sessions, in the order in which they must be stopped. */
enum session_slot { SESSION_EARLY_RUNDOWN, SESSION_MAIN, SESSION_NAMES, SESSION_SLOTS };

/** Why the guard has taken the sessions from us. */
enum guard_takeover { TAKEOVER_NONE, TAKEOVER_STALLED, TAKEOVER_LOW_MEMORY };

struct guard {
	struct child child; /* its pid is 0 before guard_start() */
	unsigned open_slots; /* one bit each */
	enum guard_takeover takeover;
};

struct guard_duty {
	struct endpoint *endpoint;
	const struct target *target; /* NULL if we cannot see the process */
	uint64_t timeout_ns;
	bool watches_memory;
	bool is_patient; /* the sessions cost so little that a stall may last 6 s */
};

MUST_CHECK struct error *guard_start(struct guard *guard, const struct guard_duty *duty);

/**
 * Whether the guard has begun to read the streams itself, and why, in words; else NULL. Ask after
 * each read: if it has, what was read may come after a gap.
 */
const char *guard_takeover(struct guard *guard);

/**
 * A session is about to be asked for on @stream. .NET Core 3.1 crashes if the stream is closed
 * before it has begun to write, so the guard waits for the answer if we cannot.
 */
void guard_expect(struct guard *guard, enum session_slot slot, int stream);

/** It has begun. */
void guard_watch(struct guard *guard, enum session_slot slot, uint64_t id);

/** It has been told to stop: all that is left is to read its stream to the end. */
void guard_stopping(struct guard *guard, enum session_slot slot);

/** It was refused, or its stream has ended. */
void guard_forget(struct guard *guard, enum session_slot slot);

/** Let the guard go. It finishes by itself any session that is still open. */
void guard_release(struct guard *guard);

/*
 * guard.h: a small child process that stops our sessions if we die.
 *
 * A runtime notices a dead client only when it next writes, so a quiet session would live on, and
 * a runtime allows only 64. The guard holds a copy of each stream, which keeps the session's id
 * from being given to another's before it is used.
 */
#pragma once

#include "engine/eventpipe/endpoint.h"

/** Sessions, in the order in which they must be stopped. */
enum session_slot { SESSION_EARLY_RUNDOWN, SESSION_MAIN, SESSION_NAMES, SESSION_SLOTS };

struct guard {
	pid_t pid; /* 0 before guard_start() */
	int channel;
	unsigned open_slots; /* one bit each */
};

MUST_CHECK struct error *guard_start(struct guard *guard, struct endpoint *endpoint,
				     uint64_t timeout_ns);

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

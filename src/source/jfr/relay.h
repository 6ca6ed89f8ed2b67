/*
 * relay.h: a child process that records a JVM with Flight Recorder, and sends what that means.
 *
 * Commands to a JVM and reading its chunks both take longer than a sampler can look away.
 * A byte from the parent asks it to send what the JVM has recorded so far.
 * The child stops when its socket is shut down or closed, and ends when all is sent.
 */
#pragma once

#include "source/engine.h"

/** A message is a 32-bit size, one of these as a byte, and varints and own_event_add_text()s. */
enum relay_message {
	RELAY_PING, /* it says only that recording is under way, and wakes the parent */
	RELAY_PROBLEM, /* a text */
	RELAY_FRAME, /* as OWN_FRAME; the address is its number */
	RELAY_SAMPLE, /* time, thread, its name, kind, weight, and frames from the leaf on */
	RELAY_RECORD, /* as OWN_RECORD */
	RELAY_CALL, /* a 32-bit size and an OWN_CALL, then frames from the leaf on */
	RELAY_HOLDING, /* a count, then the waiter and the owner: each a thread, its name, a 32-bit
			  size and an OWN_WAIT_THREAD, a number of frames, and those from the leaf
			  on */
	RELAY_PROPERTY, /* a key and a value */
	RELAY_LOST, /* a number of events */
	RELAY_CAUGHT_UP, /* all that happened before one of the parent's bytes has been sent */
};

/** Record the untimed kinds of @recording. Times in messages are by wait_now_ns(). */
MUST_CHECK struct error *relay_start(const struct target *target, const struct recording *recording,
				     pid_t *child_out, int *socket_out);

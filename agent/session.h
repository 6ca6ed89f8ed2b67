/*
 * session.h: sampling for one collector, from its start to its stop. Only the agent's thread calls.
 */
#pragma once

#include "held.h"
#include "protocol.h"

/** @ring_fd is borrowed for the call, and @memory until session_stop(). */
struct agent_reply session_start(const struct agent_request *request, int ring_fd,
				 const struct held *memory);

/** Do what is due. Returns how long it has nothing to do, unless a signal comes. */
uint64_t session_work(void);

/** Leave no timer, handler or mapping behind. There need not be a session. */
void session_stop(void);

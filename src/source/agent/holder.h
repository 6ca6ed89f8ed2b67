/*
 * holder.h: a path at which a target can open the agent, though it shares no file with us and can
 * execute none that we might write. It leads to a descriptor of a short-lived process; see
 * agent/holder.c.
 */
#pragma once

#include "target/target.h"

struct holder {
	pid_t child;
	int channel;
	char *path; /* as the target names it */
};

#define HOLDER_INIT ((struct holder){ .channel = -1 })

/** Offer @target a copy of the agent that is called @name and will listen at @socket_path. */
MUST_CHECK struct error *holder_start(struct holder *holder, const struct target *target,
				      const char *name, const char *socket_path);
void holder_deinit(struct holder *holder);

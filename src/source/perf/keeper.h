/*
 * keeper.h: keep more descriptors open than one process may have.
 *
 * The kernel wants an event for each thread on each processor, and nothing is ever done with one
 * but to close it. So batches of them are left with idle child processes, which end when we do.
 */
#pragma once

#include "base/mem.h"

#include <sys/types.h>

/** All zeroes is an empty one. */
struct keeper {
	VEC(int) fds;
	VEC(pid_t) children;
	int lifeline[2]; /* a pipe, once there is a child */
};

/** Take ownership of @fd. */
void keeper_add(struct keeper *keeper, int fd);

/** No more will be added: leave our own descriptors free for other uses. */
void keeper_seal(struct keeper *keeper);

/** Close them all, leaving it empty. */
void keeper_deinit(struct keeper *keeper);

/*
 * fd_holder.h: keep more descriptors open than one process may have.
 *
 * The kernel wants an event for each thread on each processor, and nothing is ever done with one
 * but to close it. So batches of them are left with idle child processes, which end when we do.
 */
#pragma once

#include "base/child.h"
#include "base/mem.h"

/** All zeroes is an empty one. */
struct fd_holder {
	VEC(int) fds;
	VEC(struct child) children;
};

/** Take ownership of @fd. */
void fd_holder_add(struct fd_holder *holder, int fd);

/** No more will be added: leave our own descriptors free for other uses. */
void fd_holder_seal(struct fd_holder *holder);

/** Close them all, leaving it empty. */
void fd_holder_deinit(struct fd_holder *holder);

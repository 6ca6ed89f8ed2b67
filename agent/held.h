/*
 * held.h: a descriptor of ours in a table that is not ours. A program may close descriptors that it
 * does not know and reuse their numbers, so each is recognized before it is used or closed.
 */
#pragma once

#include "kernel.h"

/** All zeroes is none. */
struct held {
	int fd;
	uint64_t device, inode;
};

/** Take over the @result of a system call. Returns 0, or the negated errno. */
long held_take(struct held *held, long result);

/** The descriptor, or -1 if there is none or it is no longer ours. */
int held_fd(const struct held *held);

void held_close(struct held *held);

/* child.h: the one way to start a child process. Each caller says what may end it. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum child_group {
	CHILD_OUR_GROUP, /* Ctrl-C reaches it too */
	CHILD_OWN_GROUP,
	CHILD_OWN_SESSION, /* nor does a kill of our group, or the loss of our terminal */
};

enum child_channel {
	CHILD_NO_CHANNEL,
	CHILD_MESSAGES, /* both ways, and descriptors too */
	CHILD_STREAM,
	CHILD_WRITES, /* a pipe */
	CHILD_READS, /* a pipe, which ends when we do */
};

struct child_policy {
	const char *name; /* as ps shows it, so that a kill by our name spares it */
	enum child_group group;
	int death_signal; /* what it gets when we die; with 0 it outlives us */
	enum child_channel channel;

	/** The descriptors that stay open beside the channel. With NULL, all do. */
	const int *kept;
	size_t kept_count;
};

/** For a policy's initializer. Negative descriptors are ignored. */
#define CHILD_KEEPS(...) \
	.kept = (const int[]){ __VA_ARGS__ }, \
	.kept_count = sizeof((int[]){ __VA_ARGS__ }) / sizeof(int)

struct child {
	pid_t pid;
	int channel; /* this side's end, or -1 */
};

/**
 * Like fork(), it returns in both processes, and ->pid is 0 in the child, which must end with
 * _exit(). On failure ->pid is 0 as well, and the error has ->os_errno.
 */
MUST_CHECK struct error *child_start(const struct child_policy *policy, struct child *child_out);

/** Close the channel and wait for its end. Returns waitpid()'s status; 0 if there is no child. */
int child_finish(struct child *child);

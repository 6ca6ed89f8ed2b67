/* launch.h: run a command that is to be recorded. It does not outlive us. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum launch_io {
	LAUNCH_IO_HIDDEN, /* /dev/null, and a process group of its own */
	LAUNCH_IO_SHARED,
	LAUNCH_IO_NO_STDOUT, /* shared, but what it prints goes to standard error */
};

/** Set ->io, and leave the rest zero. */
struct launch {
	enum launch_io io;
	const char *program; /* borrowed from the arguments */
	pid_t pid; /* 0 if nothing was launched */
	bool has_ended;
	int status; /* as a shell reports it, once it has ended */
};

/** Start @argv with @variable set to @value, if that is not NULL. */
MUST_CHECK struct error *launch_start(struct launch *launch, char **argv, const char *variable,
				      const char *value);

/** Whether it has ended by @deadline_ns. */
bool launch_wait(struct launch *launch, uint64_t deadline_ns);

/** For a loop that waits until @awaited happens: fails if the command ended, or on an interrupt. */
MUST_CHECK struct error *launch_expect(struct launch *launch, const char *awaited);

/** The error for a command that has ended before @what, as in "a JVM", could be recorded. */
MUST_CHECK struct error *launch_too_short(const struct launch *launch, const char *what);

/** Send @number to the command, and to its group if it has one. */
void launch_signal(const struct launch *launch, int number);

/** Kill it if it still runs, and release it. */
void launch_end(struct launch *launch);

/* wait.h: the monotonic clock, and waits that end at a deadline or when the user interrupts. */
#pragma once

#include "base/mem.h"

#include <poll.h>
#include <sys/types.h>

#define WAIT_FOREVER UINT64_MAX

/** 0 if @clock cannot be read. */
uint64_t wait_clock_ns(clockid_t clock);

/** CLOCK_MONOTONIC, which EventPipe and perf events use too. */
uint64_t wait_now_ns(void);

/** The time of day, since 1970. */
uint64_t wait_unix_ns(void);

/** The CPU time that we have used. */
uint64_t wait_cpu_ns(void);

/** From now on SIGINT, SIGTERM and SIGHUP are counted instead of ending the program. */
void wait_catch_interrupts(void);

/** How many of them have arrived. */
unsigned wait_interrupts(void);

/** From now on, spare wakings at the price of noticing an interrupt, rarely, 2 s late. */
void wait_use_long_slices(void);

/** Lets a child process see whether we still make progress. Waiting to write is no progress. */
struct heartbeat {
	volatile unsigned count; /* of finished waits */
	volatile bool is_waiting;
};

/**
 * This process's, in memory that it shares with the children that it forks from now on; or NULL.
 */
const struct heartbeat *wait_share_heartbeat(void);

typedef VEC(struct pollfd) poll_list;

/** poll() until @deadline_ns. Returns the number of ready descriptors: 0 after a signal too. */
int wait_poll(struct pollfd *fds, size_t count, uint64_t deadline_ns);

enum wait_result { WAIT_READY, WAIT_TIMEOUT, WAIT_INTERRUPTED };

/** Wait for @events on @fd, or only for the deadline if @fd is -1. */
enum wait_result wait_for(int fd, short events, uint64_t deadline_ns);

/** Whether @fd can be read by @deadline_ns. An interrupt does not end this wait. */
bool wait_readable(int fd, uint64_t deadline_ns);

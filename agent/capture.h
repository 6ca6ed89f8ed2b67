/* capture.h: the signal handler, and the ring that it writes to. */
#pragma once

#include "kernel.h"
#include "protocol.h"

#include <signal.h>

/*
 * Unlike SIGPROF, this signal is ignored by default. So no timer of ours can end the process, be
 * the handler reset behind our back; and other profilers keep theirs.
 */
#define CAPTURE_SIGNAL SIGURG

/** The value of a signal that asks for a capture: this, plus the end of the thread's stack. */
#define CAPTURE_COOKIE (0xf1a3ULL << 48)
#define CAPTURE_FLOOR_BITS ((1ULL << 48) - 1)

/** The timer that was last stopped for want of stack, plus one. Whoever sees to it clears this. */
extern int capture_stopped_timer;

/** Whether nobody handles the signal. */
bool capture_signal_is_free(void);

/** Whether our handler is still in place. */
bool capture_has_signal(void);

/** Open the ring. @ring and @memory_fd are borrowed until capture_end(). */
void capture_begin(struct agent_ring *ring, int memory_fd, uint64_t main_stack_top);

/** Install the handler. */
void capture_take_signal(void);

/** Put the signal back as it was, and wait until no thread uses the ring. */
void capture_end(void);

/** Whether the ring is open. If so, it stays until this thread calls capture_leave(). */
bool capture_enter(void);
void capture_leave(void);

/** Whether the collector is so far behind that only running threads should be captured. */
bool capture_is_crowded(void);

/**
 * A record with the stack from @sp upwards, if that is not 0. @control_block is any address in the
 * thread's own, or 0. Returns NULL if there is no room; else it must be given to capture_commit().
 */
struct agent_record *capture_reserve(uint64_t sp, uint64_t control_block);

/** Add the heap objects that the collector's plan asks for. */
void capture_objects(struct agent_record *record, bool has_registers);
void capture_commit(struct agent_record *record, enum agent_record_kind kind, int tid,
		    uint64_t weight);

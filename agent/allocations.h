/*
 * allocations.h: hooks that sample malloc and mmap by bytes, and clear a sampled block's place in
 * the table when it is freed. Outside a session, a hook only jumps to the real function.
 */
#pragma once

#include "kernel.h"
#include "protocol.h"

/** @fd holds the table, and is borrowed for the call. Capturing must have begun. */
struct agent_reply allocations_begin(int fd, uint64_t page_size);

/** Adjust the rate, and hook new libraries. Returns how long until that is due again. */
uint64_t allocations_work(uint64_t now_ns);

/** There need not have been a beginning. */
void allocations_end(void);

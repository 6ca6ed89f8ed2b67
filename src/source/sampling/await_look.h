/*
 * await_look.h: read a CoreCLR's pending awaits as of one moment, with the least pause that does.
 */
#pragma once

#include "runtime/clr/awaits.h"

struct await_look {
	bool is_read; /* ->boxes are filled */
	uint64_t pause_ns;
	const char *gap; /* static: a clause on why they are not, or may be inexact; or NULL */
};

/** It stops @target for @max_pause_ns at most, and gives up after about @timeout_ns. */
struct await_look await_look_take(struct clr_awaits *awaits, const struct target *target,
				  uint64_t max_pause_ns, uint64_t timeout_ns);

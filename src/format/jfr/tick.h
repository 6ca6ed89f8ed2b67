/*
 * tick.h: async-profiler's itimer and ctimer fire only at the kernel's tick. Asked for a shorter
 * interval, they take one sample for each tick, and the file does not say so.
 */
#pragma once

#include "format/jfr/chunk.h"

/** The tick seen between the first samples of @type in @chunk, if it exceeds @period_ns; or 0. */
uint64_t jfr_find_tick(const struct jfr_chunk *chunk, const struct jfr_type *type,
		       uint64_t period_ns);

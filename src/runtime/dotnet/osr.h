/*
 * osr.h: the frames of methods that took over a running loop by on-stack replacement, on x86-64.
 *
 * Such a method builds its frame below that of the unoptimized method. The return address stays
 * above the old frame, whose size the new prologue does not show.
 */
#pragma once

#include "symbols/frame_rule.h"

/** Whether the method whose code begins at @start is such a one. */
bool osr_is_replacement(const struct walk *walk, uint64_t start);

/** The rule for the walk's frame in that method, outside its epilogues; or RULE_NONE. */
struct frame_rule osr_rule_at(const struct walk *walk, uint64_t start);

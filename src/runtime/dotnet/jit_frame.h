/*
 * jit_frame.h: the frames of JIT-compiled code on x86-64 that a prologue does not describe.
 *
 * A method that took over a running loop by on-stack replacement builds its frame below that of the
 * unoptimized method, above which the return address stays. An exception handler is a function of
 * its own, after its method's body, that runs with the body's frame pointer.
 *
 * @start is where the code of the walk's method begins.
 */
#pragma once

#include "symbols/frame_rule.h"

bool jit_frame_is_replacement(const struct walk *walk, uint64_t start);

/** The rule for the walk's frame in such a method, outside its body's epilogues; or RULE_NONE. */
struct frame_rule jit_frame_replacement_rule(const struct walk *walk, uint64_t start);

bool jit_frame_is_in_handler(const struct walk *walk, uint64_t start);

/** Whether a handler was interrupted while it worked out the frame pointer, as before .NET 10. */
bool jit_frame_is_finding_body(const struct walk *walk);

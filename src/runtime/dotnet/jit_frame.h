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

#define JIT_MAX_FRAME_SIZE (1 << 28)
#define UNWIND_VERSION 1

/** The runtime's RealCodeHeader. The method's exception handlers follow its body. */
struct jit_header {
	uint64_t debug_info, exception_info, gc_info, method;
	uint32_t function_count;
	uint32_t begin, end, unwind_info; /* of the body, from the start of the code heap */
};

/** The slots of the unwind codes follow it, with the prologue's last instruction first. */
struct unwind_header {
	uint8_t version_and_flags, prologue_size, slot_count, frame_register;
};

struct unwind_code {
	enum {
		UNWIND_UNKNOWN,
		UNWIND_PUSH,
		UNWIND_ALLOCATE,
		UNWIND_SAVE,
		UNWIND_SET_FRAME
	} operation;
	unsigned end; /* of its instruction, in the function */
	unsigned encoding; /* of the register that is pushed or saved */
	uint64_t bytes; /* taken from the stack; or the offset from the stack pointer */
};

/** Decode the code at *@index, and move past it. It may read the two slots after that one. */
struct unwind_code unwind_code_next(const uint16_t *slots, size_t *index);

bool jit_frame_is_replacement(const struct walk *walk, uint64_t start);

/** The rule for the walk's frame in such a method, outside its body's epilogues; or RULE_NONE. */
struct frame_rule jit_frame_replacement_rule(const struct walk *walk, uint64_t start);

bool jit_frame_is_in_handler(const struct walk *walk, uint64_t start);

/** Whether a handler was interrupted while it worked out the frame pointer, as before .NET 10. */
bool jit_frame_is_finding_body(const struct walk *walk);

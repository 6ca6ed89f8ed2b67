/* frame_rule.h: how to find the caller of the code at one address, small enough to cache. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/walk.h"

/** The callee-saved registers. */
extern const uint8_t preserved_registers[PRESERVED_REGISTERS];

enum rule_kind {
	RULE_NONE, /* nothing is known */
	RULE_OFFSETS,
	RULE_AT_LEAST, /* on arm64: the same, but the caller's stack pointer may be higher */
	RULE_ROOT, /* there is no caller */
	RULE_COMPLEX, /* it takes cfi_step() */
	RULE_SIGNAL, /* likewise; the caller was interrupted by a signal */
};

/**
 * The caller's stack pointer is ->base plus ->offset. On x86-64 the return address lies below it;
 * on arm64 it is among the preserved registers.
 */
struct frame_rule {
	uint8_t kind, base;
	int16_t saved[PRESERVED_REGISTERS]; /* where, from the caller's stack pointer; or 0 */
	int32_t offset;
	uint32_t locals; /* with a ->base of CPU_FP: how far below it the stack pointer is, at least
			  */
};

/** For a function that has pushed nothing, and one that keeps a frame pointer. */
extern const struct frame_rule frameless_rule, frame_pointer_rule;

bool frame_rule_keeps_frame_pointer(const struct frame_rule *rule);

/** Whether the frame pointer chain goes through such a frame; assumed if nothing is known. */
static inline bool frame_rule_may_chain(const struct frame_rule *rule)
{
	return rule->kind == RULE_NONE || frame_rule_keeps_frame_pointer(rule);
}

/** Move to the caller. Unless that gives an address in code, nothing is changed. */
bool frame_rule_apply(const struct frame_rule *rule, struct walk *walk);

/**
 * Move to the caller of code that nothing describes: a stub, or a function with a frame pointer.
 */
bool frame_rule_guess(struct walk *walk);

/** The @rule that call frame information gives for @address, with what that leaves out. */
struct frame_rule frame_rule_amend(struct frame_rule rule, const struct elf_file *file,
				   uint64_t address, bool is_interrupted);

/** If the frame is a return from a signal handler that cfi_step() cannot leave, leave it. */
bool frame_rule_leave_handler(const struct frame_rule *rule, struct walk *walk);

/** For each processor's frame_rule_apply(): the caller's stack pointer, and the move there. */
bool frame_rule_top(const struct frame_rule *rule, struct walk *walk, uint64_t *top_out);
void frame_rule_leave(const struct frame_rule *rule, struct walk *walk, uint64_t ip, uint64_t top);

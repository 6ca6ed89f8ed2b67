/* instruction.h: how long a machine instruction is, and where control goes from it. */
#pragma once

#include "base/cursor.h"

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH, /* to the target, or to the next */
	FLOW_JUMP,
	FLOW_END, /* a return, a halt, or a jump through a register */
};

/**
 * Step @code over one instruction. For a branch or a jump, *@target_out is a position in @code,
 * which may be out of its bounds. An instruction that the JVM's compilers never emit fails @code.
 */
enum flow instruction_next(struct cursor *code, uint64_t *target_out);

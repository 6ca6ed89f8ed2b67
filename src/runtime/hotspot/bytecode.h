/* bytecode.h: one Java instruction as HotSpot holds it in memory, where many are rewritten. */
#pragma once

#include "base/cursor.h"
#include "runtime/hotspot/flow_graph.h"

enum bytecode_kind {
	BYTECODE_MOVE, /* among constants, locals and the stack: it compiles to nothing */
	BYTECODE_WORK,
	BYTECODE_NEW_ARRAY,
	BYTECODE_BRANCH,
	BYTECODE_GOTO,
	BYTECODE_SWITCH,
	BYTECODE_RETURN,
	BYTECODE_THROW,
	BYTECODE_CALL_EXACT, /* invokestatic and invokespecial */
	BYTECODE_CALL_VIRTUAL,
	BYTECODE_CALL_INTERFACE,
	BYTECODE_CALL_DYNAMIC, /* through a method handle */
};

static inline bool bytecode_is_call(enum bytecode_kind kind)
{
	return kind >= BYTECODE_CALL_EXACT;
}

/**
 * Step @code over one instruction, and add an edge to @jumps for each bytecode index that it may
 * jump to. For a call, *@operand_out is its entry in the constant pool's cache.
 */
enum bytecode_kind bytecode_next(struct cursor *code, struct flow_graph *jumps,
				 uint16_t *operand_out);

/*
 * codelet.h: the pieces of the interpreter, and of the adapters that lead to it, in which a frame
 * is half built or half gone. Each processor has its own, as it has its own registers and slots.
 */
#pragma once

#include "runtime/hotspot/interpreter.h"

struct hotspot_abi {
	uint8_t bytecode_register;

	/* Below the frame pointer, in bytes. */
	uint8_t bytecode_slot, bytecode_slot_in_jdk_8;
	uint8_t call_wrapper_slot; /* of the stub through which the JVM calls Java */

	/*
	 * An interpreted method takes over what its interpreted caller has not used of its frame.
	 */
	bool shrinks_callers;
};

extern const struct hotspot_abi hotspot_abi;

static inline uint64_t bytecode_slot(const struct jvm *jvm)
{
	return jvm->version > 8 ? hotspot_abi.bytecode_slot : hotspot_abi.bytecode_slot_in_jdk_8;
}

/** One piece of the interpreter, and where in it frames are built and left; 0 for nowhere. */
struct codelet {
	uint64_t start, end;
	bool is_entry; /* of methods of some kind */
	uint64_t entry_steps[2];

	/*
	 * Once the frame is left, the return address is popped into one register; one has the sp.
	 */
	uint64_t left, exit_pop, exit_end;
	uint8_t ip_register, sp_register;
};

/** Fill in the rest of @codelet, whose first three members are set, from its @code. */
void codelet_examine(struct codelet *codelet, const struct buffer *code);

/** Returns false if the frame is whole by now. Otherwise ->caller.ip is 0 if it cannot be read. */
bool codelet_entering(const struct codelet *codelet, const struct jvm *jvm, struct walk *walk,
		      struct interpreted_frame *frame);

/** The caller of the walk's frame, which is from ->left to ->exit_end. */
bool codelet_leaving(const struct codelet *codelet, struct walk *walk, struct position *caller_out);

#define MAX_ADAPTER_CALLERS 4

/** Where the caller of the adapter at @at may be, the likeliest first. Returns how many places. */
size_t adapter_callers(const struct jvm *jvm, const struct walk *walk, const struct position *at,
		       struct position callers_out[MAX_ADAPTER_CALLERS]);

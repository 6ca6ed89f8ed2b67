/*
 * gc_info.h: which registers and stack slots of an x86-64 method hold references at an instruction.
 *
 * The format is that of gcinfodecoder.cpp and gcinfotypes.h in dotnet/runtime.
 */
#pragma once

#include "base/mem.h"
#include "model/process_access.h"

/** The first three are stack slots, with the format's numbers. */
enum gc_slot_base { SLOT_CALLER_SP, SLOT_SP, SLOT_FRAME_REGISTER, SLOT_REGISTER };

struct gc_slot {
	enum gc_slot_base base;
	int32_t offset; /* or the register's number, as instructions encode it */
};

typedef VEC(struct gc_slot) gc_slot_list;

/** Where a method's GC info lies. */
struct gc_info {
	const struct process_access *memory;
	uint64_t address;
	unsigned major; /* the version of .NET */
};

struct gc_header {
	uint32_t code_size; /* with that of its exception handlers */
	uint32_t frame_register;
	uint32_t outgoing_size; /* of the arguments that it passes on the stack */
	bool has_native_caller; /* it is a reverse P/Invoke */
};

bool gc_info_header(const struct gc_info *info, struct gc_header *header_out);

/**
 * Append the slots that are live at @offset in the code, which is a return address unless the
 * method @is_interrupted there. Fails if the info is damaged or does not cover that place.
 */
bool gc_info_live_slots(const struct gc_info *info, uint32_t offset, bool is_interrupted,
			gc_slot_list *live);

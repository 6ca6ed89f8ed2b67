/*
 * managed_code.h: the frame of the managed method at an address in CoreCLR, on x86-64.
 *
 * It is read from the runtime's own unwind codes and GC info, so it needs no events.
 */
#pragma once

#include "runtime/clr/coreclr.h"
#include "runtime/clr/gc_info.h"
#include "symbols/frame_rule.h"

/** The processor's registers as instructions encode them, with their numbers in a walk. */
extern const uint8_t encoded_registers[16];

struct managed_site {
	uint64_t method; /* where its code starts; 0 if this is no managed code */
	bool is_handler; /* a funclet, which shares the frame of its method's body */
	struct gc_header header;
	struct frame_rule rule;
	bool knows_slots;
	size_t first_slot, slot_count; /* the live ones, in ->slots */
};

struct precompiled_image {
	uint64_t base;
	uint32_t size, functions, function_count, handled_methods, handled_count;
};

/** Set the first member and zero the rest. */
struct managed_code {
	const struct coreclr *clr;
	VEC(struct precompiled_image) images; /* by address */
	bool has_images;
	struct idmap addresses;
	VEC(struct managed_site) sites;
	gc_slot_list slots;
	uint64_t searched; /* bytes of code, for the starts of methods */
};

void managed_code_deinit(struct managed_code *code);

/** @ip is a return address unless the code @is_interrupted there. */
struct managed_site managed_code_at(struct managed_code *code, uint64_t ip, bool is_interrupted);

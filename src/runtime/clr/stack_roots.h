/* stack_roots.h: the references on the stack of a CoreCLR thread, as its GC finds them. x86-64. */
#pragma once

#include "runtime/clr/managed_code.h"
#include "runtime/clr/runtime.h"

struct binary;
struct cfi;

struct stack_roots {
	struct managed_code code;
	struct binary *binary; /* the runtime's */
	struct cfi *cfi;
	uint64_t protected_offset; /* in a Thread, of its list of GCFrames; 0 if unknown */
	uint64_t helper_classes[5]; /* the vtables of the HelperMethodFrames */
};

void stack_roots_init(struct stack_roots *roots, const struct coreclr *clr);

/** Accepts all zeroes. */
void stack_roots_deinit(struct stack_roots *roots);

/** As ->scan_stack of a struct clr_runtime. */
void stack_roots_scan(struct stack_roots *roots, const struct clr_stack *stack,
		      clr_root_visitor *visit, void *context);

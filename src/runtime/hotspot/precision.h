/*
 * precision.h: which compiled code does not say where its inlined methods are, and the flag for it.
 */
#pragma once

#include "runtime/hotspot/blobs.h"

/** The address of the JVM's flag DebugNonSafepoints, a byte; or 0. */
uint64_t precision_flag(struct jvm *jvm);

/** Classes are named as in "java/lang/Void". All zeroes is ready for use. */
struct compiled_code {
	bool is_vague;
	bool is_loop; /* it was compiled while it ran, so it may never return */
	struct buffer class_name;
	struct buffer callee; /* for a loop: another class, of a method inlined into it; or empty */
};

void compiled_code_deinit(struct compiled_code *code);

/** Fails unless a compiled method is at @address. */
bool precision_at(struct jvm *jvm, struct blobs *blobs, uint64_t address, uint64_t time_ns,
		  struct compiled_code *code);

/* call_targets.h: the methods that a compiler can have inlined at a call. */
#pragma once

#include "runtime/hotspot/blobs.h"
#include "runtime/hotspot/bytecode.h"

/**
 * What one compiled method refers to. To inline a virtual call, a compiler either tests the
 * receiver's class or depends on there being one implementation, and lists that here.
 */
struct referenced {
	VEC(uint64_t) classes, methods;
};

void referenced_init(struct referenced *referenced, struct jvm *jvm, const struct blob *blob);
void referenced_deinit(struct referenced *referenced);

#define MAX_CALL_TARGETS 4

struct call_targets {
	uint64_t methods[MAX_CALL_TARGETS];
	size_t count;
	bool is_open; /* the one method is only the declared one, and an override may have run */
};

/** For a call of @kind with @operand in the method @caller. One that has never run has none. */
struct call_targets call_targets_find(struct jvm *jvm, const struct referenced *referenced,
				      uint64_t caller, enum bytecode_kind kind, uint16_t operand);

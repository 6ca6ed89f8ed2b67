/*
 * inline_tree.h: the bytecodes of one compiled method, with those of each method that may have been
 * inlined into it written out at the call.
 *
 * The safepoints name some inlined methods. One that holds no safepoint is found as the target of a
 * call in the bytecodes for which the machine code has no call.
 */
#pragma once

#include "runtime/hotspot/flow_graph.h"
#include "runtime/hotspot/nmethod.h"

/** One copy of a method. The first is the one that was compiled. */
struct inlined_method {
	uint64_t method;
	uint32_t caller; /* NOWHERE for the first */
	uint16_t caller_bci, depth;
	uint16_t silent_depth; /* below the nearest caller that a safepoint names; 0 if one names it
				*/
	bool is_open; /* see struct call_targets */
	bool has_loop; /* or may have one */

	uint32_t last_callee, previous_sibling, last_safepoint; /* lists, for building */
};

enum safepoint_kind {
	SAFEPOINT_INLINE, /* a poll, or an instruction that may fault */
	SAFEPOINT_TRAP, /* a call that leaves this code for good */
	SAFEPOINT_RUNTIME, /* another call to the JVM */
	SAFEPOINT_JAVA_CALL,
};

struct safepoint {
	enum safepoint_kind kind;
	int32_t bci;
	uint32_t previous; /* in the same method */
	uint32_t step; /* once the tree is expanded; or NOWHERE */
};

/** A bytecode in one copy of a method. */
struct inlined_step {
	uint32_t method;
	uint16_t bci;
	bool works : 1; /* it can have machine code of its own */
	bool may_loop : 1; /* that code can be a loop, as for clearing an array */
	bool is_call : 1; /* it is a real call, which cannot be passed without a safepoint */
	bool polls : 1;
};

/** Steps, both included. */
struct step_range {
	uint32_t first, last;
};

/** All zeroes is a new one. */
struct inline_tree {
	VEC(struct inlined_method) methods;
	VEC(struct safepoint) safepoints;
	VEC(struct inlined_step) steps; /* callees come between their call and what follows it */
	VEC(struct step_range) loops; /* the smallest first */
	struct flow_graph flow;
};

void inline_tree_deinit(struct inline_tree *tree);

/** Add a safepoint, whose @scopes are from nmethod_scopes(). Returns its index. */
uint32_t inline_tree_add_safepoint(struct inline_tree *tree, const struct scope *scopes,
				   size_t count, enum safepoint_kind kind);

/** Once all safepoints are in, make the steps. Fails if they cannot be read or are too many. */
bool inline_tree_expand(struct inline_tree *tree, struct jvm *jvm, const struct blob *blob);

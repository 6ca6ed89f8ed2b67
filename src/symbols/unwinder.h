/* unwinder.h: turn the captures of one process into stacks of named frames. */
#pragma once

#include "symbols/code_space.h"
#include "symbols/kallsyms.h"
#include "symbols/walk.h"

/** What the unwinders of one recording share. Set the first two members; the rest is zeroes. */
struct unwind_context {
	struct frame_table *table;
	struct kallsyms *kernel; /* may be NULL */

	struct idmap kernel_addresses;
	id_list kernel_frames;
	uint64_t generated_leaves, generated_callers, kernel_leaves; /* unnamed, in no module */
	uint64_t late_ns; /* the time of the last capture whose walk ->came_late; or 0 */
};

void unwind_context_deinit(struct unwind_context *context);

/** The frames from a return address near a thread's root up to that root. */
struct root_path {
	uint32_t frames[3];
	uint32_t count;
};

/** Set the first two members; the rest is zeroes. */
struct unwinder {
	struct unwind_context *context;
	const struct process_access *process;

	struct code_space space;
	VEC(struct runtime_walker *) runtimes; /* owned, and asked in this order */

	struct walk walk; /* the last one */
	VEC(uint64_t) addresses, stack_pointers; /* of ->walk's frames */
	struct idmap root_addresses;
	VEC(struct root_path) root_paths;
};

void unwinder_deinit(struct unwinder *unwinder);

enum unwind_result {
	UNWIND_WHOLE,
	UNWIND_SHORT, /* it needed a longer copy; the kernel's chain may have made up for that */
	UNWIND_BROKEN,
	UNWIND_PREMATURE, /* try again later: a runtime may still report its code */
};

/** Leave the stack in ->walk.frames, leaf first. One that lacks its root ends in a FRAME_CUT. */
enum unwind_result unwinder_run(struct unwinder *unwinder, const struct capture *capture,
				bool may_wait);

/**
 * Leave in ->walk.frames the names of the user chain of @capture, which a runtime has walked.
 * Unless its addresses @are_exact, each is taken to follow a call.
 */
void unwinder_name_chain(struct unwinder *unwinder, const struct capture *capture, bool are_exact);

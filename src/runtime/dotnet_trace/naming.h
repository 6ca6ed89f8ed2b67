/* naming.h: turn stacks of managed addresses into a profile's named stacks. */
#pragma once

#include "runtime/aot/recorded.h"
#include "runtime/dotnet/methods.h"
#include "symbols/address_stacks.h"

struct named_stack {
	uint32_t stack;
	enum dotnet_activity activity; /* of its innermost frame, before any folding */
	bool serves_session; /* it is the recording's own cost */
};

/** What a thread is doing in a stack's innermost frame, by the methods that are known so far. */
struct dotnet_leaf {
	enum dotnet_activity activity;
	bool is_native_call; /* it is the unnamed P/Invoke stub of its caller */
};

struct dotnet_leaf dotnet_leaf_of(const struct address_stacks *set, struct dotnet_methods *methods,
				  const struct stack_version *version);

/** Name every version in @set. The caller frees the array, which is indexed by version. */
struct named_stack *dotnet_name_stacks(const struct address_stacks *set,
				       struct dotnet_methods *methods,
				       const struct aot_recorded *aot, struct profile *profile);

struct event_stack {
	uint32_t stack;
	size_t range_count; /* in the code map when it was named, plus one */
	uint64_t changes, from_ns; /* the set's ->changes then; since when the names are valid */
};

/** By handle. All zeroes is an empty one. */
typedef VEC(struct event_stack) event_stack_cache;

/** The profile's stack for the one with @handle at @time_ns, by what is known so far. */
uint32_t dotnet_name_event_stack(event_stack_cache *cache, const struct address_stacks *set,
				 struct dotnet_methods *methods, const struct aot_recorded *aot,
				 struct profile *profile, uint32_t handle, uint64_t time_ns);

/**
 * Append @frame to a stack that is being built from its root, leaving out what only the compiler
 * or the sampler put there.
 */
typedef VEC(struct dotnet_frame) dotnet_frame_list;
static ALWAYS_INLINE void dotnet_fold_frame(dotnet_frame_list *frames, struct dotnet_frame frame)
{
	if (frame.activity == ACTIVITY_SAFEPOINT && frames->count)
		return;
	if (frame.is_state_machine) {
		while (frames->count && frames->items[frames->count - 1].starts_state_machine)
			frames->count--;
		if (frames->count && frames->items[frames->count - 1].stem == frame.stem &&
		    !frames->items[frames->count - 1].is_state_machine)
			frames->count--;
	}
	VEC_PUSH(frames, frame);
}

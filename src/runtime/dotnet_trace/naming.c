#include "runtime/dotnet_trace/naming.h"

#include "base/text.h"
#include "runtime/dotnet/events.h"

#include <inttypes.h>
#include <stdio.h>

struct namer {
	const struct address_stacks *set;
	struct dotnet_methods *methods;
	const struct aot_recorded *aot;
	struct profile *profile;
	struct dotnet_frame
		*by_address; /* with ->frame + 1, where the code never changed; or NULL */
	id_list addresses;
	dotnet_frame_list frames;
};

static struct dotnet_frame unnamed_frame(struct profile *profile, uint64_t address)
{
	char name[24] = "?!?";

	if (!profile->raw)
		snprintf(name, sizeof(name), "0x%" PRIx64, address);
	return (struct dotnet_frame){ .frame = profile_frame(profile, name, "", FRAME_UNNAMED) };
}

static struct dotnet_frame frame_at(struct namer *n, uint32_t id, uint64_t time_ns)
{
	struct dotnet_frame frame = n->by_address ? n->by_address[id] : (struct dotnet_frame){ 0 };

	if (frame.frame--)
		return frame;
	uint64_t address = address_stacks_address(n->set, id);
	uint32_t method = dotnet_methods_find(n->methods, address, time_ns);

	frame = (struct dotnet_frame){ 0 };
	if (method != CODE_NONE) {
		frame = dotnet_methods_frame(n->methods, method, n->profile);
		frame.frame =
			address_lines_frame(&n->methods->lines, n->profile, address, frame.frame);
	} else if (!n->aot || !aot_recorded_unnamed(n->aot, n->profile, address, &frame.frame)) {
		frame = unnamed_frame(n->profile, address);
	}
	if (n->by_address && !n->set->addresses.items[id].changed_ns) {
		n->by_address[id] = frame;
		n->by_address[id].frame++;
	}
	return frame;
}

/* A rundown leaves out the precompiled P/Invoke stubs, in which a server's socket threads wait. */
struct dotnet_leaf dotnet_leaf_of(const struct address_stacks *set, struct dotnet_methods *methods,
				  const struct stack_version *version)
{
	uint32_t node = version->node;

	for (int depth = 0; depth < 2 && node; depth++, node = stacks_parent(&set->tree, node)) {
		uint64_t address = address_stacks_address(set, stacks_frame(&set->tree, node));
		uint32_t method = dotnet_methods_find(methods, address, version->time_ns);

		if (method == CODE_NONE)
			continue;
		struct dotnet_method_name name = dotnet_methods_name(methods, method);
		if (!depth || dotnet_wraps_native_code(&name))
			return (struct dotnet_leaf){ dotnet_activity_of(&name), depth };
	}
	return (struct dotnet_leaf){ ACTIVITY_APPLICATION, false };
}

static void name_native_call(struct namer *n, const struct stack_version *version,
			     struct dotnet_frame *frame)
{
	struct dotnet_leaf leaf = dotnet_leaf_of(n->set, n->methods, version);

	frame->activity = leaf.activity;
	if (leaf.is_native_call && !n->profile->raw)
		frame->frame = profile_frame(n->profile, "[native call]", "", FRAME_LIBRARY);
}

static bool is_cut(const struct namer *n)
{
	return !n->profile->raw && n->addresses.count == EVENTPIPE_MAX_DEPTH && n->frames.count &&
	       !text_starts_with(profile_frame_name(n->profile, n->frames.items[0].frame),
				 "System.Threading.Thread.StartCallback(");
}

static struct named_stack name_version(struct namer *n, const struct stack_version *version)
{
	struct profile *profile = n->profile;
	struct named_stack named = { STACK_EMPTY, ACTIVITY_APPLICATION };

	stacks_unfold(&n->set->tree, version->node, &n->addresses);
	n->frames.count = 0;
	for (size_t i = n->addresses.count; i--;) {
		struct dotnet_frame frame = frame_at(n, n->addresses.items[i], version->time_ns);

		if (!i && profile->frames.items[frame.frame].kind == FRAME_UNNAMED)
			name_native_call(n, version, &frame);
		named.activity = frame.activity;
		if (profile->raw)
			VEC_PUSH(&n->frames, frame);
		else
			dotnet_fold_frame(&n->frames, frame);
	}
	named.serves_session = !profile->raw && n->frames.count &&
			       n->frames.items[0].serves_session;
	if (!n->frames.count)
		named.stack = stacks_push(&profile->stacks, STACK_EMPTY,
					  profile_frame(profile, "[no stack]", "", FRAME_LABEL));
	if (version->is_inferred)
		named.stack =
			stacks_push(&profile->stacks, STACK_EMPTY,
				    profile_frame(profile, "[roots inferred beyond 100 frames]", "",
						  FRAME_INFERRED));
	else if (is_cut(n))
		named.stack =
			stacks_push(&profile->stacks, STACK_EMPTY,
				    profile_frame(profile, EVENTPIPE_CUT_LABEL, "", FRAME_CUT));
	VEC_EACH (frame, &n->frames)
		named.stack = stacks_push(&profile->stacks, named.stack, frame->frame);
	return named;
}

struct named_stack *dotnet_name_stacks(const struct address_stacks *set,
				       struct dotnet_methods *methods,
				       const struct aot_recorded *aot, struct profile *profile)
{
	struct named_stack *named = mem_alloc(set->versions.count, sizeof(*named));
	struct namer n = { .set = set, .methods = methods, .aot = aot, .profile = profile };

	n.by_address = mem_alloc(set->addresses.count, sizeof(*n.by_address));
	for (size_t i = 0; i < set->versions.count; i++)
		named[i] = name_version(&n, &set->versions.items[i]);
	free(n.by_address);
	free(n.addresses.items);
	free(n.frames.items);
	return named;
}

uint32_t dotnet_name_event_stack(event_stack_cache *cache, const struct address_stacks *set,
				 struct dotnet_methods *methods, const struct aot_recorded *aot,
				 struct profile *profile, uint32_t handle, uint64_t time_ns)
{
	while (handle >= cache->count)
		VEC_PUSH(cache, (struct event_stack){ 0 });
	struct event_stack *known = &cache->items[handle];
	struct event_stack fresh = { STACK_EMPTY, methods->code.ranges.count + 1, set->changes, 0 };
	struct namer n = { .set = set, .methods = methods, .aot = aot, .profile = profile };

	if (known->range_count == fresh.range_count && known->changes == fresh.changes &&
	    known->from_ns <= time_ns)
		return known->stack;
	fresh.stack =
		name_version(&n, &(struct stack_version){ set->stacks.items[handle].node, time_ns })
			.stack;
	VEC_EACH (id, &n.addresses)
		fresh.from_ns = MAX(fresh.from_ns, set->addresses.items[*id].changed_ns);
	if (fresh.from_ns <= time_ns)
		*known = fresh;
	free(n.addresses.items);
	free(n.frames.items);
	return fresh.stack;
}

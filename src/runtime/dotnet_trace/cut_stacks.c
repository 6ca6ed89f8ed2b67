#include "runtime/dotnet_trace/cut_stacks.h"

#include "runtime/dotnet/events.h"

/* Beyond so many distinct stacks, new ones stay truncated. */
#define MAX_SEEN 200000
#define MAX_ROOT_DEPTH 1000
#define MAX_ROOTLESS 256
#define MAX_ATTEMPTS 32

/* If the neighbour is truncated too, so many of the anchor's callers are compared. */
#define CALLERS_COMPARED 8

void cut_stacks_deinit(struct cut_stacks *roots)
{
	VEC_EACH (thread, &roots->threads)
		id_list_deinit(&thread->rootless);
	free(roots->threads.items);
	idmap_deinit(&roots->seen_keys);
	idmap_deinit(&roots->anchor_keys);
	free(roots->seen.items);
	free(roots->anchors.items);
	id_list_deinit(&roots->rooted);
	id_list_deinit(&roots->frames);
	id_list_deinit(&roots->root_frames);
}

static size_t count_of(const id_list *frames, uint32_t address)
{
	size_t count = 0;

	VEC_EACH (frame, frames)
		count += *frame == address;
	return count;
}

/* @root with the outermost @count of @frames on top. */
static uint32_t join_stacks(struct stacks *tree, uint32_t root, const id_list *frames, size_t count)
{
	for (size_t i = 0; i < count; i++)
		root = stacks_push(tree, root, frames->items[frames->count - 1 - i]);
	return root;
}

static uint32_t anchor_of(const struct stacks *tree, uint32_t node)
{
	while (stacks_parent(tree, node))
		node = stacks_parent(tree, node);
	return stacks_frame(tree, node);
}

/* Mark each anchor of @thread that @node reaches in another way than through its root. */
static void mark_ambiguous_anchors(struct cut_stacks *roots, const struct stacks *tree,
				   uint32_t thread, uint32_t node, bool is_cut)
{
	for (; node; node = stacks_parent(tree, node)) {
		struct anchor *anchor = IDMAP_LOOKUP(&roots->anchor_keys, &roots->anchors,
						     idmap_pair(thread, stacks_frame(tree, node)));
		uint32_t ours = stacks_parent(tree, node), theirs = anchor ? anchor->root : 0;

		if (anchor && !is_cut)
			anchor->is_ambiguous |= ours != theirs;
		for (int i = 0; anchor && is_cut && ours && i < CALLERS_COMPARED; i++) {
			if (!theirs || stacks_frame(tree, ours) != stacks_frame(tree, theirs)) {
				anchor->is_ambiguous = true;
				break;
			}
			ours = stacks_parent(tree, ours);
			theirs = stacks_parent(tree, theirs);
		}
	}
}

/* The callers of @address in @known; 0 unless it occurs exactly once. */
static uint32_t find_root(struct cut_stacks *roots, struct stacks *tree,
			  const struct seen_stack *known, uint32_t address)
{
	uint32_t root = 0;
	size_t found = 0, depth = 0;

	stacks_unfold(tree, known->node, &roots->root_frames);
	for (uint32_t node = known->root; node; node = stacks_parent(tree, node)) {
		if (stacks_frame(tree, node) == address && !found++)
			root = stacks_parent(tree, node);
	}
	for (size_t i = 0; i < roots->root_frames.count; i++) {
		if (roots->root_frames.items[i] == address && !found++)
			depth = roots->root_frames.count - i;
	}
	if (found != 1)
		return 0;
	return depth ? join_stacks(tree, known->root, &roots->root_frames, depth - 1) : root;
}

static int by_value(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* A neighbouring sample cannot show how deep a recursion was. */
static bool may_hide_recursion(struct cut_stacks *roots, const struct stacks *tree, uint32_t root)
{
	id_list *frames = &roots->root_frames;

	stacks_unfold(tree, root, frames);
	if (frames->count > MAX_ROOT_DEPTH)
		return true;
	VEC_SORT(frames, by_value);
	for (size_t i = 1; i < frames->count; i++)
		if (frames->items[i] == frames->items[i - 1])
			return true;
	VEC_EACH (frame, &roots->frames)
		if (bsearch(frame, frames->items, frames->count, sizeof(*frame), by_value))
			return true;
	return false;
}

static bool is_known(const struct seen_stack *seen)
{
	return !seen->is_cut || seen->root;
}

/* Try to complete the stack at @index from its neighbour. Returns whether it now has a root. */
static bool infer_root(struct cut_stacks *roots, struct stacks *tree, uint32_t index,
		       uint32_t neighbour)
{
	struct seen_stack *cut = &roots->seen.items[index];
	const struct seen_stack *known = &roots->seen.items[neighbour];

	if (is_known(cut) || cut->is_hopeless || !is_known(known))
		return is_known(cut);
	cut->is_hopeless = ++cut->attempts == MAX_ATTEMPTS;
	stacks_unfold(tree, cut->node, &roots->frames);
	uint32_t address = roots->frames.items[roots->frames.count - 1];
	uint32_t root = find_root(roots, tree, known, address);

	if (!root || may_hide_recursion(roots, tree, root))
		return false;
	struct anchor *anchor =
		IDMAP_ITEM(&roots->anchor_keys, &roots->anchors, idmap_pair(cut->thread, address));

	anchor->is_ambiguous |= anchor->root && anchor->root != root;
	anchor->root = cut->root = root;
	cut->source = known->is_cut ? neighbour + 1 : 0;
	VEC_PUSH(&roots->rooted, index);
	return true;
}

/* Returns the index + 1 of the stack of @sample, or 0 if there is no room for it. */
static uint32_t intern_stack(struct cut_stacks *roots, struct address_stacks *set,
			     const struct thread_sample *sample)
{
	uint64_t key = idmap_pair(sample->thread, sample->stack);
	uint32_t index = idmap_find(&roots->seen_keys, key);

	if (index != IDMAP_NONE)
		return index + 1;
	struct stack_version version = set->versions.items[sample->stack];
	struct seen_stack seen = { sample->thread, version.node, sample->stack };

	stacks_unfold(&set->tree, seen.node, &roots->frames);
	seen.is_cut = roots->frames.count == EVENTPIPE_MAX_DEPTH;
	if (roots->seen.count == MAX_SEEN) {
		mark_ambiguous_anchors(roots, &set->tree, seen.thread, seen.node, seen.is_cut);
		return 0;
	}
	seen.is_hopeless = seen.is_cut &&
			   count_of(&roots->frames, roots->frames.items[EVENTPIPE_MAX_DEPTH - 1]) >
				   1;
	if (seen.is_cut && !seen.is_hopeless) {
		seen.version = (uint32_t)set->versions.count;
		VEC_PUSH(&set->versions, (struct stack_version){ version.node, sample->time_ns });
	}
	idmap_add(&roots->seen_keys, key);
	VEC_PUSH(&roots->seen, seen);
	return (uint32_t)roots->seen.count;
}

static void move_on(struct cut_stacks *roots, struct stacks *tree, struct thread_roots *thread,
		    uint32_t seen)
{
	id_list *rootless = &thread->rootless;
	bool has_root = seen &&
			(thread->seen ? infer_root(roots, tree, seen - 1, thread->seen - 1) :
					is_known(&roots->seen.items[seen - 1]));

	thread->seen = seen;
	if (seen && !has_root) {
		if (rootless->count == MAX_ROOTLESS)
			VEC_SHIFT(rootless, MAX_ROOTLESS / 2);
		VEC_PUSH(rootless, seen - 1);
		return;
	}
	for (uint32_t later = seen - 1; seen && rootless->count;
	     later = rootless->items[--rootless->count])
		if (!infer_root(roots, tree, rootless->items[rootless->count - 1], later))
			break;
	rootless->count = 0;
}

void cut_stacks_add(struct cut_stacks *roots, struct address_stacks *set,
		    struct thread_sample *samples, size_t count)
{
	for (struct thread_sample *sample = samples; sample < samples + count; sample++) {
		while (UNLIKELY(sample->thread >= roots->threads.count))
			VEC_PUSH(&roots->threads, (struct thread_roots){ 0 });
		struct thread_roots *thread = &roots->threads.items[sample->thread];

		if (UNLIKELY(thread->version != sample->stack + 1)) {
			thread->version = sample->stack + 1;
			move_on(roots, &set->tree, thread, intern_stack(roots, set, sample));
			thread->result = thread->seen ?
						 roots->seen.items[thread->seen - 1].version :
						 sample->stack;
		}
		sample->stack = thread->result;
	}
}

void cut_stacks_finish(struct cut_stacks *roots, struct address_stacks *set)
{
	struct stacks *tree = &set->tree;

	for (size_t i = 0; roots->rooted.count && i < roots->seen.count; i++) {
		const struct seen_stack *seen = &roots->seen.items[i];

		mark_ambiguous_anchors(roots, tree, seen->thread, seen->node, seen->is_cut);
	}
	VEC_EACH (index, &roots->rooted) {
		const struct seen_stack *cut = &roots->seen.items[*index];
		struct stack_version *version = &set->versions.items[cut->version];
		uint32_t anchor = idmap_find(&roots->anchor_keys,
					     idmap_pair(cut->thread, anchor_of(tree, cut->node)));

		version->is_inferred =
			!roots->anchors.items[anchor].is_ambiguous &&
			(!cut->source ||
			 set->versions.items[roots->seen.items[cut->source - 1].version]
				 .is_inferred);
		stacks_unfold(tree, cut->node, &roots->frames);
		version->node = version->is_inferred ? join_stacks(tree, cut->root, &roots->frames,
								   roots->frames.count) :
						       cut->node;
	}
}

#include "model/tree.h"

#include "base/radix.h"
#include "model/boxes.h"

struct branch {
	uint64_t total, self, self_count;
	uint32_t first_child, next_sibling;
};

static int by_name(const void *left, const void *right, void *context)
{
	const struct profile *profile = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return strcmp(profile_frame_name(profile, a), profile_frame_name(profile, b)) ?:
											COMPARE(a, b);
}

static uint64_t rank_of(const void *key)
{
	return *(const uint64_t *)key >> 32;
}

/* Link each node that has samples below it to its parent, in order of name. */
static void link_children(struct branch *branches, const struct profile *profile,
			  const struct stacks *stacks, const bool *used)
{
	size_t frame_count = profile->frames.count;
	SCOPED(mem_drop) uint32_t *sorted = mem_alloc(frame_count, sizeof(*sorted));
	SCOPED(mem_drop) uint32_t *rank = mem_alloc(frame_count, sizeof(*rank));
	VEC(uint64_t) order = { 0 };
	size_t box_count = 0;

	for (uint32_t i = 0; i < frame_count; i++)
		if (profile->frames.items[i].box == i)
			sorted[box_count++] = i;
	qsort_r(sorted, box_count, sizeof(*sorted), by_name, (void *)profile);
	for (uint32_t i = 0; i < box_count; i++)
		rank[sorted[i]] = i;
	for (uint32_t stack = 1; stack < stacks_count(stacks); stack++)
		if (used[stack])
			VEC_PUSH(&order, idmap_pair(rank[stacks_frame(stacks, stack)], stack));
	VEC_RADIX_SORT(&order, rank_of);
	for (size_t i = order.count; i--;) {
		uint32_t stack = (uint32_t)order.items[i];
		struct branch *parent = &branches[stacks_parent(stacks, stack)];

		branches[stack].next_sibling = parent->first_child;
		parent->first_child = stack;
	}
	free(order.items);
}

void tree_init(struct tree *tree, const struct profile *profile, const struct series *series)
{
	SCOPED(boxes_deinit) struct boxes boxes;

	boxes_init(&boxes, profile);
	const struct stacks *stacks = boxes.stacks;
	SCOPED(mem_drop) uint8_t *kinds = boxes_weigh_kinds(&boxes, profile, series);
	SCOPED(mem_drop)
	struct branch *branches = mem_alloc(stacks_count(stacks), sizeof(*branches));
	SCOPED(mem_drop) bool *used = mem_alloc(stacks_count(stacks), sizeof(*used));
	uint64_t offset = 0;
	uint32_t depth = 0;

	*tree = (struct tree){ 0 };
	VEC_EACH (sample, &series->samples) {
		uint32_t stack = boxes_stack(&boxes, sample->stack);

		branches[stack].self += sample->weight;
		branches[stack].self_count += sample->count;
		used[stack] = true;
	}
	for (uint32_t stack = (uint32_t)stacks_count(stacks); --stack;) {
		uint32_t parent = stacks_parent(stacks, stack);

		branches[stack].total += branches[stack].self;
		branches[parent].total += branches[stack].total;
		used[parent] |= used[stack];
	}
	link_children(branches, profile, stacks, used);

	for (uint32_t stack = branches[STACK_EMPTY].first_child; stack;) {
		const struct branch *branch = &branches[stack];

		VEC_PUSH(&tree->nodes,
			 (struct tree_node){ stack, stacks_frame(stacks, stack), kinds[stack],
					     depth, offset, branch->total, branch->self,
					     branch->self_count });
		tree->height = MAX(tree->height, depth + 1);
		if (branch->first_child) {
			stack = branch->first_child;
			depth++;
			continue;
		}
		/* A node's own weight lies to the right of its children. */
		for (offset += branch->self; stack && !branches[stack].next_sibling; depth--) {
			stack = stacks_parent(stacks, stack);
			offset += branches[stack].self;
		}
		stack = branches[stack].next_sibling;
	}
}

void tree_deinit(struct tree *tree)
{
	free(tree->nodes.items);
}

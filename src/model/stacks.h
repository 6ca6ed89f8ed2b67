/*
 * stacks.h: call stacks stored once, as a tree. A stack is the id of its leaf node, a parent's id
 * is below its children's, and 0 is the empty stack. All zeroes is an empty tree.
 */
#pragma once

#include "base/idmap.h"

#define STACK_EMPTY 0

/** Readers refuse a trace with deeper stacks, or with more nodes. */
#define STACK_MAX_DEPTH 8192
#define STACK_MAX_NODES 30000000

/** Where a file can repeat a deep stack in a few bytes: the frames of all its samples together. */
#define STACK_MAX_SAMPLE_FRAMES 250000000

typedef VEC(uint32_t) id_list;

/*
 * Stacks are added from the root up, so most nodes come right after their parent, and are found
 * there. Only the others, the branches, are in a hash table.
 */
struct stacks {
	VEC(uint64_t) nodes; /* parent and frame, by id less one */
	struct idmap branch_index;
	id_list branches;
};

static inline void stacks_deinit(struct stacks *stacks)
{
	free(stacks->nodes.items);
	idmap_deinit(&stacks->branch_index);
	free(stacks->branches.items);
	*stacks = (struct stacks){ 0 };
}

/** One more than the highest id. */
static inline size_t stacks_count(const struct stacks *stacks)
{
	return stacks->nodes.count + 1;
}

/** The stack in which the leaf of @parent has called @frame. */
static inline uint32_t stacks_push(struct stacks *stacks, uint32_t parent, uint32_t frame)
{
	uint64_t key = idmap_pair(parent, frame);

	if (LIKELY(parent < stacks->nodes.count && stacks->nodes.items[parent] == key))
		return parent + 1;
	if (parent != stacks->nodes.count) {
		uint32_t branch = idmap_intern(&stacks->branch_index, key);

		if (branch < stacks->branches.count)
			return stacks->branches.items[branch];
		VEC_PUSH(&stacks->branches, (uint32_t)stacks_count(stacks));
	}
	VEC_PUSH(&stacks->nodes, key);
	return (uint32_t)stacks->nodes.count;
}

static inline uint32_t stacks_parent(const struct stacks *stacks, uint32_t stack)
{
	return (uint32_t)(stacks->nodes.items[stack - 1] >> 32);
}

static inline uint32_t stacks_frame(const struct stacks *stacks, uint32_t stack)
{
	return (uint32_t)stacks->nodes.items[stack - 1];
}

static inline void id_list_deinit(id_list *list)
{
	free(list->items);
}

/** The number of frames in each stack, by id. The caller frees it. */
static inline uint16_t *stacks_depths(const struct stacks *stacks)
{
	uint16_t *depths = mem_alloc(stacks_count(stacks), sizeof(*depths));

	for (uint32_t stack = 1; stack < stacks_count(stacks); stack++)
		depths[stack] = (uint16_t)(depths[stacks_parent(stacks, stack)] + 1);
	return depths;
}

/** Replace @frames with those of @stack, leaf first. */
static inline void stacks_unfold(const struct stacks *stacks, uint32_t stack, id_list *frames)
{
	for (frames->count = 0; stack != STACK_EMPTY; stack = stacks_parent(stacks, stack))
		VEC_PUSH(frames, stacks_frame(stacks, stack));
}

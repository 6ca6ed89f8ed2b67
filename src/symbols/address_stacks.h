/*
 * address_stacks.h: stacks of addresses, kept until their names are known.
 *
 * Names mostly come at a trace's end, and the same addresses can mean other code at another time.
 * So a stack is stored once, and split into versions only when code under one of its addresses is
 * replaced. Memory follows the versions, not the samples. All zeroes is an empty set.
 */
#pragma once

#include "model/stacks.h"

struct code_address {
	uint64_t changed_ns; /* when code here was last loaded or unloaded; 0 for never */
	uint32_t next_in_page; /* id + 1 */
};

struct stack_version {
	uint32_t node; /* in ->tree, whose frames are ids of addresses */
	uint64_t time_ns; /* of its first use */
	bool is_inferred; /* its outer frames were inferred, not recorded */
};

struct address_stack {
	uint32_t node, version;
	uint64_t checked; /* the value of ->changes + 1 when ->version was last found right */
};

struct address_stacks {
	struct idmap address_ids, pages, by_content;
	VEC(struct code_address) addresses;
	VEC(uint32_t) page_heads;
	struct stacks tree;
	VEC(struct address_stack) stacks;
	VEC(struct stack_version) versions;
	uint64_t changes;
};

void address_stacks_deinit(struct address_stacks *set);

/** A handle for the @size bytes of addresses at @data, leaf first, each @width bytes wide. */
uint32_t address_stacks_intern(struct address_stacks *set, const void *data, size_t size,
			       size_t width);

/** Code was loaded or unloaded. Calls of this and address_stacks_at() come in order of time. */
void address_stacks_code_changed(struct address_stacks *set, uint64_t start, uint64_t size,
				 uint64_t time_ns);

void address_stacks_refresh(struct address_stacks *set, struct address_stack *stack,
			    uint64_t time_ns);

/** The version of the stack with @handle that is current at @time_ns. */
static inline uint32_t address_stacks_at(struct address_stacks *set, uint32_t handle,
					 uint64_t time_ns)
{
	struct address_stack *stack = &set->stacks.items[handle];

	if (UNLIKELY(stack->checked != set->changes + 1))
		address_stacks_refresh(set, stack, time_ns);
	return stack->version;
}

/** For each address, whether a stack returns to it. The caller frees the array. */
bool *address_stacks_find_returns(const struct address_stacks *set);

static inline uint64_t address_stacks_address(const struct address_stacks *set, uint32_t id)
{
	return set->address_ids.keys.items[id];
}

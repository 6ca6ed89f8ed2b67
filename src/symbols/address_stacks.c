#include "symbols/address_stacks.h"

#include "symbols/code_map.h"

#include <string.h>
#include <xxhash.h>

#define PAGE_BITS 11

void address_stacks_deinit(struct address_stacks *set)
{
	idmap_deinit(&set->address_ids);
	idmap_deinit(&set->pages);
	idmap_deinit(&set->by_content);
	free(set->addresses.items);
	free(set->page_heads.items);
	stacks_deinit(&set->tree);
	free(set->stacks.items);
	free(set->versions.items);
}

static uint32_t intern_address(struct address_stacks *set, uint64_t address)
{
	uint32_t id = idmap_intern(&set->address_ids, address);

	if (id == set->addresses.count) {
		uint32_t *head = IDMAP_ITEM(&set->pages, &set->page_heads, address >> PAGE_BITS);

		VEC_PUSH(&set->addresses, (struct code_address){ .next_in_page = *head });
		*head = id + 1;
	}
	return id;
}

uint32_t address_stacks_intern(struct address_stacks *set, const void *data, size_t size,
			       size_t width)
{
	/* The hash stands for the content: a million stacks collide once in 40 million traces. */
	uint32_t handle = idmap_intern(&set->by_content, XXH3_64bits(data, size));
	uint32_t node = STACK_EMPTY;

	if (handle < set->stacks.count)
		return handle;
	for (size_t end = size; end; end -= width) {
		uint64_t address = 0;

		memcpy(&address, (const char *)data + end - width, width);
		node = stacks_push(&set->tree, node, intern_address(set, address));
	}
	VEC_PUSH(&set->stacks, (struct address_stack){ .node = node });
	return handle;
}

void address_stacks_code_changed(struct address_stacks *set, uint64_t start, uint64_t size,
				 uint64_t time_ns)
{
	if (size > CODE_MAX_SIZE)
		return;
	for (uint64_t page = start >> PAGE_BITS; page <= (start + size) >> PAGE_BITS; page++) {
		const uint32_t *head = IDMAP_LOOKUP(&set->pages, &set->page_heads, page);

		for (uint32_t link = head ? *head : 0; link;) {
			struct code_address *address = &set->addresses.items[link - 1];

			if (address_stacks_address(set, link - 1) - start < size) {
				address->changed_ns = time_ns + 1;
				set->changes++;
			}
			link = address->next_in_page;
		}
	}
}

static bool is_outdated(const struct address_stacks *set, const struct stack_version *version)
{
	for (uint32_t node = version->node; node; node = stacks_parent(&set->tree, node))
		if (set->addresses.items[stacks_frame(&set->tree, node)].changed_ns >
		    version->time_ns + 1)
			return true;
	return false;
}

void address_stacks_refresh(struct address_stacks *set, struct address_stack *stack,
			    uint64_t time_ns)
{
	if (!stack->checked || is_outdated(set, &set->versions.items[stack->version])) {
		stack->version = (uint32_t)set->versions.count;
		VEC_PUSH(&set->versions, (struct stack_version){ stack->node, time_ns });
	}
	stack->checked = set->changes + 1;
}

bool *address_stacks_find_returns(const struct address_stacks *set)
{
	const struct stacks *tree = &set->tree;
	bool *is_return = mem_alloc(set->addresses.count, sizeof(*is_return));

	for (uint32_t node = 1; node < stacks_count(tree); node++)
		if (stacks_parent(tree, node))
			is_return[stacks_frame(tree, stacks_parent(tree, node))] = true;
	return is_return;
}

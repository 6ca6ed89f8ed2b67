#include "runtime/heap_copies.h"

#include <string.h>

void heap_plan_add(struct heap_plan *plan, struct heap_rule rule)
{
	uint64_t type = rule.type;

	for (unsigned i = 0; i < HEAP_RULE_PROBES; i++) {
		struct heap_rule *slot = &plan->rules[heap_rule_slot(type, i)];

		if (slot->type && slot->type != type)
			continue;
		rule.type = slot->type;
		*slot = rule;
		__atomic_store_n(&slot->type, type, __ATOMIC_RELEASE);
		return;
	}
}

void heap_plan_start(struct heap_plan *plan, uint32_t room)
{
	__atomic_store_n(&plan->room, room, __ATOMIC_RELEASE);
}

const struct heap_copy *heap_copies_next(const struct capture *capture,
					 const struct heap_copy *previous)
{
	size_t offset = previous ? (size_t)((const uint8_t *)previous->words - capture->objects) +
					   previous->size :
				   0;

	if (capture->objects_size - offset < sizeof(*previous))
		return NULL;
	const struct heap_copy *copy = (const void *)(capture->objects + offset);

	return copy->size % 8 || copy->size > capture->objects_size - offset - sizeof(*copy) ?
		       NULL :
		       copy;
}

static bool read_copies(void *context, uint64_t address, void *data, size_t size)
{
	for (const struct heap_copy *copy = NULL; (copy = heap_copies_next(context, copy));) {
		uint64_t offset = address - copy->address;

		if (offset < copy->size && size <= copy->size - offset)
			return memcpy(data, (const uint8_t *)copy->words + offset, size);
	}
	return false;
}

struct process_access heap_copies_access(const struct capture *capture)
{
	return (struct process_access){ .read = read_copies, .context = (void *)capture };
}

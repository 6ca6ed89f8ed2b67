#include "objects.h"

#include "kernel.h"

#include <sys/param.h>

/*
 * Each read is a system call of a microsecond or two. The runtime's frames, which have the chains,
 * lie close together at the root end of a stack, so the search ends after a run of other objects.
 */
#define MAX_READS 160
#define FIRST_MISSES 22
#define LATER_MISSES 13

#define HEADER_SIZE 16U
#define FIRST_READ 256U /* enough for most objects */
#define WORDS_ABOVE_MARKER 32

struct copier {
	const struct heap_plan *plan;
	int memory_fd;
	uint8_t *start, *end, *limit; /* of the copies */
	unsigned reads;
	int misses_left;
};

static const struct heap_rule *find_rule(const struct heap_plan *plan, const struct heap_copy *copy)
{
	if (copy->size < HEADER_SIZE)
		return NULL;
	uint64_t type = copy->words[plan->type_word & 1] >> (plan->type_shift & 63) &
			plan->type_mask;

	for (unsigned i = 0; i < HEAP_RULE_PROBES; i++) {
		const struct heap_rule *rule = &plan->rules[heap_rule_slot(type, i)];
		uint64_t found = __atomic_load_n(&rule->type, __ATOMIC_ACQUIRE);

		if (!found || found == type)
			return found ? rule : NULL;
	}
	return NULL;
}

static uint8_t *after(const struct heap_copy *copy)
{
	return (uint8_t *)copy->words + copy->size;
}

static bool has_copy(const struct copier *c, uint64_t address)
{
	for (const uint8_t *at = c->start; at < c->end; at = after((const void *)at))
		if (((const struct heap_copy *)at)->address == address)
			return true;
	return false;
}

static bool is_gc_busy(const struct copier *c)
{
	uint64_t value = 0;

	return KERNEL(pread64, c->memory_fd, &value, MIN(c->plan->busy_width, sizeof(value)),
		      c->plan->busy) < 0 ||
	       value;
}

static void read_object(const struct copier *c, struct heap_copy *copy, uint64_t size)
{
	long copied = KERNEL(pread64, c->memory_fd, copy->words, size, copy->address);

	copy->size = (uint64_t)MAX(copied, 0) & ~7ULL;
}

static uint32_t half_word(const struct heap_copy *copy, uint64_t index)
{
	return index < copy->size / 4 ? (uint32_t)(copy->words[index / 2] >> index % 2 * 32) : 0;
}

/* Returns false if there is no time or room for more. */
static bool copy_object(struct copier *c, uint64_t address)
{
	struct heap_copy *copy = (void *)c->end;

	if (address % 8 || address < c->plan->low || address >= c->plan->high ||
	    has_copy(c, address))
		return true;
	if ((!c->reads++ && is_gc_busy(c)) || c->reads > MAX_READS ||
	    c->end + sizeof(*copy) + FIRST_READ > c->limit)
		return false;
	copy->address = address;
	read_object(c, copy, FIRST_READ);
	const struct heap_rule *rule = find_rule(c->plan, copy);
	uint64_t size = rule ? rule->size : HEADER_SIZE;

	if (rule && rule->length_at)
		size += 8ULL * half_word(copy, rule->length_at / 4);
	size = MIN(size, (uint64_t)(c->limit - (uint8_t *)copy->words));
	if (size > FIRST_READ)
		read_object(c, copy, size);
	copy->size = MIN(copy->size, size) & ~7ULL;
	c->end = after(copy);
	return true;
}

static uint64_t reference(const struct heap_plan *plan, const struct heap_copy *copy,
			  uint64_t index)
{
	if (!plan->has_narrow_references)
		return index < copy->size / 8 ? copy->words[index] : 0;
	uint64_t narrow = half_word(copy, index);

	return narrow ? plan->reference_base + (narrow << (plan->reference_shift & 63)) : 0;
}

/* Copy the object at @address and, if it starts a chain, all that its links lead to. */
static bool copy_chain(struct copier *c, uint64_t address)
{
	const uint8_t *first = c->end;
	bool prolongs = false;

	if (!copy_object(c, address))
		return false;
	for (const uint8_t *at = first; at < c->end; at = after((const void *)at)) {
		const struct heap_copy *copy = (const void *)at;
		const struct heap_rule *rule = find_rule(c->plan, copy);
		uint64_t links = rule && (rule->is_start || at != first) ? rule->links : 0;

		for (uint64_t i = 0; links; i++, links >>= 1)
			if (links & 1 && !copy_object(c, reference(c->plan, copy, i)))
				return false;
		prolongs |= at == first && rule && rule->prolongs_search;
	}
	if (c->end > first)
		c->misses_left = MAX(c->misses_left - 1, prolongs ? LATER_MISSES : 0);
	return true;
}

static void search_at_markers(struct copier *c, const uint64_t *stack, uint32_t count)
{
	uint64_t marker = c->plan->marker;

	for (uint32_t i = 0, end = 0; i < count; i++)
		if (stack[i] == marker)
			end = i + WORDS_ABOVE_MARKER;
		else if (i <= end && end)
			copy_chain(c, stack[i]);
}

void objects_copy(const struct heap_plan *plan, int memory_fd, struct agent_record *record,
		  bool has_registers)
{
	uint64_t *stack = (void *)(record + 1);
	uint32_t left = record->stack_size / 8;
	uint8_t *start = (void *)(stack + left);
	struct copier c = { plan, memory_fd,   start, start, (uint8_t *)record + record->size,
			    0,	  FIRST_MISSES };

	if (plan->marker)
		search_at_markers(&c, stack, left);
	while (!plan->marker && left && c.misses_left && copy_chain(&c, stack[left - 1]))
		left--;
	for (size_t i = 0; has_registers && !plan->marker && !left && i < AGENT_IP; i++)
		left = !copy_chain(&c, record->registers[i]);
	record->unsearched = 8 * left;
	record->objects_size = c.reads && is_gc_busy(&c) ? 0 : (uint32_t)(c.end - c.start);
}

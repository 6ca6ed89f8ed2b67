/* The tables are those of ecalllist.h, qcallentrypoints.cpp and gcinterface.h in dotnet/runtime. */
#include "runtime/clr/counters.h"

#include "base/mem.h"
#include "model/metric.h"
#include "runtime/clr/peek.h"
#include "symbols/getter.h"

#define MAX_SECTION_SIZE (16 * MIB)
#define PIECE_SIZE (64 * KIB)
#define MAX_NAME_SIZE 64
#define NS_PER_TICK 100

/* Methods of IGCHeap, whose order is fixed, since a GC of another version may be loaded. */
enum { SLOT_COLLECTION_COUNT = 23, SLOT_ALLOCATED_BYTES = 27, SLOT_PAUSE_DURATION = 79 };

static const struct {
	const char *name;
	enum metric metric;
	uint64_t mask, scale;
} calls[] = {
	{ "_GetTotalPauseDuration", METRIC_GC_PAUSE, UINT64_MAX, NS_PER_TICK },
	{ "GetExceptionCount", METRIC_EXCEPTIONS, UINT32_MAX, 1 },
	{ "GetCompiledMethodCount", METRIC_JIT_METHODS, UINT64_MAX, 1 },
	{ "GetCompilationTimeInTicks", METRIC_JIT_TIME, UINT64_MAX, NS_PER_TICK },
};

struct clr_counters {
	struct getters getters;
	uint64_t functions[ARRAY_SIZE(calls)];
	uint64_t heap; /* the IGCHeap; or 0 */
};

static void find_names(const struct clr_image *image, uint64_t *names)
{
	const Elf64_Shdr *section = elf_file_section(image->file, ".rodata");
	SCOPED(mem_drop) char *piece = mem_alloc(PIECE_SIZE + MAX_NAME_SIZE, 1);

	for (uint64_t at = 0; section && at < MIN(section->sh_size, MAX_SECTION_SIZE);
	     at += PIECE_SIZE) {
		size_t size = MIN(section->sh_size - at, PIECE_SIZE + MAX_NAME_SIZE);

		if (!elf_file_read(image->file, section->sh_offset + at, piece, size))
			return;
		for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
			const char *found =
				memmem(piece, size, calls[i].name, strlen(calls[i].name) + 1);

			if (found && !names[i])
				names[i] = image->bias + section->sh_addr + at +
					   (uint64_t)(found - piece);
		}
	}
}

/* In the table of internal calls, the address of each name follows that of its function. */
static void find_functions(const struct clr_image *image, uint64_t *functions)
{
	const Elf64_Shdr *section = elf_file_section(image->file, ".data.rel.ro");
	size_t count = section ? MIN(section->sh_size, MAX_SECTION_SIZE) / 8 : 0;
	SCOPED(mem_drop) uint64_t *words = mem_alloc(count + 1, 8);
	uint64_t names[ARRAY_SIZE(calls)] = { 0 };

	if (!count ||
	    !process_read(image->memory, image->bias + section->sh_addr, words, 8 * count))
		return;
	find_names(image, names);
	for (size_t at = 1; at < count; at++)
		for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
			if (names[i] && words[at] == names[i])
				functions[i] = words[at - 1];
}

static uint64_t heap_method(const struct clr_counters *counters, uint64_t heap, size_t slot)
{
	const struct process_access *memory = counters->getters.memory;

	return peek_word(memory, peek_word(memory, heap) + 8 * slot);
}

static double call(struct clr_counters *counters, uint64_t function, uint64_t mask,
		   const uint64_t arguments[GETTER_ARGUMENTS])
{
	uint64_t result;

	return getter_call(&counters->getters, function, arguments, &result) ?
		       (double)(result & mask) :
		       NAN;
}

struct clr_counters *clr_counters_create(const struct clr_image *image)
{
	if (image->file->header.e_machine != EM_X86_64)
		return NULL;
	struct clr_counters *c = NEW(struct clr_counters);

	c->getters = (struct getters){ image->memory, image->constants };
	find_functions(image, c->functions);
	/*
	 * That call goes to the heap, and so shows where it is and vouches for its methods' order.
	 */
	call(c, c->functions[0], 0, (uint64_t[GETTER_ARGUMENTS]){ 0 });
	if (heap_method(c, c->getters.last_object, SLOT_PAUSE_DURATION) == c->getters.last_method)
		c->heap = c->getters.last_object;
	return c;
}

static double ask_heap(struct clr_counters *counters, size_t slot, uint64_t mask, uint64_t argument)
{
	return call(counters, heap_method(counters, counters->heap, slot), mask,
		    (uint64_t[GETTER_ARGUMENTS]){ counters->heap, argument });
}

void clr_counters_read(struct clr_counters *counters, double *totals)
{
	double older = 0;

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		totals[calls[i].metric] = (double)calls[i].scale *
					  call(counters, counters->functions[i], calls[i].mask,
					       (uint64_t[GETTER_ARGUMENTS]){ 0 });
	if (!counters->heap)
		return;
	totals[METRIC_ALLOC] = ask_heap(counters, SLOT_ALLOCATED_BYTES, UINT64_MAX, 0);
	/* The runtime counts a collection for each generation that it takes. */
	for (unsigned generation = 3; generation--;) {
		double count = ask_heap(counters, SLOT_COLLECTION_COUNT, UINT32_MAX, generation);

		totals[METRIC_GC_YOUNG + generation] = count - older;
		older = count;
	}
}

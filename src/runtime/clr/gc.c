/* The layouts are those of gcinterface.dac.h and handletablepriv.h in dotnet/runtime. */
#include "runtime/clr/gc.h"

#include "runtime/clr/peek.h"

#include <string.h>
#include <xxhash.h>

#define GENERATIONS 5
#define MAX_GENERATION_SIZE 1024
#define MAX_HEAPS 1024
#define MAX_REGIONS (1 << 20)
#define MAX_ADDRESS ((uint64_t)1 << 48)

/* The words of GcDacVars. */
enum {
	VAR_VERSION,
	VAR_GENERATION_SIZE,
	VAR_GENERATION_COUNT,
	VAR_GENERATIONS = 6,
	VAR_EPHEMERAL_REGION = 10,
	VAR_ALLOCATED = 15,
	VAR_FINALIZER_QUEUE = 18,
	VAR_HEAP_COUNT = 22,
	VAR_HEAPS,
	VAR_INVALID_COUNT,
	VAR_HANDLE_MAP = 29,
	VAR_HEAP_OFFSETS,
	VAR_GENERATION_OFFSETS,
	VARS,
};

#define VARS_MAJOR_VERSION 2

/* The members of the two tables of offsets. */
enum { HEAP_ALLOCATED, HEAP_EPHEMERAL_REGION, HEAP_FINALIZER_QUEUE, HEAP_GENERATIONS = 18 };
enum { GENERATION_FIRST_REGION = 1, GENERATION_START };

struct region_header {
	uint64_t allocated, committed, reserved, used, start, flags, next;
};

#define REGION_IS_FROZEN 1

#define FREE_SPACE_WORDS 5
#define FREE_SPACE_WORDS_WITH_SEGMENTS 7

/* After one list for each generation, the queue has two of objects that are ready. */
#define FINALIZER_LISTS (GENERATIONS + 2)
#define MAX_FINALIZER_QUEUE (100 * MIB)

#define HANDLE_BLOCKS 120
#define HANDLES_PER_BLOCK 64
#define MAX_HANDLE_SEGMENTS 20000

enum { HANDLE_STRONG = 2, HANDLE_PINNED, HANDLE_COUNTED = 5, HANDLE_DEPENDENT, HANDLE_SIZED = 8 };

struct handle_segment {
	uint8_t ages[4 * HANDLE_BLOCKS], chains[HANDLE_BLOCKS], free_masks[8 * HANDLE_BLOCKS];
	uint8_t types[HANDLE_BLOCKS], data_blocks[HANDLE_BLOCKS], locks[HANDLE_BLOCKS];
	uint8_t rest[2176]; /* 6 bytes for each type of handle, the next segment, and the table */
};

_Static_assert(sizeof(struct handle_segment) == 4096, "the handles follow the first page");

static uint64_t table_offset(const struct gc *gc, uint64_t table, size_t index)
{
	return (uint64_t)(int32_t)peek_u32(gc->memory, table + 4 * index);
}

static bool is_plausible(const struct gc *gc)
{
	return gc->generation_size <= MAX_GENERATION_SIZE &&
	       gc->first_region < gc->generation_size && gc->invalid_count && gc->handle_map &&
	       gc->generations;
}

bool gc_init_from_variables(struct gc *gc, const struct process_access *memory, uint64_t address)
{
	uint64_t vars[VARS];

	if (!process_read(memory, address, vars, sizeof(vars)) ||
	    (uint8_t)vars[VAR_VERSION] != VARS_MAJOR_VERSION ||
	    vars[VAR_GENERATION_COUNT] != GENERATIONS)
		return false;
	*gc = (struct gc){
		.memory = memory,
		.invalid_count = vars[VAR_INVALID_COUNT],
		.handle_map = vars[VAR_HANDLE_MAP],
		.generations = vars[VAR_GENERATIONS],
		.ephemeral_region = vars[VAR_EPHEMERAL_REGION],
		.allocated = vars[VAR_ALLOCATED],
		.finalizer_queue = vars[VAR_FINALIZER_QUEUE],
		.generation_size = vars[VAR_GENERATION_SIZE],
	};
	gc->first_region = table_offset(gc, vars[VAR_GENERATION_OFFSETS], GENERATION_FIRST_REGION);
	gc->generation_start = table_offset(gc, vars[VAR_GENERATION_OFFSETS], GENERATION_START);
	if (vars[VAR_HEAPS]) {
		uint64_t offsets = vars[VAR_HEAP_OFFSETS];

		gc->heaps = vars[VAR_HEAPS];
		gc->heap_count = vars[VAR_HEAP_COUNT];
		gc->generations = table_offset(gc, offsets, HEAP_GENERATIONS);
		gc->ephemeral_region = table_offset(gc, offsets, HEAP_EPHEMERAL_REGION);
		gc->allocated = table_offset(gc, offsets, HEAP_ALLOCATED);
		gc->finalizer_queue = table_offset(gc, offsets, HEAP_FINALIZER_QUEUE);
	}
	return is_plausible(gc);
}

bool gc_init_from_descriptor(struct gc *gc, const struct process_access *memory,
			     struct clr_descriptor *d)
{
	static const struct {
		const char *name;
		uint64_t value;
	} assumed[] = {
		{ "TotalGenerationCount", GENERATIONS },
		{ "HeapSegment.Allocated", offsetof(struct region_header, allocated) },
		{ "HeapSegment.Committed", offsetof(struct region_header, committed) },
		{ "HeapSegment.Mem", offsetof(struct region_header, start) },
		{ "HeapSegment.Flags", offsetof(struct region_header, flags) },
		{ "HeapSegment.Next", offsetof(struct region_header, next) },
		{ "CFinalize.FillPointers", 0 },
		{ "CFinalizeFillPointersLength", FINALIZER_LISTS },
		{ "HandleBlocksPerSegment", HANDLE_BLOCKS },
		{ "HandlesPerBlock", HANDLES_PER_BLOCK },
		{ "TableSegment.RgUserData", offsetof(struct handle_segment, data_blocks) },
		{ "TableSegment.RgValue", sizeof(struct handle_segment) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(assumed); i++)
		if (clr_descriptor_get(d, assumed[i].name) != assumed[i].value)
			return false;
	*gc = (struct gc){
		.memory = memory,
		.invalid_count = clr_descriptor_or(d, "StructureInvalidCount", 0),
		.handle_map = clr_descriptor_or(d, "HandleTableMap", 0),
		.heap_count = clr_descriptor_or(d, "NumHeaps", 0),
		.heaps = clr_descriptor_or(d, "Heaps", 0),
		.generations =
			clr_descriptor_or(d, "GCHeap.GenerationTable GCHeapGenerationTable", 0),
		.ephemeral_region = clr_descriptor_get(
			d, "GCHeap.EphemeralHeapSegment GCHeapEphemeralHeapSegment"),
		.allocated = clr_descriptor_get(d, "GCHeap.AllocAllocated GCHeapAllocAllocated"),
		.finalizer_queue =
			clr_descriptor_get(d, "GCHeap.FinalizeQueue GCHeapFinalizeQueue"),
		.generation_size = clr_descriptor_get(d, "Generation.!"),
		.first_region = clr_descriptor_get(d, "Generation.StartSegment"),
		.generation_start = clr_descriptor_get(d, "Generation.AllocationStart"),
	};
	return is_plausible(gc);
}

bool gc_is_busy(const struct gc *gc)
{
	return peek_u32(gc->memory, gc->invalid_count);
}

static size_t heap_count(const struct gc *gc)
{
	return gc->heaps ? MIN(peek_u32(gc->memory, gc->heap_count), MAX_HEAPS) : 1;
}

static uint64_t heap_at(const struct gc *gc, size_t index)
{
	return gc->heaps ? peek_word(gc->memory, peek_word(gc->memory, gc->heaps) + 8 * index) : 0;
}

static void add_region(struct gc_regions *regions, struct gc_region region)
{
	if (region.start == region.end)
		return;
	VEC_PUSH(&regions->list, region);
	/* The others grow without a GC. */
	if (region.space == GC_GEN1 || region.space == GC_GEN2)
		regions->fingerprint = XXH64(&region, 2 * sizeof(uint64_t), regions->fingerprint);
	if (region.space == GC_GEN2)
		regions->old_fingerprint =
			XXH64(&region, 2 * sizeof(uint64_t), regions->old_fingerprint);
}

/* Without regions, generations 1 and 0 follow generation 2 in its last segment. */
static void split_segment(const struct gc *gc, uint64_t generations, struct gc_region *segment,
			  struct gc_regions *regions)
{
	for (; segment->space > GC_GEN0; segment->space--) {
		uint64_t younger = generations + (segment->space - 1) * gc->generation_size;
		uint64_t end = peek_word(gc->memory, younger + gc->generation_start);

		add_region(regions, (struct gc_region){ segment->start, end, end, segment->space });
		segment->start = end;
	}
}

static bool read_heap(const struct gc *gc, uint64_t heap, struct gc_regions *regions, size_t *room)
{
	uint64_t ephemeral = peek_word(gc->memory, heap + gc->ephemeral_region);
	bool has_segments = gc->generation_start != CLR_ABSENT;
	uint64_t generations = heap + gc->generations;
	uint8_t state[2 * MAX_GENERATION_SIZE];

	/* Its counters add up what each GC promotes. */
	if (!process_read(gc->memory, generations + gc->generation_size, state,
			  2 * gc->generation_size))
		return false;
	regions->fingerprint = XXH64(state, gc->generation_size, regions->fingerprint);
	regions->old_fingerprint =
		XXH64(state + gc->generation_size, gc->generation_size, regions->old_fingerprint);
	for (enum gc_space space = has_segments ? GC_GEN2 : GC_GEN0; space < GENERATIONS; space++) {
		uint64_t at = peek_word(gc->memory, generations + space * gc->generation_size +
							    gc->first_region);

		for (struct region_header header; at; at = header.next) {
			if (!--*room || !process_read(gc->memory, at, &header, sizeof(header)))
				return false;
			struct gc_region region = { header.start, header.allocated,
						    header.committed,
						    header.flags & REGION_IS_FROZEN ? GC_FROZEN :
										      space };

			if (at == ephemeral)
				region.end = peek_word(gc->memory, heap + gc->allocated);
			if (at == ephemeral && has_segments && region.space == GC_GEN2)
				split_segment(gc, generations, &region, regions);
			add_region(regions, region);
		}
	}
	return true;
}

static int by_start(const void *left, const void *right)
{
	const struct gc_region *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

bool gc_read_regions(const struct gc *gc, struct gc_regions *regions)
{
	size_t room = MAX_REGIONS;
	uint64_t end = 0;

	regions->list.count = regions->fingerprint = regions->old_fingerprint = 0;
	for (size_t i = 0, count = heap_count(gc); i < count; i++)
		if (!read_heap(gc, heap_at(gc, i), regions, &room))
			return false;
	VEC_SORT(&regions->list, by_start);
	VEC_EACH (region, &regions->list) {
		if (region->start < end || region->end < region->start ||
		    region->end >= MAX_ADDRESS || region->start % 8)
			return false;
		end = region->end;
	}
	return regions->list.count && !gc_is_busy(gc);
}

/*
 * No descriptor has the two sums of a generation's free space. In gcpriv.h they come a few words
 * before its number, which is the last member to hold 0 to 4 in the five generations.
 */
static bool add_free_space(const struct gc *gc, uint64_t heap, uint64_t sums[GENERATIONS])
{
	uint64_t table[GENERATIONS * MAX_GENERATION_SIZE / 8];
	size_t words = gc->generation_size / 8;
	size_t distance = gc->generation_start == CLR_ABSENT ? FREE_SPACE_WORDS :
							       FREE_SPACE_WORDS_WITH_SEGMENTS;

	if (!process_read(gc->memory, heap + gc->generations, table, 8 * words * GENERATIONS))
		return false;
	for (size_t at = words; at-- > distance;) {
		size_t number = 0;

		while (number < GENERATIONS && (uint32_t)table[number * words + at] == number)
			number++;
		if (number < GENERATIONS)
			continue;
		while (number--)
			sums[number] += table[number * words + at - distance] +
					table[number * words + at - distance + 1];
		return true;
	}
	return false;
}

bool gc_read_sizes(const struct gc *gc, uint64_t sizes_out[GC_FROZEN])
{
	struct gc_regions regions = { 0 };
	uint64_t sizes[GC_SPACES] = { 0 }, free_space[GENERATIONS] = { 0 };
	bool is_whole = gc_read_regions(gc, &regions);

	VEC_EACH (region, &regions.list)
		sizes[region->space] += region->end - region->start;
	free(regions.list.items);
	for (size_t i = 0, count = heap_count(gc); i < count && is_whole; i++)
		is_whole = add_free_space(gc, heap_at(gc, i), free_space);
	for (enum gc_space space = 0; space < GENERATIONS; space++) {
		is_whole &= free_space[space] <= sizes[space];
		sizes_out[space] = sizes[space] - free_space[space];
	}
	return is_whole && !gc_is_busy(gc);
}

struct root_search {
	const struct process_access *memory;
	gc_visitor *visit;
	void *context;
	struct idmap segments;
};

static bool read_block(const struct root_search *s, uint64_t segment, size_t block,
		       uint64_t values[HANDLES_PER_BLOCK])
{
	const size_t size = HANDLES_PER_BLOCK * sizeof(*values);

	return block < HANDLE_BLOCKS &&
	       process_read(s->memory, segment + sizeof(struct handle_segment) + block * size,
			    values, size);
}

/* A free handle is null. */
static void visit_segment(const struct root_search *s, uint64_t address,
			  const struct handle_segment *segment)
{
	for (size_t block = 0; block < HANDLE_BLOCKS; block++) {
		uint64_t objects[HANDLES_PER_BLOCK], dependents[HANDLES_PER_BLOCK] = { 0 };
		uint8_t type = segment->types[block];
		enum gc_hold hold = type == HANDLE_PINNED    ? GC_PINNING :
				    type == HANDLE_DEPENDENT ? GC_DEPENDENT :
							       GC_STRONG;

		if ((hold == GC_STRONG && type != HANDLE_STRONG && type != HANDLE_COUNTED &&
		     type != HANDLE_SIZED) ||
		    !read_block(s, address, block, objects) ||
		    (hold == GC_DEPENDENT &&
		     !read_block(s, address, segment->data_blocks[block], dependents)))
			continue;
		for (size_t i = 0; i < HANDLES_PER_BLOCK; i++)
			if (objects[i])
				s->visit(s->context, hold, objects[i], dependents[i]);
	}
}

/* The layout depends on the number of types of handle. Each segment points back to its table. */
static bool visit_table(struct root_search *s, uint64_t table, size_t types)
{
	uint64_t at = peek_word(s->memory, table + 8 * ((types + 1) / 2)), links[2];
	struct handle_segment segment;
	bool is_table = false;

	for (; process_read(s->memory, at, &segment, sizeof(segment)); at = links[0]) {
		memcpy(links, segment.rest + 6 * types, sizeof(links));
		if (links[1] != table || idmap_find(&s->segments, at) != IDMAP_NONE ||
		    idmap_add(&s->segments, at) == MAX_HANDLE_SEGMENTS)
			break;
		visit_segment(s, at, &segment);
		is_table = true;
	}
	return is_table && !at;
}

/* Before .NET 11 nothing tells how many tables the server GC has: it may be more than its heaps. */
static bool visit_handles(const struct gc *gc, struct root_search *s)
{
	uint64_t bucket = peek_word(gc->memory, peek_word(gc->memory, gc->handle_map));
	uint64_t tables = peek_word(gc->memory, bucket);
	size_t count = 0;

	for (; count < (gc->heaps ? MAX_HEAPS : 1); count++) {
		uint64_t table = peek_word(gc->memory, tables + 8 * count);

		if (!visit_table(s, table, 12) && !visit_table(s, table, 13))
			break;
	}
	return count >= heap_count(gc) && s->segments.keys.count <= MAX_HANDLE_SEGMENTS;
}

/* Where the objects that wait for their finalizers are listed, and how many there are. */
static bool find_ready(const struct gc *gc, size_t heap, uint64_t *start_out, uint64_t *count_out)
{
	uint64_t queue = peek_word(gc->memory, heap_at(gc, heap) + gc->finalizer_queue);
	uint64_t ends[FINALIZER_LISTS];

	if (!process_read(gc->memory, queue, ends, sizeof(ends)))
		return false;
	*start_out = ends[GENERATIONS - 1];
	*count_out = (ends[FINALIZER_LISTS - 1] - *start_out) / 8;
	return *count_out <= MAX_FINALIZER_QUEUE;
}

uint64_t gc_count_finalizer_queue(const struct gc *gc)
{
	uint64_t total = 0, start, count;

	for (size_t i = 0, heaps = heap_count(gc); i < heaps; i++)
		total += find_ready(gc, i, &start, &count) ? count : 0;
	return total;
}

static bool visit_finalizer_queue(const struct gc *gc, size_t heap, const struct root_search *s)
{
	uint64_t at, count, objects[512];

	if (!find_ready(gc, heap, &at, &count))
		return false;
	for (size_t part; count; count -= part, at += 8 * part) {
		part = MIN(count, ARRAY_SIZE(objects));
		if (!process_read(s->memory, at, objects, 8 * part))
			return false;
		for (size_t i = 0; i < part; i++)
			s->visit(s->context, GC_FINALIZER_QUEUE, objects[i], 0);
	}
	return true;
}

bool gc_each_root(const struct gc *gc, gc_visitor *visit, void *context)
{
	struct root_search s = { gc->memory, visit, context };
	bool is_whole = visit_handles(gc, &s);

	idmap_deinit(&s.segments);
	for (size_t i = 0, count = heap_count(gc); i < count && is_whole; i++)
		is_whole = visit_finalizer_queue(gc, i, &s);
	return is_whole;
}

/*
 * The layout is that of gcdesc.h in dotnet/runtime. Below a MethodTable lies a count of series of
 * references, and then the series, downwards. A negative count is of a pattern that repeats for
 * each element of an array.
 */
#include "runtime/clr/shape.h"

#include "runtime/clr/peek.h"

#define HAS_COMPONENTS 0x80000000
#define MAX_OFFSETS (16 * MIB) /* of all types */
#define MAX_SERIES 65536

static bool add_run(offset_list *offsets, uint64_t start, uint64_t size, uint64_t end)
{
	if (start % 8 || start > end || size > end - start ||
	    offsets->count + size / 8 > MAX_OFFSETS)
		return false;
	for (uint64_t i = 0; i < size / 8; i++)
		VEC_PUSH(offsets, (uint32_t)(start + 8 * i));
	return true;
}

static bool read_pattern(const struct process_access *memory, uint64_t type, uint64_t count,
			 const struct shape *shape, offset_list *offsets)
{
	uint64_t at = peek_word(memory, type - 16) - (shape->base_size - OBJECT_HEADER_SIZE);

	for (uint64_t i = 0; i < count; i++) {
		uint64_t run = peek_word(memory, type - 24 - 8 * i), size = 8 * (run & UINT32_MAX);

		if (!add_run(offsets, at, size, shape->component_size))
			return false;
		at += size + (run >> 32);
	}
	return true;
}

static bool read_series(const struct process_access *memory, uint64_t type, uint64_t count,
			const struct shape *shape, offset_list *offsets)
{
	/* A size is stored less that of the whole object. */
	for (uint64_t i = 0, series[2]; i < count; i++) {
		if (!process_read(memory, type - 24 - 16 * i, series, sizeof(series)) ||
		    !series[1] ||
		    !add_run(offsets, series[1], series[0] + shape->base_size,
			     shape->base_size - OBJECT_HEADER_SIZE))
			return false;
	}
	return true;
}

static int ascending(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static bool read_offsets(const struct process_access *memory, uint64_t type,
			 const struct shape *shape, offset_list *offsets)
{
	int64_t count = (int64_t)peek_word(memory, type - 8);

	if (count > MAX_SERIES || count < -MAX_SERIES)
		return false;
	if (count < 0)
		return read_pattern(memory, type, (uint64_t)-count, shape, offsets);
	if (shape->component_size)
		return count == 1 &&
		       add_run(offsets, 0, shape->component_size, shape->component_size);
	return read_series(memory, type, (uint64_t)count, shape, offsets);
}

bool shape_read(const struct clr_runtime *runtime, uint64_t type, offset_list *offsets,
		struct shape *shape_out)
{
	uint64_t head = peek_word(runtime->gc.memory, type);
	struct shape shape = {
		.base_size = (uint32_t)(head >> 32),
		.component_size = head & HAS_COMPONENTS ? (uint16_t)head : 0,
		.first = (uint32_t)offsets->count,
	};

	/* A string's base size is not rounded up. */
	if (shape.base_size < OBJECT_MIN_SIZE - 2 ||
	    (head & runtime->has_references &&
	     !read_offsets(runtime->gc.memory, type, &shape, offsets))) {
		offsets->count = shape.first;
		return false;
	}
	shape.count = (uint32_t)offsets->count - shape.first;
	if (shape.count)
		qsort(offsets->items + shape.first, shape.count, sizeof(*offsets->items),
		      ascending);
	*shape_out = shape;
	return true;
}

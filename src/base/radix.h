/* radix.h: sorting by a number, several times faster than qsort() for thousands of items. */
#pragma once

#include "base/mem.h"

#include <string.h>

/** Items with equal keys keep their order. It is inlined so that @key_of can be. */
static ALWAYS_INLINE void radix_sort(void *items, size_t count, size_t size,
				     uint64_t (*key_of)(const void *item))
{
	if (count < 2)
		return;
	SCOPED(mem_drop) char *spare = mem_resize(NULL, count, size);
	char *from = items, *to = spare;
	uint64_t varying = 0;

	for (size_t i = 1; i < count; i++)
		varying |= key_of(from + i * size) ^ key_of(from);
	for (unsigned shift = 0; shift < 64; shift += 8) {
		size_t starts[257] = { 0 };
		char *sorted = to;

		if (!(uint8_t)(varying >> shift))
			continue;
		for (size_t i = 0; i < count; i++)
			starts[(uint8_t)(key_of(from + i * size) >> shift) + 1]++;
		for (size_t digit = 1; digit < 256; digit++)
			starts[digit] += starts[digit - 1];
		for (const char *item = from; item < from + count * size; item += size)
			memcpy(to + starts[(uint8_t)(key_of(item) >> shift)]++ * size, item, size);
		to = from;
		from = sorted;
	}
	if (from == spare)
		memcpy(to, from, count * size);
}

#define VEC_RADIX_SORT(vec, key_of) \
	radix_sort((vec)->items, (vec)->count, sizeof(*(vec)->items), key_of)

/* patches.h: a fuzzer's input as a list of changes, each to one read of a real process's memory. */
#pragma once

#include "base/cursor.h"

#define PATCH_SIZE 8

struct patch {
	uint16_t read, offset;
	uint8_t how, size;
	int16_t value;
};

static size_t reads, unpatched_reads;
static struct cursor patches;

static void apply_patches(uint8_t *data, size_t size)
{
	struct patch patch;

	_Static_assert(sizeof(patch) == PATCH_SIZE, "");
	for (size_t at = 0; size >= 8 && unpatched_reads && at + PATCH_SIZE <= patches.size;
	     at += PATCH_SIZE) {
		memcpy(&patch, patches.data + at, PATCH_SIZE);
		if (patch.read % unpatched_reads != reads)
			continue;
		size_t width = (size_t)1 << patch.size % 4;
		uint8_t *place = data + patch.offset * width % (size - 7);
		uint64_t value;

		/* Most values must stay near what they were to lead anywhere. */
		memcpy(&value,
		       patch.how % 3 == 2 ? data + (size_t)patch.value * 8 % (size - 7) : place, 8);
		value = patch.how % 3 == 0 ? (uint64_t)patch.value :
			patch.how % 3 == 1 ? value + (uint64_t)patch.value :
					     value;
		memcpy(place, &value, width);
	}
	reads++;
}

#include "symbols/code_space.h"

#include <string.h>

void code_space_deinit(struct code_space *space)
{
	free(space->regions.items);
	*space = (struct code_space){ 0 };
}

/* The index of the first region that ends after @address. */
static size_t first_after(const struct code_space *space, uint64_t address)
{
	return VEC_COUNT_UP_TO(&space->regions, end, address);
}

uint64_t code_space_size(const struct code_space *space)
{
	uint64_t size = 0;

	VEC_EACH (region, &space->regions)
		size += region->end - region->start;
	return size;
}

void code_space_add(struct code_space *space, struct code_region region)
{
	size_t first = first_after(space, region.start), end = first, count = 0;
	struct code_region parts[3];

	if (region.end <= region.start)
		return;
	VEC_RESERVE(&space->regions, space->regions.count + 2);
	struct code_region *regions = space->regions.items;

	while (end < space->regions.count && regions[end].start < region.end)
		end++;
	if (first < end && regions[first].start < region.start) {
		parts[count] = regions[first];
		parts[count++].end = region.start;
	}
	parts[count++] = region;
	if (first < end && regions[end - 1].end > region.end) {
		parts[count] = regions[end - 1];
		parts[count].offset += region.end - parts[count].start;
		parts[count++].start = region.end;
	}
	memmove(regions + first + count, regions + end,
		(space->regions.count - end) * sizeof(*regions));
	memcpy(regions + first, parts, count * sizeof(*regions));
	space->regions.count += count - (end - first);
}

const struct code_region *code_space_find(const struct code_space *space, uint64_t address)
{
	size_t index = first_after(space, address);

	return index < space->regions.count && space->regions.items[index].start <= address ?
		       &space->regions.items[index] :
		       NULL;
}

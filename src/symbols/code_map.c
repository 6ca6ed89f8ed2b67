#include "symbols/code_map.h"

#include <string.h>

/* How far a piece of unknown size may reach. */
#define UNSIZED_REACH (32 * KIB)

/* A load that was merged in from another stream may be stamped this much after its first use. */
#define LATE_LOAD_NS NS_PER_S

/* Sorting costs about this many comparisons for each new range; merging, one for each old one. */
#define SORT_COST 64

struct search {
	uint64_t address, time_ns;
	const struct code_range *before, *after; /* the nearest in time that cover the address */
	const struct code_range
		*below; /* the nearest start; one with a size if there is a choice */
};

void code_map_deinit(struct code_map *map)
{
	free(map->ranges.items);
	free(map->reach);
}

void code_map_add(struct code_map *map, struct code_range range)
{
	if (range.size <= CODE_MAX_SIZE && range.start <= UINT64_MAX - CODE_MAX_SIZE)
		VEC_PUSH(&map->ranges, range);
}

static int by_place(const struct code_range *a, const struct code_range *b)
{
	return COMPARE(a->start, b->start) ?: COMPARE(a->size, b->size);
}

static int by_time(const struct code_range *a, const struct code_range *b)
{
	/* On a coarse clock, code can be unloaded and replaced in one tick. */
	int unloaded_first = COMPARE(b->sighting == CODE_UNLOADED, a->sighting == CODE_UNLOADED);

	return COMPARE(a->time_ns, b->time_ns) ?: unloaded_first ?: COMPARE(a->id, b->id);
}

static int by_start(const void *left, const void *right)
{
	return by_place(left, right) ?: by_time(left, right);
}

static void sort(struct code_map *map)
{
	struct code_range *ranges = map->ranges.items;
	size_t old = map->sorted, added = map->ranges.count - old;

	qsort(ranges + old, added, sizeof(*ranges), by_start);
	if (old) {
		SCOPED(mem_drop) struct code_range *newer = mem_resize(NULL, added, sizeof(*newer));

		memcpy(newer, ranges + old, added * sizeof(*newer));
		for (size_t to = map->ranges.count; added;)
			ranges[--to] = old && by_start(&ranges[old - 1], &newer[added - 1]) > 0 ?
					       ranges[--old] :
					       newer[--added];
	}
	uint64_t reach = old ? map->reach[old - 1] : 0;

	map->sorted = map->ranges.count;
	map->unsorted_work = 0;
	map->reach = mem_resize(map->reach, map->sorted, sizeof(*map->reach));
	for (size_t i = old; i < map->sorted; i++) {
		reach = MAX(reach, map->ranges.items[i].start + map->ranges.items[i].size);
		map->reach[i] = reach;
	}
}

static void consider(struct search *s, const struct code_range *range)
{
	if (range->start > s->address)
		return;
	if (!s->below || by_start(range, s->below) > 0)
		s->below = range;
	if (s->address - range->start >= range->size)
		return;
	if (range->time_ns <= s->time_ns) {
		if (!s->before || by_time(range, s->before) > 0)
			s->before = range;
	} else if (!s->after || by_time(range, s->after) < 0) {
		s->after = range;
	}
}

/* How many of the sorted ranges come before @key. */
static size_t count_before(const struct code_map *map, struct code_range key)
{
	size_t low = 0, high = map->sorted;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (by_start(&map->ranges.items[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Dynamic methods can reuse one address many thousand times, so step by address, not by range. */
static void search_sorted(const struct code_map *map, struct search *s)
{
	const struct code_range *ranges = map->ranges.items;
	size_t end = count_before(map, (struct code_range){ s->address, .size = UINT32_MAX });

	if (end)
		consider(s, &ranges[end - 1]);
	while (end && map->reach[end - 1] > s->address) {
		uint64_t start = ranges[end - 1].start;
		uint32_t size = ranges[end - 1].size;
		size_t later = count_before(map, (struct code_range){ start, s->time_ns, size,
								      CODE_NONE, CODE_PRESENT });

		if (later)
			consider(s, &ranges[later - 1]);
		if (later < end)
			consider(s, &ranges[later]);
		end = count_before(map, (struct code_range){ start, 0, size, 0, CODE_UNLOADED });
	}
}

const struct code_range *code_map_find_range(struct code_map *map, uint64_t address,
					     uint64_t time_ns)
{
	struct search s = { .address = address, .time_ns = time_ns };

	size_t unsorted = map->ranges.count - map->sorted;

	map->unsorted_work += unsorted;
	if (unsorted && map->unsorted_work > SORT_COST * unsorted + map->sorted)
		sort(map);
	search_sorted(map, &s);
	for (size_t i = map->sorted; i < map->ranges.count; i++)
		consider(&s, &map->ranges.items[i]);

	if (s.before && s.before->sighting != CODE_UNLOADED)
		return s.before;
	if (s.after &&
	    (s.after->sighting != CODE_LOADED || s.after->time_ns - time_ns <= LATE_LOAD_NS))
		return s.after;
	if (s.below && !s.below->size && address - s.below->start < UNSIZED_REACH)
		return s.below;
	return NULL;
}

uint32_t code_map_find(struct code_map *map, uint64_t address, uint64_t time_ns)
{
	const struct code_range *range = code_map_find_range(map, address, time_ns);

	return range ? range->id : CODE_NONE;
}

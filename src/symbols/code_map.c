#include "symbols/code_map.h"

#include "base/radix.h"

/* How far a piece of unknown size may reach. */
#define UNSIZED_REACH (32 * KIB)

/* A load that was merged in from another stream may be stamped this much after its first use. */
#define LATE_LOAD_NS NS_PER_S

/* Sorting costs about this many looks for each new range; merging, one for each old one. */
#define SORT_COST 16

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

static uint64_t size_of(const void *range)
{
	return ((const struct code_range *)range)->size;
}

static uint64_t start_of(const void *range)
{
	return ((const struct code_range *)range)->start;
}

/* Those of one place mostly come in order of time. */
static void sort_ranges(struct code_range *ranges, size_t count)
{
	radix_sort(ranges, count, sizeof(*ranges), size_of);
	radix_sort(ranges, count, sizeof(*ranges), start_of);
	for (size_t first = 0, end; first < count; first = end) {
		bool is_sorted = true;

		for (end = first + 1; end < count && !by_place(&ranges[first], &ranges[end]); end++)
			is_sorted &= by_time(&ranges[end - 1], &ranges[end]) <= 0;
		if (!is_sorted)
			qsort(ranges + first, end - first, sizeof(*ranges), by_start);
	}
}

static void sort(struct code_map *map)
{
	struct code_range *ranges = map->ranges.items;
	size_t old = map->sorted, added = map->ranges.count - old;

	sort_ranges(ranges + old, added);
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

/* The first of the sorted ranges from @low up to @high that does not come before @key. */
static ALWAYS_INLINE size_t lower_bound(const struct code_range *ranges, size_t low, size_t high,
					struct code_range key)
{
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (by_start(&ranges[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first range with the same place as that at @last. It is most often near. */
static size_t first_of_place(const struct code_range *ranges, size_t last)
{
	size_t step = 1;

	for (; step <= last && !by_place(&ranges[last - step], &ranges[last]); step *= 2)
		last -= step;
	return lower_bound(
		ranges, last + 1 - MIN(step, last + 1), last,
		(struct code_range){ ranges[last].start, 0, ranges[last].size, 0, CODE_UNLOADED });
}

/* Dynamic methods can reuse one address many thousand times, so step by place, not by range. */
static void search_sorted(const struct code_map *map, struct search *s)
{
	const struct code_range *ranges = map->ranges.items;
	size_t end = lower_bound(ranges, 0, map->sorted,
				 (struct code_range){ s->address, .size = UINT32_MAX });

	if (end)
		consider(s, &ranges[end - 1]);
	for (size_t first; end && map->reach[end - 1] > s->address; end = first) {
		struct code_range key = { ranges[end - 1].start, s->time_ns, ranges[end - 1].size,
					  CODE_NONE, CODE_PRESENT };

		first = first_of_place(ranges, end - 1);
		if (s->address - key.start >= key.size)
			continue;
		size_t later = lower_bound(ranges, first, end, key);

		if (later > first)
			consider(s, &ranges[later - 1]);
		if (later < end)
			consider(s, &ranges[later]);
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

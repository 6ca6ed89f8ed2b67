#include "base/idmap.h"

void idmap_deinit(struct idmap *map)
{
	free(map->keys.items);
	free(map->slots);
	*map = (struct idmap){ 0 };
}

static void place(struct idmap *map, uint32_t id)
{
	size_t i = idmap_slot(map, map->keys.items[id]);

	while (map->slots[i & map->mask])
		i++;
	map->slots[i & map->mask] = id + 1;
}

uint32_t idmap_add(struct idmap *map, uint64_t key)
{
	uint32_t id = (uint32_t)map->keys.count;

	VEC_PUSH(&map->keys, key);
	if (map->keys.count * 2 > map->mask) {
		map->mask = MAX(map->mask * 2 + 1, 63);
		map->shift = __builtin_clzll(map->mask);
		free(map->slots);
		map->slots = mem_alloc(map->mask + 1, sizeof(*map->slots));
		for (uint32_t old = 0; old < id; old++)
			place(map, old);
	}
	place(map, id);
	return id;
}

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

void idmap_reserve(struct idmap *map, size_t count)
{
	if (count * 2 <= map->mask)
		return;
	map->shift = __builtin_clzll(MAX(count * 2, 63));
	map->mask = UINT64_MAX >> map->shift;
	free(map->slots);
	map->slots = mem_alloc(map->mask + 1, sizeof(*map->slots));
	for (uint32_t id = 0; id < map->keys.count; id++)
		place(map, id);
}

uint32_t idmap_add(struct idmap *map, uint64_t key)
{
	uint32_t id = (uint32_t)map->keys.count;

	idmap_reserve(map, map->keys.count + 1);
	VEC_PUSH(&map->keys, key);
	place(map, id);
	return id;
}

/*
 * idmap.h: the one hash table. It numbers distinct 64-bit keys 0, 1, 2... in order of arrival, and
 * its user keeps what belongs to each key in a plain array. All zeroes is an empty map.
 */
#pragma once

#include "base/mem.h"

#define IDMAP_NONE UINT32_MAX

/** 2^64 over the golden ratio. The top bits of a product with it are a good hash. */
#define FIBONACCI_FACTOR 0x9e3779b97f4a7c15

struct idmap {
	VEC(uint64_t) keys; /* by id */
	uint32_t *slots; /* id + 1, or 0 where free */
	size_t mask;
	int shift; /* 64 less the bits of ->mask */
};

void idmap_deinit(struct idmap *map);

/** Make room for @count keys. Room to spare makes look-ups faster, since fewer keys collide. */
void idmap_reserve(struct idmap *map, size_t count);

/** Add @key, which must be absent, and return its id. */
uint32_t idmap_add(struct idmap *map, uint64_t key);

/* Fibonacci hashing: runs of consecutive keys, as thread and stack ids are, never collide. */
static ALWAYS_INLINE size_t idmap_slot(const struct idmap *map, uint64_t key)
{
	return (size_t)((key ^ key >> 29) * FIBONACCI_FACTOR >> map->shift);
}

/** The id of @key, or IDMAP_NONE. */
static ALWAYS_INLINE uint32_t idmap_find(const struct idmap *map, uint64_t key)
{
	if (UNLIKELY(!map->slots))
		return IDMAP_NONE;
	for (size_t i = idmap_slot(map, key);; i++) {
		uint32_t id = map->slots[i & map->mask] - 1;

		if (id == IDMAP_NONE || map->keys.items[id] == key)
			return id;
	}
}

/** Nearly always the id of @key, if the map is sparse; else another id, or IDMAP_NONE. */
static ALWAYS_INLINE uint32_t idmap_guess(const struct idmap *map, uint64_t key)
{
	return LIKELY(map->slots) ? map->slots[idmap_slot(map, key)] - 1 : IDMAP_NONE;
}

/** The id of @key. A new key gets the number of keys that came before it. */
static ALWAYS_INLINE uint32_t idmap_intern(struct idmap *map, uint64_t key)
{
	uint32_t id = idmap_find(map, key);

	return LIKELY(id != IDMAP_NONE) ? id : idmap_add(map, key);
}

/** One key made of two ids. */
static inline uint64_t idmap_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

/** A pointer to the item of @key in the VEC that accompanies @map. A new item is zeroed. */
#define IDMAP_ITEM(map, vec, key) \
	({ \
		uint32_t id_ = idmap_intern(map, key); \
		if (UNLIKELY(id_ >= (vec)->count)) \
			VEC_PUSH(vec, (__typeof__(*(vec)->items)){ 0 }); \
		&(vec)->items[id_]; \
	})

/** A pointer to the item of @key in the VEC that accompanies @map, or NULL. */
#define IDMAP_LOOKUP(map, vec, key) \
	({ \
		uint32_t id_ = idmap_find(map, key); \
		id_ == IDMAP_NONE ? NULL : &(vec)->items[id_]; \
	})

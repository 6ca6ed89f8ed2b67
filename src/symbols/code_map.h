/*
 * code_map.h: which code was at an address at a given time.
 *
 * A runtime reuses the addresses of unloaded code, and a trace may report a range at its load, at
 * its unload, or in a rundown. Ranges may be added in any order, and between look-ups. All zeroes
 * is an empty map.
 */
#pragma once

#include "base/mem.h"

#define CODE_NONE UINT32_MAX

/** No method is near this size; larger claims are ignored. */
#define CODE_MAX_SIZE (16 * MIB)

enum code_sighting { CODE_LOADED, CODE_PRESENT, CODE_UNLOADED };

struct code_range {
	uint64_t start, time_ns;
	uint32_t size; /* 0 if only the start is known: it then reaches up to the next piece */
	uint32_t id; /* the caller's */
	enum code_sighting sighting;
};

struct code_map {
	VEC(struct code_range) ranges;
	size_t sorted; /* how many of them are in order of address */
	size_t unsorted_work; /* ranges looked at one by one since then */
	uint64_t *reach; /* for each sorted range, the highest end of those up to it */
};

void code_map_deinit(struct code_map *map);
void code_map_add(struct code_map *map, struct code_range range);

/** The code at @address at @time_ns, by what is known so far; or NULL. Use it before any other
 * call. */
const struct code_range *code_map_find_range(struct code_map *map, uint64_t address,
					     uint64_t time_ns);

/** The id of that code, or CODE_NONE. */
uint32_t code_map_find(struct code_map *map, uint64_t address, uint64_t time_ns);

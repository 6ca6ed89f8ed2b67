/* method_map.h: which method starts at an address, by the tables of a NativeAOT program. */
#pragma once

#include "runtime/aot/metadata.h"
#include "runtime/aot/run_time_type.h"

#define AOT_MAX_METHODS 1000000

struct aot_entry {
	uint64_t start;
	struct aot_record record;
	uint32_t owner; /* the fixup + 1 of its type, until that is looked up */
};

struct aot_method_map {
	struct aot_metadata metadata;
	struct aot_types types;
	VEC(struct aot_entry) entries; /* by address */
	bool has_stack_trace_data;
};

/**
 * Both must outlive @map. Without @file, methods of generic types that reflection sees are lost.
 */
void aot_method_map_init(struct aot_method_map *map, const struct aot_image *image,
			 const struct elf_file *file);
void aot_method_map_deinit(struct aot_method_map *map);

bool aot_method_map_has(const struct aot_method_map *map, uint64_t start);

/** Spell the method that starts at @start. */
bool aot_method_map_find(struct aot_method_map *map, uint64_t start, struct aot_spelling *spelling);

/** If @method is the body of an async method or iterator, spell that, unless there is doubt. */
bool aot_method_map_origin(struct aot_method_map *map, struct aot_spelling *method,
			   struct aot_spelling *origin);

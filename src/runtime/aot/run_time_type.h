/* run_time_type.h: from a NativeAOT program's MethodTables to the metadata of their types. */
#pragma once

#include "runtime/aot/image.h"

struct aot_type {
	uint64_t address;
	uint32_t handle;
};

/** The command at ->offset of the dehydrated data builds memory from ->address on. */
struct aot_bookmark {
	uint64_t address;
	size_t offset;
};

struct aot_types {
	const struct aot_image *image;
	const struct elf_file *file; /* may be NULL */
	VEC(struct aot_type) definitions; /* by address */
	VEC(struct aot_bookmark) bookmarks;
};

void aot_types_init(struct aot_types *types, const struct aot_image *image,
		    const struct elf_file *file);
void aot_types_deinit(struct aot_types *types);

/** The address that the maps call by the number @index; 0 if there is none. */
uint64_t aot_fixup(const struct aot_image *image, uint32_t index);

/** The bytes at @address once the program has started, were it loaded where it was linked. */
void aot_types_read(const struct aot_types *types, uint64_t address, void *data, size_t size);

/** The handle of the type at @address, unless that is an instance of a generic one; or 0. */
uint32_t aot_types_definition(const struct aot_types *types, uint64_t address);

/** The handle of the type at @address or, for an instance of a generic one, of that; or 0. */
uint32_t aot_types_find(const struct aot_types *types, uint64_t address);

/*
 * descriptor.h: what a .NET runtime tells debuggers of its own data structures.
 *
 * CoreCLR has a contract descriptor from .NET 9 on, and NativeAOT from .NET 11 on; see
 * docs/design/datacontracts in dotnet/runtime. Before that NativeAOT has the header of
 * DebugHeader.cpp. Both become one table: "Type.Field" is an offset, "Type.!" a size, and a bare
 * name the value or the address of a global.
 */
#pragma once

#include "base/strtab.h"
#include "model/process_access.h"
#include "symbols/elf_file.h"

/** The program or library that holds a runtime. */
struct clr_image {
	const struct process_access *memory;

	/** Reads what never changes from its file, so that no page of it becomes resident. */
	const struct process_access *constants;

	const struct elf_file *file;
	const char *path; /* as the process names it */
	uint64_t bias; /* from the file's addresses to those in the process */
	bool wants_only_types; /* of its assemblies' metadata, the names of types and fields */
};

/**
 * Where the symbol @name is in the process; or 0. One that is not exported is sought in the file's
 * data by the @magic that it starts with, unless that is NULL.
 */
uint64_t clr_image_find(const struct clr_image *image, const char *name, const char *magic);

#define CLR_ABSENT UINT64_MAX

/** All zeroes is an empty one. */
struct clr_descriptor {
	struct strtab names;
	VEC(uint64_t) values; /* by the name's id */
};

void clr_descriptor_deinit(struct clr_descriptor *descriptor);

/** Add the contract descriptor, and that of the GC. Fails if there is none, or it is damaged. */
bool clr_descriptor_read(struct clr_descriptor *descriptor, const struct clr_image *image);

/** Add NativeAOT's debug header at @address. Returns its major version, or 0. */
unsigned clr_descriptor_read_header(struct clr_descriptor *descriptor,
				    const struct process_access *memory, uint64_t address);

/** @names may list several, parted by blanks: the first that is there counts. Or CLR_ABSENT. */
uint64_t clr_descriptor_get(struct clr_descriptor *descriptor, const char *names);

/** The same, with @otherwise for CLR_ABSENT. */
static inline uint64_t clr_descriptor_or(struct clr_descriptor *descriptor, const char *names,
					 uint64_t otherwise)
{
	uint64_t value = clr_descriptor_get(descriptor, names);

	return value == CLR_ABSENT ? otherwise : value;
}

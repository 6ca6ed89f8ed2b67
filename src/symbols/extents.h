/*
 * extents.h: where functions start and end, by the index of a file's call frame information.
 * That survives stripping. It is searched in the file, and takes no memory.
 */
#pragma once

#include "symbols/elf_file.h"

struct extent {
	uint64_t start, end;
	uint64_t language_data; /* the address of its tables for exceptions; or 0 */
};

/** The function that holds the link-time @address. */
bool extent_find(const struct elf_file *file, uint64_t address, struct extent *extent_out);

/* debug_section.h: a section of debug information, compressed or not, as bytes in a file. */
#pragma once

#include "symbols/elf_file.h"

#define DEBUG_SECTION_MAX_SIZE (128 * MIB)

/** All zeroes is an empty one. Read it with elf_file_read() and elf_file_string(). */
struct debug_section {
	const struct elf_file *file;
	Elf64_Shdr place; /* only the offset and size are set */
	struct elf_file *scratch; /* holds what was compressed */
};

/** It is left empty if @file, which must outlive it, has no usable section called @name. */
void debug_section_init(struct debug_section *section, const struct elf_file *file,
			const char *name);
void debug_section_deinit(struct debug_section *section);

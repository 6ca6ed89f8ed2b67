/*
 * elf_file.h: the headers of a 64-bit little-endian ELF file, and bounded reads of the rest.
 *
 * The file may be a target's, which can cut or rewrite it at any time. So it is never mapped, and
 * nothing is read that was not asked for.
 */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"

#include <elf.h>

#define BUILD_ID_MAX_SIZE 64

struct elf_file {
	int fd;
	Elf64_Ehdr header;
	VEC(Elf64_Phdr) segments;
	VEC(Elf64_Shdr) sections;
	struct buffer section_names;
	uint64_t base; /* the link-time address of the file's first byte */
	char build_id[2 * BUILD_ID_MAX_SIZE + 1]; /* in hex; may be empty */
};

/** Takes @fd, which may be -1. NULL if it is no such file. */
struct elf_file *elf_file_open(int fd);

/** Accepts NULL. */
void elf_file_close(struct elf_file *file);

static inline void elf_file_drop(struct elf_file **file)
{
	elf_file_close(*file);
}

/** Fails unless all @size bytes are there. */
bool elf_file_read(const struct elf_file *file, uint64_t offset, void *data, size_t size);

/** Replace @out with those bytes; fails if there are over @limit. */
bool elf_file_load(const struct elf_file *file, uint64_t offset, uint64_t size, size_t limit,
		   struct buffer *out);

/** Append the string at @index in the section @strings, cut if it is very long. */
void elf_file_string(const struct elf_file *file, const Elf64_Shdr *strings, uint64_t index,
		     struct buffer *out);

/** The first section of that name, or type, that has contents in this file; or NULL. */
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type);

/** By name, with contents or not: a debug file keeps the headers of the code that it is for. */
const Elf64_Shdr *elf_file_section_header(const struct elf_file *file, const char *name);

/** The section that @section links to, or NULL. */
const Elf64_Shdr *elf_file_link(const struct elf_file *file, const Elf64_Shdr *section);

/** The first segment of @type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);

/** Where the byte that is loaded at the link-time @address lies in the file. */
bool elf_file_offset(const struct elf_file *file, uint64_t address, uint64_t *offset_out);

/** elf_file_read() by link-time address. */
bool elf_file_read_at(const struct elf_file *file, uint64_t address, void *data, size_t size);

/** Goes through an array in a file, a piece at a time. Set the first four members. */
struct elf_items {
	const struct elf_file *file;
	uint64_t offset, size;
	size_t item_size;

	size_t used, filled;
	uint8_t piece[16 * KIB];
};

/** Copy the next item to @item_out. It ends early if the file does, or after millions. */
bool elf_items_next(struct elf_items *items, void *item_out);

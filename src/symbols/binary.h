/*
 * binary.h: the names of the code in one ELF file.
 *
 * The file is not trusted, and may be cut while it is open. Symbols are loaded at the first
 * look-up, from the file itself and from its debug file. Addresses are those of link time.
 */
#pragma once

#include "model/frame.h"
#include "model/process_access.h"
#include "symbols/options.h"

struct binary;
struct code_scan;
struct elf_file;
struct Elf;
struct symbol_table;

/**
 * Takes @fd, also on failure. @path is the file's as @process names it, and debug files are sought
 * there; with no @process, among our own files. @process and @options may be NULL, and must outlive
 * the result. NULL unless it is a 64-bit little-endian ELF file.
 */
struct binary *binary_open(int fd, const char *path, const struct process_access *process,
			   const struct symbol_options *options);

/** The same for a copy of the @size bytes at @image, such as the vDSO. */
struct binary *binary_from_memory(const void *image, size_t size, const char *name);

/** Accepts NULL. */
void binary_close(struct binary *binary);

/** For libdw's call frame information. NULL, which libdw accepts, if that would be too large. */
struct Elf *binary_elf(struct binary *binary);
const struct elf_file *binary_file(const struct binary *binary);
const char *binary_path(const struct binary *binary);

/** Its own full table, or its debug file's; empty if there is neither. */
const struct symbol_table *binary_symbols(struct binary *binary);

/** For musl, which has no call frame information; NULL for other files. */
struct code_scan *binary_scan(struct binary *binary);

/** Whether @address, which no call frame information covers, is in a program's entry point. */
bool binary_is_bare_start(const struct binary *binary, uint64_t address);

/** The address at which the byte at @file_offset is loaded. */
bool binary_address(const struct binary *binary, uint64_t file_offset, uint64_t *address_out);

/** A binary in a process. */
struct loaded_binary {
	struct binary *binary; /* borrowed; NULL if it is unknown */
	uint64_t bias; /* added to link-time addresses */
};

/** @binary, which may be NULL, with its code at @file_offset mapped from @start to @end. */
struct loaded_binary binary_loaded_at(struct binary *binary, uint64_t start, uint64_t end,
				      uint64_t file_offset);

/** The address of the code or data @name, which must be exported if the file is stripped; or 0. */
uint64_t loaded_binary_symbol(const struct loaded_binary *loaded, const char *name);

/** In hex; "" if there is none. */
const char *binary_build_id(const struct binary *binary);

/**
 * Describe the code at @address, with strings that last until the next call. If no symbol covers
 * it, it is FRAME_UNNAMED: ->name then has the start of its function where that is known, so that
 * a function is one frame, and ->offset is exact.
 */
void binary_frame(struct binary *binary, uint64_t address, struct frame_text *frame_out);

/** Where the code at @address is in the source, by DWARF. *@file_out lasts until the next call. */
bool binary_line(struct binary *binary, uint64_t address, const char **file_out,
		 uint32_t *line_out);

/** One clause on why addresses lack names, and what to supply. It lasts as long as @binary. */
const char *binary_unnamed_reason(const struct binary *binary);

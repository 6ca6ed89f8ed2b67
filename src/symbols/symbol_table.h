/*
 * symbol_table.h: the functions of an ELF symbol table, by address. It keeps 16 bytes for each;
 * names stay in the file until they are asked for. All zeroes is an empty table.
 */
#pragma once

#include "symbols/extents.h"

#define SYMBOL_TABLE_MAX 1000000

struct symbol {
	uint64_t start;
	uint32_t name;
	uint32_t size : 31, is_local : 1;
};

struct symbol_table {
	const struct elf_file *file; /* borrowed */
	const Elf64_Shdr *strings;
	VEC(struct symbol) symbols;
	bool is_partial; /* there were over SYMBOL_TABLE_MAX */
};

/** Load the section of @type, SHT_SYMTAB or SHT_DYNSYM, if @file has one. */
void symbol_table_init(struct symbol_table *table, const struct elf_file *file, uint32_t type);
void symbol_table_deinit(struct symbol_table *table);

/**
 * Replace @name with that of the symbol which covers @address. One without a size covers the
 * function that starts there, by the call frame information of @code.
 */
bool symbol_table_find(const struct symbol_table *table, const struct elf_file *code,
		       uint64_t address, struct buffer *name);

/**
 * The same in a @section in which every function has a symbol, so that each reaches to the next. Of
 * several names it takes the longest.
 */
bool symbol_table_find_dense(const struct symbol_table *table, const Elf64_Shdr *section,
			     uint64_t address, struct buffer *name, struct extent *extent_out);

/** The link-time address of the symbol @name in the section of @type. */
bool symbol_find_named(const struct elf_file *file, uint32_t type, const char *name,
		       uint64_t *address_out);

/** Replace @name with that of the function which the PLT entry at @address jumps to. */
bool symbol_find_import(const struct elf_file *file, uint64_t address, struct buffer *name);

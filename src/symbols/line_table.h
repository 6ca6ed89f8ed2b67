/*
 * line_table.h: the source line of an address, from .debug_line of DWARF 2 to 5.
 *
 * libdw would load every debug section and expand whole tables, which for a NativeAOT program or
 * libjvm is many times our budget. This keeps one bookmark for each kilobyte of the section.
 */
#pragma once

#include "symbols/elf_file.h"

struct line_table;

/** Never NULL. @file must outlive the result. */
struct line_table *line_table_open(const struct elf_file *file);

/** Accepts NULL. */
void line_table_close(struct line_table *table);

/** *@file_out lasts until the next call. */
bool line_table_find(struct line_table *table, uint64_t address, const char **file_out,
		     uint32_t *line_out);

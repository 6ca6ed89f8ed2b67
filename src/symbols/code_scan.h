/*
 * code_scan.h: functions and their frames, found by reading a small library's instructions.
 *
 * musl is built with neither call frame information nor frame pointers, and Alpine strips it.
 */
#pragma once

#include "symbols/extents.h"
#include "symbols/frame_rule.h"
#include "symbols/symbol_table.h"

struct code_scan;

/** NULL if the code is too large, or for another processor. The functions below accept that. */
struct code_scan *code_scan_open(const struct elf_file *file, const struct symbol_table *exported);
void code_scan_close(struct code_scan *scan);

/** The function that holds the link-time @address. */
bool code_scan_extent(const struct code_scan *scan, uint64_t address, struct extent *extent_out);

/** The rule before the instruction that holds @address runs; RULE_NONE if it is uncertain. */
struct frame_rule code_scan_rule(struct code_scan *scan, uint64_t address);

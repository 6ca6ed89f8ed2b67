/* cfi.h: a binary's call frame information, which steps through code without frame pointers. */
#pragma once

#include "symbols/frame_rule.h"

struct Elf;
struct cfi;

/** NULL if @elf, which must outlive it, has none. Addresses below are link-time ones. */
struct cfi *cfi_open(struct Elf *elf);

/** Accepts NULL, as cfi_rule() does. */
void cfi_close(struct cfi *cfi);

struct frame_rule cfi_rule(struct cfi *cfi, uint64_t address);

/** Move to the caller by a RULE_COMPLEX, as of a realigned stack, or a RULE_SIGNAL. */
bool cfi_step(struct cfi *cfi, uint64_t address, struct walk *walk);

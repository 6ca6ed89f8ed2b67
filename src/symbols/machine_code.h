/*
 * machine_code.h: calls and jumps in the code of either processor, since a file may come from any
 * machine. A @machine is as in an ELF header; of others nothing is recognized.
 */
#pragma once

#include "symbols/elf_file.h"

#define LONGEST_CALL 7

static inline bool machine_is_known(unsigned machine)
{
	return machine == EM_X86_64 || machine == EM_AARCH64;
}

/** Whether a call ends just before the last byte of @code. */
bool machine_ends_in_call(unsigned machine, const uint8_t code[LONGEST_CALL + 1]);

/**
 * Where a direct call or jump in the @size bytes at @code goes from @address; 0 if none is there.
 */
uint64_t machine_branch_target(unsigned machine, const uint8_t *code, size_t size,
			       uint64_t address);

/** The slot through which the entry of @plt with @address in it jumps. */
bool machine_plt_slot(const struct elf_file *file, const Elf64_Shdr *plt, uint64_t address,
		      uint64_t *slot_out);

/* cpu.h: x86-64, as symbols/cpu.h describes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CPU_MACHINE 62 /* EM_X86_64 */
#define CPU_TRIPLET "x86_64-linux-gnu"

/* Numbered as in DWARF. The C library's REG_R13 and the like are other numbers. */
enum { X64_AX, X64_DX, X64_CX, X64_BX, X64_SI, X64_DI, CPU_FP, CPU_SP };
enum { X64_R8 = 8, X64_R9, X64_R10, X64_R11, X64_R12, X64_R13, X64_R14, X64_R15, CPU_IP };

/** The register whose value in the caller, by call frame information, is the return address. */
#define CPU_RETURN CPU_IP

/** How many bytes a call pushes. */
#define CPU_CALL_PUSHES 8

#define PRESERVED_REGISTERS 6

/** A return address as it was saved, made an address. */
static inline uint64_t cpu_code_address(uint64_t saved)
{
	return saved;
}

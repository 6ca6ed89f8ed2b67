/* cpu.h: arm64, as symbols/cpu.h describes it. See x86_64/cpu.h for what each name means. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CPU_MACHINE 183 /* EM_AARCH64 */
#define CPU_TRIPLET "aarch64-linux-gnu"

/* After x0 to x28, as in DWARF and in the kernel. */
enum { CPU_FP = 29, CPU_RETURN, CPU_SP, CPU_IP };

#define CPU_CALL_PUSHES 0

/* No compiler finds a frame by any register but these two and the stack pointer. */
#define PRESERVED_REGISTERS 2
enum { SAVED_FP, SAVED_RETURN };

/*
 * With pointer authentication a saved address is signed, in bits that depend on how the kernel was
 * built. They are the same in every process, and the instruction does nothing where there are none.
 */
static inline uint64_t cpu_code_address(uint64_t saved)
{
#ifdef __aarch64__
	register uint64_t link __asm__("x30") = saved;

	__asm__("hint 7" : "+r"(link)); /* xpaclri */
	return link;
#else
	return saved & ((1ULL << 48) - 1);
#endif
}

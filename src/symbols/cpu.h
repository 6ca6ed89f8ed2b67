/*
 * cpu.h: the processor whose stacks this build walks, which is the one that it runs on.
 *
 * What differs between processors is in folders named x86_64/ and arm64/, which define the same
 * names. A file in one of them includes that processor's header first, and so compiles anywhere.
 */
#pragma once

#ifndef CPU_MACHINE
#ifdef __aarch64__
#include "symbols/arm64/cpu.h"
#else
#include "symbols/x86_64/cpu.h"
#endif
#endif

/** On any other processor, the unwinders are built but never run. */
#if defined(__x86_64__) || defined(__aarch64__)
#define CPU_IS_KNOWN true
#else
#define CPU_IS_KNOWN false
#endif

#define REGISTER_COUNT (CPU_IP + 1)
#define REGISTER_BIT(number) (1ULL << (number))
#define ALL_REGISTERS (REGISTER_BIT(REGISTER_COUNT) - 1)

/** The registers that perf events are asked for; and their numbers here, in the kernel's order. */
extern const uint64_t cpu_perf_mask;
extern const uint8_t cpu_perf_order[REGISTER_COUNT];

/* machine.h: all in the agent that differs between x86-64 and arm64. */
#pragma once

#include "protocol.h"

#include <linux/audit.h>
#include <stddef.h>
#include <ucontext.h>

#ifdef __aarch64__

#define MACHINE_AUDIT AUDIT_ARCH_AARCH64
#define MACHINE_ENTRY
#define MACHINE_GLIBC_WITH_CLONE3 38

static inline long machine_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}

static inline long machine_clone(long number, long a, long b, void (*run)(void))
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;

	__asm__ volatile("svc 0; cbnz x0, 1f; blr %3; 1:"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(run)
			 : "memory");
	return x0;
}

static inline uint64_t machine_control_block(void)
{
	return (uint64_t)__builtin_thread_pointer();
}

static inline uint64_t machine_register(const mcontext_t *context, size_t number)
{
	return number == AGENT_IP ? context->pc :
	       number == AGENT_SP ? context->sp :
				    context->regs[number];
}

#else

#define MACHINE_AUDIT AUDIT_ARCH_X86_64
#define MACHINE_GLIBC_WITH_CLONE3 34

/** For the function at which a program starts, which no call has led to. */
#define MACHINE_ENTRY __attribute__((force_align_arg_pointer))

static inline long machine_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return result;
}

/** A call that starts a child on a new stack. The child calls @run, which must not return. */
static inline long machine_clone(long number, long a, long b, void (*run)(void))
{
	__asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; call *%%rbx; 1:"
			 : "+a"(number)
			 : "D"(a), "S"(b), "b"(run)
			 : "rcx", "r11", "memory", "cc");
	return number;
}

static inline uint64_t machine_control_block(void)
{
	uint64_t address;

	__asm__("mov %%fs:0, %0" : "=r"(address));
	return address;
}

/** @number is as in DWARF. */
static inline uint64_t machine_register(const mcontext_t *context, size_t number)
{
	static const uint8_t order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
					 REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };

	return (uint64_t)context->gregs[order[number]];
}

#endif

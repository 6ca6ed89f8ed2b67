/*
 * kernel.h: system calls without the C library. They leave errno alone, are no cancellation points,
 * and are the same under glibc and musl. A failure is the negated errno.
 */
#pragma once

#include "machine.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

#define KERNEL_6(number, a, b, c, d, e, f, ...) \
	machine_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define KERNEL(name, ...) KERNEL_6(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/** 0 if there is no such clock. */
static inline uint64_t kernel_clock_ns(clockid_t clock)
{
	struct timespec time = { 0 };

	KERNEL(clock_gettime, clock, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec kernel_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

static inline void kernel_sleep(uint64_t ns)
{
	struct timespec time = kernel_timespec(ns);

	KERNEL(nanosleep, &time);
}

/* module.h: the two halves of the Mono profiler module. */
#pragma once

#include <errno.h>
#include <mono/metadata/profiler.h>
#include <stdint.h>
#include <time.h>

/** Keep the table of code_table.h. */
void code_start(MonoProfilerHandle handle);

/** Fire the tracepoints, if the process has LTTng-UST. */
void events_start(MonoProfilerHandle handle);

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

/** Every callback starts with this: one may come between a native call and the read of errno. */
#define KEEP_ERRNO() __attribute__((cleanup(restore_errno), unused)) const int saved_errno = errno

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

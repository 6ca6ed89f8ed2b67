/* util.h: the few macros that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/** Call @release on a variable's address when it leaves scope. */
#define SCOPED(release) __attribute__((cleanup(release)))

/** Move a pointer out of a SCOPED variable, leaving nothing to release. */
#define MOVE(var) \
	({ \
		__auto_type moved_ = (var); \
		(var) = NULL; \
		moved_; \
	})

#define SWAP(a, b) \
	do { \
		__auto_type swapped_ = (a); \
		(a) = (b); \
		(b) = swapped_; \
	} while (0)

/** The result of a qsort() comparison of two numbers. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define NS_PER_MS ((uint64_t)1000000)
#define NS_PER_S ((uint64_t)1000000000)

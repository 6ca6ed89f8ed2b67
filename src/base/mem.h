/*
 * mem.h: heap memory and growing arrays.
 *
 * Allocation never returns NULL. Counts from untrusted input are checked against the input and
 * against stated limits before they get here, so a failure means that the machine is out of memory,
 * and the program's handler ends it. Outputs are unnamed files until they are complete, so that
 * leaves nothing behind.
 */
#pragma once

#include "base/util.h"

#include <stdarg.h>
#include <stdlib.h>

/** Set what runs when memory runs out. It must not return. The default aborts. */
void mem_on_failure(void (*handler)(void));

/** Zeroed room for @count items. */
__attribute__((returns_nonnull)) void *mem_alloc(size_t count, size_t item_size);
__attribute__((returns_nonnull)) void *mem_resize(void *memory, size_t count, size_t item_size);
__attribute__((returns_nonnull)) char *mem_strndup(const char *text, size_t length);
__attribute__((returns_nonnull)) char *mem_strdup(const char *text);
PRINTF_LIKE(1, 2) __attribute__((returns_nonnull)) char *mem_printf(const char *format, ...);
PRINTF_LIKE(1, 0)
__attribute__((returns_nonnull)) char *mem_vprintf(const char *format, va_list arguments);

/** In a variadic function: mem_printf() of its @format and of the arguments after that. */
#define MEM_PRINTF_ARGUMENTS(format) \
	({ \
		va_list arguments_; \
		va_start(arguments_, format); \
		char *printed_ = mem_vprintf(format, arguments_); \
		va_end(arguments_); \
		printed_; \
	})

/** Free the string in *@slot and store the owned @value there. */
void mem_replace(char **slot, char *value);

/** For SCOPED(mem_drop) on any heap pointer. */
static inline void mem_drop(void *pointer_address)
{
	free(*(void **)pointer_address);
}

#define NEW(type) ((type *)mem_alloc(1, sizeof(type)))

/** A growing array. All zeroes is an empty one; free(vec.items) releases it. */
#define VEC(type) \
	struct { \
		type *items; \
		size_t count, capacity; \
	}

__attribute__((returns_nonnull)) void *mem_grow(void *items, size_t *capacity, size_t needed,
						size_t item_size);

#define VEC_RESERVE(vec, needed) \
	do { \
		if (UNLIKELY((needed) > (vec)->capacity || !(vec)->items)) \
			(vec)->items = mem_grow((vec)->items, &(vec)->capacity, (needed), \
						sizeof(__typeof__(*(vec)->items))); \
	} while (0)

/** Append one item. Pointers into the array do not survive it. */
#define VEC_PUSH(vec, ...) \
	do { \
		VEC_RESERVE(vec, (vec)->count + 1); \
		(vec)->items[(vec)->count] = __VA_ARGS__; \
		(vec)->count++; \
	} while (0)

#define VEC_EACH(item, vec) \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#define VEC_SORT(vec, compare) \
	do { \
		if ((vec)->count > 1) \
			qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), \
			      compare); \
	} while (0)

/** How many items have a @member of at most @key, in an array that is sorted by it. */
#define VEC_COUNT_UP_TO(vec, member, key) \
	({ \
		size_t low_ = 0; \
		for (size_t high_ = (vec)->count; low_ < high_;) { \
			size_t middle_ = (low_ + high_) / 2; \
			if ((vec)->items[middle_].member <= (key)) \
				low_ = middle_ + 1; \
			else \
				high_ = middle_; \
		} \
		low_; \
	})

/** Borrowed strings. */
typedef VEC(const char *) string_list;

static inline void string_list_deinit(string_list *list)
{
	free(list->items);
}

/** Remove the first @n items. Needs <string.h>. */
#define VEC_SHIFT(vec, n) \
	do { \
		(vec)->count -= (n); \
		if ((n) && (vec)->count) \
			memmove((vec)->items, (vec)->items + (n), \
				(vec)->count * sizeof(*(vec)->items)); \
	} while (0)

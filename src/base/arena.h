/* arena.h: many small allocations with one lifetime. All zeroes is an empty arena. */
#pragma once

#include "base/util.h"

struct arena {
	struct arena_chunk *chunks;
	char *next;
	size_t left;
};

void arena_deinit(struct arena *arena);

/** Zeroed room, aligned for pointers and 64-bit integers. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);

/** A terminated copy of the @length bytes at @text. */
char *arena_strndup(struct arena *arena, const char *text, size_t length);

#include "base/arena.h"

#include "base/mem.h"

#include <string.h>

#define CHUNK_SIZE (64 * KIB)

struct arena_chunk {
	struct arena_chunk *previous;
	char data[];
};

void arena_deinit(struct arena *arena)
{
	while (arena->chunks) {
		struct arena_chunk *chunk = arena->chunks;

		arena->chunks = chunk->previous;
		free(chunk);
	}
	*arena = (struct arena){ 0 };
}

void *arena_alloc(struct arena *arena, size_t size)
{
	size = (size + 7) & ~(size_t)7;
	if (size > arena->left || !arena->next) {
		size_t room = MAX(size, CHUNK_SIZE);
		struct arena_chunk *chunk = mem_alloc(1, sizeof(*chunk) + room);

		chunk->previous = arena->chunks;
		*arena = (struct arena){ chunk, chunk->data, room };
	}
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
	char *copy = arena_alloc(arena, length + 1);

	if (length)
		memcpy(copy, text, length);
	return copy;
}

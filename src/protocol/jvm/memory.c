#include "protocol/jvm/memory.h"

#include "base/idmap.h"
#include "base/wait.h"

/* A line lies within one page, so it can be read whole or not at all. */
#define LINE_SIZE 1024
#define LINE_BITS 12
#define FEW_LINES 128

struct memory_line {
	uint64_t address;
	uint8_t bytes[LINE_SIZE];
};

/* Lines are used from the front, so only as many take memory as one batch of reads has needed. */
struct line_cache {
	uint32_t used, most_used;
	uint16_t index[1 << LINE_BITS]; /* by a hash of the address */
	struct memory_line lines[1 << LINE_BITS];
};

void jvm_memory_deinit(struct jvm_memory *memory)
{
	free(MOVE(memory->cache));
}

void jvm_memory_refresh(struct jvm_memory *memory)
{
	memory->since_ns = MAX(wait_now_ns(), memory->since_ns + 1);
	struct line_cache *cache = memory->cache;

	if (!cache)
		return;
	cache->most_used = MAX(cache->most_used, cache->used);
	/* The first batches read far more than later ones, and a worker of watch lives for days. */
	if (cache->most_used > FEW_LINES && cache->used < cache->most_used / 2)
		jvm_memory_deinit(memory);
	else
		cache->used = 0;
}

static const struct memory_line *line_at(struct jvm_memory *memory, uint64_t address)
{
	if (!address)
		return NULL; /* a field of a null pointer */
	struct line_cache *cache = memory->cache = memory->cache ?: NEW(struct line_cache);
	uint16_t *index = &cache->index[address / LINE_SIZE * FIBONACCI_FACTOR >> (64 - LINE_BITS)];

	if (*index < cache->used && cache->lines[*index].address == address)
		return &cache->lines[*index];
	/* Once all are in use, a line takes the place of the one with the same hash. */
	uint16_t place = cache->used < ARRAY_SIZE(cache->lines) ? (uint16_t)cache->used : *index;
	struct memory_line *line = &cache->lines[place];

	line->address = 0;
	if (!process_read(memory->process, address, line->bytes, LINE_SIZE))
		return NULL;
	line->address = address;
	cache->used += place == cache->used;
	*index = place;
	return line;
}

bool jvm_read(struct jvm_memory *memory, uint64_t address, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t skip = (address + done) % LINE_SIZE,
		       part = MIN(size - done, LINE_SIZE - skip);
		const struct memory_line *line = line_at(memory, address + done - skip);

		if (!line)
			return false;
		memcpy((char *)data + done, line->bytes + skip, part);
		done += part;
	}
	return true;
}

bool jvm_read_buffer(struct jvm_memory *memory, uint64_t address, size_t size, struct buffer *out)
{
	out->size = 0;
	if (!jvm_read(memory, address, buffer_reserve(out, size), size))
		return false;
	out->size = size;
	return true;
}

void jvm_read_text(struct jvm_memory *memory, uint64_t address, char *text, size_t size)
{
	size_t length = 0;

	while (length + 1 < size && (text[length] = (char)jvm_u8(memory, address + length)))
		length++;
	text[length] = 0;
}

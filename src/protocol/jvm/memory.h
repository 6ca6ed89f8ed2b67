/*
 * memory.h: a JVM's live memory, read through a small cache.
 *
 * A stack refers only to what existed when it was captured, so bytes that were read at any time
 * since then serve as well as fresh ones, and a batch of captures shares its reads.
 */
#pragma once

#include "base/buffer.h"
#include "model/process_access.h"

/** Set ->process and zero the rest. */
struct jvm_memory {
	const struct process_access *process;
	uint64_t since_ns; /* nothing in the cache is older */
	struct line_cache *cache;
};

/** Release the cache. @memory may still be used. */
void jvm_memory_deinit(struct jvm_memory *memory);

/** Forget what was read. */
void jvm_memory_refresh(struct jvm_memory *memory);

/** Fails unless all @size bytes are there. */
bool jvm_read(struct jvm_memory *memory, uint64_t address, void *data, size_t size);

/** Replace the contents of @out with @size bytes. */
bool jvm_read_buffer(struct jvm_memory *memory, uint64_t address, size_t size, struct buffer *out);

/** Read a C string, cut to fit @size. It is empty if it cannot be read. */
void jvm_read_text(struct jvm_memory *memory, uint64_t address, char *text, size_t size);

/** An unsigned integer of @width bytes. What cannot be read is zero, as nothing valid is. */
static inline uint64_t jvm_number(struct jvm_memory *memory, uint64_t address, size_t width)
{
	uint64_t value = 0;

	return jvm_read(memory, address, &value, width) ? value : 0;
}

static inline uint64_t jvm_word(struct jvm_memory *memory, uint64_t address)
{
	return jvm_number(memory, address, 8);
}

static inline uint32_t jvm_u32(struct jvm_memory *memory, uint64_t address)
{
	return (uint32_t)jvm_number(memory, address, 4);
}

static inline uint16_t jvm_u16(struct jvm_memory *memory, uint64_t address)
{
	return (uint16_t)jvm_number(memory, address, 2);
}

static inline uint8_t jvm_u8(struct jvm_memory *memory, uint64_t address)
{
	return (uint8_t)jvm_number(memory, address, 1);
}

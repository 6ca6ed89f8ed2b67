/* peek.h: single numbers from a process's memory. What cannot be read is zero. */
#pragma once

#include "model/process_access.h"

static inline uint64_t peek_number(const struct process_access *memory, uint64_t address,
				   size_t width)
{
	uint64_t value = 0;

	return process_read(memory, address, &value, width) ? value : 0;
}

static inline uint64_t peek_word(const struct process_access *memory, uint64_t address)
{
	return peek_number(memory, address, 8);
}

static inline uint32_t peek_u32(const struct process_access *memory, uint64_t address)
{
	return (uint32_t)peek_number(memory, address, 4);
}

static inline uint16_t peek_u16(const struct process_access *memory, uint64_t address)
{
	return (uint16_t)peek_number(memory, address, 2);
}

/* instruction.h: split x86-64 code into instructions, and those into their fields. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Registers as instructions number them. */
enum { ENCODED_SP = 4, ENCODED_BP, ENCODED_IP = 16, ENCODED_NONE };

struct instruction {
	uint8_t size;
	uint16_t opcode; /* 0x0fNN if it has two bytes; 0x0f38 or 0x0f3a if it has three */
	bool is_wide; /* its operands have 64 bits */
	uint8_t reg; /* ModRM's first operand; its low three bits may extend the opcode */
	uint8_t direct; /* the second, or the register in the opcode; ENCODED_NONE for memory */
	uint8_t base; /* of a second that is in memory and has no index; else ENCODED_NONE */
	int64_t displacement, immediate;
};

/** The first in the @size bytes at @code. Whatever they are, it takes from one to all of them. */
struct instruction instruction_decode(const uint8_t *code, size_t size);

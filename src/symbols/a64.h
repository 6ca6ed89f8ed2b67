/*
 * a64.h: the few arm64 instructions that call, return, and build frames. The encodings are those of
 * the Arm Architecture Reference Manual.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define A64_SIZE 4UL

/* Register 31 is the stack pointer as a base, and zero as a value. */
enum { A64_FP = 29, A64_LR, A64_SP, A64_ZERO = A64_SP, A64_NONE };

static inline uint32_t a64_at(const void *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	return word;
}

static inline uint32_t a64_bits(uint32_t word, unsigned lowest, unsigned count)
{
	return word >> lowest & ((1U << count) - 1);
}

static inline int64_t a64_signed(uint32_t word, unsigned lowest, unsigned count)
{
	int64_t sign = 1L << (count - 1);

	return (a64_bits(word, lowest, count) ^ sign) - sign;
}

enum a64_flow { A64_ONWARD, A64_MAY_JUMP, A64_JUMP, A64_CALL, A64_RETURN };

/** Where the b or bl at @address goes; 0 if it is neither. */
static inline uint64_t a64_target(uint32_t word, uint64_t address)
{
	return a64_bits(word, 26, 5) == 5 ? address + (uint64_t)a64_signed(word, 0, 26) * 4 : 0;
}

static inline enum a64_flow a64_flow(uint32_t word)
{
	static const enum a64_flow by_register[] = { A64_JUMP, A64_CALL, A64_RETURN, A64_JUMP };

	if (a64_bits(word, 26, 5) == 5)
		return word >> 31 ? A64_CALL : A64_JUMP;
	if ((word & 0xfe9f0000) == 0xd61f0000) /* br, blr, ret; with authentication or without */
		return by_register[a64_bits(word, 21, 2)];
	/* b.cond; cbz, cbnz, tbz, tbnz */
	return word >> 24 == 0x54 || a64_bits(word, 26, 5) == 13 ? A64_MAY_JUMP : A64_ONWARD;
}

/** The page that the adrp at @address computes; 0 if it is no adrp. */
static inline uint64_t a64_page(uint32_t word, uint64_t address)
{
	uint64_t pages = (uint64_t)a64_signed(word, 5, 19) << 2 | a64_bits(word, 29, 2);

	return (word & 0x9f000000) == 0x90000000 ? ((address >> 12) + pages) << 12 : 0;
}

/** "add to, from, amount", which is also sub, and mov to or from the stack pointer. */
struct a64_sum {
	unsigned to, from;
	int64_t amount;
};

/** For any other instruction, the registers are A64_NONE. */
static inline struct a64_sum a64_sum(uint32_t word)
{
	int64_t amount = (int64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);

	if ((word & 0xbf800000) != 0x91000000)
		return (struct a64_sum){ A64_NONE, A64_NONE, 0 };
	return (struct a64_sum){ word & 31, a64_bits(word, 5, 5),
				 a64_bits(word, 30, 1) ? -amount : amount };
}

/** Whether it sets the stack pointer by adding or subtracting a register, or by masking one. */
static inline bool a64_computes_sp(uint32_t word)
{
	return (word & 0xbfe0001f) == 0x8b20001f || (word & 0xff80001f) == 0x9200001f;
}

/** A load or a store at a constant distance from a register. */
struct a64_access {
	unsigned base;
	unsigned first, second; /* A64_NONE but for whole general registers */
	bool is_load;
	int64_t offset; /* of ->first, from the base as it was before */
	int64_t change; /* of the base */
};

/** For any other instruction, the registers are A64_NONE. */
static inline struct a64_access a64_access(uint32_t word)
{
	struct a64_access a = { a64_bits(word, 5, 5), A64_NONE, A64_NONE, a64_bits(word, 22, 1) };
	unsigned size = word >> 30, mode = 0; /* 1 changes the base afterwards, and 3 before */
	bool is_vector = a64_bits(word, 26, 1), is_whole = !is_vector && size == 3;
	int64_t amount;

	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		mode = a64_bits(word, 23, 2);
		is_whole = !is_vector && size == 2;
		amount = a64_signed(word, 15, 7) * (is_vector ? 4 << size : 4 << size / 2);
		a.second = is_whole ? a64_bits(word, 10, 5) : A64_NONE;
	} else if ((word & 0x3b200000) == 0x38000000) {
		mode = a64_bits(word, 10, 2);
		amount = a64_signed(word, 12, 9);
	} else if ((word & 0x3b000000) == 0x39000000) {
		amount = (int64_t)a64_bits(word, 10, 12) << size;
	} else {
		return (struct a64_access){ A64_NONE, A64_NONE, A64_NONE };
	}
	a.first = is_whole ? word & 31 : A64_NONE;
	a.offset = mode == 1 ? 0 : amount;
	a.change = mode & 1 ? amount : 0;
	return a;
}

/** Whether @a loads or stores the register @number; and if so, where. */
static inline bool a64_moves(const struct a64_access *a, unsigned number, int64_t *offset_out)
{
	*offset_out = a->offset + (a->first == number ? 0 : 8);
	return a->first == number || a->second == number;
}

/** Whether it stores the link register on the stack, or loads it from there. */
static inline bool a64_moves_link(uint32_t word, bool is_load)
{
	struct a64_access a = a64_access(word);

	return a.base == A64_SP && a.is_load == is_load &&
	       (a.first == A64_LR || a.second == A64_LR);
}

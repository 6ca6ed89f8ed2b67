/*
 * shape.h: finding the parts of an event without decoding it. Events of a type whose integers end
 * at the same bytes have one shape, and a chunk has few shapes.
 */
#pragma once

#include "format/jfr/types.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/** An integer ends with the first of its bytes that lacks the top bit. */
#define JFR_TOP_BITS 0x8080808080808080

#define JFR_MAX_SHAPE_SIZE 32

/** Each part is the word at its position among the fields, within its mask. */
struct jfr_shape {
	uint64_t ends; /* as jfr_ends_of() gives them */
	uint64_t time_mask, keys_mask;
	uint32_t amount_mask;
	uint8_t time_pos, keys_pos, amount_pos;
	bool is_plain; /* the event is whole, and each part fits its mask */
};

static ALWAYS_INLINE uint64_t jfr_word_at(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return word;
}

/**
 * A bit, in no useful order, for each of the first @size bytes that ends an integer. It reads
 * JFR_MAX_SHAPE_SIZE bytes.
 */
static ALWAYS_INLINE uint64_t jfr_ends_of(const uint8_t *fields, size_t size)
{
#ifdef __SSE2__
	uint64_t low = (uint32_t)_mm_movemask_epi8(_mm_loadu_si128((const void *)fields));
	uint64_t high = (uint32_t)_mm_movemask_epi8(_mm_loadu_si128((const void *)(fields + 16)));

	return ~(high << 16 | low) & (((uint64_t)1 << size) - 1);
#else
	static const uint8_t tops[2 * JFR_MAX_SHAPE_SIZE] = {
		[0 ... JFR_MAX_SHAPE_SIZE - 1] = 0x80,
	};
	typedef uint64_t two_words __attribute__((vector_size(16), aligned(1), may_alias));
	const two_words *words = (const two_words *)fields;
	const two_words *masks = (const two_words *)(tops + JFR_MAX_SHAPE_SIZE - size);
	two_words ends = (~words[0] & masks[0]) | (~words[1] & masks[1]) >> 2;

	return ends[0] | ends[1] >> 1;
#endif
}

/** The shape of @size bytes of @fields, in an event of @type, which has a role. */
struct jfr_shape jfr_shape_of(const struct jfr_type *type, const uint8_t *fields, size_t size);

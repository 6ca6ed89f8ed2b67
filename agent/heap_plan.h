/*
 * heap_plan.h: which objects of a managed heap the agent copies with a stack.
 *
 * Some callers are on the heap: the methods that await a running one, or a virtual thread's outer
 * frames. They change within milliseconds, so only the signal handler can read them in time. The
 * agent knows no runtime. The collector writes this plan into the ring, and judges the copies.
 */
#pragma once

#include <stdint.h>

#define HEAP_RULE_BITS 14
#define HEAP_RULE_PROBES 16U
#define HEAP_MAX_COPIES (32U << 10) /* the most that ->room can be */

/** What to do with the objects of one type. Of any other, only the header is copied. */
struct heap_rule {
	uint64_t type; /* stored last; 0 where the table is empty */
	uint64_t links; /* a bit for each reference to follow, by its offset over its width */
	uint16_t size; /* in bytes */
	uint16_t length_at; /* of a 32-bit count of further words; or 0 */
	uint16_t is_start; /* its links are followed even if the stack points to it */
	uint16_t prolongs_search; /* if the stack does, more such objects may be close by */
};

struct heap_plan {
	uint32_t room; /* for the copies of one stack; stored last, and 0 to copy nothing */
	uint32_t busy_width;
	uint64_t busy; /* the address of a number that is 0 unless the GC is moving objects */
	uint64_t low, high; /* the heap's addresses */

	/* If set, the stack is searched only just above the words with this value. */
	uint64_t marker;

	/* An object's type is in this word of it: (word >> shift) & mask. */
	uint32_t type_word, type_shift;
	uint64_t type_mask;

	/* A narrow reference has 32 bits, and means base + (reference << shift). */
	uint32_t has_narrow_references, reference_shift;
	uint64_t reference_base;

	struct heap_rule rules[1 << HEAP_RULE_BITS];
};

/** The copies follow one another. */
struct heap_copy {
	uint64_t address;
	uint64_t size; /* a multiple of 8; 0 if it could not be read */
	uint64_t words[];
};

/** Where the rule for @type is at the given @probe, up to HEAP_RULE_PROBES. */
static inline uint64_t heap_rule_slot(uint64_t type, unsigned probe)
{
	return ((type * 0x9e3779b97f4a7c15 >> (64 - HEAP_RULE_BITS)) + probe) %
	       (1 << HEAP_RULE_BITS);
}

#include "runtime/hotspot/instruction.h"

#include "symbols/a64.h"

enum flow instruction_next(struct cursor *code, uint64_t *target_out)
{
	uint64_t start = code->pos;
	uint32_t word = cursor_u32(code);
	bool tests_bit = a64_bits(word, 25, 6) == 0x1b; /* tbz and tbnz have a shorter offset */

	switch (a64_flow(word)) {
	case A64_CALL:
		return FLOW_CALL;
	case A64_MAY_JUMP:
		*target_out = start + (uint64_t)a64_signed(word, 5, tests_bit ? 14 : 19) * A64_SIZE;
		return FLOW_BRANCH;
	case A64_JUMP:
		*target_out = a64_target(word, start);
		return *target_out ? FLOW_JUMP : FLOW_END;
	case A64_RETURN:
		return FLOW_END;
	default:
		return word >> 24 == 0xd4 ? FLOW_END : FLOW_NEXT; /* brk, dcps1 */
	}
}

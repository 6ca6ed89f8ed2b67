#include "symbols/prologue.h"

struct frame_rule prologue_rule_at(const struct walk *walk, uint64_t start)
{
	struct frame_rule rule = epilogue_rule_at(walk);
	uint8_t code[PROLOGUE_MAX_SIZE];
	size_t size = rule.kind == RULE_NONE ? walk_read_code(walk, start, code, sizeof(code)) : 0;

	return size ? prologue_rule(code,
				    (size_t)MIN(size, walk->registers.value[CPU_IP] - start)) :
		      rule;
}

bool prologue_step(const struct frame_rule *rule, struct walk *walk)
{
	/* On x86-64, where decoding stops at any other instruction, a prologue may look empty. */
	bool is_bare = CPU_CALL_PUSHES && rule->base == CPU_SP && rule->offset == CPU_CALL_PUSHES;

	if (rule->kind == RULE_NONE || is_bare)
		return frame_rule_guess(walk);
	return frame_rule_apply(rule, walk) ||
	       (!walk->ran_out && frame_rule_apply(&frame_pointer_rule, walk));
}

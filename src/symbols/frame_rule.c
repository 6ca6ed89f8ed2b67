#include "symbols/frame_rule.h"

/* How far above a frame's known part its frame pointer is looked for. */
#define MAX_SEARCH (16 * KIB)
#define MAX_FRAME_SIZE MIB

/* For a sleeping thread the kernel gives only two registers, so search for the frame record. */
static bool find_frame_pointer(struct walk *walk, uint32_t locals, uint64_t *fp_out)
{
	uint64_t first = walk->registers.value[CPU_SP] + locals, saved, ip;

	for (uint64_t fp = first; fp - first < MAX_SEARCH; fp += sizeof(fp)) {
		if (!walk_read(walk, fp, &saved) || !walk_read_return(walk, fp + sizeof(fp), &ip))
			return false;
		bool is_linked = saved > fp && saved - fp < MAX_FRAME_SIZE;

		if ((is_linked || (locals && fp == first)) && walk_follows_call(walk, ip)) {
			*fp_out = fp;
			return true;
		}
	}
	return false;
}

bool frame_rule_top(const struct frame_rule *rule, struct walk *walk, uint64_t *top_out)
{
	uint64_t base = walk->registers.value[rule->base];

	if (!(walk->registers.known & REGISTER_BIT(rule->base)) &&
	    (rule->base != CPU_FP || !find_frame_pointer(walk, rule->locals, &base)))
		return false;
	*top_out = base + (uint64_t)(int64_t)rule->offset;
	return true;
}

void frame_rule_leave(const struct frame_rule *rule, struct walk *walk, uint64_t ip, uint64_t top)
{
	const struct registers *own = &walk->registers;
	struct registers caller = { { [CPU_SP] = top, [CPU_IP] = ip },
				    REGISTER_BIT(CPU_SP) | REGISTER_BIT(CPU_IP) };
	uint64_t sp = own->value[CPU_SP];

	for (size_t i = 0; i < PRESERVED_REGISTERS; i++) {
		unsigned number = preserved_registers[i];
		uint64_t slot = top + (uint64_t)(int64_t)rule->saved[i];

		/* Call frame information does not show that an epilogue has popped a register. */
		if (!rule->saved[i] || slot < sp) {
			caller.value[number] = own->value[number];
			caller.known |= own->known & REGISTER_BIT(number);
		} else if (walk_read(walk, slot, &caller.value[number])) {
			caller.known |= REGISTER_BIT(number);
		}
	}
	walk->registers = caller;
	walk->is_interrupted = false;
}

/* A call pushes the return address, and a frame pointer points just below that. */
#include "symbols/x86_64/cpu.h"

#include "symbols/extents.h"
#include "symbols/frame_rule.h"
#include "symbols/x86_64/instruction.h"

#define MAX_EPILOGUE_SIZE 32

/* Where a signal's context holds each register, in words; see ucontext_t. */
#define CONTEXT_REGISTERS 5
static const uint8_t context_slots[REGISTER_COUNT] = { 13, 12, 14, 11, 9, 8, 10, 15, 0,
						       1,  2,  3,  4,  5, 6, 7,	 16 };

/* All but the flags and the segments; see asm/perf_regs.h. */
const uint64_t cpu_perf_mask = 0xff01ff;
const uint8_t cpu_perf_order[REGISTER_COUNT] = {
	X64_AX, X64_BX, X64_CX,	 X64_DX,  X64_SI,  X64_DI,  CPU_FP,  CPU_SP,  CPU_IP,
	X64_R8, X64_R9, X64_R10, X64_R11, X64_R12, X64_R13, X64_R14, X64_R15,
};

const uint8_t preserved_registers[PRESERVED_REGISTERS] = { CPU_FP,  X64_BX,  X64_R12,
							   X64_R13, X64_R14, X64_R15 };

const struct frame_rule frameless_rule = { RULE_OFFSETS, CPU_SP, { 0 }, 8, 0 };
const struct frame_rule frame_pointer_rule = { RULE_OFFSETS, CPU_FP, { -16 }, 16, 0 };

bool frame_rule_keeps_frame_pointer(const struct frame_rule *rule)
{
	return rule->base == CPU_FP;
}

bool walk_bare_return(const struct walk *walk, uint64_t sp, uint64_t *ip_out)
{
	return walk_peek(walk, sp, ip_out);
}

bool frame_rule_apply(const struct frame_rule *rule, struct walk *walk)
{
	uint64_t top, ip;

	walk->keeps_frame_pointer = frame_rule_keeps_frame_pointer(rule);
	if (rule->kind != RULE_OFFSETS || !frame_rule_top(rule, walk, &top) ||
	    top <= walk->registers.value[CPU_SP] || !walk_read(walk, top - sizeof(top), &ip) ||
	    !walk_is_code(walk, ip))
		return false;
	frame_rule_leave(rule, walk, ip, top);
	return true;
}

bool frame_rule_guess(struct walk *walk)
{
	uint64_t top;

	if (walk->is_interrupted && walk_read(walk, walk->registers.value[CPU_SP], &top) &&
	    walk_follows_call(walk, top))
		return frame_rule_apply(&frameless_rule, walk);
	return frame_rule_apply(&frame_pointer_rule, walk);
}

/* A return or a tail call at @address. .NET marks an indirect tail call with a needless prefix. */
static bool leaves_function(const struct elf_file *file, uint64_t address,
			    const struct instruction *in)
{
	uint64_t target = address + in->size + (uint64_t)in->immediate;
	struct extent function;

	if (in->opcode == 0xe9 || in->opcode == 0xeb)
		return extent_find(file, address, &function) &&
		       (target <= function.start || target >= function.end);
	return in->opcode == 0xc3 || (in->opcode == 0xff && (in->reg & 7) == 4 && in->is_wide);
}

/* NativeAOT's call frame information leaves out epilogues, which pop registers and then leave. */
struct frame_rule frame_rule_amend(struct frame_rule rule, const struct elf_file *file,
				   uint64_t address, bool is_interrupted)
{
	const Elf64_Shdr *managed = is_interrupted ? elf_file_section(file, "__managedcode") : NULL;

	if (!managed || address - managed->sh_addr >= managed->sh_size || rule.kind != RULE_OFFSETS)
		return rule;
	uint8_t code[MAX_EPILOGUE_SIZE];
	size_t size = MIN(sizeof(code), managed->sh_addr + managed->sh_size - address);
	struct frame_rule epilogue = rule;

	if (!elf_file_read_at(file, address, code, size))
		return rule;
	epilogue.base = CPU_SP;
	epilogue.offset = sizeof(uint64_t);
	for (size_t at = 0; at < size; epilogue.offset += sizeof(uint64_t)) {
		struct instruction in = instruction_decode(code + at, size - at);

		if ((in.opcode & ~7) != 0x58)
			return leaves_function(file, address + at, &in) ? epilogue : rule;
		at += in.size;
	}
	return rule;
}

/* musl's return from a signal handler has no call frame information. */
bool frame_rule_leave_handler(const struct frame_rule *rule, struct walk *walk)
{
	static const uint8_t sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	const uint64_t *r = walk->registers.value;
	uint8_t code[sizeof(sigreturn)];

	return (rule->kind == RULE_NONE || rule->kind == RULE_SIGNAL) &&
	       process_read(walk->process, r[CPU_IP], code, sizeof(code)) &&
	       !memcmp(code, sigreturn, sizeof(code)) &&
	       walk_leave_handler(walk, r[CPU_SP] + sizeof(*r) * CONTEXT_REGISTERS, context_slots);
}

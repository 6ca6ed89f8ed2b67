/*
 * A call leaves the return address in the link register. A function that calls others stores that
 * and the frame pointer as a record, and points the frame pointer at it. The record may be anywhere
 * in the frame, so a step by frame pointer tells only the least that the stack pointer can be.
 */
#include "symbols/arm64/cpu.h"

#include "symbols/a64.h"
#include "symbols/arm64/epilogue.h"
#include "symbols/frame_rule.h"

#define RECORD_SIZE 16
#define MAX_FRAME_SIZE MIB

/* How far a function is taken to reach, and how much of one is searched for its prologue. */
#define MAX_FUNCTION_SIZE (16 * KIB)
#define MAX_SEARCHED KIB

#define START_SIZE 64 /* of a program's _start */

/* Where x0 is in the kernel's struct rt_sigframe; x1 to x30, sp and pc follow. */
#define CONTEXT_REGISTERS 312

const uint64_t cpu_perf_mask = ALL_REGISTERS;
const uint8_t cpu_perf_order[REGISTER_COUNT] = { 0,  1,	 2,  3,	 4,  5,	 6,  7,	 8,  9,	 10,
						 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
						 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 };

const uint8_t preserved_registers[PRESERVED_REGISTERS] = { CPU_FP, CPU_RETURN };

const struct frame_rule frameless_rule = { RULE_AT_LEAST, CPU_SP };
const struct frame_rule frame_pointer_rule = { RULE_AT_LEAST, CPU_FP, { -16, -8 }, RECORD_SIZE };

bool frame_rule_keeps_frame_pointer(const struct frame_rule *rule)
{
	return rule->saved[SAVED_FP] && rule->saved[SAVED_RETURN] == rule->saved[SAVED_FP] + 8;
}

bool walk_bare_return(const struct walk *walk, uint64_t sp, uint64_t *ip_out)
{
	*ip_out = cpu_code_address(walk->registers.value[CPU_RETURN]);
	return walk->is_interrupted && walk->registers.known & REGISTER_BIT(CPU_RETURN) &&
	       sp % RECORD_SIZE == 0;
}

static bool apply(const struct frame_rule *rule, struct walk *walk)
{
	const struct registers *own = &walk->registers;
	uint64_t sp = own->value[CPU_SP], top, ip;
	bool is_vague = rule->kind == RULE_AT_LEAST;

	walk->keeps_frame_pointer = frame_rule_keeps_frame_pointer(rule);
	if ((rule->kind != RULE_OFFSETS && !is_vague) || !frame_rule_top(rule, walk, &top))
		return false;
	if (walk->is_sp_vague && rule->base == CPU_SP) {
		/* GCC counts from the stack pointer though it keeps a frame pointer. */
		uint64_t by_record = own->value[CPU_FP] - (uint64_t)(int64_t)rule->saved[SAVED_FP];

		if (walk->keeps_frame_pointer && own->known & REGISTER_BIT(CPU_FP) &&
		    by_record - top < MAX_FRAME_SIZE)
			top = by_record;
		else
			is_vague = true;
	}
	uint64_t slot = top + (uint64_t)(int64_t)rule->saved[SAVED_RETURN];

	if (rule->saved[SAVED_RETURN] ? slot < sp || !walk_read_return(walk, slot, &ip) :
					top < sp || !walk_bare_return(walk, 0, &ip))
		return false;
	if (!walk_is_code(walk, ip))
		return false;
	frame_rule_leave(rule, walk, ip, top);
	walk->registers.known &= ~REGISTER_BIT(CPU_RETURN);
	walk->is_sp_vague = is_vague;

	/*
	 * .NET's helpers run a handler with its method's frame pointer, whatever their rules say.
	 */
	if (rule->base == CPU_FP && own->value[CPU_FP] - slot < top - slot) {
		walk->registers.value[CPU_SP] = slot + 8;
		walk->is_sp_vague = true;
	}
	return true;
}

bool frame_rule_apply(const struct frame_rule *rule, struct walk *walk)
{
	/* For a sleeping thread the kernel does not give the link register. */
	if (rule->kind == RULE_NONE || rule->saved[SAVED_RETURN] || !walk->is_interrupted ||
	    walk->registers.known & REGISTER_BIT(CPU_RETURN))
		return apply(rule, walk);
	if (!apply(&frame_pointer_rule, walk))
		return false;
	walk_push_gap(walk);
	return true;
}

/* Whether the link register, which is @link, is left over from a call that this function made. */
static bool is_stale(const struct walk *walk, uint64_t link)
{
	uint64_t ip = walk->registers.value[CPU_IP];
	uint8_t code[MAX_SEARCHED];

	if (ip - link + MAX_FUNCTION_SIZE > 2 * MAX_FUNCTION_SIZE)
		return false;
	if (!process_read(walk->process, link - A64_SIZE, code, A64_SIZE))
		return true;
	uint64_t callee = a64_target(a64_at(code), link - A64_SIZE), size = ip - callee;

	if (size > sizeof(code) || (size && !process_read(walk->process, callee, code, size)))
		return true;
	for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE)
		if (a64_moves_link(a64_at(code + at), false))
			return true;
	return false;
}

bool frame_rule_guess(struct walk *walk)
{
	uint64_t link, recorded;

	if (!walk_bare_return(walk, 0, &link) || !walk_follows_call(walk, link))
		return apply(&frame_pointer_rule, walk);
	bool is_recorded = walk_peek(walk, walk->registers.value[CPU_FP] + 8, &recorded) &&
			   cpu_code_address(recorded) == link;

	return ((is_recorded || is_stale(walk, link)) && apply(&frame_pointer_rule, walk)) ||
	       apply(&frameless_rule, walk);
}

/* mov x8, __NR_rt_sigreturn; svc 0 */
static bool is_sigreturn(const uint8_t *code)
{
	return a64_at(code) == 0xd2801168 && a64_at(code + A64_SIZE) == 0xd4000001;
}

/*
 * Call frame information leaves out the return from a signal handler and the PLT. That of NativeAOT
 * and of older Clangs also leaves out epilogues; and that of older glibcs, _start.
 */
struct frame_rule frame_rule_amend(struct frame_rule rule, const struct elf_file *file,
				   uint64_t address, bool is_interrupted)
{
	uint8_t window[EPILOGUE_WINDOW];
	const uint8_t *code = window + EPILOGUE_BEHIND;
	size_t size = sizeof(window);

	if (rule.kind == RULE_ROOT || (rule.kind == RULE_NONE && !is_interrupted &&
				       address - file->header.e_entry < START_SIZE))
		return (struct frame_rule){ RULE_ROOT };
	/* The segment may end sooner. */
	while (!elf_file_read_at(file, address + !is_interrupted - EPILOGUE_BEHIND, window, size))
		if ((size -= A64_SIZE) == EPILOGUE_BEHIND)
			return rule;
	if ((size >= EPILOGUE_BEHIND + 2 * A64_SIZE && is_sigreturn(code)) ||
	    (is_interrupted && is_sigreturn(code - A64_SIZE)))
		return (struct frame_rule){ RULE_SIGNAL };
	if (!is_interrupted)
		return rule;
	const Elf64_Shdr *plt = rule.kind == RULE_NONE ? elf_file_section(file, ".plt") : NULL;

	if (plt && address - plt->sh_addr < plt->sh_size)
		return frameless_rule;
	struct frame_rule epilogue = epilogue_rule_around(window, size);

	return epilogue.kind == RULE_NONE ? rule : epilogue;
}

/* Above the context the kernel puts a record of the interrupted frame, and points at that. */
static uint64_t find_context(const struct walk *walk)
{
	uint64_t first = walk->registers.value[CPU_SP] + CONTEXT_REGISTERS;
	uint64_t fp = walk->registers.value[CPU_FP], record[2], saved[2];

	if (!walk->is_sp_vague || !walk_peek(walk, fp, &record[0]) ||
	    !walk_peek(walk, fp + 8, &record[1]))
		return first;
	for (uint64_t at = first; at < fp; at += 8)
		if (walk_peek(walk, at + 8UL * CPU_FP, &saved[0]) &&
		    walk_peek(walk, at + 8UL * CPU_RETURN, &saved[1]) &&
		    !memcmp(saved, record, sizeof(saved)))
			return at;
	return first;
}

bool frame_rule_leave_handler(const struct frame_rule *rule, struct walk *walk)
{
	return rule->kind == RULE_SIGNAL &&
	       walk_leave_handler(walk, find_context(walk), cpu_perf_order);
}

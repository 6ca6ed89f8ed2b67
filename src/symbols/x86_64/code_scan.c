/*
 * One pass over the code finds where functions start: at what is exported, called, or has its
 * address taken. A function's branches are then followed from its start, counting what is pushed.
 */
#include "symbols/x86_64/cpu.h"

#include "symbols/code_scan.h"

#include "symbols/x86_64/instruction.h"

/* musl has 0.4 MiB of code, and no function of over 20 KiB. */
#define MAX_CODE_SIZE (2 * MIB)
#define MAX_FUNCTION_SIZE (64 * KIB)
#define MAX_FRAME_SIZE (1 << 24)

/* preserved_registers, as instructions number them. */
static const uint8_t preserved[PRESERVED_REGISTERS] = { ENCODED_BP, 3, 12, 13, 14, 15 };

/* Before an instruction. The numbers are distances below the caller's stack pointer, or 0. */
struct frame_state {
	int32_t sp, fp;
	int16_t saved[PRESERVED_REGISTERS];
	bool is_reached, is_root;
};

struct code_scan {
	struct buffer code;
	uint64_t address;
	uint8_t *starts; /* for each byte, whether a function starts there */
	uint64_t cold_size; /* linkers put functions' cold parts first; their frames are unknown */

	/* Of the function that was followed last. */
	struct extent function; /* as offsets in ->code */
	struct frame_state *states; /* for each byte */
};

enum flow { FLOW_ON, FLOW_CALL, FLOW_BRANCH, FLOW_JUMP, FLOW_INDIRECT_JUMP, FLOW_END };

static enum flow flow_of(const struct instruction *in)
{
	switch (in->opcode) {
	case 0xe8:
		return FLOW_CALL;
	case 0x70 ... 0x7f:
	case 0x0f80 ... 0x0f8f:
		return FLOW_BRANCH;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xff:
		return (in->reg & 7) == 4 ? FLOW_INDIRECT_JUMP : FLOW_ON;
	case 0xc3: /* ret, int3, hlt, ud2 */
	case 0xcc:
	case 0xf4:
	case 0x0f0b:
		return FLOW_END;
	default:
		return FLOW_ON;
	}
}

static struct instruction decode(const struct code_scan *scan, uint64_t at)
{
	return instruction_decode((const uint8_t *)scan->code.data + at, scan->code.size - at);
}

static uint64_t target_of(const struct instruction *in, uint64_t at)
{
	return at + in->size + (uint64_t)(in->immediate + in->displacement);
}

static void mark_start(struct code_scan *scan, uint64_t at)
{
	if (at < scan->code.size)
		scan->starts[at] = true;
}

/* As offsets in the code. */
static struct extent function_around(const struct code_scan *scan, uint64_t at)
{
	const uint8_t *next = memchr(scan->starts + at + 1, true, scan->code.size - at);

	return (struct extent){ (uint64_t)((const uint8_t *)memrchr(scan->starts, true, at + 1) -
					   scan->starts),
				(uint64_t)(next - scan->starts) };
}

static void mark_calls(struct code_scan *scan)
{
	struct instruction in;

	for (uint64_t at = 0; at < scan->code.size; at += in.size) {
		in = decode(scan, at);
		if (flow_of(&in) == FLOW_CALL || (in.opcode == 0x8d && in.base == ENCODED_IP))
			mark_start(scan, target_of(&in, at));
	}
}

static bool is_padding(const struct instruction *in)
{
	return in->opcode == 0x90 || in->opcode == 0x0f1f;
}

/*
 * A jump from afar is a tail call, unless the code around its target gets there too: then it comes
 * from a function's cold part.
 */
static void mark_tail_calls(struct code_scan *scan)
{
	enum { FROM_AFAR = 1, FROM_NEARBY };
	SCOPED(mem_drop) char *ways = mem_alloc(scan->code.size, 1);
	struct extent function = { 0 };
	bool falls_in = false;
	struct instruction in;

	for (uint64_t at = 0; at < scan->code.size; at += in.size) {
		in = decode(scan, at);
		enum flow flow = flow_of(&in);
		uint64_t target = target_of(&in, at);

		if (at >= function.end)
			function = function_around(scan, at);
		if (falls_in)
			ways[at] = FROM_NEARBY;
		if (!is_padding(&in))
			falls_in = flow == FLOW_ON || flow == FLOW_BRANCH;
		if (flow != FLOW_JUMP && flow != FLOW_BRANCH)
			continue;
		if (target >= function.start && target < function.end)
			ways[target] = FROM_NEARBY;
		else if (target < scan->code.size && !ways[target] && at >= scan->cold_size)
			ways[target] = FROM_AFAR;
	}
	for (uint64_t at = 0; at < scan->code.size; at++)
		if (ways[at] == FROM_AFAR)
			mark_start(scan, at);
}

struct code_scan *code_scan_open(const struct elf_file *file, const struct symbol_table *exported)
{
	const Elf64_Shdr *text = elf_file_section(file, ".text");
	struct code_scan *scan = NEW(struct code_scan);

	if (file->header.e_machine != EM_X86_64 || !text || !text->sh_size ||
	    !elf_file_load(file, text->sh_offset, text->sh_size, MAX_CODE_SIZE, &scan->code)) {
		code_scan_close(scan);
		return NULL;
	}
	scan->address = text->sh_addr;
	scan->starts = mem_alloc(scan->code.size + 1, 1);
	scan->starts[0] = scan->starts[scan->code.size] = true;
	VEC_EACH (symbol, &exported->symbols) {
		mark_start(scan, symbol->start - scan->address);
		mark_start(scan, symbol->start + symbol->size - scan->address);
	}
	mark_calls(scan);
	scan->cold_size = function_around(scan, 0).end;
	mark_tail_calls(scan);
	return scan;
}

void code_scan_close(struct code_scan *scan)
{
	if (!scan)
		return;
	buffer_deinit(&scan->code);
	free(scan->starts);
	free(scan->states);
	free(scan);
}

bool code_scan_extent(const struct code_scan *scan, uint64_t address, struct extent *extent_out)
{
	if (!scan || address - scan->address >= scan->code.size)
		return false;
	struct extent function = function_around(scan, address - scan->address);

	*extent_out =
		(struct extent){ scan->address + function.start, scan->address + function.end };
	return true;
}

/* @distance, which may be unknown, with @bytes more. */
static int32_t lowered(int32_t distance, int64_t bytes)
{
	return distance && distance + bytes > 0 && distance + bytes < MAX_FRAME_SIZE ?
		       (int32_t)(distance + bytes) :
		       0;
}

static void push(struct frame_state *state, uint8_t encoded)
{
	state->sp = lowered(state->sp, 8);
	for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
		if (encoded == preserved[i] && !state->saved[i] && state->sp <= INT16_MAX)
			state->saved[i] = (int16_t)state->sp;
}

static void pop(struct frame_state *state, uint8_t encoded)
{
	for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
		if (encoded == preserved[i] && state->saved[i] == state->sp)
			state->saved[i] = 0;
	state->sp = lowered(state->sp, -8);
	if (encoded == ENCODED_BP)
		state->fp = 0;
}

/* The register @to gets the value of @from, plus @offset. */
static void assign(struct frame_state *state, uint8_t to, uint8_t from, int64_t offset)
{
	int32_t value = from == ENCODED_SP ? state->sp : from == ENCODED_BP ? state->fp : 0;

	if (to == ENCODED_SP || to == ENCODED_BP)
		*(to == ENCODED_SP ? &state->sp : &state->fp) = lowered(value, -offset);
}

/*
 * Every way in which compilers change the stack pointer is here. Other changes of the frame pointer
 * do not matter: it is used only where the stack pointer is unknown, and compilers then keep it.
 */
static void execute(struct frame_state *state, const struct instruction *in)
{
	enum { ADD = 0, SUBTRACT = 5, PUSH = 6, COMPARE };
	unsigned operation = in->reg & 7;

	switch (in->opcode) {
	case 0x50 ... 0x57:
	case 0x68:
	case 0x6a:
		push(state, in->direct);
		break;
	case 0xff:
		if (operation == PUSH)
			push(state, ENCODED_NONE);
		break;
	case 0x58 ... 0x5f:
	case 0x8f:
		pop(state, in->direct);
		break;
	case 0xc9: /* leave */
		state->sp = state->fp;
		pop(state, ENCODED_BP);
		break;
	case 0x81:
	case 0x83:
		if (operation == ADD || operation == SUBTRACT)
			assign(state, in->direct, in->direct,
			       operation == ADD ? in->immediate : -in->immediate);
		else if (operation != COMPARE)
			assign(state, in->direct, ENCODED_NONE, 0);
		break;
	case 0x89: /* mov */
		assign(state, in->direct, in->reg, 0);
		break;
	case 0x8b:
		assign(state, in->reg, in->direct, 0);
		break;
	case 0x8d: /* lea */
		assign(state, in->reg, in->base, in->displacement);
		break;
	case 0x31: /* The ABI has a thread's first function clear its frame pointer, unsaved. */
		state->is_root |= in->direct == ENCODED_BP && in->reg == ENCODED_BP &&
				  !state->saved[0];
		/* fall through */
	case 0x01: /* add, and, sub */
	case 0x21:
	case 0x29:
		assign(state, in->direct, ENCODED_NONE, 0);
		break;
	default:
		break;
	}
}

static struct frame_state *state_at(const struct code_scan *scan, uint64_t at)
{
	return at >= scan->function.start && at < scan->function.end ?
		       &scan->states[at - scan->function.start] :
		       NULL;
}

/* The first way to an instruction counts. */
static void reach(struct code_scan *scan, uint64_t at, struct frame_state state, id_list *pending)
{
	struct frame_state *known = state_at(scan, at);

	if (known && !known->is_reached) {
		*known = state;
		VEC_PUSH(pending, (uint32_t)at);
	}
}

/*
 * Follow the code from @start. A call may never return, and what lies after it is then another
 * branch's, so that is taken last. An indirect jump from within a frame sets *@at_switch.
 */
static void follow(struct code_scan *scan, uint64_t start, struct frame_state first,
		   struct frame_state *at_switch)
{
	SCOPED(id_list_deinit) id_list pending = { 0 };
	SCOPED(id_list_deinit) id_list calls = { 0 };

	reach(scan, start, first, &pending);
	for (size_t returned = 0; pending.count || returned < calls.count;) {
		bool returns = !pending.count;
		uint32_t at = returns ? calls.items[returned++] : pending.items[--pending.count];
		struct frame_state state = *state_at(scan, at);
		struct instruction in = decode(scan, at);
		enum flow flow = flow_of(&in);

		execute(&state, &in);
		if (flow == FLOW_BRANCH || flow == FLOW_JUMP)
			reach(scan, target_of(&in, at), state, &pending);
		if (flow == FLOW_ON || flow == FLOW_BRANCH || returns)
			reach(scan, at + in.size, state, &pending);
		else if (flow == FLOW_CALL)
			VEC_PUSH(&calls, at);
		else if (flow == FLOW_INDIRECT_JUMP && state.sp != CPU_CALL_PUSHES)
			*at_switch = state;
	}
}

/* Whether the function's first instructions would be these. */
static bool saves_register(const struct instruction *in)
{
	return in->opcode >> 3 == 0x50 >> 3 && memchr(preserved, in->direct, sizeof(preserved));
}

/* What no branch leads to is a case of a switch, or a function that only data points to. */
static void follow_function(struct code_scan *scan, struct extent function)
{
	const struct frame_state entry = { CPU_CALL_PUSHES, .is_reached = true };
	struct frame_state unreached = entry;
	struct instruction in;

	scan->function = function;
	free(scan->states);
	scan->states = mem_alloc(function.end - function.start, sizeof(*scan->states));
	for (uint64_t at = function.start; at < function.end; at += in.size) {
		in = decode(scan, at);
		if (state_at(scan, at)->is_reached || is_padding(&in))
			continue;
		if (saves_register(&in))
			unreached = entry;
		follow(scan, at, unreached, &unreached);
	}
}

/* A handler returns to it, so it is looked up by the nop before it too. */
static bool is_signal_return(const struct code_scan *scan, uint64_t at)
{
	static const char code[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05";

	return memmem(scan->code.data + at, MIN(sizeof(code), scan->code.size - at), code,
		      sizeof(code) - 1);
}

struct frame_rule code_scan_rule(struct code_scan *scan, uint64_t address)
{
	struct frame_rule rule = { RULE_NONE };
	uint64_t at = scan ? address - scan->address : 0;

	if (!scan || at >= scan->code.size || at < scan->cold_size)
		return rule;
	if (is_signal_return(scan, at))
		return (struct frame_rule){ RULE_SIGNAL };
	struct extent function = function_around(scan, at);

	if (function.end - function.start > MAX_FUNCTION_SIZE)
		return rule;
	if (!state_at(scan, at))
		follow_function(scan, function);
	uint64_t start = at;

	while (start > function.start && !state_at(scan, start)->is_reached)
		start--;
	const struct frame_state *state = state_at(scan, start);

	if (state->is_root)
		return (struct frame_rule){ RULE_ROOT };
	if (at - start >= decode(scan, start).size || !(state->sp || state->fp))
		return rule;
	rule = (struct frame_rule){ RULE_OFFSETS, state->sp ? CPU_SP : CPU_FP,
				    .offset = state->sp ?: state->fp };
	for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
		rule.saved[i] = (int16_t)-state->saved[i];
	return rule;
}

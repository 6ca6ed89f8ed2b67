#include "symbols/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_OPERANDS 16

struct cfi *cfi_open(struct Elf *elf)
{
	return (struct cfi *)dwarf_getcfi_elf(elf);
}

void cfi_close(struct cfi *cfi)
{
	if (cfi)
		dwarf_cfi_end((Dwarf_CFI *)cfi);
}

/* Where libdw says that the caller's value of a register is. */
struct location {
	Dwarf_Op room[3], *ops;
	size_t count;
};

static bool locate(Dwarf_Frame *frame, unsigned number, struct location *location)
{
	return !dwarf_frame_register(frame, (int)number, location->room, &location->ops,
				     &location->count);
}

/* Whether it is the usual "saved at an offset from the caller's stack pointer". */
static bool is_saved(const struct location *location, int16_t *offset_out)
{
	const Dwarf_Op *ops = location->ops;

	if (location->count != 2 || ops[0].atom != DW_OP_call_frame_cfa ||
	    ops[1].atom != DW_OP_plus_uconst || (int64_t)ops[1].number < INT16_MIN ||
	    (int64_t)ops[1].number >= 0)
		return false;
	*offset_out = (int16_t)ops[1].number;
	return true;
}

struct frame_rule cfi_rule(struct cfi *cfi, uint64_t address)
{
	const struct frame_rule complex = { RULE_COMPLEX };
	SCOPED(mem_drop) Dwarf_Frame *frame = NULL;
	struct frame_rule rule = { RULE_OFFSETS };
	struct location location;
	Dwarf_Op *top;
	size_t count;
	int16_t offset;
	bool is_signal;

	if (!cfi || dwarf_cfi_addrframe((Dwarf_CFI *)cfi, address, &frame) ||
	    dwarf_frame_info(frame, NULL, NULL, &is_signal) != CPU_RETURN ||
	    dwarf_frame_cfa(frame, &top, &count) || !locate(frame, CPU_RETURN, &location))
		return (struct frame_rule){ RULE_NONE };
	/* With no operations at all it is unchanged, as a link register is at first. */
	if (!location.count && (CPU_CALL_PUSHES || location.ops))
		return (struct frame_rule){ RULE_ROOT };
	if (is_signal)
		return (struct frame_rule){ RULE_SIGNAL };
	if ((CPU_CALL_PUSHES && (!is_saved(&location, &offset) || offset != -CPU_CALL_PUSHES)) ||
	    count != 1 || top->atom != DW_OP_bregx || top->number >= CPU_IP ||
	    (int64_t)top->number2 != (int32_t)top->number2)
		return complex;
	rule.base = (uint8_t)top->number;
	rule.offset = (int32_t)top->number2;
	for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
		if (!locate(frame, preserved_registers[i], &location) ||
		    (location.count && !is_saved(&location, &rule.saved[i])))
			return complex;
	return rule;
}

struct machine {
	struct walk *walk;
	uint64_t top; /* the caller's stack pointer, once it is known */
	uint64_t stack[MAX_OPERANDS];
	size_t depth;
	bool is_value; /* the result is the register's value, not its address */
};

static bool push(struct machine *m, uint64_t value)
{
	if (m->depth == MAX_OPERANDS)
		return false;
	m->stack[m->depth++] = value;
	return true;
}

static bool push_register(struct machine *m, uint64_t number, uint64_t offset)
{
	const struct registers *registers = &m->walk->registers;

	return number < REGISTER_COUNT && registers->known & REGISTER_BIT(number) &&
	       push(m, registers->value[number] + offset);
}

static bool combine(struct machine *m, uint8_t atom)
{
	if (m->depth < 2)
		return false;
	uint64_t right = m->stack[--m->depth], left = m->stack[--m->depth];

	switch (atom) {
	case DW_OP_plus:
		return push(m, left + right);
	case DW_OP_minus:
		return push(m, left - right);
	case DW_OP_mul:
		return push(m, left * right);
	case DW_OP_and:
		return push(m, left & right);
	case DW_OP_shl:
		return push(m, left << (right & 63));
	case DW_OP_ge:
		return push(m, (int64_t)left >= (int64_t)right);
	default:
		return false;
	}
}

/* The operations that compilers, linkers and hand-written assembly really use. */
static bool execute(struct machine *m, const Dwarf_Op *op)
{
	uint64_t *last = m->depth ? &m->stack[m->depth - 1] : NULL;

	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push(m, op->atom - DW_OP_lit0);
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push(m, op->number);
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(m, op->atom - DW_OP_breg0, op->number);
	switch (op->atom) {
	case DW_OP_bregx:
		return push_register(m, op->number, op->number2);
	case DW_OP_regx:
		m->is_value = true;
		return push_register(m, op->number, 0);
	case DW_OP_stack_value:
		m->is_value = true;
		return true;
	case DW_OP_call_frame_cfa:
		return push(m, m->top);
	case DW_OP_plus_uconst:
		return push(m, op->number) && combine(m, DW_OP_plus);
	case DW_OP_deref:
		return last && walk_read(m->walk, *last, last);
	default:
		return combine(m, op->atom);
	}
}

static bool evaluate(struct machine *m, const Dwarf_Op *ops, size_t count, uint64_t *result_out)
{
	m->depth = 0;
	m->is_value = false;
	for (size_t i = 0; i < count; i++)
		if (!execute(m, &ops[i]))
			return false;
	if (m->depth)
		*result_out = m->stack[m->depth - 1];
	return m->depth;
}

bool cfi_step(struct cfi *cfi, uint64_t address, struct walk *walk)
{
	SCOPED(mem_drop) Dwarf_Frame *frame = NULL;
	struct machine m = { .walk = walk };
	struct registers caller = walk->registers;
	struct location location;
	bool is_signal = false, may_be_level = !CPU_CALL_PUSHES && walk->is_interrupted;

	if (!cfi || dwarf_cfi_addrframe((Dwarf_CFI *)cfi, address, &frame) ||
	    dwarf_frame_cfa(frame, &location.ops, &location.count) ||
	    !evaluate(&m, location.ops, location.count, &m.top))
		return false;
	dwarf_frame_info(frame, NULL, NULL, &is_signal);
	caller.value[CPU_SP] = m.top;
	caller.known &= ~(REGISTER_BIT(CPU_IP));
	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		uint64_t *value = &caller.value[number];

		if (!locate(frame, number, &location) || !location.count)
			continue;
		caller.known &= ~(REGISTER_BIT(number));
		if (evaluate(&m, location.ops, location.count, value) &&
		    (m.is_value || walk_read(walk, *value, value)))
			caller.known |= REGISTER_BIT(number);
	}
	caller.value[CPU_IP] = cpu_code_address(caller.value[CPU_RETURN]);
	if (!(caller.known & REGISTER_BIT(CPU_RETURN)) || !(caller.known & REGISTER_BIT(CPU_SP)) ||
	    !walk_is_code(walk, caller.value[CPU_IP]))
		return false;
	/* Only a signal frame may switch stacks, which guarantees that a walk ends. */
	if (is_signal ? ++walk->signals > WALK_MAX_SIGNALS :
			caller.value[CPU_SP] + may_be_level <= walk->registers.value[CPU_SP])
		return false;
	caller.known = (caller.known & ~REGISTER_BIT(CPU_RETURN)) | REGISTER_BIT(CPU_IP);
	walk->registers = caller;
	walk->is_interrupted = is_signal;
	return true;
}

/* The encodings are those of Intel's Software Developer's Manual, volume 2. */
#include "symbols/getter.h"

#include "base/cursor.h"

#define MAX_STEPS 20000 /* enough for a loop over each heap of a server GC */
#define STACK_SIZE 512
#define STACK_BASE 0xf000000000000000 /* no process has such an address */
#define RETURN_ADDRESS 1

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, REGISTERS = 16 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum operation { ADD, OR, AND = 4, SUB, XOR, CMP, TEST };

struct machine {
	struct getters *getters;
	uint64_t registers[REGISTERS], next;
	bool zero, sign, carry, overflow;
	bool has_failed;
	uint8_t stack[STACK_SIZE];

	/* The instruction at hand. */
	struct cursor c;
	uint8_t rex;
	size_t width;
	unsigned reg; /* its ModRM byte's middle field */
	bool is_memory, is_relative;
	uint64_t operand; /* an address, or the number of a register */
};

static uint64_t cut(uint64_t value, size_t width)
{
	return width == 8 ? value : value & ((1ULL << 8 * width) - 1);
}

static uint64_t extend(uint64_t value, size_t width)
{
	uint64_t sign = 1ULL << (8 * width - 1);

	return (cut(value, width) ^ sign) - sign;
}

static uint64_t immediate(struct machine *m, size_t width)
{
	return extend(width == 1 ? cursor_u8(&m->c) : cursor_u32(&m->c), MIN(width, 4));
}

static uint8_t *on_stack(struct machine *m, uint64_t address, size_t width)
{
	return address - STACK_BASE <= STACK_SIZE - width ? m->stack + (address - STACK_BASE) :
							    NULL;
}

static uint64_t load(struct machine *m, uint64_t address, size_t width)
{
	const uint8_t *local = on_stack(m, address, width);
	uint64_t value = 0;

	if (local)
		memcpy(&value, local, width);
	else if (!process_read(m->getters->memory, address, &value, width))
		m->has_failed = true;
	return value;
}

static void store(struct machine *m, uint64_t address, size_t width, uint64_t value)
{
	uint8_t *local = on_stack(m, address, width);

	if (local)
		memcpy(local, &value, width);
	else
		m->has_failed = true;
}

static void push(struct machine *m, uint64_t value)
{
	m->registers[RSP] -= 8;
	store(m, m->registers[RSP], 8, value);
}

static uint64_t pop(struct machine *m)
{
	m->registers[RSP] += 8;
	return load(m, m->registers[RSP] - 8, 8);
}

static unsigned register_number(const struct machine *m, unsigned low_bits, uint8_t rex_bit)
{
	return (low_bits & 7) | (m->rex & rex_bit ? 8 : 0);
}

static void decode_operands(struct machine *m)
{
	uint8_t modrm = cursor_u8(&m->c), mode = modrm >> 6, base = modrm & 7;
	bool has_index = mode != 3 && base == RSP;

	m->reg = register_number(m, modrm >> 3, REX_R);
	m->is_memory = mode != 3;
	m->operand = m->is_memory ? 0 : register_number(m, base, REX_B);
	if (has_index) {
		uint8_t sib = cursor_u8(&m->c);
		unsigned index = register_number(m, sib >> 3, REX_X);

		m->operand = index == RSP ? 0 : m->registers[index] << (sib >> 6);
		base = sib & 7;
	}
	bool has_no_base = mode == 0 && base == RBP;

	m->is_relative = has_no_base && !has_index;
	if (m->is_memory && !has_no_base)
		m->operand += m->registers[register_number(m, base, REX_B)];
	if (has_no_base || mode == 1 || mode == 2)
		m->operand += immediate(m, mode == 1 ? 1 : 4);
}

/* This and what uses it must wait until the whole instruction is read. */
static uint64_t operand_address(const struct machine *m)
{
	return m->operand + (m->is_relative ? m->next + m->c.pos : 0);
}

static uint64_t get_register(struct machine *m, uint64_t number, size_t width)
{
	m->has_failed |= width == 1 && !m->rex && number >= RSP; /* ah, ch, dh or bh */
	return cut(m->registers[number], width);
}

static void set_register(struct machine *m, uint64_t number, uint64_t value)
{
	m->has_failed |= m->width == 1;
	m->registers[number] = cut(value, m->width);
}

static uint64_t get_operand(struct machine *m, size_t width)
{
	return m->is_memory ? load(m, operand_address(m), width) :
			      get_register(m, m->operand, width);
}

static void set_operand(struct machine *m, uint64_t value)
{
	if (m->is_memory)
		store(m, operand_address(m), m->width, value);
	else
		set_register(m, m->operand, value);
}

static uint64_t calculate(struct machine *m, enum operation operation, uint64_t a, uint64_t b)
{
	uint64_t top = 1ULL << (8 * m->width - 1), result = 0;

	b = cut(b, m->width);
	m->carry = m->overflow = false;
	if (operation == ADD) {
		result = cut(a + b, m->width);
		m->carry = result < a;
		m->overflow = ~(a ^ b) & (a ^ result) & top;
	} else if (operation == SUB || operation == CMP) {
		result = cut(a - b, m->width);
		m->carry = a < b;
		m->overflow = (a ^ b) & (a ^ result) & top;
	} else if (operation == AND || operation == TEST) {
		result = a & b;
	} else if (operation == OR || operation == XOR) {
		result = operation == OR ? a | b : a ^ b;
	} else {
		m->has_failed = true;
	}
	m->zero = !result;
	m->sign = result & top;
	return result;
}

static void update_operand(struct machine *m, enum operation operation, uint64_t value)
{
	value = calculate(m, operation, get_operand(m, m->width), value);
	if (operation < CMP)
		set_operand(m, value);
}

static void update_register(struct machine *m, enum operation operation, unsigned number,
			    uint64_t value)
{
	value = calculate(m, operation, get_register(m, number, m->width), value);
	if (operation < CMP)
		set_register(m, number, value);
}

static bool holds(struct machine *m, unsigned condition)
{
	bool is_less = m->sign != m->overflow;
	const bool conditions[] = { m->overflow, m->carry, m->zero, m->carry || m->zero,
				    m->sign,	 false,	   is_less, is_less || m->zero };

	m->has_failed |= (condition >> 1 & 7) == 5; /* parity */
	return conditions[condition >> 1 & 7] != (condition & 1);
}

/* The instruction's length is added to ->next once it is done. */
static void jump(struct machine *m, uint64_t address, bool is_call)
{
	if (is_call)
		push(m, m->next + m->c.pos);
	m->next = address - m->c.pos;
}

static void branch(struct machine *m, size_t width, bool is_taken, bool is_call)
{
	uint64_t distance = immediate(m, width);

	if (is_taken)
		jump(m, m->next + m->c.pos + distance, is_call);
}

static void run_two_bytes(struct machine *m)
{
	uint8_t opcode = cursor_u8(&m->c);

	if (opcode >> 4 == 8) {
		branch(m, 4, holds(m, opcode), false);
		return;
	}
	decode_operands(m);
	if (opcode >> 4 == 4) /* cmov */
		set_register(m, m->reg,
			     holds(m, opcode) ? get_operand(m, m->width) : m->registers[m->reg]);
	else if (opcode == 0xb6) /* movzx */
		set_register(m, m->reg, get_operand(m, 1));
	else
		m->has_failed |= opcode != 0x1f; /* nop */
}

/* inc, dec, and the indirect call and jmp. */
static void run_group_five(struct machine *m)
{
	bool carry = m->carry;

	if (m->reg <= 1) {
		update_operand(m, m->reg ? SUB : ADD, 1);
		m->carry = carry;
	} else if (m->reg == 2 || m->reg == 4) {
		m->getters->last_object = m->registers[RDI];
		m->getters->last_method = get_operand(m, 8);
		jump(m, m->getters->last_method, m->reg == 2);
	} else {
		m->has_failed = true;
	}
}

/* Compilers do not branch on the flags of imul and shl here, so those are left as they were. */
static void run_with_operands(struct machine *m, uint8_t opcode)
{
	uint64_t value;

	decode_operands(m);
	switch (opcode) {
	case 0x63: /* movsxd */
		set_register(m, m->reg, extend(get_operand(m, 4), 4));
		break;
	case 0x69: /* imul */
	case 0x6b:
		value = immediate(m, opcode == 0x6b ? 1 : 4);
		set_register(m, m->reg, get_operand(m, m->width) * value);
		break;
	case 0x80:
	case 0x81:
	case 0x83:
		m->width = opcode == 0x80 ? 1 : m->width;
		update_operand(m, m->reg & 7, immediate(m, opcode == 0x81 ? 4 : 1));
		break;
	case 0x84:
	case 0x85:
		m->width = opcode == 0x84 ? 1 : m->width;
		update_operand(m, TEST, get_register(m, m->reg, m->width));
		break;
	case 0x89: /* mov */
		set_operand(m, m->registers[m->reg]);
		break;
	case 0x8b:
		set_register(m, m->reg, get_operand(m, m->width));
		break;
	case 0x8d: /* lea */
		set_register(m, m->reg, operand_address(m));
		break;
	case 0xc1: /* shl */
		value = immediate(m, 1) & (8 * m->width - 1);
		m->has_failed |= m->reg != 4;
		set_operand(m, get_operand(m, m->width) << value);
		break;
	case 0xf6:
		m->width = 1;
		m->has_failed |= m->reg;
		update_operand(m, TEST, immediate(m, 1));
		break;
	case 0xff:
		run_group_five(m);
		break;
	default:
		if (opcode < 0x40 && (opcode & 7) == 1)
			update_operand(m, opcode >> 3, m->registers[m->reg]);
		else if (opcode < 0x40 && (opcode & 7) == 3)
			update_register(m, opcode >> 3, m->reg, get_operand(m, m->width));
		else
			m->has_failed = true;
	}
}

static void run(struct machine *m, uint8_t opcode)
{
	unsigned number = register_number(m, opcode, REX_B);

	if (opcode >> 3 == 0x50 >> 3)
		push(m, m->registers[number]);
	else if (opcode >> 3 == 0x58 >> 3)
		m->registers[number] = pop(m);
	else if (opcode >> 3 == 0xb8 >> 3)
		set_register(m, number, m->width == 8 ? cursor_u64(&m->c) : cursor_u32(&m->c));
	else if (opcode >> 4 == 7)
		branch(m, 1, holds(m, opcode), false);
	else if (opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb)
		branch(m, opcode == 0xeb ? 1 : 4, true, opcode == 0xe8);
	else if (opcode == 0xc3)
		jump(m, pop(m), false);
	else if (opcode < 0x40 && (opcode & 7) == 5)
		update_register(m, opcode >> 3, RAX, immediate(m, 4));
	else if (opcode == 0x0f)
		run_two_bytes(m);
	else if (opcode != 0x90 || m->rex)
		run_with_operands(m, opcode);
}

static struct cursor fetch(struct getters *getters, uint64_t address)
{
	uint64_t offset = address % GETTER_LINE_SIZE;
	struct getter_line *line = &getters->lines[address / GETTER_LINE_SIZE % GETTER_LINES];

	if (!line->address || line->address != address - offset) {
		line->address = 0;
		if (!process_read(getters->code, address - offset, line->bytes,
				  sizeof(line->bytes)))
			return cursor_over("", 0);
		line->address = address - offset;
	}
	return cursor_over(line->bytes + offset, sizeof(line->bytes) - offset);
}

static void step(struct machine *m)
{
	m->c = fetch(m->getters, m->next);
	cursor_eat(&m->c, "\xf3\x0f\x1e\xfa", 4); /* endbr64 */
	bool has_prefix = false;

	while (cursor_eat(&m->c, "\x66", 1) || cursor_eat(&m->c, "\x2e", 1))
		has_prefix = true;
	uint8_t opcode = cursor_u8(&m->c);

	m->rex = opcode >> 4 == 4 ? opcode : 0;
	opcode = m->rex ? cursor_u8(&m->c) : opcode;
	m->width = m->rex & REX_W ? 8 : 4;
	/* Those prefixes are known only as the padding of a nop. */
	if (has_prefix && opcode != 0x90 &&
	    (opcode != 0x0f || !cursor_left(&m->c) || m->c.data[m->c.pos] != 0x1f))
		m->has_failed = true;
	run(m, opcode);
	m->has_failed |= !!m->c.problem;
	m->next += m->c.pos;
}

bool getter_call(struct getters *getters, uint64_t address,
		 const uint64_t arguments[GETTER_ARGUMENTS], uint64_t *result_out)
{
	struct machine m = { getters,
			     { [RDI] = arguments[0],
			       [RSI] = arguments[1],
			       [RDX] = arguments[2],
			       [RSP] = STACK_BASE + STACK_SIZE },
			     address };

	push(&m, RETURN_ADDRESS);
	for (size_t steps = 0; address && steps < MAX_STEPS && !m.has_failed; steps++) {
		if (m.next == RETURN_ADDRESS) {
			*result_out = m.registers[RAX];
			return true;
		}
		step(&m);
	}
	return false;
}

#include "symbols/x86_64/cpu.h"

#include "symbols/prologue.h"

#include "base/cursor.h"

#define EPILOGUE_MAX_SIZE 32
#define MAX_FRAME_SIZE (1 << 28)

enum opcode {
	OP_REX_B = 0x41,
	OP_PUSH = 0x50,
	OP_POP = 0x58,
	OP_RET = 0xc3,
	OP_JMP = 0xe9,
	OP_JMP_SHORT = 0xeb,
};
#define ENCODED_FP 5

/* .NET Core 3.1 moves rsp down to rax page by page, and then back with lea rsp, [rax + number]. */
#define PROBING_LOOP \
	"\x48\x8d\xa4\x24\x00\xf0\xff\xff\x48\x85\x04\x24\x48\x3b\xe0\x7d\xef\x48\x8d\xa0"

#define EAT(c, bytes) cursor_eat(c, bytes, sizeof(bytes) - 1)

/* An instruction in its two forms, with a number of one byte and of four. */
#define EAT_NUMBER(c, short_form, long_form, number_out) \
	((EAT(c, short_form) && take_number(c, 1, number_out)) || \
	 (EAT(c, long_form) && take_number(c, 4, number_out)))

static bool take_number(struct cursor *c, size_t width, int64_t *number_out)
{
	uint64_t bits = cursor_le(c, width);

	*number_out = width == 1 ? (int64_t)(bits ^ 0x80) - 0x80 : (int32_t)bits;
	return !c->problem;
}

/* A push or pop, by @opcode. Stores whether it is of the frame pointer. */
static bool eat_register(struct cursor *c, enum opcode opcode, bool *is_fp_out)
{
	struct cursor ahead = *c;
	uint8_t byte = cursor_u8(&ahead);

	*is_fp_out = byte == opcode + ENCODED_FP;
	if (byte == OP_REX_B)
		byte = cursor_u8(&ahead);
	if ((byte & ~7U) != opcode)
		return false;
	*c = ahead;
	return true;
}

/* What compilers put amid a prologue without touching the stack. */
static bool eat_other(struct cursor *c)
{
	if (EAT(c, "\xf3\x0f\x1e\xfa") || EAT(c, "\xc5\xf8\x77") || /* endbr64, vzeroupper */
	    EAT(c, "\x0f\x1f\x44\x00\x00") || EAT(c, "\x90")) /* nop */
		return true;
	/* test [rsp + number], rax, as .NET 5 and older probe a page of a large frame */
	if (EAT(c, "\x48\x85\x84\x24")) {
		cursor_u32(c);
		return true;
	}
	struct cursor ahead = *c;
	uint8_t opcode = cursor_u8(&ahead);

	if ((opcode & 0xf0) == 0x40)
		opcode = cursor_u8(&ahead);
	/* A move between registers. */
	if ((opcode != 0x89 && opcode != 0x8b) || cursor_u8(&ahead) < 0xc0)
		return false;
	*c = ahead;
	return true;
}

struct frame_rule prologue_rule(const uint8_t *code, size_t size)
{
	struct cursor c = cursor_over(code, size);
	/* All are distances below the caller's stack pointer. */
	int64_t sp = sizeof(uint64_t), fp = 0, saved_fp = 0, probed = 0, number;
	bool is_fp;

	while (sp > 0 && sp < MAX_FRAME_SIZE) {
		if (eat_register(&c, OP_PUSH, &is_fp)) {
			sp += (int64_t)sizeof(uint64_t);
			saved_fp = is_fp && !saved_fp ? sp : saved_fp;
		} else if (EAT_NUMBER(&c, "\x48\x83\xec", "\x48\x81\xec", &number)) { /* sub rsp */
			sp += number;
		} else if (EAT(&c, "\x48\x89\xe5") || EAT(&c, "\x48\x8b\xec") || /* mov rbp, rsp */
			   EAT(&c, "\x48\x8d\x2c\x24")) {
			fp = sp;
		} else if (EAT_NUMBER(&c, "\x48\x8d\x6c\x24", "\x48\x8d\xac\x24", &number)) {
			fp = sp - number; /* lea rbp, [rsp + number] */
		} else if (EAT(&c, "\x4c\x8d\x9c\x24") && take_number(&c, 4, &number)) {
			probed = sp -
				 number; /* lea r11, [rsp + number], as .NET probes a large frame */
		} else if (probed && (EAT(&c, "\xe8") || EAT(&c, "\xff\x15"))) {
			cursor_u32(&c);
		} else if (probed && EAT(&c, "\x49\x8b\xe3")) { /* mov rsp, r11 */
			sp = probed;
			probed = 0;
		} else if (EAT(&c, "\x48\x8d\x84\x24") && take_number(&c, 4, &number)) {
			/* lea rax, [rsp + number] */
			if (number < 0 && !(EAT(&c, PROBING_LOOP) && take_number(&c, 4, &number)))
				return (struct frame_rule){ RULE_NONE };
		} else if (!eat_other(&c)) {
			break;
		}
	}
	if (sp <= 0 || sp >= MAX_FRAME_SIZE || saved_fp > INT16_MAX)
		return (struct frame_rule){ RULE_NONE };
	if (saved_fp && fp >= saved_fp && fp <= sp)
		return (struct frame_rule){ RULE_OFFSETS,
					    CPU_FP,
					    { (int16_t)-saved_fp },
					    (int32_t)fp,
					    (uint32_t)(sp - fp) };
	return (struct frame_rule){ RULE_OFFSETS, CPU_SP, { (int16_t)-saved_fp }, (int32_t)sp, 0 };
}

struct frame_rule epilogue_rule(const uint8_t *code, size_t size)
{
	struct cursor c = cursor_over(code, size);
	int64_t popped = 0, saved_fp = -1;
	bool is_fp;

	EAT(&c, "\xc5\xf8\x77");
	if (!EAT_NUMBER(&c, "\x48\x83\xc4", "\x48\x81\xc4", &popped) && c.problem) /* add rsp */
		return (struct frame_rule){ RULE_NONE };
	for (; eat_register(&c, OP_POP, &is_fp); popped += (int64_t)sizeof(uint64_t))
		saved_fp = is_fp ? popped : saved_fp;

	/* A jump leaves the function if the frame is gone by then, or if it goes through memory. */
	bool is_tail_call = EAT(&c, "\xff\x25") || EAT(&c, "\x48\xff\xe0");
	uint8_t last = is_tail_call ? OP_RET : cursor_u8(&c);
	bool leaves = last == OP_RET || (saved_fp >= 0 && (last == OP_JMP || last == OP_JMP_SHORT ||
							   last == 0xff || last == 0x48));

	if (!leaves || popped < 0 || popped >= MAX_FRAME_SIZE)
		return (struct frame_rule){ RULE_NONE };
	popped += (int64_t)sizeof(uint64_t);
	return (struct frame_rule){ RULE_OFFSETS,
				    CPU_SP,
				    { (int16_t)(saved_fp < 0 ? 0 : saved_fp - popped) },
				    (int32_t)popped,
				    0 };
}

struct frame_rule epilogue_rule_at(const struct walk *walk)
{
	uint8_t code[EPILOGUE_MAX_SIZE];

	if (!walk->is_interrupted)
		return (struct frame_rule){ RULE_NONE };
	return epilogue_rule(
		code, walk_read_code(walk, walk->registers.value[CPU_IP], code, sizeof(code)));
}

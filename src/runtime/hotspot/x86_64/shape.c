#include "symbols/x86_64/cpu.h"

#include "runtime/hotspot/shape.h"

#include "base/cursor.h"

#define WINDOW 48
#define MAX_POPPED 128

#define REX_B 0x41
#define PUSH_FP 0x55
#define POP 0x58
#define POP_FP 0x5d
#define RETURN 0xc3
#define CALL 0xe8

struct instruction {
	const char *opcode;
	uint8_t opcode_size, operand_size;
};

#define INSTRUCTION(opcode, operand_size) \
	{ \
		opcode, sizeof(opcode) - 1, operand_size \
	}

/* What comes between leaving a frame and returning: checks for a safepoint or an exception. */
static const struct instruction return_checks[] = {
	INSTRUCTION("\x85\x05", 4), /* test [rip + N], eax */
	INSTRUCTION("\x41\x85\x02", 0), /* test [r10], eax */
	INSTRUCTION("\x49\xba", 8), /* mov r10, N */
	INSTRUCTION("\x4d\x8b\x57", 1), /* mov r10, [r15 + N] */
	INSTRUCTION("\x4d\x8b\x97", 4), INSTRUCTION("\x49\x3b\x67", 1), /* cmp rsp, [r15 + N] */
	INSTRUCTION("\x49\x3b\xa7", 4), INSTRUCTION("\x49\x83\x7f", 2), /* cmp qword [r15 + N], M */
	INSTRUCTION("\x49\x81\x7f", 5), INSTRUCTION("\x41\xf6\x47", 2), /* test byte [r15 + N], M */
	INSTRUCTION("\x0f\x87", 4), /* ja */
	INSTRUCTION("\x0f\x85", 4), /* jne */
	INSTRUCTION("\x74", 1), /* je */
	INSTRUCTION("\xc5\xf8\x77", 0), /* vzeroupper */
};

static bool skip_return_check(struct cursor *c)
{
	for (size_t i = 0; i < ARRAY_SIZE(return_checks); i++) {
		const struct instruction *check = &return_checks[i];

		if (cursor_left(c) >= check->opcode_size &&
		    !memcmp(c->data + c->pos, check->opcode, check->opcode_size))
			return cursor_bytes(c, (size_t)check->opcode_size + check->operand_size);
	}
	return false;
}

#define STARTS(at, bytes) (!memcmp(at, bytes, sizeof(bytes) - 1))

/* Whether "add rsp, N; pop rbp" ends at @at. */
static bool follows_epilogue(const uint8_t *at)
{
	return at[-1] == POP_FP &&
	       (STARTS(at - 5, "\x48\x83\xc4") || STARTS(at - 8, "\x48\x81\xc4"));
}

static enum shape shape_in_prologue(const uint8_t *at)
{
	if (STARTS(at, "\x48\x89\x6c\x24") ||
	    STARTS(at, "\x48\x89\xac\x24")) /* mov [rsp + N], rbp */
		return SHAPE_UNSAVED;
	if (memmem(at - WINDOW, WINDOW, "\x48\x83\xec", 3) || /* sub rsp, N */
	    memmem(at - WINDOW, WINDOW, "\x48\x81\xec", 3))
		return SHAPE_FULL;
	return at[-1] == PUSH_FP ? SHAPE_PUSHED : SHAPE_BARE;
}

enum shape shape_at(struct jvm_memory *memory, uint64_t address, uint64_t start, uint64_t body)
{
	uint8_t window[2 * WINDOW], *at = window + WINDOW;
	struct cursor ahead = cursor_over(at, WINDOW);

	if (!shape_read_window(memory, address, start, window, sizeof(window)))
		return SHAPE_FULL;
	/* Around "push rbp; mov rbp, rsp". */
	if (STARTS(at, "\x55\x48\x8b\xec"))
		return SHAPE_BARE;
	if (STARTS(at - 1, "\x55\x48\x8b\xec") || STARTS(at - 4, "\x55\x48\x8b\xec"))
		return SHAPE_PUSHED;
	if (address < body)
		return shape_in_prologue(at);
	if (follows_epilogue(at))
		return SHAPE_BARE;
	if (follows_epilogue(at + 1))
		return SHAPE_PUSHED;
	while (skip_return_check(&ahead))
		;
	return cursor_u8(&ahead) == RETURN ? SHAPE_BARE : SHAPE_FULL;
}

uint32_t shape_popped(struct jvm_memory *memory, uint64_t address)
{
	uint32_t size = 0;

	for (; size < MAX_POPPED; size += 8) {
		address += jvm_u8(memory, address) == REX_B;
		if ((jvm_u8(memory, address++) & ~7U) != POP)
			break;
	}
	return size;
}

uint64_t shape_call_target(struct jvm_memory *memory, uint64_t address)
{
	uint8_t bytes[13], *end = bytes + sizeof(bytes);
	struct cursor c = cursor_over(bytes, sizeof(bytes));

	if (!jvm_read(memory, address - sizeof(bytes), bytes, sizeof(bytes)))
		return 0;
	if (STARTS(bytes, "\x49\xba") &&
	    STARTS(end - 3, "\x41\xff\xd2")) { /* mov r10, N; call r10 */
		c.pos = 2;
		return cursor_u64(&c);
	}
	c.pos = sizeof(bytes) - 5;
	return cursor_u8(&c) == CALL ? address + (uint64_t)(int64_t)(int32_t)cursor_u32(&c) : 0;
}

bool shape_is_return_barrier(struct jvm_memory *memory, uint64_t address)
{
	uint8_t bytes[3];

	/* mov rsp, [r15 + N], which goes back to where the thread was mounted */
	return jvm_read(memory, address, bytes, sizeof(bytes)) && STARTS(bytes, "\x49\x8b\xa7");
}

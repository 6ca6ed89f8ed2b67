/*
 * A method either keeps a frame pointer, or moves the stack pointer once and never again. It then
 * stores the registers that it needs into that frame, and may use rbp as any other.
 */
#include "symbols/x86_64/cpu.h"

#include "runtime/mono/layout.h"

#include "base/cursor.h"

#define MAX_FRAME_SIZE (1 << 28)
#define ENCODED_FP 5
#define WORD ((int64_t)sizeof(uint64_t))

#define EAT(c, bytes) cursor_eat(c, bytes, sizeof(bytes) - 1)

/* "sub rsp, N", in steps of a page that each touch the stack, or in a loop if there are many. */
static int64_t eat_allocation(struct cursor *c)
{
	int64_t size = 0;

	while (!c->problem && size < MAX_FRAME_SIZE) {
		if (EAT(c, "\x48\x83\xec")) {
			size += cursor_u8(c);
		} else if (EAT(c, "\x48\x81\xec")) {
			size += cursor_u32(c);
		} else if (EAT(c, "\xb8") || EAT(c, "\x48\xc7\xc0")) { /* mov rax, pages */
			int64_t pages = cursor_u32(c);

			if (!EAT(c, "\x48\x81\xec\x00\x10\x00\x00\x48\x85\x24\x24\x48\x83\xe8\x01"
				    "\x48\x83\xf8\x00\x75") ||
			    !cursor_bytes(c, 1))
				break;
			size += pages * (int64_t)(4 * KIB);
		} else if (!EAT(c, "\x48\x85\x24\x24")) { /* test [rsp], rsp */
			break;
		}
	}
	return size;
}

/* Where among the stores to the new frame rbp goes; -1 if it does not. */
static int64_t find_saved_fp(struct cursor *c)
{
	while ((cursor_left(c) >= 4) && (c->data[c->pos] & 0xfb) == 0x48 &&
	       c->data[c->pos + 1] == 0x89) {
		uint8_t prefix = cursor_u8(c), operands = (uint8_t)(cursor_u16(c) >> 8);
		uint8_t mode = operands >> 6;

		if ((operands & 7) != 4 || mode == 3 || cursor_u8(c) != 0x24) /* not [rsp + N] */
			break;
		int64_t offset = mode == 0 ? 0 : mode == 1 ? cursor_u8(c) : cursor_u32(c);

		if (!c->problem && prefix == 0x48 && (operands >> 3 & 7) == ENCODED_FP)
			return offset;
	}
	return -1;
}

struct frame_rule mono_layout_at(const struct code_entry *entry, uint64_t offset)
{
	struct cursor c = cursor_over(entry->prologue, MIN(offset, sizeof(entry->prologue)));

	if (offset && offset == entry->return_offset)
		return frameless_rule;
	if (EAT(&c, "\x55")) /* push rbp; mov rbp, rsp */
		return offset > 1 ?
			       frame_pointer_rule :
			       (struct frame_rule){ RULE_OFFSETS, CPU_SP, { -2 * WORD }, 2 * WORD };
	int64_t size = eat_allocation(&c) + WORD, saved_fp = find_saved_fp(&c);

	if (size >= MAX_FRAME_SIZE)
		return (struct frame_rule){ RULE_NONE };
	bool is_near = saved_fp >= 0 && saved_fp < size && size - saved_fp <= INT16_MAX;

	return (struct frame_rule){
		RULE_OFFSETS, CPU_SP, { (int16_t)(is_near ? saved_fp - size : 0) }, (int32_t)size
	};
}

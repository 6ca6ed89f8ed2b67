#include "symbols/walk.h"

#include "symbols/code_space.h"
#include "symbols/frame_table.h"
#include "symbols/machine_code.h"

#include <string.h>

/* Anything farther from the copy is a wild pointer, not the rest of the stack. */
#define MAX_STACK_SIZE (1024 * MIB)

bool walk_read(struct walk *walk, uint64_t address, uint64_t *value_out)
{
	const struct capture *capture = walk->capture;
	uint64_t offset = address - capture->registers.value[CPU_SP];

	if (offset > MAX_STACK_SIZE)
		return false;
	if (offset + sizeof(*value_out) > capture->stack_size) {
		walk->ran_out = true;
		return false;
	}
	walk->highest = MAX(walk->highest, address + sizeof(*value_out));
	memcpy(value_out, capture->stack + offset, sizeof(*value_out));
	return true;
}

bool walk_peek(const struct walk *walk, uint64_t address, uint64_t *value_out)
{
	const struct capture *capture = walk->capture;
	uint64_t offset = address - capture->registers.value[CPU_SP];

	if (offset > MAX_STACK_SIZE || offset + sizeof(*value_out) > capture->stack_size)
		return false;
	memcpy(value_out, capture->stack + offset, sizeof(*value_out));
	return true;
}

size_t walk_read_code(const struct walk *walk, uint64_t address, uint8_t *code, size_t size)
{
	size_t in_page = (size_t)(4 * KIB - address % (4 * KIB));

	if (process_read(walk->process, address, code, size))
		return size;
	return in_page < size && process_read(walk->process, address, code, in_page) ? in_page : 0;
}

void walk_return(struct walk *walk, uint64_t ip, uint64_t sp, uint64_t fp)
{
	walk->registers.value[CPU_IP] = ip;
	walk->registers.value[CPU_SP] = sp;
	walk->registers.value[CPU_FP] = fp;
	walk->registers.known = REGISTER_BIT(CPU_IP) | REGISTER_BIT(CPU_SP) | REGISTER_BIT(CPU_FP);
	walk->is_interrupted = walk->is_sp_vague = false;
}

bool walk_leave_handler(struct walk *walk, uint64_t context, const uint8_t slots[REGISTER_COUNT])
{
	struct registers interrupted = { .known = ALL_REGISTERS };

	if (++walk->signals > WALK_MAX_SIGNALS)
		return false;
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (!walk_read(walk, context + sizeof(context) * slots[i], &interrupted.value[i]))
			return false;
	walk->registers = interrupted;
	walk->is_interrupted = true;
	walk->is_sp_vague = false;
	return true;
}

uint32_t walk_intern(struct walk *walk, const struct frame_text *frame)
{
	return frame_table_intern(walk->table, frame);
}

void walk_push_gap(struct walk *walk)
{
	static const struct frame_text gap = { .kind = FRAME_LABEL, .name = "[frames skipped]" };

	walk_push(walk, walk_intern(walk, &gap));
}

bool walk_is_code(const struct walk *walk, uint64_t address)
{
	return code_space_find(walk->space, address);
}

bool walk_follows_call(const struct walk *walk, uint64_t address)
{
	uint8_t code[LONGEST_CALL + 1];

	return walk_is_code(walk, address) &&
	       (!process_read(walk->process, address - LONGEST_CALL, code, sizeof(code)) ||
		machine_ends_in_call(CPU_MACHINE, code));
}

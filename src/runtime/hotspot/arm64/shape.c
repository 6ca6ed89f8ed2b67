/*
 * A small frame is built by "sub sp, sp, N; stp x29, x30, [sp, N - 16]", and a large one by
 * "stp x29, x30, [sp, -16]!; sub sp, sp, N - 16". Each is left in the reverse order.
 */
#include "symbols/arm64/cpu.h"

#include "runtime/hotspot/shape.h"
#include "symbols/a64.h"

#define WINDOW 24 /* instructions, on each side */
#define LONGEST_EXIT 8
#define MAX_POPPED 240

#define PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, -16]! */
#define POP_RECORD 0xa8c17bfd /* ldp x29, x30, [sp], 16 */
#define LINK_RECORD 0x910003fd /* mov x29, sp */
#define NOP 0xd503201f
#define SCRATCH 8
#define THREAD 28

static bool moves_sp(uint32_t word)
{
	struct a64_access access = a64_access(word);

	return a64_sum(word).to == A64_SP || a64_computes_sp(word) ||
	       (access.base == A64_SP && access.change);
}

static enum shape shape_in_prologue(const uint32_t *at)
{
	bool has_room = false;

	for (int i = -1; i >= -WINDOW; i--) {
		if (at[i] == PUSH_RECORD)
			return has_room ? SHAPE_FULL : SHAPE_PUSHED;
		if (a64_moves_link(at[i], false))
			return SHAPE_FULL;
		has_room |= moves_sp(at[i]);
	}
	return has_room ? SHAPE_UNSAVED : SHAPE_BARE;
}

/* Checks for a safepoint or an exception come between leaving a frame and returning. */
static bool has_left(const uint32_t *at)
{
	for (int i = -1; i >= -LONGEST_EXIT && a64_flow(at[i]) <= A64_MAY_JUMP; i--)
		if (moves_sp(at[i]))
			return at[i] == POP_RECORD || a64_moves_link(at[i - 1], true);
	for (int i = 0; i < WINDOW && !moves_sp(at[i]) && !a64_moves_link(at[i], true); i++)
		if (a64_flow(at[i]) > A64_MAY_JUMP)
			return a64_flow(at[i]) == A64_RETURN;
	return false;
}

enum shape shape_at(struct jvm_memory *memory, uint64_t address, uint64_t start, uint64_t body)
{
	uint32_t window[2 * WINDOW], *at = window + WINDOW;

	if (!shape_read_window(memory, address, start, window, sizeof(window)))
		return SHAPE_FULL;
	if (at[0] == PUSH_RECORD)
		return SHAPE_BARE;
	if (at[0] == POP_RECORD || at[-1] == PUSH_RECORD ||
	    (at[-2] == PUSH_RECORD && at[-1] == LINK_RECORD))
		return SHAPE_PUSHED;
	if (address < body)
		return shape_in_prologue(at);
	return has_left(at) ? SHAPE_BARE : SHAPE_FULL;
}

uint32_t shape_popped(struct jvm_memory *memory, uint64_t address)
{
	bool follows_call = a64_flow(jvm_u32(memory, address - A64_SIZE)) == A64_CALL;
	int64_t size = 0;

	for (int i = 0; i < WINDOW; i++, address += A64_SIZE) {
		uint32_t word = jvm_u32(memory, address);
		struct a64_access access = a64_access(word);
		struct a64_sum sum = a64_sum(word);

		if (access.base == A64_SP && access.is_load && access.change > 0 &&
		    word != POP_RECORD)
			size += access.change;
		else if (follows_call && !size && sum.to == A64_SP && sum.amount == 16)
			size += sum.amount; /* C2 leaves its return address there for the JVM */
		else if (word != NOP && (word & 0xff80001f) != 0xf280001f) /* movk xzr, as a mark */
			break;
	}
	return size <= MAX_POPPED ? (uint32_t)size : 0;
}

/* What the instructions before @end put in the scratch register: by adrp and add, or by pieces. */
static uint64_t scratch_value(struct jvm_memory *memory, uint64_t end)
{
	uint32_t words[3];
	uint64_t value = 0;

	if (!jvm_read(memory, end - sizeof(words), words, sizeof(words)))
		return 0;
	struct a64_sum sum = a64_sum(words[2]);

	if (sum.to == SCRATCH && sum.from == SCRATCH && (words[1] & 31) == SCRATCH)
		value = a64_page(words[1], end - 2 * A64_SIZE);
	if (value)
		return value + (uint64_t)sum.amount;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if ((words[i] & 0xff80001f) != ((i ? 0xf2800000 : 0xd2800000) | SCRATCH))
			return 0; /* not movz, movk, movk */
		value |= (uint64_t)a64_bits(words[i], 5, 16) << 16 * a64_bits(words[i], 21, 2);
	}
	return value;
}

uint64_t shape_call_target(struct jvm_memory *memory, uint64_t address)
{
	uint64_t call = address - A64_SIZE;
	uint32_t word = jvm_u32(memory, call);

	if (word == 0xd63f0100) /* blr x8 */
		return scratch_value(memory, call);
	uint64_t target = a64_flow(word) == A64_CALL ? a64_target(word, call) : 0;

	/* What is out of reach is called through "ldr x8, 8; br x8" and an address. */
	return target && jvm_word(memory, target) == 0xd61f010058000048 ?
		       jvm_word(memory, target + 2 * A64_SIZE) :
		       target;
}

bool shape_is_return_barrier(struct jvm_memory *memory, uint64_t address)
{
	/* ldr x8, [x28, N]; mov sp, x8, which goes back to where the thread was mounted */
	struct a64_access load = a64_access(jvm_u32(memory, address));
	struct a64_sum move = a64_sum(jvm_u32(memory, address + A64_SIZE));

	return load.is_load && load.base == THREAD && move.to == A64_SP && move.from == load.first;
}

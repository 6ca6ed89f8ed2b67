/* Instructions are of one size, so those that leave the stack alone can simply be passed over. */
#include "symbols/arm64/cpu.h"

#include "symbols/a64.h"
#include "symbols/arm64/epilogue.h"
#include "symbols/prologue.h"

#define MAX_FRAME_SIZE (1 << 28)
#define NOWHERE INT64_MIN

/* Offsets are from the stack pointer as it was at the first instruction. */
struct trace {
	int64_t sp;
	int64_t slots[PRESERVED_REGISTERS];
};

#define TRACE_INIT \
	{ \
		0, \
		{ \
			NOWHERE, NOWHERE \
		} \
	}

/* Note the first store of each register, or its last load. False if the stack pointer is lost. */
static bool follow(struct trace *t, uint32_t word, bool notes_loads)
{
	struct a64_access access = a64_access(word);
	struct a64_sum sum = a64_sum(word);
	int64_t offset;

	if (access.base == A64_SP) {
		for (size_t i = 0; i < PRESERVED_REGISTERS && access.is_load == notes_loads; i++)
			if (a64_moves(&access, preserved_registers[i], &offset) &&
			    (notes_loads || t->slots[i] == NOWHERE))
				t->slots[i] = t->sp + offset;
		t->sp += access.change;
	} else if (sum.to == A64_SP && sum.from == A64_SP) {
		t->sp += sum.amount;
	}
	return !a64_computes_sp(word) && (sum.to != A64_SP || sum.from == A64_SP);
}

/* The rule by which the caller's stack pointer, at the place @top, is @offset above @base. */
static struct frame_rule rule_of(const struct trace *t, enum rule_kind kind, uint8_t base,
				 int64_t offset, int64_t top)
{
	struct frame_rule rule = { (uint8_t)kind, base, .offset = (int32_t)offset };

	for (size_t i = 0; i < PRESERVED_REGISTERS; i++) {
		int64_t slot = t->slots[i] == NOWHERE ? 0 : t->slots[i] - top;

		if (slot > 0 || slot < INT16_MIN)
			return (struct frame_rule){ RULE_NONE };
		rule.saved[i] = (int16_t)slot;
	}
	return offset >= 0 && offset < MAX_FRAME_SIZE ? rule : (struct frame_rule){ RULE_NONE };
}

struct frame_rule prologue_rule(const uint8_t *code, size_t size)
{
	struct trace t = TRACE_INIT;
	bool is_exact = true, has_fp = false;

	for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE) {
		uint32_t word = a64_at(code + at);
		struct a64_sum sum = a64_sum(word);
		int64_t before = t.sp;

		/* A large frame is probed in a loop before it is built. */
		if (a64_flow(word) > (has_fp ? A64_ONWARD : A64_MAY_JUMP))
			break;
		is_exact &= follow(&t, word, false);
		if (t.sp > before || a64_moves_link(word, true)) { /* an epilogue begins */
			t.sp = before;
			break;
		}
		has_fp |= sum.to == A64_FP && sum.from == A64_SP &&
			  t.sp + sum.amount == t.slots[SAVED_FP];
	}
	if (!has_fp)
		return rule_of(&t, is_exact ? RULE_OFFSETS : RULE_AT_LEAST, CPU_SP, -t.sp, 0);

	/* After on-stack replacement, the replaced method's frame lies above this one. */
	struct frame_rule rule = rule_of(&t, RULE_AT_LEAST, CPU_FP, -t.slots[SAVED_FP], 0);

	if (rule.kind == RULE_NONE || !is_exact)
		rule = frame_pointer_rule;
	rule.locals = (uint32_t)MAX(t.slots[SAVED_FP] - t.sp, 0);
	return rule;
}

/* @has_left: the link register has been loaded already. */
static struct frame_rule rest_of_epilogue(const uint8_t *code, size_t size, bool has_left)
{
	struct trace t = TRACE_INIT;

	for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE) {
		uint32_t word = a64_at(code + at);
		enum a64_flow flow = a64_flow(word);
		bool is_plain_return = flow == A64_RETURN &&
				       a64_bits(word, 5, 5) >= A64_LR; /* ret, retaa, retab */

		has_left |= t.slots[SAVED_RETURN] != NOWHERE;
		if (is_plain_return || (flow == A64_JUMP && has_left))
			return rule_of(&t, RULE_OFFSETS, CPU_SP, t.sp, t.sp);
		/* Most instructions name the register that they change in their lowest bits. */
		bool changes_other = a64_access(word).base != A64_SP &&
				     ((word & 31) == A64_FP || (word & 31) == A64_LR);

		if (flow != A64_ONWARD || changes_other || a64_moves_link(word, false) ||
		    !follow(&t, word, true))
			break;
	}
	return (struct frame_rule){ RULE_NONE };
}

struct frame_rule epilogue_rule(const uint8_t *code, size_t size)
{
	return rest_of_epilogue(code, size, false);
}

struct frame_rule epilogue_rule_around(const uint8_t *window, size_t size)
{
	bool has_left = false;

	if (size <= EPILOGUE_BEHIND)
		return (struct frame_rule){ RULE_NONE };
	for (size_t at = 0; at < EPILOGUE_BEHIND; at += A64_SIZE)
		has_left = a64_moves_link(a64_at(window + at), true) ||
			   (has_left && a64_flow(a64_at(window + at)) == A64_ONWARD);
	return rest_of_epilogue(window + EPILOGUE_BEHIND, size - EPILOGUE_BEHIND, has_left);
}

struct frame_rule epilogue_rule_at(const struct walk *walk)
{
	uint8_t window[EPILOGUE_WINDOW];
	uint64_t start = walk->registers.value[CPU_IP] - EPILOGUE_BEHIND;

	return epilogue_rule_around(
		window,
		walk->is_interrupted ? walk_read_code(walk, start, window, sizeof(window)) : 0);
}

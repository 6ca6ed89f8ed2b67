/* See the JDK's templateInterpreterGenerator_aarch64.cpp and frame_aarch64.hpp. */
#include "symbols/arm64/cpu.h"

#include "runtime/hotspot/codelet.h"
#include "symbols/a64.h"

#define METHOD_REGISTER 12
#define LEAVE 0x910003bf /* mov sp, x29 */
#define LONGEST_EXIT (8 * A64_SIZE)

/* The instructions that point the frame pointer at the frame, and that store the caller's sp. */
enum { LINK, STORE_SENDER };

const struct hotspot_abi hotspot_abi = { .bytecode_register = 22,
					 .bytecode_slot = 72,
					 .bytecode_slot_in_jdk_8 = 56,
					 .call_wrapper_slot = 64,
					 .shrinks_callers = true };

/* Until it is stored in the new frame, the caller's stack pointer is in a register. */
static uint64_t sender_sp(const struct jvm *jvm, const struct walk *walk)
{
	return walk->registers.value[jvm->version < 20 ? 13 : 19];
}

static void find_entry(struct codelet *codelet, const struct buffer *code)
{
	uint64_t link = 0;

	for (size_t at = A64_SIZE; at + A64_SIZE <= code->size; at += A64_SIZE) {
		struct a64_sum sum = a64_sum(a64_at(code->data + at));
		struct a64_access access = a64_access(a64_at(code->data + at));

		/* A plain "mov x29, sp" is for a call to the JVM. */
		if (!link && sum.to == A64_FP && sum.from == A64_SP && sum.amount > 0 &&
		    a64_moves_link(a64_at(code->data + at - A64_SIZE), false))
			link = codelet->start + at;
		if (link && access.base == A64_SP && !access.is_load && access.first == A64_ZERO &&
		    (access.second == 13 || access.second == 19)) {
			codelet->entry_steps[LINK] = link;
			codelet->entry_steps[STORE_SENDER] = codelet->start + at;
			return;
		}
	}
}

/* ldr xN, [x29, -8]; ... mov sp, x29; ldp x29, x30, [sp], 16; ... and sp, xN, -16; ret */
static void find_exit(struct codelet *codelet, const struct buffer *code)
{
	unsigned sp_register = A64_NONE;
	size_t left = 0;

	for (size_t at = 0; at + A64_SIZE <= code->size; at += A64_SIZE) {
		uint32_t word = a64_at(code->data + at);
		struct a64_access access = a64_access(word);

		if (access.base == A64_FP && access.is_load && access.offset == -8)
			sp_register = access.first;
		if (word == LEAVE && sp_register < A64_FP)
			left = at + A64_SIZE;
		if (left && at <= left + LONGEST_EXIT && a64_flow(word) == A64_RETURN) {
			codelet->left = codelet->exit_pop = codelet->start + left;
			codelet->exit_end = codelet->start + at + A64_SIZE;
			codelet->ip_register = CPU_RETURN;
			codelet->sp_register = (uint8_t)sp_register;
			return;
		}
	}
}

void codelet_examine(struct codelet *codelet, const struct buffer *code)
{
	if (codelet->is_entry)
		find_entry(codelet, code);
	find_exit(codelet, code);
}

bool codelet_entering(const struct codelet *codelet, const struct jvm *jvm, struct walk *walk,
		      struct interpreted_frame *frame)
{
	const uint64_t *r = walk->registers.value;
	uint64_t link = codelet->entry_steps[LINK]; /* an intrinsic never builds a frame */

	if (link && r[CPU_IP] > codelet->entry_steps[STORE_SENDER])
		return false;
	*frame = (struct interpreted_frame){ r[METHOD_REGISTER],
					     BCI_NONE,
					     { cpu_code_address(r[CPU_RETURN]),
					       MAX(sender_sp(jvm, walk), r[CPU_SP]), r[CPU_FP] } };
	if (link && r[CPU_IP] > link && !walk_read(walk, r[CPU_FP], &frame->caller.fp))
		frame->caller.ip = 0;
	return true;
}

bool codelet_leaving(const struct codelet *codelet, struct walk *walk, struct position *caller_out)
{
	const uint64_t *r = walk->registers.value;

	*caller_out = (struct position){ cpu_code_address(r[codelet->ip_register]),
					 MAX(r[codelet->sp_register], r[CPU_SP]), r[CPU_FP] };
	return r[CPU_IP] > codelet->exit_pop ||
	       (walk_read(walk, r[CPU_SP], &caller_out->fp) &&
		walk_read_return(walk, r[CPU_SP] + 8, &caller_out->ip));
}

/* An adapter leaves the link register alone, and builds a frame only to call the JVM. */
size_t adapter_callers(const struct jvm *jvm, const struct walk *walk, const struct position *at,
		       struct position callers_out[MAX_ADAPTER_CALLERS])
{
	uint64_t ip;

	if (!walk_bare_return(walk, at->sp, &ip))
		return 0;
	callers_out[0] = (struct position){ ip, at->sp, at->fp };
	callers_out[1] = (struct position){ ip, sender_sp(jvm, walk), at->fp };
	return 2;
}

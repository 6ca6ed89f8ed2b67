#include "symbols/x86_64/cpu.h"

#include "runtime/hotspot/codelet.h"

/* Between these steps of a method's entry, the return address is in rax. */
enum { POP_RETURN, PUSH_RETURN };

const struct hotspot_abi hotspot_abi = { .bytecode_register = X64_R13,
					 .bytecode_slot = 64,
					 .bytecode_slot_in_jdk_8 = 56,
					 .call_wrapper_slot = 48 };

#define FIND(code, from, bytes) find(code, from, bytes, sizeof(bytes) - 1)

/* The offset of @bytes in @code, from @from on; or 0. */
static size_t find(const struct buffer *code, size_t from, const char *bytes, size_t size)
{
	const char *found = memmem(code->data + from, code->size - from, bytes, size);

	return found ? (size_t)(found - code->data) : 0;
}

static void find_entry(struct codelet *codelet, const struct buffer *code)
{
	size_t pop = FIND(code, 0, "\x58\x4c\x8d\x74\xcc"); /* pop rax; lea r14, the locals */
	size_t push =
		FIND(code, pop, "\x50\x55\x48\x8b\xec"); /* push rax; push rbp; mov rbp, rsp */

	if (pop && push) {
		codelet->entry_steps[POP_RETURN] = codelet->start + pop;
		codelet->entry_steps[PUSH_RETURN] = codelet->start + push;
	}
}

static void find_exit(struct codelet *codelet, const struct buffer *code)
{
	/* pop r13; mov rsp, rbx; ... jmp r13. From a native method: the same with rdi and r11. */
	size_t pop = FIND(code, 0, "\x41\x5d\x48\x8b\xe3"), jump = FIND(code, pop, "\x41\xff\xe5");
	size_t native = FIND(code, 0, "\xc9\x5f\x49\x8b\xe3\xff\xe7");

	if (native) {
		codelet->left = codelet->exit_pop = codelet->start + native + 1;
		codelet->exit_end = codelet->start + native + 7;
		codelet->ip_register = X64_DI;
		codelet->sp_register = X64_R11;
	} else if (pop > 8 && jump) {
		/* JDK 25 stores a flag between "leave" and the pop. */
		codelet->exit_pop = codelet->start + pop;
		codelet->left = codelet->exit_pop - ((uint8_t)code->data[pop - 1] == 0xc9 ? 0 : 8);
		codelet->exit_end = codelet->start + jump + 3;
		codelet->ip_register = X64_R13;
		codelet->sp_register = X64_BX;
	}
}

void codelet_examine(struct codelet *codelet, const struct buffer *code)
{
	if (codelet->is_entry)
		find_entry(codelet, code);
	find_exit(codelet, code);
}

/* rbx is the Method, and r13 the caller's sp. */
bool codelet_entering(const struct codelet *codelet, const struct jvm *jvm, struct walk *walk,
		      struct interpreted_frame *frame)
{
	const uint64_t *r = walk->registers.value;
	uint64_t ip = r[CPU_IP], sp = r[CPU_SP], fp = r[CPU_FP],
		 push = codelet->entry_steps[PUSH_RETURN];

	*frame = (struct interpreted_frame){ r[X64_BX], BCI_NONE, { 0, r[X64_R13], fp } };
	if (!push ||
	    ip <= codelet->entry_steps[POP_RETURN]) { /* an intrinsic never builds a frame */
		if (!walk_read(walk, sp, &frame->caller.ip))
			frame->caller.ip = 0;
		return true;
	}
	if (ip <= push + 2) {
		frame->caller.ip = r[X64_AX];
		return true;
	}
	if (fp - sp >= bytecode_slot(jvm))
		return false;
	if (!walk_read(walk, fp + 8, &frame->caller.ip) ||
	    !walk_read(walk, fp, &frame->caller.fp) ||
	    (sp < fp && !walk_read(walk, fp - 8, &frame->caller.sp)))
		frame->caller.ip = 0;
	return true;
}

bool codelet_leaving(const struct codelet *codelet, struct walk *walk, struct position *caller_out)
{
	const uint64_t *r = walk->registers.value;

	*caller_out =
		(struct position){ r[codelet->ip_register], r[codelet->sp_register], r[CPU_FP] };
	return r[CPU_IP] > codelet->exit_pop || walk_read(walk, r[CPU_SP], &caller_out->ip);
}

/* While an adapter moves arguments, rax has the return address and r13 the caller's sp. */
size_t adapter_callers(const struct jvm *jvm, const struct walk *walk, const struct position *at,
		       struct position callers_out[MAX_ADAPTER_CALLERS])
{
	const uint64_t *r = walk->registers.value;
	size_t count = 0;
	uint64_t ip;

	(void)jvm;
	if (!walk->is_interrupted) { /* it has saved every register, to call the JVM */
		if (walk->registers.known & REGISTER_BIT(X64_R13) &&
		    walk_peek(walk, r[X64_R13], &ip))
			callers_out[count++] = (struct position){ ip, r[X64_R13] + 8, at->fp };
		return count;
	}
	if (walk_peek(walk, at->sp, &ip)) {
		callers_out[count++] = (struct position){ ip, at->sp + 8, at->fp };
		callers_out[count++] = (struct position){ ip, r[X64_R13], at->fp };
	}
	callers_out[count++] = (struct position){ r[X64_AX], r[X64_R13], at->fp };
	callers_out[count++] = (struct position){ r[X64_AX], at->sp, at->fp };
	return count;
}

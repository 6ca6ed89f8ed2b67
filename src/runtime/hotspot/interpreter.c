#include "runtime/hotspot/interpreter.h"

#include "runtime/hotspot/codelet.h"

/* Below the frame pointer, in bytes. */
#define SENDER_SP_SLOT 8
#define METHOD_SLOT 24

#define MAX_CODELETS 1024
#define MAX_CODELET_SIZE MIB
#define MAX_FRAME_SIZE MIB

void interpreter_deinit(struct interpreter *interpreter)
{
	free(interpreter->codelets.items);
}

static void read_codelets(struct interpreter *interpreter, struct jvm *jvm)
{
	struct jvm_memory *memory = &jvm->memory;
	__auto_type at = &jvm->layout.interpreter;
	uint64_t queue = jvm_word(memory, at->queue), start = jvm_word(memory, queue + at->buffer);
	uint64_t end = start + jvm_u32(memory, queue + at->end);
	SCOPED(buffer_deinit) struct buffer code = { 0 };

	while (start < end && interpreter->codelets.count < MAX_CODELETS) {
		uint32_t size = jvm_u32(memory, start + at->codelet_size);
		struct codelet codelet = { .start = start, .end = start + size };
		char name[32];

		if (!size || size > MAX_CODELET_SIZE ||
		    !jvm_read_buffer(memory, start, size, &code))
			break;
		jvm_read_text(memory, jvm_word(memory, start + at->codelet_name), name,
			      sizeof(name));
		codelet.is_entry = strstr(name, "method entry point");
		codelet_examine(&codelet, &code);
		VEC_PUSH(&interpreter->codelets, codelet);
		start += size;
	}
}

static const struct codelet *codelet_at(struct interpreter *interpreter, struct jvm *jvm,
					uint64_t address)
{
	/* Read lazily: the interpreter is complete only once it runs. */
	if (!interpreter->codelets.count)
		read_codelets(interpreter, jvm);
	VEC_EACH (codelet, &interpreter->codelets)
		if (address >= codelet->start && address < codelet->end)
			return codelet;
	return NULL;
}

bool interpreter_frame(struct code_sites *sites, struct walk *walk, const struct position *at,
		       struct interpreted_frame *frame_out)
{
	struct interpreted_frame frame;
	uint64_t fp = at->fp, bytecode;

	if (fp % 8 || fp - at->sp > MAX_FRAME_SIZE ||
	    !walk_read_return(walk, fp + 8, &frame.caller.ip) ||
	    !walk_read(walk, fp, &frame.caller.fp) ||
	    !walk_read(walk, fp - SENDER_SP_SLOT, &frame.caller.sp) ||
	    !walk_read(walk, fp - METHOD_SLOT, &frame.method) ||
	    !walk_read(walk, fp - bytecode_slot(&sites->jvm), &bytecode))
		return false;
	if (hotspot_abi.shrinks_callers && fp - frame.caller.sp <= MAX_FRAME_SIZE)
		frame.caller.sp = fp + 16;
	if (frame.caller.sp <= fp || frame.caller.sp - fp > MAX_FRAME_SIZE ||
	    !blobs_cover(&sites->blobs, frame.caller.ip))
		return false;

	const struct java_method *method =
		java_method_at(&sites->methods, &sites->jvm, frame.method, walk->capture->time_ns);

	/* A bytecode pointer inside the method's code validates both. */
	if (!method || (method->code_size && bytecode - method->bytecodes >= method->code_size))
		return false;
	frame.bci = method->code_size ? (int32_t)(bytecode - method->bytecodes) : BCI_NONE;
	*frame_out = frame;
	return true;
}

bool interpreter_top_frame(struct interpreter *interpreter, struct code_sites *sites,
			   struct walk *walk, struct interpreted_frame *frame_out)
{
	const uint64_t *r = walk->registers.value;
	struct position at = { r[CPU_IP], r[CPU_SP], r[CPU_FP] };
	const struct codelet *codelet = codelet_at(interpreter, &sites->jvm, at.ip);

	if (!codelet)
		return false;
	if (at.ip >= codelet->left && at.ip < codelet->exit_end) {
		*frame_out = (struct interpreted_frame){ 0 };
		return codelet_leaving(codelet, walk, &frame_out->caller);
	}
	if (codelet->is_entry && codelet_entering(codelet, &sites->jvm, walk, frame_out))
		return frame_out->caller.ip;
	if (!interpreter_frame(sites, walk, &at, frame_out))
		return false;

	/* The frame's bytecode pointer is from its last call. The register is usually newer. */
	const struct java_method *method = java_method_at(
		&sites->methods, &sites->jvm, frame_out->method, walk->capture->time_ns);

	if (method && r[hotspot_abi.bytecode_register] - method->bytecodes < method->code_size)
		frame_out->bci = (int32_t)(r[hotspot_abi.bytecode_register] - method->bytecodes);
	return true;
}

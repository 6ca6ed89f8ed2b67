/*
 * A thread links a Frame (frames.h in dotnet/runtime) wherever it leaves managed code. A walk
 * starts at the last one, or at the registers of a thread that runs managed code. It steps through
 * managed frames by their unwind codes and through the runtime's by its call frame information.
 * Other native code is passed by going on at the next Frame.
 *
 * Frames do not say of what class they are before .NET 10, so they are known by what they hold.
 */
#include "runtime/clr/stack_roots.h"

#include "runtime/clr/peek.h"
#include "symbols/binary.h"
#include "symbols/cfi.h"
#include "symbols/code_space.h"
#include "symbols/machine_code.h"

#include <fcntl.h>

#define THREAD_SEARCHED 2048
#define MAX_FRAMES 65536 /* in a list */

#define FRAME_NEXT 8
enum { PINVOKE_IP = 8, PINVOKE_FP = 16 }; /* InlinedCallFrame, from its stack pointer on */
enum { STUB_BLOCK = 16, BLOCK_SAVED = 48, BLOCK_IP = 96, BLOCK_SIZE = 104 }; /* FramedMethodFrame */
enum { GC_FRAME_THREAD = 8, GC_FRAME_SLOTS = 16 };

/* HelperMethodFrame, up to .NET 9. What it protects is given after it. */
enum { HELPER_THREAD = 32, HELPER_SAVED = 64, HELPER_IP = 216, HELPER_SP = 224, HELPER_SIZE = 232 };
#define HELPER_WITH_ARRAY 4 /* among its classes; those before protect 0 to 3 slots */

/* Registers by their encodings: in CalleeSavedRegisters, and as ptrace gives them. */
static const uint8_t saved_order[] = { 12, 13, 14, 15, 3, 5 };
static const uint8_t ptrace_order[] = { 15, 14, 13, 12, 5, 3, 11, 10, 9, 8, 0, 1, 2, 6, 7 };
#define PTRACE_IP 16

struct scan {
	struct stack_roots *roots;
	const struct clr_stack *stack;
	clr_root_visitor *visit;
	void *context;

	struct walk walk;
	uint64_t frame; /* the next Frame */
	size_t frame_count;
	bool is_running; /* it was stopped anywhere, and no managed frame has been passed since */

	/* An exception handler has been passed, and the body of its method has not. */
	uint64_t handler_method, handler_fp;
};

/* Only .NET 11 tells the offset. The main thread protects the program's arguments. */
static uint64_t find_protected_offset(const struct coreclr *clr)
{
	SCOPED(address_list_deinit) address_list threads = { 0 };
	uint64_t words[THREAD_SEARCHED / 8];

	coreclr_list_threads(clr, &threads);
	VEC_EACH (thread, &threads) {
		uint64_t high = peek_word(clr->memory, *thread + clr->layout.thread_stack_high);
		uint64_t low = peek_word(clr->memory, *thread + clr->layout.thread_stack_high + 8);

		if (!process_read(clr->memory, *thread, words, sizeof(words)))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			if (low < words[i] && words[i] < high &&
			    peek_word(clr->memory, words[i] + GC_FRAME_THREAD) == *thread)
				return 8 * i;
	}
	return 0;
}

void stack_roots_init(struct stack_roots *roots, const struct coreclr *clr)
{
	*roots = (struct stack_roots){ { clr }, .protected_offset = find_protected_offset(clr) };
	if (clr->layout.helper_classes)
		process_read(clr->memory, clr->dac_table + clr->layout.helper_classes,
			     roots->helper_classes, sizeof(roots->helper_classes));
	roots->binary = binary_open(fcntl(clr->image->file->fd, F_DUPFD_CLOEXEC, 0),
				    clr->image->path, NULL, NULL);
	roots->cfi = roots->binary ? cfi_open(binary_elf(roots->binary)) : NULL;
}

void stack_roots_deinit(struct stack_roots *roots)
{
	managed_code_deinit(&roots->code);
	cfi_close(roots->cfi);
	binary_close(roots->binary);
}

static bool is_on_stack(const struct scan *s, uint64_t address)
{
	return address % 8 == 0 && address - s->stack->low < s->stack->size;
}

static uint64_t word_at(const struct scan *s, uint64_t address)
{
	uint64_t value;

	return walk_peek(&s->walk, address, &value) ? value : 0;
}

static bool is_in_runtime(const struct scan *s, uint64_t ip)
{
	const struct clr_image *image = s->roots->code.clr->image;
	uint64_t offset;

	return elf_file_offset(image->file, ip - image->bias, &offset);
}

static bool is_managed_return(const struct scan *s, uint64_t ip)
{
	return !is_on_stack(s, ip) && !is_in_runtime(s, ip) &&
	       managed_code_at(&s->roots->code, ip, false).method;
}

static bool follows_call(const struct scan *s, uint64_t ip)
{
	uint8_t code[LONGEST_CALL + 1];

	return process_read(s->roots->code.clr->image->constants, ip - LONGEST_CALL, code,
			    sizeof(code)) &&
	       machine_ends_in_call(EM_X86_64, code);
}

static void guess_words(const struct scan *s, uint64_t start, uint64_t end)
{
	for (uint64_t at = MAX(start, s->stack->low); at < end && is_on_stack(s, at); at += 8)
		s->visit(s->context, word_at(s, at), false);
}

static void guess_registers(const struct scan *s, const struct registers *registers)
{
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (registers->known & REGISTER_BIT(i))
			s->visit(s->context, registers->value[i], false);
}

static void set_register(struct registers *registers, unsigned number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= REGISTER_BIT(number);
}

static struct registers registers_at(const struct scan *s, uint64_t ip, uint64_t sp, uint64_t saved)
{
	struct registers registers = { 0 };

	set_register(&registers, CPU_IP, ip);
	set_register(&registers, CPU_SP, sp);
	for (size_t i = 0; i < ARRAY_SIZE(saved_order) && saved; i++)
		set_register(&registers, encoded_registers[saved_order[i]],
			     word_at(s, saved + 8 * i));
	return registers;
}

static bool is_helper(const struct scan *s, uint64_t frame)
{
	return word_at(s, frame + HELPER_THREAD) == s->stack->thread->address &&
	       is_in_runtime(s, word_at(s, frame + HELPER_IP));
}

/* The TransitionBlock of a stub, which has the registers of a call that is on its way; or 0. */
static uint64_t stub_block(const struct scan *s, uint64_t frame)
{
	uint64_t block = word_at(s, frame + STUB_BLOCK);

	return block > frame && is_on_stack(s, block) &&
			       is_managed_return(s, word_at(s, block + BLOCK_IP)) ?
		       block :
		       0;
}

/* Where @frame says that the stack goes on. If it does not, no register is known. */
static struct registers registers_of(const struct scan *s, uint64_t frame)
{
	uint64_t pinvoke = frame + s->roots->code.clr->layout.pinvoke_sp;
	uint64_t sp = word_at(s, pinvoke), ip = word_at(s, pinvoke + PINVOKE_IP), block;

	if (is_helper(s, frame))
		return registers_at(s, word_at(s, frame + HELPER_IP), word_at(s, frame + HELPER_SP),
				    frame + HELPER_SAVED);
	/* A method with a P/Invoke saves all registers, and keeps no reference in them. */
	if (sp <= frame && is_on_stack(s, sp) && is_managed_return(s, ip)) {
		struct registers registers = registers_at(s, ip, sp, 0);

		set_register(&registers, CPU_FP, word_at(s, pinvoke + PINVOKE_FP));
		return registers;
	}
	if ((block = stub_block(s, frame)))
		return registers_at(s, word_at(s, block + BLOCK_IP), block + BLOCK_SIZE,
				    block + BLOCK_SAVED);
	return (struct registers){ 0 };
}

static uint64_t next_frame(const struct scan *s, uint64_t frame, size_t *count)
{
	return ++*count < MAX_FRAMES ? word_at(s, frame + FRAME_NEXT) : 0;
}

/* At @array are the address of some slots, and their number. */
static void visit_protected(const struct scan *s, uint64_t array, size_t *count)
{
	uint64_t slots = word_at(s, array);

	for (uint64_t i = (uint32_t)word_at(s, array + 8); i-- && ++*count < MAX_FRAMES;)
		s->visit(s->context, word_at(s, slots + 8 * i), true);
}

static void scan_helper(const struct scan *s, uint64_t frame, size_t *count)
{
	size_t class = 0;

	while (class <= HELPER_WITH_ARRAY && s->roots->helper_classes[class] != word_at(s, frame))
		class ++;
	if (class == HELPER_WITH_ARRAY) {
		visit_protected(s, frame + HELPER_SIZE, count);
		return;
	}
	for (size_t i = 0; i < MIN(class, HELPER_WITH_ARRAY - 1); i++)
		s->visit(s->context, word_at(s, word_at(s, frame + HELPER_SIZE + 8 * i)),
			 class < HELPER_WITH_ARRAY);
}

/* What the runtime's native code holds. Only a signature tells which arguments are references. */
static void scan_runtime_frames(const struct scan *s)
{
	const struct clr_thread *thread = s->stack->thread;
	size_t count = 0;

	for (uint64_t frame = thread->first_protected;
	     word_at(s, frame + GC_FRAME_THREAD) == thread->address && count++ < MAX_FRAMES;
	     frame = word_at(s, frame))
		visit_protected(s, frame + GC_FRAME_SLOTS, &count);
	count = 0;
	for (uint64_t frame = thread->first_frame, block; is_on_stack(s, frame);
	     frame = next_frame(s, frame, &count)) {
		if (is_helper(s, frame)) {
			scan_helper(s, frame, &count);
		} else if ((block = stub_block(s, frame))) {
			struct managed_site caller = managed_code_at(
				&s->roots->code, word_at(s, block + BLOCK_IP), false);

			guess_words(s, block, block + BLOCK_SAVED);
			guess_words(s, block + BLOCK_SIZE,
				    block + BLOCK_SIZE + caller.header.outgoing_size);
		}
	}
}

/* The frame had the registers @own, and the walk has moved on to its caller. */
static void visit_slots(const struct scan *s, const struct managed_site *site,
			const struct registers *own, bool is_interrupted)
{
	const uint64_t bases[] = {
		[SLOT_CALLER_SP] = s->walk.registers.value[CPU_SP],
		[SLOT_SP] = own->value[CPU_SP],
		[SLOT_FRAME_REGISTER] = own->value[encoded_registers[site->header.frame_register]],
	};
	/* A frame between a handler and its body is dead, unless the handler is a filter. */
	bool is_certain = !s->handler_method;

	for (size_t i = 0; i < site->slot_count; i++) {
		struct gc_slot slot = s->roots->code.slots.items[site->first_slot + i];

		if (slot.base == SLOT_REGISTER) {
			unsigned number = encoded_registers[slot.offset];

			if (own->known & REGISTER_BIT(number))
				s->visit(s->context, own->value[number], is_certain);
			continue;
		}
		uint64_t address = bases[slot.base] + (uint64_t)(int64_t)slot.offset;

		/* The arguments of a call are the callee's. */
		if (is_interrupted || address - own->value[CPU_SP] >= site->header.outgoing_size)
			s->visit(s->context, word_at(s, address), is_certain);
	}
}

static bool step_managed(struct scan *s, const struct managed_site *site)
{
	struct registers own = s->walk.registers;
	bool is_interrupted = s->walk.is_interrupted;
	bool is_shared = site->method == s->handler_method && own.value[CPU_FP] == s->handler_fp;

	if (!frame_rule_apply(&site->rule, &s->walk))
		return false;
	/* A helper that the GC cannot interrupt is called at places that the info leaves out. */
	if (!is_shared && (!site->knows_slots || (s->is_running && !is_interrupted))) {
		guess_registers(s, &own);
		guess_words(s, own.value[CPU_SP], s->walk.registers.value[CPU_SP]);
		guess_words(s, s->walk.registers.value[CPU_SP],
			    s->walk.registers.value[CPU_SP] + USUAL_FRAME_SIZE); /* its arguments */
	} else if (!is_shared) {
		visit_slots(s, site, &own, is_interrupted);
		if (site->is_handler && !s->handler_method) {
			s->handler_method = site->method;
			s->handler_fp = own.value[CPU_FP];
		}
	}
	if (is_shared && !site->is_handler)
		s->handler_method = 0;
	s->is_running = false;
	return true;
}

static bool step_runtime(struct scan *s)
{
	struct registers own = s->walk.registers;
	uint64_t address = walk_address(&s->walk) - s->roots->code.clr->image->bias;
	struct frame_rule rule = cfi_rule(s->roots->cfi, address);

	/* For a GC, the runtime replaces a return address with the start of a stub. */
	if ((!s->walk.is_interrupted && !follows_call(s, own.value[CPU_IP])) ||
	    !(rule.kind == RULE_COMPLEX ? cfi_step(s->roots->cfi, address, &s->walk) :
					  frame_rule_apply(&rule, &s->walk)))
		return false;
	if (s->is_running) {
		guess_registers(s, &own);
		guess_words(s, own.value[CPU_SP], s->walk.registers.value[CPU_SP]);
	}
	return true;
}

/* Returns whether it ended in native code that had called managed code, and was not just lost. */
static bool walk_on(struct scan *s)
{
	bool has_managed = false;

	for (bool may_be_native = false;;) {
		uint64_t ip = s->walk.registers.value[CPU_IP];

		if (is_in_runtime(s, ip)) {
			if (!step_runtime(s))
				return false;
			may_be_native = has_managed;
			continue;
		}
		struct managed_site site =
			managed_code_at(&s->roots->code, ip, s->walk.is_interrupted);

		if (!site.method)
			return may_be_native;
		if (!step_managed(s, &site))
			return false;
		has_managed = true;
		may_be_native = site.header.has_native_caller;
	}
}

static bool has_managed_return(const struct scan *s, uint64_t start, uint64_t end)
{
	for (uint64_t at = MAX(start, s->stack->low); at < end && is_on_stack(s, at); at += 8)
		if (follows_call(s, word_at(s, at)) && is_managed_return(s, word_at(s, at)))
			return true;
	return false;
}

/* Go on at the next Frame above @sp that says where, or return false at the end of the stack. */
static bool resume(struct scan *s, uint64_t sp, bool is_lost)
{
	struct registers next = { 0 };
	bool is_unexplained = s->handler_method;

	for (; is_on_stack(s, s->frame) && !next.known;
	     s->frame = next_frame(s, s->frame, &s->frame_count)) {
		if (s->frame < sp)
			continue;
		next = registers_of(s, s->frame);
		if (next.value[CPU_SP] < sp)
			next.known = 0;
		is_unexplained |= !next.known;
	}
	uint64_t end = next.known ? next.value[CPU_SP] : UINT64_MAX;

	if (is_lost || (is_unexplained && has_managed_return(s, sp, end))) {
		guess_registers(s, &s->walk.registers);
		guess_words(s, sp, end);
	}
	s->walk.registers = next;
	s->walk.is_interrupted = s->is_running = false;
	return next.known;
}

void stack_roots_scan(struct stack_roots *roots, const struct clr_stack *stack,
		      clr_root_visitor *visit, void *context)
{
	struct capture capture = { .registers.value[CPU_SP] = stack->low,
				   .stack = (const uint8_t *)stack->words,
				   .stack_size = stack->size };
	SCOPED(code_space_deinit) struct code_space anywhere = { 0 };
	struct scan s = { roots,
			  stack,
			  visit,
			  context,
			  { &capture, roots->code.clr->memory, &anywhere },
			  stack->thread->first_frame };
	struct registers *registers = &s.walk.registers;

	code_space_add(&anywhere, (struct code_region){ 0, UINT64_MAX });
	scan_runtime_frames(&s);
	if (stack->registers.count) {
		const uint64_t *values = stack->registers.values;

		*registers = registers_at(&s, values[PTRACE_IP], stack->registers.stack_pointer, 0);
		for (size_t i = 0; i < ARRAY_SIZE(ptrace_order); i++)
			set_register(registers, encoded_registers[ptrace_order[i]], values[i]);
		s.is_running = s.walk.is_interrupted = true;
	} else if (!resume(&s, stack->low, false)) {
		return;
	}
	for (bool goes_on = true; goes_on;) {
		bool is_lost = !walk_on(&s);

		goes_on = resume(&s, registers->value[CPU_SP], is_lost);
	}
}

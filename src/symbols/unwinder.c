#include "symbols/unwinder.h"

#include "base/text.h"
#include "symbols/extents.h"
#include "symbols/frame_table.h"
#include "symbols/module.h"
#include "symbols/prologue.h"

#include <inttypes.h>
#include <stdio.h>

/* The rest of STACK_MAX_DEPTH is for the frames that one step may add, and for labels. */
#define MAX_DEPTH (STACK_MAX_DEPTH - 1024)

void unwind_context_deinit(struct unwind_context *context)
{
	idmap_deinit(&context->kernel_addresses);
	id_list_deinit(&context->kernel_frames);
}

void unwinder_deinit(struct unwinder *unwinder)
{
	VEC_EACH (runtime, &unwinder->runtimes)
		(*runtime)->destroy(*runtime);
	free(unwinder->runtimes.items);
	code_space_deinit(&unwinder->space);
	id_list_deinit(&unwinder->walk.frames);
	free(unwinder->addresses.items);
	free(unwinder->stack_pointers.items);
	idmap_deinit(&unwinder->root_addresses);
	free(unwinder->root_paths.items);
}

static uint32_t address_frame(struct walk *walk, const char *module, uint64_t address)
{
	char name[40];

	snprintf(name, sizeof(name), "%s+0x%" PRIx64, module, address);
	return walk_intern(walk, &(struct frame_text){
					 .kind = FRAME_UNNAMED, .name = name, .module = module });
}

static bool is_unnamed(const struct walk *walk, uint32_t frame)
{
	return frame_table_get(walk->table, frame)->kind == FRAME_UNNAMED;
}

static void push_kernel_frames(struct unwind_context *context, struct walk *walk)
{
	for (size_t i = 0; i < walk->capture->kernel_depth; i++) {
		uint64_t address = walk->capture->kernel_chain[i] - (i > 0);
		uint32_t index = idmap_intern(&context->kernel_addresses, address);
		struct frame_text text;

		/* Recordings get shared, so they must not reveal kernel addresses. */
		if (index == context->kernel_frames.count) {
			if (!context->kernel || !kallsyms_frame(context->kernel, address, &text))
				text = (struct frame_text){ .kind = FRAME_UNNAMED,
							    .name = "[kernel]" };
			VEC_PUSH(&context->kernel_frames, walk_intern(walk, &text));
		}
		uint32_t frame = context->kernel_frames.items[index];

		context->kernel_leaves += !i && is_unnamed(walk, frame);
		if (!i || !is_unnamed(walk, frame) ||
		    frame != walk->frames.items[walk->frames.count - 1])
			walk_push(walk, frame);
	}
}

/* Push the frame of code that no runtime claims. Returns its site, if it is in a module. */
static const struct site *push_native(struct unwinder *u, const struct code_region *region)
{
	struct walk *walk = &u->walk;
	uint64_t address = walk_address(walk);

	if (region && region->module)
		return module_push_frame(region->module, address - region->start + region->offset,
					 walk);
	walk->met_unmapped |= !region;
	++*(walk->frames.count ? &u->context->generated_callers : &u->context->generated_leaves);
	walk_push(walk, address_frame(walk, "[anon]", address));
	return NULL;
}

/* If a function has not set the frame pointer, it is some caller's, and would skip frames. */
static bool guess_in_module(struct unwinder *u)
{
	struct walk *walk = &u->walk;
	const uint64_t *r = walk->registers.value;
	uint64_t start = r[CPU_SP];
	bool has_guess = frame_rule_guess(walk);

	if (has_guess && code_space_find(&u->space, r[CPU_IP])->module)
		return true;
	uint64_t end = has_guess ? r[CPU_SP] - sizeof(uint64_t) : UINT64_MAX;

	VEC_EACH (runtime, &u->runtimes) {
		if ((*runtime)->resume && (*runtime)->resume(*runtime, walk, start, end)) {
			walk_push_gap(walk);
			return true;
		}
	}
	return has_guess;
}

/*
 * The ABI has a thread's first function clear its frame pointer. In other code that register may be
 * zero by chance; but musl, and programs with no call frame information such as Go's, start
 * threads.
 */
static bool may_start_threads(const struct module *module)
{
	return module->binary &&
	       (!module->cfi || text_starts_with(text_basename(module->path), "ld-musl"));
}

static enum step step_native(struct unwinder *u)
{
	struct walk *walk = &u->walk;
	const struct registers *registers = &walk->registers;
	uint64_t address = walk_address(walk);
	const struct code_region *region = code_space_find(&u->space, address);
	const struct site *site = push_native(u, region);
	struct frame_rule rule = site ? site->rule : (struct frame_rule){ RULE_NONE };
	bool knows_fp = registers->known & REGISTER_BIT(CPU_FP);

	if (rule.kind == RULE_ROOT)
		return STEP_ROOT;
	if (site && frame_rule_leave_handler(&rule, walk))
		return STEP_CALLER;
	if (rule.kind == RULE_COMPLEX || rule.kind == RULE_SIGNAL)
		return cfi_step(region->module->cfi, site->address, walk) ? STEP_CALLER : STEP_LOST;
	if (rule.kind != RULE_NONE) {
		struct extent function;

		if (rule.base == CPU_FP && !knows_fp &&
		    extent_find(binary_file(region->module->binary), site->address, &function))
			rule.locals =
				prologue_rule_at(walk, address - (site->address - function.start))
					.locals;
		return frame_rule_apply(&rule, walk) ? STEP_CALLER : STEP_LOST;
	}
	if (site ? guess_in_module(u) : frame_rule_guess(walk))
		return STEP_CALLER;
	return site && knows_fp && !registers->value[CPU_FP] && !walk->is_interrupted &&
			       may_start_threads(region->module) ?
		       STEP_ROOT :
		       STEP_LOST;
}

static enum step step(struct unwinder *u)
{
	uint64_t ip = u->walk.registers.value[CPU_IP], sp = u->walk.registers.value[CPU_SP];
	enum step result = STEP_NOT_MINE;

	u->walk.ran_out = u->walk.keeps_frame_pointer = false;
	for (size_t i = 0; result == STEP_NOT_MINE && i < u->runtimes.count; i++)
		result = u->runtimes.items[i]->step(u->runtimes.items[i], &u->walk);
	if (result == STEP_NOT_MINE)
		result = step_native(u);
	while (u->addresses.count < u->walk.frames.count) {
		VEC_PUSH(&u->addresses, ip);
		VEC_PUSH(&u->stack_pointers, sp);
	}
	return result;
}

/* The C library starts threads in the same way each time, and has no frame pointers to say how. */
static void learn_root(struct unwinder *u)
{
	const id_list *frames = &u->walk.frames;
	struct root_path path = { 0 };

	while (path.count < ARRAY_SIZE(path.frames) && path.count + 1 < frames->count) {
		size_t first = frames->count - ++path.count;
		const char *module = frame_table_get(u->walk.table, frames->items[first])->module;

		if (idmap_find(&u->root_addresses, u->addresses.items[first]) != IDMAP_NONE)
			continue;
		if (path.count > 1 && !text_starts_with(module, "libc.so") &&
		    !text_starts_with(module, "libpthread") && !text_starts_with(module, "ld-musl"))
			break;
		memcpy(path.frames, frames->items + first, path.count * sizeof(*path.frames));
		*IDMAP_ITEM(&u->root_addresses, &u->root_paths, u->addresses.items[first]) = path;
	}
}

/*
 * The index in the kernel's chain of the return address that lies beside the walk's frame pointer.
 */
static size_t find_in_chain(struct walk *walk)
{
	const struct capture *capture = walk->capture;
	uint64_t fp = capture->registers.value[CPU_FP];

	if (!(walk->registers.known & REGISTER_BIT(CPU_FP)))
		return SIZE_MAX;
	for (size_t i = 1; i < capture->user_depth; i++) {
		if (fp == walk->registers.value[CPU_FP])
			return i;
		if (!walk_read(walk, fp, &fp))
			break;
	}
	return SIZE_MAX;
}

/* Push the current frame with no look at the stack. Returns whether it is a thread's first. */
static bool push_name(struct unwinder *u)
{
	struct walk *walk = &u->walk;

	walk->keeps_frame_pointer = false;
	VEC_EACH (runtime, &u->runtimes)
		if ((*runtime)->name(*runtime, walk))
			return false;
	const struct site *site = push_native(u, code_space_find(&u->space, walk_address(walk)));

	walk->keeps_frame_pointer = !site || frame_rule_may_chain(&site->rule);
	return site && site->rule.kind == RULE_ROOT;
}

static bool can_use_chain(const struct unwinder *u)
{
	VEC_EACH (runtime, &u->runtimes)
		if (!(*runtime)->name)
			return false;
	return true;
}

/*
 * Returns whether the chain led to the root. It is not followed past a function with no frame
 * pointer, where it would skip a caller or go wrong.
 */
static bool follow_chain(struct unwinder *u)
{
	struct walk *walk = &u->walk;
	const struct capture *capture = walk->capture;

	for (size_t i = find_in_chain(walk); i < capture->user_depth && walk->keeps_frame_pointer;
	     i++) {
		uint64_t ip = capture->user_chain[i];
		const struct root_path *path = IDMAP_LOOKUP(&u->root_addresses, &u->root_paths, ip);

		for (size_t k = 0; path && k < path->count; k++)
			walk_push(walk, path->frames[k]);
		if (path || !walk_is_code(walk, ip))
			return path;
		walk_return(walk, ip, 0, 0);
		if (push_name(u))
			return true;
	}
	return false;
}

/* A signal's handler may have a stack of its own, and then only that was copied. */
static bool has_left_copy(const struct walk *walk)
{
	const struct capture *capture = walk->capture;

	return walk->is_interrupted &&
	       walk->registers.value[CPU_SP] - capture->registers.value[CPU_SP] >=
		       capture->stack_size;
}

static void mark_cut(struct walk *walk, const char *name)
{
	walk_push(walk, walk_intern(walk, &(struct frame_text){ .kind = FRAME_CUT, .name = name }));
}

static struct walk *begin_walk(struct unwinder *unwinder, const struct capture *capture,
			       bool may_wait)
{
	struct walk *walk = &unwinder->walk;

	*walk = (struct walk){ .capture = capture,
			       .process = unwinder->process,
			       .space = &unwinder->space,
			       .table = unwinder->context->table,
			       .registers = capture->registers,
			       .is_interrupted = !capture->callee,
			       .may_wait = may_wait,
			       .frames = walk->frames };
	walk->frames.count = unwinder->addresses.count = unwinder->stack_pointers.count = 0;
	return walk;
}

void unwinder_name_chain(struct unwinder *unwinder, const struct capture *capture, bool are_exact)
{
	struct walk *walk = begin_walk(unwinder, capture, false);

	for (size_t i = 0; i < capture->user_depth && can_use_chain(unwinder); i++) {
		walk_return(walk, capture->user_chain[i], 0, 0);
		walk->is_interrupted = are_exact;
		push_name(unwinder);
	}
}

static enum unwind_result walk_stack(struct unwinder *unwinder, const struct capture *capture,
				     bool may_wait)
{
	struct walk *walk = begin_walk(unwinder, capture, may_wait);
	enum step result = capture->registers.known ? STEP_CALLER : STEP_ROOT;

	push_kernel_frames(unwinder->context, walk);
	if (capture->callee)
		walk_push(walk,
			  walk_intern(walk, &(struct frame_text){ FRAME_NATIVE, capture->callee }));
	for (size_t steps = 0; result == STEP_CALLER && MAX(steps, walk->frames.count) < MAX_DEPTH;
	     steps++) {
		if (!has_left_copy(walk) || !can_use_chain(unwinder)) {
			result = step(unwinder);
			continue;
		}
		push_name(unwinder);
		walk->ran_out = true;
		result = STEP_LOST;
	}

	if (result == STEP_LATER)
		return UNWIND_PREMATURE;
	if (walk->came_late)
		unwinder->context->late_ns = capture->time_ns;
	walk->frames.count = MIN(walk->frames.count, MAX_DEPTH);
	if (result == STEP_ROOT) {
		if (capture->registers.known)
			learn_root(unwinder);
		return UNWIND_WHOLE;
	}
	if (result == STEP_LOST && !walk->ran_out) {
		mark_cut(walk, "[broken stack]");
		return UNWIND_BROKEN;
	}
	if (result == STEP_CALLER || !can_use_chain(unwinder) || !follow_chain(unwinder))
		mark_cut(walk, "[stack cut]");
	return capture->is_partial ? UNWIND_SHORT : UNWIND_BROKEN;
}

enum unwind_result unwinder_run(struct unwinder *unwinder, const struct capture *capture,
				bool may_wait)
{
	enum unwind_result result = walk_stack(unwinder, capture, may_wait);

	VEC_EACH (runtime, &unwinder->runtimes)
		if (result != UNWIND_PREMATURE && (*runtime)->finish)
			(*runtime)->finish(
				*runtime, &unwinder->walk, unwinder->stack_pointers.items,
				MIN(unwinder->stack_pointers.count, unwinder->walk.frames.count));
	return result;
}

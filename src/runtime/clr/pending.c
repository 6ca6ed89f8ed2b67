#include "runtime/clr/pending.h"

#include "base/wait.h"
#include "runtime/clr/async_frames.h"
#include "runtime/clr/box_tracker.h"
#include "runtime/clr/peek.h"
#include "target/memory_window.h"

#define WINDOW_SIZE 512
#define MAX_DELAY_NS (2 * NS_PER_MS)
#define MAX_ROUNDS 3

/* A method that waits for something other than another method. */
struct wait {
	uint64_t box;
	uint32_t stack;
};

struct pending {
	struct await_reader base;
	struct coreclr clr;
	struct memory_window window;
	struct clr_async async;
	struct pdb_files pdbs;
	struct async_frames frames;
	struct box_tracker tracker;

	/* Of the look that is under way. */
	VEC(struct wait) waits;
	struct idmap callers; /* boxes that await another through a task, as with Task.WhenAll */
	id_list chain;
};

static void push_label(struct pending *p, const char *name)
{
	VEC_PUSH(&p->chain,
		 frame_table_intern(p->frames.table, &(struct frame_text){ FRAME_LABEL, name }));
}

static bool has_ended(struct pending *p, uint64_t task, const struct async_type *type)
{
	return type && (type->role == ASYNC_BOX || type->role == ASYNC_TASK) && type->flags &&
	       async_flags_are_final(peek_u32(p->async.objects, task + type->flags));
}

static void push_callers(struct pending *p, uint64_t address)
{
	struct async_box box;

	while (p->chain.count < ASYNC_MAX_DEPTH && (address = clr_async_next(&p->async, address)) &&
	       clr_async_read(&p->async, address, &box)) {
		idmap_intern(&p->callers, address);
		VEC_PUSH(&p->chain, async_frames_find(&p->frames, box.type, box.state));
	}
}

/* Returns false once the box needs no more looks. */
static bool look_at_box(struct pending *p, struct pending_waits *look, uint64_t address)
{
	struct async_box box;

	memory_window_forget(&p->window);
	if (!clr_async_read(&p->async, address, &box) || has_ended(p, address, box.type))
		return false;
	const struct async_type *awaited = clr_async_type_of(&p->async, box.awaited);
	bool is_ready = has_ended(p, box.awaited, awaited);

	/* The method that it awaits has a chain of its own. */
	if (awaited && awaited->role == ASYNC_BOX && !is_ready)
		return true;
	const char *label = is_ready ? "thread pool queue" :
				       clr_async_label(&p->async, box.awaited);

	p->chain.count = 0;
	if (*label)
		push_label(p, label);
	VEC_PUSH(&p->chain, async_frames_find(&p->frames, box.type, box.state));
	push_callers(p, address);
	/* Its callers cannot have moved on unless it has ended. */
	memory_window_forget(&p->window);
	if (has_ended(p, address, box.type))
		push_label(p, "[awaiter unknown]");
	if (box.is_pending)
		VEC_PUSH(&p->waits, (struct wait){ address, pending_waits_stack(look, &p->chain) });
	return true;
}

static void look_at_region(struct pending *p, struct pending_waits *look, address_list *boxes)
{
	size_t kept = 0;

	for (size_t i = boxes->count; i--;)
		if (!look_at_box(p, look, boxes->items[i]))
			boxes->items[i] = 0;
	VEC_EACH (box, boxes)
		if (*box)
			boxes->items[kept++] = *box;
	boxes->count = kept;
}

static void look_at_boxes(struct pending *p, struct pending_waits *look)
{
	__auto_type regions = &p->tracker.regions;

	p->waits.count = 0;
	idmap_deinit(&p->callers);
	/* The newest first, since those end soonest. */
	for (enum gc_space space = GC_GEN0; space <= GC_GEN2; space++)
		for (size_t i = regions->count; i--;)
			if (regions->items[i].region.space == space)
				look_at_region(p, look, &regions->items[i].boxes);
}

static bool take_look(struct await_reader *reader, struct pending_waits *look)
{
	struct pending *p = (struct pending *)reader;
	bool is_late = true;

	if (!box_tracker_update(&p->tracker))
		return false;
	/*
	 * An await that ends between finding the boxes and reading them is missed, and so is the
	 * next one. So a round is repeated if finding took long, or if we had to wait for a
	 * processor.
	 */
	for (unsigned round = 0; is_late && round < MAX_ROUNDS; round++) {
		uint64_t start_ns = wait_now_ns();

		if (!box_tracker_catch_up(&p->tracker))
			return false;
		uint64_t cpu_ns = wait_cpu_ns();

		look_at_boxes(p, look);
		is_late = wait_now_ns() - start_ns > 2 * (wait_cpu_ns() - cpu_ns) + MAX_DELAY_NS;
	}
	if (!box_tracker_is_current(&p->tracker))
		return false;
	VEC_EACH (wait, &p->waits)
		if (idmap_find(&p->callers, wait->box) == IDMAP_NONE)
			VEC_PUSH(&look->waits, wait->stack);
	if (p->tracker.scan.runtime_async_tasks)
		reader->caveat = "methods that were compiled with runtime-async are left out";
	return true;
}

static void close_reader(struct await_reader *reader)
{
	struct pending *p = (struct pending *)reader;

	box_tracker_deinit(&p->tracker);
	async_frames_deinit(&p->frames);
	pdb_files_deinit(&p->pdbs);
	clr_async_deinit(&p->async);
	memory_window_deinit(&p->window);
	coreclr_deinit(&p->clr);
	free(p->waits.items);
	idmap_deinit(&p->callers);
	id_list_deinit(&p->chain);
	free(p);
}

struct error *clr_pending_open(const struct async_input *input, struct await_reader **reader_out)
{
	struct pending *p = NEW(struct pending);
	struct error *err = coreclr_init(&p->clr, input->image, input->major);

	if (err) {
		close_reader(&p->base);
		return err;
	}
	p->base = (struct await_reader){ take_look, close_reader };
	memory_window_init(&p->window, p->clr.memory, WINDOW_SIZE);
	p->async = (struct clr_async){ &p->clr, &p->window.access };
	p->pdbs = (struct pdb_files){ p->clr.memory, input->symbols };
	p->frames = (struct async_frames){ &p->clr, input->target, &p->pdbs, input->table };
	p->tracker.scan.async = &p->async;
	*reader_out = &p->base;
	return NULL;
}

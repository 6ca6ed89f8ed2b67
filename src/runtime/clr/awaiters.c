#include "runtime/clr/awaiters.h"

#include "base/wait.h"
#include "runtime/clr/async_frames.h"
#include "runtime/clr/peek.h"
#include "runtime/dotnet/walker.h"
#include "runtime/heap_copies.h"

#define COPIES_ROOM (12 * KIB)
#define SAVED_REGISTERS_SIZE (CPU_CALL_PUSHES ? 56 : 96)
#define MAX_FRAMES (STACK_MAX_DEPTH - 8) /* the rest is for labels */
#define ARRAY_DATA 16
#define LISTED_CONTINUATIONS 4
#define TASK_HAS_STARTED 0x20000 /* its delegate has been called */
#define MAX_SEEN_TYPES 100000 /* most are not types at all */

/* Types that were loaded since the last search cause another, but seldom. */
#define SEARCH_REST 500

enum frame_class {
	CLASS_PLAIN = 1,
	CLASS_MACHINE,
	CLASS_RESUMES, /* a state machine that it calls has been resumed, and not started */
	CLASS_POOL, /* likewise */
	CLASS_RUNS_TASK,
	CLASS_ENDS_TASK,
};

/* Any of these may have been inlined into the next. They are parts of raw names. */
static const struct {
	const char *text;
	enum frame_class class;
} known_frames[] = {
	{ "!System.Threading.ExecutionContext.Run", CLASS_RESUMES },
	{ "MethodBuilder`1+AsyncStateMachineBox`1", CLASS_RESUMES },
	{ "MethodBuilder`1+StateMachineBox`1", CLASS_RESUMES },
	{ "!System.Threading.Tasks.AwaitTaskContinuation.", CLASS_RESUMES },
	{ "!System.Threading.Tasks.Task.RunContinuations(", CLASS_RESUMES },
	{ "!System.Threading.ThreadPoolWorkQueue.Dispatch", CLASS_POOL },
	{ "!System.Threading.Tasks.Task.ExecuteWithThreadLocal(", CLASS_RUNS_TASK },
	{ "!System.Threading.Tasks.Task.Finish", CLASS_ENDS_TASK },
};

struct awaiters {
	struct runtime_walker base;
	struct coreclr clr;
	struct heap_bounds bounds;
	struct clr_async async;
	struct async_frames frames;

	VEC(struct heap_rule) rules;
	size_t planned; /* how many of them the plan has */
	struct idmap seen_types, box_types;
	id_list box_sizes;
	bool has_new_box;
	bool may_use_tasks; /* until then, no objects are copied */
	uint64_t search_due_ns;

	struct process_access objects, copies; /* the first notes what the second lacks */
	bool lacks_copy;
	VEC(uint8_t) classes; /* by frame */
	id_list chain, other_chain; /* innermost first */
};

static uint64_t link_at(uint32_t offset)
{
	return offset && offset / 8 < 64 ? 1ULL << offset / 8 : 0;
}

static void add_rule(struct awaiters *a, uint64_t type, uint64_t links, uint32_t last_field,
		     bool is_start)
{
	uint32_t size = MIN(MAX(last_field, 8) / 8 * 8 + 8, COPIES_ROOM / 4);

	VEC_PUSH(&a->rules, (struct heap_rule){ type, links, (uint16_t)size, 0, is_start,
						idmap_find(&a->box_types, type) != IDMAP_NONE });
}

static void add_box_rules(struct awaiters *a, const struct coreclr_type *box,
			  const struct async_type *type)
{
	uint32_t in_box = MAX(MAX(type->next, type->flags), type->machine);
	uint32_t in_machine = MAX(type->state, type->consumer);

	*IDMAP_ITEM(&a->box_types, &a->box_sizes, box->address) = box->table.base_size;
	a->has_new_box = a->may_use_tasks = true;
	if (!type->machine) {
		add_rule(a, box->address, link_at(type->consumer ?: type->next),
			 MAX(in_box, in_machine), true);
		return;
	}
	add_rule(a, box->address, link_at(type->next) | link_at(type->machine), in_box, true);
	add_rule(a, type->machine_type, link_at(type->consumer), in_machine, true);
}

static void learn_type(struct awaiters *a, const struct coreclr_type *own)
{
	if (own->is_array && own->table.parameters == a->clr.object_type)
		add_rule(a, own->address, ((1 << LISTED_CONTINUATIONS) - 1) << ARRAY_DATA / 8,
			 ARRAY_DATA + 8 * (LISTED_CONTINUATIONS - 1), false);
	const struct async_type *type = clr_async_type(&a->async, own->address);

	if (type && type->role == ASYNC_BOX)
		add_box_rules(a, own, type);
	else if (type && type->role != ASYNC_OTHER)
		add_rule(a, own->address, link_at(type->next), MAX(type->next, type->flags),
			 type->role == ASYNC_TASK);
}

static bool is_new_type(struct awaiters *a, uint64_t address)
{
	size_t count = a->seen_types.keys.count;

	return count < MAX_SEEN_TYPES && idmap_intern(&a->seen_types, address) == count;
}

/* Nearly all links of a chain are of the core library. Others are learnt from the copies. */
static void visit_type(void *context, const struct coreclr_type *type)
{
	struct awaiters *a = context;

	if ((type->is_array || type->module == a->async.core_module) &&
	    !(type->table.flags & TYPE_IS_OPEN) && !type->is_struct &&
	    is_new_type(a, type->address))
		learn_type(a, type);
}

static void search_types(struct awaiters *a)
{
	SCOPED(address_list_deinit) address_list modules = { 0 };
	uint64_t cpu_ns = wait_cpu_ns();

	coreclr_list_modules(&a->clr, &modules);
	VEC_EACH (module, &modules)
		coreclr_each_type(&a->clr, *module, visit_type, a);
	a->has_new_box = false;
	a->search_due_ns =
		wait_now_ns() + (a->search_due_ns ? SEARCH_REST * (wait_cpu_ns() - cpu_ns) : 0);
}

static void learn_from_copies(struct awaiters *a, const struct capture *capture)
{
	struct coreclr_type type;

	for (const struct heap_copy *copy = NULL; (copy = heap_copies_next(capture, copy));)
		if (copy->size && copy->words[0] % 8 == 0 &&
		    (copy->words[0] < a->bounds.low || copy->words[0] >= a->bounds.high) &&
		    is_new_type(a, copy->words[0]) &&
		    coreclr_type_read(&a->clr, copy->words[0], &type))
			learn_type(a, &type);
}

static void plan_copies(struct runtime_walker *self, struct heap_plan *plan)
{
	struct awaiters *a = (struct awaiters *)self;

	if (!a->may_use_tasks)
		return;
	if (a->has_new_box && wait_now_ns() >= a->search_due_ns)
		search_types(a);
	for (; a->planned < a->rules.count; a->planned++)
		heap_plan_add(plan, a->rules.items[a->planned]);
	coreclr_read_heap_bounds(&a->clr, &a->bounds);
	plan->low = a->bounds.low;
	plan->high = a->bounds.high;
	plan->busy = a->clr.gc.invalid_count;
	plan->busy_width = sizeof(uint32_t);
	plan->type_mask = UINT64_MAX;
	heap_plan_start(plan, COPIES_ROOM);
}

static enum frame_class class_of(struct awaiters *a, const struct walk *walk, size_t index)
{
	uint32_t id = walk->frames.items[index];

	while (a->classes.count <= id)
		VEC_PUSH(&a->classes, 0);
	uint8_t *class = &a->classes.items[id];
	const struct frame_text *frame = frame_table_get(walk->table, id);

	if (!*class && frame->role == ROLE_STATE_MACHINE)
		*class = CLASS_MACHINE;
	for (size_t i = 0; !*class && i < ARRAY_SIZE(known_frames); i++)
		if (strstr(frame->raw_name, known_frames[i].text))
			*class = (uint8_t)known_frames[i].class;
	return *class = *class ?: CLASS_PLAIN;
}

static bool read_object(void *context, uint64_t address, void *data, size_t size)
{
	struct awaiters *a = context;
	bool is_there = process_read(&a->copies, address, data, size);

	a->lacks_copy |= !is_there;
	return is_there;
}

static uint32_t flags_of(const struct awaiters *a, uint64_t task, const struct async_type *type)
{
	return type && type->flags ? peek_u32(&a->objects, task + type->flags) : 0;
}

static uint64_t machine_of(const struct awaiters *a, uint64_t box, const struct async_type *type)
{
	return type->machine ? peek_word(&a->objects, box + type->machine) : box;
}

static uint32_t label(struct walk *walk, const char *name)
{
	return walk_intern(walk, &(struct frame_text){ FRAME_LABEL, name });
}

/* Replace @chain with the methods that await @object. If it is cut, a label ends it. */
static void read_chain(struct awaiters *a, struct walk *walk, uint64_t object, id_list *chain)
{
	const struct async_type *type = clr_async_type_of(&a->async, object);

	chain->count = 0;
	a->lacks_copy = false;
	/* A task forgets its continuation when it ends. */
	while (!async_flags_are_final(flags_of(a, object, type)) &&
	       chain->count < ASYNC_MAX_DEPTH) {
		object = clr_async_next(&a->async, object);
		if (!object && !a->lacks_copy)
			return;
		type = clr_async_type_of(&a->async, object);
		int32_t state = type && type->state ?
					(int32_t)peek_u32(&a->objects, machine_of(a, object, type) +
									       type->state) :
					-1;

		if (!type || a->lacks_copy)
			break;
		VEC_PUSH(chain, async_frames_find(&a->frames, type, state));
	}
	VEC_PUSH(chain, label(walk, "[awaiter unknown]"));
}

/* One frame of a walk. */
struct stack_frame {
	const struct walk *walk;
	size_t index;
	uint64_t start, end;
};

/* Both kinds of frame keep `this` on the stack, for their exception handlers. */
static bool points_into(const struct stack_frame *frame, uint64_t address, uint64_t size)
{
	const struct registers *registers = &frame->walk->capture->registers;
	uint64_t word;

	for (uint64_t at = frame->start; at < frame->end && walk_peek(frame->walk, at, &word);
	     at += 8)
		if (word - address < size)
			return true;
	for (size_t i = 0; frame->start == registers->value[CPU_SP] && i < REGISTER_COUNT; i++)
		if (registers->value[i] - address < size)
			return true;
	return false;
}

/* A raw name is "MODULE!TYPE[ARGUMENTS].MoveNext()". */
static bool is_same_machine(const struct frame_table *table, uint32_t left, uint32_t right)
{
	const char *a = strchrnul(frame_table_get(table, left)->raw_name, '!');
	const char *b = strchrnul(frame_table_get(table, right)->raw_name, '!');
	size_t size = strcspn(a, "[");

	return size == strcspn(b, "[") && !memcmp(a, b, size);
}

static bool is_its_box(struct awaiters *a, const struct stack_frame *frame,
		       const struct heap_copy *copy)
{
	const uint32_t *size = IDMAP_LOOKUP(&a->box_types, &a->box_sizes, copy->words[0]);
	const struct async_type *type = size ? clr_async_type(&a->async, copy->words[0]) : NULL;

	return type &&
	       (type->machine ?
			points_into(frame, machine_of(a, copy->address, type) ?: copy->address, 1) :
			points_into(frame, copy->address + 8, *size - 16)) &&
	       is_same_machine(frame->walk->table, frame->walk->frames.items[frame->index],
			       async_frames_find(&a->frames, type, -1));
}

static bool is_its_task(struct awaiters *a, const struct stack_frame *frame,
			const struct heap_copy *copy)
{
	const struct async_type *type = points_into(frame, copy->address, 1) ?
						clr_async_type(&a->async, copy->words[0]) :
						NULL;
	uint32_t flags = type && type->role == ASYNC_TASK ? flags_of(a, copy->address, type) : 0;

	return flags & TASK_HAS_STARTED && !async_flags_are_final(flags);
}

static bool chains_differ(const id_list *a, const id_list *b)
{
	return a->count != b->count ||
	       (a->count && memcmp(a->items, b->items, a->count * sizeof(*a->items)) != 0);
}

/*
 * Leave in ->chain who awaits @frame. Its own object is sure to be among those that fit, but stale
 * words may point to others, so all must agree.
 */
static bool prove_chain(struct awaiters *a, struct walk *walk, const struct stack_frame *frame,
			bool (*fits)(struct awaiters *, const struct stack_frame *,
				     const struct heap_copy *))
{
	const struct capture *capture = walk->capture;
	bool has_one = false;

	/* A box is held by the frames that resumed it, whose registers this one has saved. */
	uint64_t lowest = fits == is_its_box ?
				  MAX(frame->start, frame->end - SAVED_REGISTERS_SIZE) :
				  frame->start;

	if (lowest - capture->registers.value[CPU_SP] < capture->unsearched)
		return false;
	for (const struct heap_copy *copy = NULL; (copy = heap_copies_next(capture, copy));) {
		if (!copy->size || !fits(a, frame, copy))
			continue;
		read_chain(a, walk, copy->address, has_one ? &a->other_chain : &a->chain);
		if (has_one && chains_differ(&a->chain, &a->other_chain))
			return false;
		has_one = true;
	}
	return has_one;
}

/* Returns whether ->chain now holds the callers of @frame. */
static bool find_callers(struct awaiters *a, struct walk *walk, const struct stack_frame *frame)
{
	enum frame_class class = class_of(a, walk, frame->index);
	enum frame_class caller = class_of(a, walk, frame->index + 1);

	if (class == CLASS_MACHINE && (caller == CLASS_RESUMES || caller == CLASS_POOL)) {
		if (prove_chain(a, walk, frame, is_its_box))
			return true;
		a->chain.count = 0;
		VEC_PUSH(&a->chain, label(walk, "[awaiter unknown]"));
		return true;
	}
	/* A task that no method is known to await stays on its thread. */
	return class == CLASS_RUNS_TASK && frame->index &&
	       class_of(a, walk, frame->index - 1) != CLASS_ENDS_TASK &&
	       prove_chain(a, walk, frame, is_its_task) && a->chain.count &&
	       frame_table_get(walk->table, a->chain.items[0])->kind != FRAME_LABEL;
}

/* The pool's frame stays as the root, since a thread that blocks there starves the pool. */
static void replace_callers(struct awaiters *a, struct walk *walk, size_t index)
{
	uint32_t pool = IDMAP_NONE;

	for (size_t i = index + 1; i < walk->frames.count; i++)
		if (class_of(a, walk, i) == CLASS_POOL)
			pool = walk->frames.items[i];
	walk->frames.count = index + 1;
	for (size_t i = 0; i < a->chain.count && walk->frames.count < MAX_FRAMES; i++)
		walk_push(walk, a->chain.items[i]);
	if (pool == IDMAP_NONE)
		return;
	/* Its versions and lines would only keep equal chains apart. */
	struct frame_text root = *frame_table_get(walk->table, pool);

	walk_push(walk, walk_intern(walk, &(struct frame_text){ root.kind, root.name, root.raw_name,
								root.module }));
}

static void finish(struct runtime_walker *self, struct walk *walk, const uint64_t *stack_pointers,
		   size_t count)
{
	struct awaiters *a = (struct awaiters *)self;

	for (size_t i = 0; !a->may_use_tasks && i < count; i++)
		a->may_use_tasks = class_of(a, walk, i) != CLASS_PLAIN;
	if (!walk->capture->objects)
		return;
	a->copies = heap_copies_access(walk->capture);
	learn_from_copies(a, walk->capture);
	for (size_t i = 0; i + 1 < count; i++) {
		if (!find_callers(a, walk,
				  &(struct stack_frame){ walk, i, stack_pointers[i],
							 stack_pointers[i + 1] }))
			continue;
		replace_callers(a, walk, i);
		return;
	}
}

static enum step step(struct runtime_walker *self, struct walk *walk)
{
	(void)self;
	(void)walk;
	return STEP_NOT_MINE;
}

static bool name(struct runtime_walker *self, struct walk *walk)
{
	return step(self, walk) != STEP_NOT_MINE;
}

static void destroy(struct runtime_walker *self)
{
	struct awaiters *a = (struct awaiters *)self;

	async_frames_deinit(&a->frames);
	clr_async_deinit(&a->async);
	coreclr_deinit(&a->clr);
	free(a->rules.items);
	idmap_deinit(&a->seen_types);
	idmap_deinit(&a->box_types);
	id_list_deinit(&a->box_sizes);
	free(a->classes.items);
	id_list_deinit(&a->chain);
	id_list_deinit(&a->other_chain);
	free(a);
}

struct error *clr_awaiters_create(const struct async_input *input,
				  struct runtime_walker **walker_out)
{
	struct awaiters *a = NEW(struct awaiters);
	struct error *err = coreclr_init(&a->clr, input->image, input->major);
	struct coreclr *clr = &a->clr;
	struct coreclr_type object;

	if (!err && (!coreclr_read_heap_bounds(clr, &a->bounds) ||
		     !coreclr_type_read(clr, clr->object_type, &object)))
		err = error_create(ERROR_UNSUPPORTED,
				   "the runtime does not tell where its heap is");
	if (err) {
		destroy(&a->base);
		return err;
	}
	a->base = (struct runtime_walker){ .step = step,
					   .name = name,
					   .plan_copies = plan_copies,
					   .finish = finish,
					   .destroy = destroy };
	a->objects = (struct process_access){ .read = read_object, .context = a };
	a->async = (struct clr_async){ clr, &a->objects, object.module };
	a->frames = (struct async_frames){ clr, input->target, &input->code->lines.pdbs,
					   input->table, .running = &input->code->methods };
	a->may_use_tasks = target_is_starting(input->target);
	search_types(a);
	*walker_out = &a->base;
	return NULL;
}

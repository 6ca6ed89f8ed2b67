#include "runtime/clr/async.h"

#include "base/text.h"
#include "runtime/clr/peek.h"

#define MAX_TYPES 200000
#define MAX_BASE_TYPES 32
#define MAX_LINKS 32 /* between two boxes */
#define MAX_LISTED 16
#define ARRAY_DATA 16

/* In a ManualResetValueTaskSourceCore, the callback's argument follows the callback. */
#define SOURCE_CONTINUATION 8

#define COMPILER "System.Runtime.CompilerServices."
#define TASKS "System.Threading.Tasks."

/* A type takes the row of its nearest base type that has one. */
static const struct kind {
	const char *definition;
	enum async_role role;
	const char *next, *flags;
} kinds[] = {
	{ COMPILER "AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1", ASYNC_BOX,
	  "m_continuationObject", "m_stateFlags" },
	{ COMPILER "PoolingAsyncValueTaskMethodBuilder`1+StateMachineBox`1", ASYNC_BOX,
	  "_valueTaskSource" },
	{ TASKS "Task", ASYNC_TASK, "m_continuationObject", "m_stateFlags" },
	{ "System.Collections.Generic.List`1", ASYNC_LIST, "_items", "_size" },
	{ "System.Delegate", ASYNC_LINK, "_target" },
	{ COMPILER "AsyncMethodBuilderCore+ContinuationWrapper", ASYNC_LINK, "_continuation" },
	{ TASKS "AwaitTaskContinuation", ASYNC_LINK, "m_action" },
	{ TASKS "ContinueWithTaskContinuation", ASYNC_LINK, "m_task" },
};

static const struct {
	const char *prefix, *label;
} labels[] = {
	{ TASKS "Task+DelayPromise", "Task.Delay" },
	{ TASKS "Task+WhenAllPromise", "Task.WhenAll" },
	{ TASKS "Task+TwoTaskWhenAnyPromise", "Task.WhenAny" },
	{ TASKS "TaskFactory+CompleteOnInvokePromise", "Task.WhenAny" },
	{ TASKS "UnwrapPromise", "Task.Run" },
	{ TASKS "Continuation", "Task.ContinueWith" },
	{ TASKS "Parallel+", "Parallel.ForEachAsync" },
	{ "System.Threading.SemaphoreSlim+", "SemaphoreSlim" },
	{ "System.Threading.PeriodicTimer+", "PeriodicTimer" },
	{ "System.Threading.Channels.", "Channel" },
	{ "System.Net.Sockets.", "Socket" },
	{ "Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets.", "Socket" },
	{ "System.IO.Pipelines.Pipe+", "Pipe" },
	{ "Microsoft.Win32.SafeHandles.SafeFileHandle+", "File" },
};

void clr_async_deinit(struct clr_async *async)
{
	VEC_EACH (type, &async->types)
		free(*type);
	free(async->types.items);
	idmap_deinit(&async->by_address);
	strtab_deinit(&async->labels);
}

static bool is_of_core(struct clr_async *a, const struct coreclr_type *type)
{
	struct coreclr_type object;

	if (!a->core_module && coreclr_type_read(a->clr, a->clr->object_type, &object))
		a->core_module = object.module;
	return type->module == a->core_module && !type->is_array;
}

/* *@type becomes the base type that the row is for. */
static const struct kind *find_kind(struct clr_async *a, struct coreclr_type *type)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	for (size_t depth = 0; depth < MAX_BASE_TYPES; depth++) {
		name.size = 0;
		if (is_of_core(a, type))
			coreclr_spell_definition(a->clr, type, &name);
		for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
			if (!strcmp(buffer_text(&name), kind->definition))
				return kind;
		if (type->table.parent == a->clr->object_type ||
		    !coreclr_type_read(a->clr, type->table.parent, type))
			break;
	}
	return NULL;
}

struct machine_search {
	struct async_type *type;
	uint32_t start;
	size_t awaiters;
};

/* An awaiter begins with the reference to what it waits for, if it has one. */
static void take_machine_field(void *context, const struct coreclr_field *field)
{
	struct machine_search *s = context;
	uint32_t offset = s->start + field->offset;

	if (field->is_static)
		return;
	if (slice_is(field->name, "<>1__state") || slice_is(field->name, "$State"))
		s->type->state = offset;
	else if (slice_is(field->name, "<>v__promiseOfValueOrEnd"))
		s->type->consumer = offset + SOURCE_CONTINUATION;
	else if ((slice_starts(field->name, "<>u__") || slice_starts(field->name, "$A")) &&
		 offset % 8 == 0 && s->awaiters < ASYNC_MAX_AWAITERS)
		s->type->awaiters[s->awaiters++] = offset;
}

static void describe_box(struct clr_async *a, const struct coreclr_type *box,
			 struct async_type *type)
{
	uint32_t offset = coreclr_field_offset(a->clr, box->address, "StateMachine");
	struct coreclr_type machine;

	if (!type->flags)
		type->next += SOURCE_CONTINUATION;
	if (!offset || !coreclr_type_read(a->clr, coreclr_type_argument(a->clr, box, 1), &machine))
		return;
	type->machine_type = machine.address;
	type->machine = machine.is_struct ? 0 : offset;
	coreclr_each_field(a->clr, &machine, take_machine_field,
			   &(struct machine_search){ type, machine.is_struct ? offset : 8 });
}

static struct async_type *describe(struct clr_async *a, const struct coreclr_type *own)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct async_type *type = NEW(struct async_type);
	struct coreclr_type base = *own;
	const struct kind *kind = find_kind(a, &base);

	if (!kind || !(type->next = coreclr_field_offset(a->clr, base.address, kind->next)))
		return type;
	type->role = kind->role;
	type->flags = kind->flags ? coreclr_field_offset(a->clr, base.address, kind->flags) : 0;
	if (kind->role == ASYNC_BOX)
		describe_box(a, &base, type);
	if (kind->role != ASYNC_TASK || !is_of_core(a, own))
		return type;
	coreclr_spell_definition(a->clr, own, &name);
	type->is_runtime_async = strstr(buffer_text(&name), "+RuntimeAsyncTask");
	if (!strcmp(buffer_text(&name), TASKS "Task") ||
	    !strcmp(buffer_text(&name), TASKS "Task`1"))
		type->action = coreclr_field_offset(a->clr, base.address, "m_action");
	else if (text_starts_with(buffer_text(&name), TASKS "Task+CancellationPromise"))
		type->inner = coreclr_field_offset(a->clr, own->address, "_task");
	return type;
}

static struct async_type *find_type(struct clr_async *a, uint64_t address)
{
	struct async_type **known = IDMAP_LOOKUP(&a->by_address, &a->types, address);
	struct coreclr_type type;

	if (known)
		return *known;
	if (a->types.count == MAX_TYPES || !coreclr_type_read(a->clr, address, &type))
		return NULL;
	VEC_PUSH(&a->types, describe(a, &type));
	return a->types.items[idmap_add(&a->by_address, address)];
}

const struct async_type *clr_async_type(struct clr_async *async, uint64_t address)
{
	return find_type(async, address);
}

static uint64_t method_table_of(const struct clr_async *a, uint64_t object)
{
	return object && object % 8 == 0 ? peek_word(a->objects, object) & ~(uint64_t)7 : 0;
}

const struct async_type *clr_async_type_of(struct clr_async *async, uint64_t object)
{
	return find_type(async, method_table_of(async, object));
}

const struct async_type *clr_async_core_generic(struct clr_async *async,
						const struct coreclr_type *type)
{
	return type->is_generic && is_of_core(async, type) ? find_type(async, type->address) : NULL;
}

static uint64_t field_of(const struct clr_async *a, uint64_t object, uint32_t offset)
{
	return object && offset ? peek_word(a->objects, object + offset) : 0;
}

static uint64_t machine_of(const struct clr_async *a, uint64_t box, const struct async_type *type)
{
	return type->machine ? field_of(a, box, type->machine) : box;
}

bool clr_async_read(struct clr_async *async, uint64_t object, struct async_box *box_out)
{
	const struct async_type *type = clr_async_type_of(async, object);

	if (!type || type->role != ASYNC_BOX)
		return false;
	uint64_t machine = machine_of(async, object, type);
	struct async_box box = { type, ASYNC_STATE_UNKNOWN };

	if (type->state)
		box.state = machine ? (int32_t)peek_u32(async->objects, machine + type->state) : -1;
	for (size_t i = 0; i < ASYNC_MAX_AWAITERS && type->awaiters[i] && !box.awaited; i++) {
		uint64_t awaited = field_of(async, machine, type->awaiters[i]);

		box.awaited = clr_async_type_of(async, awaited) ? awaited : 0;
	}
	/* A box is cleared when its method ends, so the state is that of its first await again. */
	box.is_pending =
		box.state >= 0 &&
		(type->flags ?
			 !async_flags_are_final(peek_u32(async->objects, object + type->flags)) :
			 box.state || box.awaited || field_of(async, object, type->next));
	*box_out = box;
	return true;
}

static uint64_t follow(struct clr_async *a, uint64_t object, unsigned *links_left);

static uint64_t follow_list(struct clr_async *a, uint64_t list, const struct async_type *type,
			    unsigned *links_left)
{
	uint64_t items = field_of(a, list, type->next), box = 0;
	size_t count = MIN(peek_u32(a->objects, list + type->flags), MAX_LISTED);

	for (size_t i = 0; i < count && !box; i++)
		box = follow(a, field_of(a, items, (uint32_t)(ARRAY_DATA + 8 * i)), links_left);
	return box;
}

static uint64_t follow(struct clr_async *a, uint64_t object, unsigned *links_left)
{
	const struct async_type *type = *links_left ? clr_async_type_of(a, object) : NULL;

	if (!type || type->role == ASYNC_OTHER)
		return 0;
	if (type->role == ASYNC_BOX)
		return object;
	--*links_left;
	return type->role == ASYNC_LIST ? follow_list(a, object, type, links_left) :
					  follow(a, field_of(a, object, type->next), links_left);
}

uint64_t clr_async_next(struct clr_async *async, uint64_t object)
{
	const struct async_type *type = clr_async_type_of(async, object);
	unsigned links_left = MAX_LINKS;

	if (!type || (type->role != ASYNC_BOX && type->role != ASYNC_TASK))
		return 0;
	return follow(async,
		      type->consumer ?
			      field_of(async, machine_of(async, object, type), type->consumer) :
			      field_of(async, object, type->next),
		      &links_left);
}

static const char *name_awaited(struct clr_async *a, uint64_t address)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	coreclr_spell_type(a->clr, address, &name);
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		if (text_starts_with(buffer_text(&name), labels[i].prefix))
			return labels[i].label;
	name.size = 0;
	coreclr_name_type(a->clr, address, &name);
	return strtab_get(&a->labels, strtab_intern(&a->labels, buffer_text(&name), name.size));
}

const char *clr_async_label(struct clr_async *async, uint64_t awaited)
{
	struct async_type *type = find_type(async, method_table_of(async, awaited));

	for (unsigned links = 0; type && type->inner && links < MAX_LINKS; links++) {
		awaited = field_of(async, awaited, type->inner);
		type = find_type(async, method_table_of(async, awaited));
	}
	if (!type)
		return "";
	if (type->role == ASYNC_BOX || type->is_runtime_async)
		return "Task";
	if (type->action)
		return field_of(async, awaited, type->action) ? "Task.Run" : "TaskCompletionSource";
	if (!type->label)
		type->label = name_awaited(async, method_table_of(async, awaited));
	return type->label;
}

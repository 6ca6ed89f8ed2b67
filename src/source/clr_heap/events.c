/* The payloads are those of ClrEtwAll.man in dotnet/runtime, for 64-bit processes. */
#include "source/clr_heap/events.h"

#include "base/text.h"
#include "runtime/dotnet/csharp.h"

enum {
	EVENT_RESTART_END = 3,
	EVENT_SUSPEND_BEGIN = 9,
	EVENT_TYPES = 15,
	EVENT_ROOTS,
	EVENT_DEPENDENTS,
	EVENT_OBJECTS,
	EVENT_REFERENCES,
	EVENT_STATICS = 38,
};

enum { ROOT_STACK, ROOT_FINALIZER, ROOT_HANDLE };

#define ROOT_IS_PINNING 1
#define ROOT_IS_WEAK 2
#define TYPE_IS_ARRAY 8
#define STATIC_IS_PER_THREAD 1

#define OBJECT_SIZE 32
#define REFERENCE_SIZE 12
#define MAX_WAITING (1024 * MIB)
#define MAX_TYPES 2000000

void heap_events_deinit(struct heap_events *e)
{
	idmap_deinit(&e->by_type);
	free(e->types.items);
	buffer_deinit(&e->objects);
	buffer_deinit(&e->references);
}

static uint32_t type_of(struct heap_events *e, uint64_t id)
{
	uint32_t type = idmap_find(&e->by_type, id);

	if (type != IDMAP_NONE)
		return type;
	e->is_damaged |= e->types.count == MAX_TYPES;
	VEC_PUSH(&e->types, (struct event_type){ 0 });
	heap_add_type(e->graph, NULL);
	return idmap_add(&e->by_type, id);
}

static void add_types(struct heap_events *e, struct cursor *c)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 }, name = { 0 };
	uint32_t count = cursor_u32(c);

	for (cursor_u16(c); count && !c->problem; count--) {
		uint32_t type = type_of(e, cursor_u64(c));

		cursor_bytes(c, 12); /* module, token */
		uint32_t flags = cursor_u32(c);

		cursor_u8(c); /* kind */
		name.size = 0;
		if (*text_read_utf16z(c, &text)) {
			csharp_type(&name, text.data);
			heap_name_type(e->graph, type, buffer_text(&name));
			e->types.items[type].has_name = true;
		}
		struct cursor arguments = cursor_sub(c, 8 * cursor_count(c, 8));

		if (flags & TYPE_IS_ARRAY)
			e->types.items[type].element = cursor_u64(&arguments);
	}
}

/* The runtime does not say which class a static belongs to. */
static void add_statics(struct heap_events *e, struct cursor *c)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	uint32_t count = cursor_u32(c);

	for (cursor_bytes(c, 10); count && !c->problem; count--) {
		cursor_u64(c); /* its address */
		uint64_t object = cursor_u64(c);

		cursor_u64(c); /* the object's type */
		bool is_per_thread = cursor_u32(c) & STATIC_IS_PER_THREAD;
		struct slice field = csharp_field(slice_of(text_read_utf16z(c, &text)));
		SCOPED(mem_drop) char *name = mem_strndup(field.text, field.size);

		heap_add_root(e->graph, is_per_thread ? HEAP_ROOT_THREAD_STATIC : HEAP_ROOT_STATIC,
			      name, object);
	}
}

static void add_root(struct heap_events *e, struct cursor *c)
{
	uint64_t object = cursor_u64(c);
	uint8_t kind = cursor_u8(c);
	uint32_t flags = cursor_u32(c);

	cursor_u64(c); /* its address */
	if (flags & ROOT_IS_WEAK)
		return;
	if (kind == ROOT_STACK)
		heap_add_interior_root(e->graph, HEAP_ROOT_STACK, "a thread", object);
	else if (kind == ROOT_FINALIZER)
		heap_add_root(e->graph, HEAP_ROOT_FINALIZER, NULL, object);
	else if (kind == ROOT_HANDLE)
		heap_add_root(e->graph, HEAP_ROOT_HANDLE,
			      flags & ROOT_IS_PINNING ? "pinned" : "strong", object);
	else
		heap_add_root(e->graph, HEAP_ROOT_OTHER, "the runtime", object);
}

static void add_dependent(struct heap_events *e, struct cursor *c)
{
	uint64_t key = cursor_u64(c), value = cursor_u64(c);

	cursor_u64(c); /* its address */
	heap_add_link(e->graph, key, value);
}

static void pair_up(struct heap_events *e)
{
	struct cursor objects = cursor_over(e->objects.data, e->objects.size);
	struct cursor references = cursor_over(e->references.data, e->references.size);

	for (;;) {
		for (; e->references_due && cursor_left(&references); e->references_due--) {
			heap_add_reference(e->graph, cursor_u64(&references), HEAP_NO_SLOT);
			cursor_u32(&references); /* a field, but always 0 */
		}
		if (e->references_due || !cursor_left(&objects))
			break;
		uint64_t address = cursor_u64(&objects), size = cursor_u64(&objects);
		uint32_t type = type_of(e, cursor_u64(&objects));

		e->references_due = cursor_u64(&objects);
		e->is_damaged |= address - 1 >= HEAP_MAX_KEY || size > HEAP_MAX_KEY;
		if (e->is_damaged)
			return;
		heap_add_object(e->graph, address, type, (size + 7) & ~(uint64_t)7);
	}
	if (objects.pos)
		buffer_shift(&e->objects, objects.pos);
	if (references.pos)
		buffer_shift(&e->references, references.pos);
	e->is_damaged |= e->objects.size + e->references.size > MAX_WAITING;
}

static void add_numbered(struct heap_events *e, uint32_t id, struct cursor *c)
{
	e->is_damaged |= cursor_u32(c) != e->next_index[id - EVENT_ROOTS]++;
	size_t count = cursor_u32(c);

	cursor_u16(c); /* which runtime */
	if (id == EVENT_OBJECTS || id == EVENT_REFERENCES) {
		struct cursor items =
			cursor_sub(c, count * (id == EVENT_OBJECTS ? OBJECT_SIZE : REFERENCE_SIZE));

		buffer_add(id == EVENT_OBJECTS ? &e->objects : &e->references, items.data,
			   items.size);
		pair_up(e);
		return;
	}
	for (; count && !c->problem; count--)
		(id == EVENT_ROOTS ? add_root : add_dependent)(e, c);
}

void heap_events_add(struct heap_events *e, uint32_t id, uint64_t time_ns, struct cursor payload)
{
	if (e->is_damaged)
		return;
	if (id == EVENT_TYPES) {
		add_types(e, &payload);
	} else if (id == EVENT_STATICS) {
		add_statics(e, &payload);
	} else if (e->has_ended) {
		return;
	} else if (id >= EVENT_ROOTS && id <= EVENT_REFERENCES) {
		add_numbered(e, id, &payload);
	} else if (id == EVENT_SUSPEND_BEGIN && !e->graph->count) {
		e->suspended_ns = time_ns;
	} else if (id == EVENT_RESTART_END && e->graph->count) {
		e->graph->pause_ns = time_ns - e->suspended_ns;
		e->has_ended = true;
	}
	e->is_damaged |= payload.problem != NULL;
}

bool heap_events_are_whole(const struct heap_events *e)
{
	return e->has_ended && !e->is_damaged && !e->references_due && !e->objects.size &&
	       !e->references.size;
}

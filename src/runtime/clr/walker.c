/* The objects of a region. The roots are in walker_roots.c. */
#include "runtime/clr/walker.h"

#include "base/task.h"

#define PAGE_SIZE_AT_LEAST 4096
#define MAX_WINDOW_SIZE (128 * KIB) /* stays in the processor's cache */
#define MAX_COPY_SIZE (4 * MIB) /* a region of small objects */
#define MAX_TYPES 2000000
#define RECENT_TYPES 256
#define GC_MARK_BITS 7
#define FREE_TYPE 0 /* its id */

static const char *const space_names[GC_SPACES] = {
	"gen 0", "gen 1", "gen 2", "large objects", "pinned objects", "frozen objects",
};

/* The state of one pass over a region. */
struct pass {
	struct heap_walker *w;
	uint64_t end, budget; /* of the region; bytes that may still be read */
	const struct clr_static *next_static, *statics_end;
};

static void forget_stacks(struct heap_walker *w)
{
	VEC_EACH (stack, &w->stacks)
		free(stack->words);
	w->stacks.count = 0;
}

void heap_walker_deinit(struct heap_walker *w)
{
	forget_stacks(w);
	free(w->stacks.items);
	free(w->regions.list.items);
	free(w->roots.threads.items);
	free(w->roots.statics.items);
	free(w->roots.thread_locals.items);
	idmap_deinit(&w->by_type);
	free(w->shapes.items);
	free(w->offsets.items);
	free(w->window);
	free(w->copy.words);
}

static uint32_t add_type(struct heap_walker *w, uint64_t type, struct shape shape)
{
	VEC_PUSH(&w->shapes, shape);
	heap_add_type(w->graph, NULL);
	return idmap_add(&w->by_type, type);
}

bool heap_walker_begin(struct heap_walker *w)
{
	idmap_deinit(&w->by_type);
	w->by_type = (struct idmap){ 0 };
	forget_stacks(w);
	w->shapes.count = w->offsets.count = 0;
	w->roots.threads.count = w->roots.statics.count = w->roots.thread_locals.count = 0;
	w->window = w->window ?: mem_alloc(MAX_COPY_SIZE, 1);
	w->copy = (struct region_copy){ w->runtime->gc.memory,
					w->copy.words ?: mem_alloc(MAX_COPY_SIZE, 1) };
	w->window_size = w->free_bytes = w->unread_stacks = w->problem_address = 0;
	memset(w->used_bytes, 0, sizeof(w->used_bytes));
	add_type(w, w->runtime->free_type, (struct shape){ OBJECT_MIN_SIZE, 1 });
	return gc_read_regions(&w->runtime->gc, &w->regions);
}

bool heap_walker_is_current(const struct heap_walker *w)
{
	struct gc_regions now = { 0 };
	bool is_same = gc_read_regions(&w->runtime->gc, &now) &&
		       now.fingerprint == w->regions.fingerprint;

	free(now.list.items);
	return is_same;
}

static __attribute__((noinline)) uint32_t learn_type(struct heap_walker *w, uint64_t type)
{
	struct shape shape;

	if (w->shapes.count == MAX_TYPES || !w->runtime->is_type(w->runtime, type) ||
	    !shape_read(w->runtime, type, &w->offsets, &shape))
		return IDMAP_NONE;
	shape.loader = w->runtime->loader_of ? w->runtime->loader_of(w->runtime, type) : 0;
	return add_type(w, type, shape);
}

/* The window grows while it is used to its end, so that a large array of numbers is not copied. */
static __attribute__((noinline)) bool move_window(struct pass *p, uint64_t address)
{
	struct heap_walker *w = p->w;
	bool is_near = address - (w->window_start + w->window_size) < PAGE_SIZE_AT_LEAST;
	uint64_t size = is_near ? MIN(4 * w->window_size, MAX_WINDOW_SIZE) : 0;

	w->window_size = 0;
	if (address >= p->end || !p->budget)
		return false;
	size = MIN(MAX(size, PAGE_SIZE_AT_LEAST), p->end - address) & ~(uint64_t)7;
	p->budget -= MIN(size, p->budget);
	w->window_start = address;
	if (!size || !process_read(w->runtime->gc.memory, address, w->window, size))
		return false;
	w->window_size = size;
	return true;
}

static ALWAYS_INLINE bool read_word(struct pass *p, uint64_t address, uint64_t *word_out)
{
	const struct heap_walker *w = p->w;

	if (UNLIKELY(address - w->window_start >= w->window_size) && !move_window(p, address))
		return false;
	*word_out = w->window[(address - w->window_start) / 8];
	return true;
}

/* A static field is a root of its own, and no part of the array that it lies in. */
static __attribute__((noinline)) bool take_static(struct pass *p, uint64_t address, uint64_t value)
{
	while (p->next_static < p->statics_end && p->next_static->address < address)
		p->next_static++;
	if (p->next_static == p->statics_end || p->next_static->address != address)
		return false;
	heap_add_root(p->w->graph,
		      p->next_static->is_per_thread ? HEAP_ROOT_THREAD_STATIC : HEAP_ROOT_STATIC,
		      p->next_static->name, value);
	return true;
}

/* @slot_base is 1 for an element, whose fields are numbered as if it were boxed. */
static ALWAYS_INLINE bool add_references(struct pass *p, uint64_t start, const struct shape *shape,
					 uint32_t slot_base)
{
	const uint32_t *offsets = p->w->offsets.items + shape->first;

	for (uint32_t i = 0; i < shape->count; i++) {
		uint64_t address = start + offsets[i], value;

		if (!read_word(p, address, &value))
			return false;
		if (!value || (UNLIKELY(p->next_static < p->statics_end &&
					p->next_static->address <= address) &&
			       take_static(p, address, value)))
			continue;
		heap_add_reference(p->w->graph, value, slot_base + offsets[i] / 8);
	}
	return true;
}

/* Returns its size, or 0. */
static ALWAYS_INLINE uint64_t add_object(struct pass *p, uint64_t at, uint32_t type,
					 uint64_t *free_bytes)
{
	const struct shape *shape = &p->w->shapes.items[type];
	uint64_t size = shape->base_size, length = 0;

	if (shape->component_size) {
		if (!read_word(p, at + 8, &length))
			return 0;
		/* Only free space can be longer than that. */
		length = type == FREE_TYPE ? MIN(length, HEAP_MAX_KEY) : (uint32_t)length;
		size += length * shape->component_size;
	}
	size = (size + 7) & ~(uint64_t)7;
	if (UNLIKELY(size > p->end - at))
		return 0;
	if (type == FREE_TYPE) {
		*free_bytes += size;
		return size;
	}
	heap_add_object(p->w->graph, at, type, size);
	if (UNLIKELY(shape->loader))
		heap_add_reference(p->w->graph, shape->loader, HEAP_NO_SLOT);
	if (!shape->count)
		return size;
	if (!shape->component_size)
		return add_references(p, at, shape, 0) ? size : 0;
	for (at += shape->base_size - OBJECT_HEADER_SIZE; length;
	     length--, at += shape->component_size)
		if (!add_references(p, at, shape, 1)) {
			p->w->problem_address = at;
			return 0;
		}
	return size;
}

/* Returns where it stopped. */
static uint64_t walk(struct pass *p, const struct gc_region *region)
{
	struct heap_walker *w = p->w;
	size_t thread = VEC_COUNT_UP_TO(&w->roots.threads, next_object, region->start - 1);
	uint64_t at = region->start, gap = 0, free_bytes = 0, word;
	/* Finding a type in the table would take a third of the walk. */
	struct recent_type {
		uint64_t word;
		uint32_t type;
	} recent[RECENT_TYPES] = { 0 };

	if (w->roots.statics.count) {
		p->next_static = w->roots.statics.items +
				 VEC_COUNT_UP_TO(&w->roots.statics, address, region->start);
		p->statics_end = w->roots.statics.items +
				 VEC_COUNT_UP_TO(&w->roots.statics, address, region->end);
	}
	for (uint64_t size; at < p->end; at += size) {
		if (UNLIKELY(at >= gap)) {
			const struct clr_thread *t = thread < w->roots.threads.count ?
							     &w->roots.threads.items[thread] :
							     NULL;

			gap = t ? t->next_object : UINT64_MAX;
			size = 0;
			thread += at >= gap;
			/* What a thread has yet to allocate from may not be cleared so far. */
			if (at == gap && t->allocation_limit - at < p->end - at &&
			    t->allocation_limit % 8 == 0)
				size = MIN(t->allocation_limit + OBJECT_MIN_SIZE, p->end) - at;
			free_bytes += size;
			continue;
		}
		if (!read_word(p, at, &word))
			break;
		/* An object that has no type yet, or the header of the one after it. */
		if (UNLIKELY(!(uint32_t)word)) {
			free_bytes += size = 8;
			continue;
		}
		struct recent_type *known = &recent[word / 8 % RECENT_TYPES];

		if (UNLIKELY(known->word != word)) {
			uint32_t type = idmap_find(&w->by_type, word & ~(uint64_t)GC_MARK_BITS);

			if (type == IDMAP_NONE &&
			    (type = learn_type(w, word & ~(uint64_t)GC_MARK_BITS)) == IDMAP_NONE)
				break;
			*known = (struct recent_type){ word, type };
		}
		if (!(size = add_object(p, at, known->type, &free_bytes)))
			break;
	}
	w->free_bytes += free_bytes;
	w->used_bytes[region->space] += at - region->start - free_bytes;
	return at;
}

static void copy_region(void *context)
{
	struct region_copy *copy = context;
	const struct gc_region *region = copy->region;

	if (!process_read(copy->memory, region->start, copy->words, region->end - region->start))
		copy->region = NULL;
}

/* Copying takes as long as walking, so a second thread copies the next region meanwhile. */
bool heap_walker_add_region(struct heap_walker *w, const struct gc_region *region,
			    const struct gc_region *next)
{
	struct pass p = { w, region->end, UINT64_MAX };
	struct region_copy *copy = &w->copy;
	uint64_t next_size = next && next->space <= GC_GEN2 ? next->end - next->start : 0;
	bool reads_ahead = next_size > MAX_WINDOW_SIZE && next_size <= MAX_COPY_SIZE;
	struct task task;

	w->window_size = 0;
	if (copy->region == region) {
		uint64_t *spare = w->window;

		w->window = copy->words;
		copy->words = spare;
		w->window_start = region->start;
		w->window_size = (region->end - region->start) & ~(uint64_t)7;
	}
	copy->region = reads_ahead ? next : NULL;
	if (reads_ahead)
		task_start(&task, copy_region, copy);
	w->problem_address = walk(&p, region);
	if (reads_ahead)
		task_wait(&task);
	return w->problem_address == region->end;
}

uint64_t heap_walker_sample(struct heap_walker *w, const struct gc_region *region, uint64_t size)
{
	struct pass p = { w, region->end, size };

	w->window_size = w->problem_address = 0;
	uint64_t end = walk(&p, region);

	return MAX(end, w->problem_address) - region->start;
}

struct field {
	uint32_t offset, name;
};

struct field_list {
	struct heap_graph *graph;
	VEC(struct field) fields;
};

static void note_field(void *context, uint32_t offset, const char *name)
{
	struct field_list *list = context;

	VEC_PUSH(&list->fields, (struct field){ offset, heap_intern(list->graph, name) });
}

static int by_offset(const void *left, const void *right)
{
	const struct field *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(a->name, b->name);
}

/* A reference within a struct is named by the field that holds the struct. */
static void name_fields(struct heap_walker *w, uint32_t type, struct field_list *list)
{
	const struct shape *shape = &w->shapes.items[type];

	list->fields.count = 0;
	w->runtime->each_field(w->runtime, w->by_type.keys.items[type], note_field, list);
	VEC_SORT(&list->fields, by_offset);
	for (uint32_t i = 0; i < shape->count; i++) {
		uint32_t offset =
			w->offsets.items[shape->first + i] + (shape->component_size ? 8 : 0);
		size_t end = VEC_COUNT_UP_TO(&list->fields, offset, offset);

		if (end &&
		    (w->runtime->knows_all_fields ||
		     list->fields.items[end - 1].offset == offset) &&
		    offset / 8 <= HEAP_MAX_SLOT)
			heap_name_field(w->graph, type, offset / 8,
					heap_name(w->graph, list->fields.items[end - 1].name));
	}
}

void heap_walker_finish(struct heap_walker *w)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct field_list list = { w->graph };

	heap_walker_scan_stacks(w);
	for (uint32_t type = FREE_TYPE + 1; type < w->shapes.count; type++) {
		name.size = 0;
		w->runtime->name_type(w->runtime, w->by_type.keys.items[type], &name);
		heap_name_type(w->graph, type, buffer_text(&name));
		if (w->shapes.items[type].count)
			name_fields(w, type, &list);
	}
	free(list.fields.items);
	for (enum gc_space space = 0; space < GC_SPACES; space++)
		heap_add_space(w->graph, space_names[space], w->used_bytes[space]);
	w->graph->free_bytes = w->free_bytes;
	VEC_EACH (region, &w->regions.list)
		if (region->space != GC_FROZEN)
			VEC_PUSH(&w->graph->extents,
				 (struct heap_range){ region->start,
						      MAX(region->end, region->committed) });
	if (w->runtime->caveat)
		heap_add_caveat(w->graph, "%s", w->runtime->caveat);
}

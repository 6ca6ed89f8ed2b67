#include "runtime/clr/awaits.h"

#include "base/wait.h"

#include <xxhash.h>

#define PAGE (4 * KIB)
#define CACHED_PAGES 512
#define BOXES_PER_CHECK 1024

/* Boxes lie close to each other and to their tasks, and a system call for each word is too slow. */
struct page_cache {
	const struct process_access *memory;
	uint64_t addresses[CACHED_PAGES];
	uint8_t pages[CACHED_PAGES][PAGE];
};

static bool read_cached(void *context, uint64_t address, void *data, size_t size)
{
	struct page_cache *cache = context;
	uint64_t page = address & ~(PAGE - 1);
	size_t slot = page / PAGE % CACHED_PAGES;

	if (!page || address + size > page + PAGE)
		return process_read(cache->memory, address, data, size);
	if (cache->addresses[slot] != page) {
		cache->addresses[slot] = 0;
		if (!process_read(cache->memory, page, cache->pages[slot], PAGE))
			return false;
		cache->addresses[slot] = page;
	}
	memcpy(data, cache->pages[slot] + (address - page), size);
	return true;
}

void clr_awaits_deinit(struct clr_awaits *awaits)
{
	box_scan_deinit(&awaits->scan);
	free(awaits->regions.list.items);
	free(awaits->boxes.items);
	idmap_deinit(&awaits->earlier);
	stacks_deinit(&awaits->stacks);
	free(awaits->groups.items);
}

static bool read_regions(struct clr_awaits *a)
{
	return gc_read_regions(&a->async->clr->gc, &a->regions);
}

bool clr_awaits_know_old(struct clr_awaits *awaits)
{
	return read_regions(awaits) && awaits->regions.old_fingerprint == awaits->old_fingerprint;
}

/* No box is large or pinned. */
static bool scan_space(struct clr_awaits *a, enum gc_space space, uint64_t deadline_ns)
{
	VEC_EACH (region, &a->regions.list)
		if (region->space == space && (!box_scan_region(&a->scan, region) ||
					       wait_now_ns() > deadline_ns || wait_interrupts()))
			return false;
	return true;
}

bool clr_awaits_scan_old(struct clr_awaits *awaits, uint64_t deadline_ns)
{
	struct box_scan *scan = &awaits->scan;

	if (!read_regions(awaits))
		return false;
	uint64_t fingerprint = awaits->regions.old_fingerprint;

	if (fingerprint == awaits->old_fingerprint)
		return true;
	awaits->old_fingerprint = 0;
	scan->boxes.count = scan->runtime_async_tasks = scan->gaps.count = 0;
	if (!scan_space(awaits, GC_GEN2, deadline_ns))
		return false;
	awaits->old_boxes = scan->boxes.count;
	awaits->old_runtime_tasks = scan->runtime_async_tasks;
	awaits->old_fingerprint = fingerprint;
	return true;
}

static bool is_task(struct clr_async *async, uint64_t object)
{
	const struct async_type *type = clr_async_type_of(async, object);

	return type && type->flags && (type->role == ASYNC_TASK || type->role == ASYNC_BOX);
}

static bool read_boxes(struct clr_awaits *a, size_t first_youngest, uint64_t deadline_ns)
{
	SCOPED(mem_drop) struct page_cache *cache = NEW(struct page_cache);
	struct process_access cached = { read_cached, NULL, cache };
	struct clr_async *async = a->async;
	struct async_box box;
	size_t i = 0;

	cache->memory = async->objects;
	async->objects = &cached;
	for (a->boxes.count = 0;
	     i < a->scan.boxes.count && (i % BOXES_PER_CHECK || wait_now_ns() < deadline_ns); i++) {
		uint64_t address = a->scan.boxes.items[i];

		if (clr_async_read(async, address, &box) && box.is_pending)
			VEC_PUSH(&a->boxes,
				 (struct pending_box){
					 address, box.awaited, clr_async_next(async, address),
					 box.type, clr_async_label(async, box.awaited), box.state,
					 i >= first_youngest, is_task(async, box.awaited) });
	}
	async->objects = cache->memory;
	return i == a->scan.boxes.count;
}

bool clr_awaits_read(struct clr_awaits *awaits, uint64_t deadline_ns)
{
	struct box_scan *scan = &awaits->scan;

	if (!clr_awaits_know_old(awaits))
		return false;
	uint64_t fingerprint = awaits->regions.fingerprint;

	scan->boxes.count = awaits->old_boxes;
	scan->runtime_async_tasks = awaits->old_runtime_tasks;
	box_scan_find_gaps(scan);
	if (!scan_space(awaits, GC_GEN1, deadline_ns))
		return false;
	size_t first_youngest = scan->boxes.count;

	return scan_space(awaits, GC_GEN0, deadline_ns) &&
	       read_boxes(awaits, first_youngest, deadline_ns) && read_regions(awaits) &&
	       awaits->regions.fingerprint == fingerprint;
}

static int by_address(const void *left, const void *right)
{
	const struct pending_box *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

static struct pending_box *box_at(const struct clr_awaits *a, uint64_t address)
{
	size_t end = VEC_COUNT_UP_TO(&a->boxes, address, address);

	return end && a->boxes.items[end - 1].address == address ? &a->boxes.items[end - 1] : NULL;
}

/* Methods that await each other in a circle are listed once around. */
static void find_chain(struct clr_awaits *a, struct async_frames *frames, struct pending_box *box,
		       id_list *path)
{
	const uint32_t on_path = UINT32_MAX;
	uint32_t stack = STACK_EMPTY;

	for (path->count = 0; box && !box->stack && path->count < ASYNC_MAX_DEPTH;
	     box = box_at(a, box->next)) {
		box->is_awaiting_box = path->count;
		box->stack = on_path;
		VEC_PUSH(path, (uint32_t)(box - a->boxes.items));
	}
	if (box && box->stack != on_path) {
		box->is_awaiting_box |= path->count > 0;
		stack = box->stack;
	}
	uint32_t depth = stack ? box->depth : 0;

	if (box && box->stack != on_path && (!stack || depth + path->count > ASYNC_MAX_DEPTH)) {
		const struct frame_text cut = { FRAME_CUT, "[stack cut]" };

		stack = stacks_push(&a->stacks, STACK_EMPTY,
				    frame_table_intern(frames->table, &cut));
		depth = 1;
	}
	while (path->count) {
		box = &a->boxes.items[path->items[--path->count]];
		stack = stacks_push(&a->stacks, stack,
				    async_frames_find(frames, box->type, box->state));
		box->stack = stack;
		box->depth = ++depth;
	}
}

static uint64_t identity_of(const struct pending_box *box)
{
	const uint64_t parts[] = { box->address, box->awaited, (uintptr_t)box->type,
				   (uint64_t)box->state };

	return XXH3_64bits(parts, sizeof(parts));
}

uint64_t clr_awaits_hash(const struct clr_awaits *awaits)
{
	uint64_t hash = 0;

	VEC_EACH (box, &awaits->boxes)
		hash += identity_of(box) ^ box->next;
	return hash;
}

/*
 * A box that is where it was and awaits the same task has not moved on. That does not follow for a
 * source that is used again for each await, as a socket's is.
 */
static bool is_lasting(const struct clr_awaits *a, const struct pending_box *box)
{
	return box->awaits_task && idmap_find(&a->earlier, identity_of(box)) != IDMAP_NONE &&
	       (!box->is_youngest || a->regions.fingerprint == a->earlier_fingerprint);
}

void clr_awaits_group(struct clr_awaits *awaits, struct async_frames *frames)
{
	SCOPED(id_list_deinit) id_list path = { 0 };
	SCOPED(idmap_deinit) struct idmap labels = { 0 };
	SCOPED(idmap_deinit) struct idmap keys = { 0 };
	struct idmap now = { 0 };

	VEC_SORT(&awaits->boxes, by_address);
	VEC_EACH (box, &awaits->boxes)
		if (!box->stack)
			find_chain(awaits, frames, box, &path);
	awaits->groups.count = 0;
	VEC_EACH (box, &awaits->boxes) {
		if (box->is_awaiting_box)
			continue;
		uint32_t label = idmap_intern(&labels, XXH3_64bits(box->label, strlen(box->label)));
		struct await_chains *group =
			IDMAP_ITEM(&keys, &awaits->groups, idmap_pair(box->stack, label));

		*group = (struct await_chains){ box->stack, box->label, group->count + 1,
						group->lasting + is_lasting(awaits, box) };
		idmap_intern(&now, identity_of(box));
	}
	idmap_deinit(&awaits->earlier);
	awaits->earlier = now;
	awaits->earlier_fingerprint = awaits->regions.fingerprint;
}

#include "runtime/clr/scan.h"

#include "runtime/clr/peek.h"
#include "runtime/clr/shape.h"

#define WINDOW_SIZE (128 * KIB) /* stays in the processor's cache */
#define HEAD_SIZE 64 /* of an object: its length and a task's flags lie within this */
#define RECENT_TYPES 256
#define GC_MARK_BITS 7
#define MAX_TYPES 2000000
#define MAX_BOXES 20000000

void box_scan_deinit(struct box_scan *scan)
{
	address_list_deinit(&scan->boxes);
	free(scan->gaps.items);
	idmap_deinit(&scan->by_address);
	free(scan->types.items);
	free(scan->window);
}

static int by_start(const void *left, const void *right)
{
	const struct scan_gap *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

void box_scan_find_gaps(struct box_scan *scan)
{
	const struct coreclr *clr = scan->async->clr;
	SCOPED(address_list_deinit) address_list threads = { 0 };
	struct scan_gap gap;

	scan->gaps.count = 0;
	coreclr_list_threads(clr, &threads);
	VEC_EACH (thread, &threads)
		if (process_read(clr->memory, coreclr_allocation_context(clr, *thread), &gap,
				 sizeof(gap)) &&
		    gap.start && gap.start <= gap.end && gap.end % 8 == 0)
			VEC_PUSH(&scan->gaps, gap);
	VEC_SORT(&scan->gaps, by_start);
}

static __attribute__((noinline)) const struct scanned_type *learn_type(struct box_scan *scan,
								       uint64_t address)
{
	struct clr_async *async = scan->async;
	struct scanned_type *known = IDMAP_LOOKUP(&scan->by_address, &scan->types, address);
	struct coreclr_type type = { .table = { TYPE_HAS_COMPONENTS | 1, OBJECT_MIN_SIZE } };

	if (known)
		return known;
	if (scan->types.count == MAX_TYPES ||
	    (address != async->clr->free_type && !coreclr_type_read(async->clr, address, &type)) ||
	    type.table.base_size < OBJECT_MIN_SIZE - 2)
		return NULL;
	known = IDMAP_ITEM(&scan->by_address, &scan->types, address);
	known->base_size = type.table.base_size;
	known->component_size =
		type.table.flags & TYPE_HAS_COMPONENTS ? (uint16_t)type.table.flags : 0;
	const struct async_type *task = clr_async_core_generic(async, &type);

	if (task) {
		known->is_box = task->role == ASYNC_BOX;
		known->is_runtime_async = task->is_runtime_async;
		known->flags = task->flags <= HEAD_SIZE - 4 ? task->flags : 0;
	}
	return known;
}

static __attribute__((noinline)) void take_task(struct box_scan *scan,
						const struct scanned_type *type, uint64_t address,
						const uint64_t *head)
{
	uint32_t flags;

	memcpy(&flags, (const char *)head + type->flags, sizeof(flags));
	if (type->flags && async_flags_are_final(flags))
		return;
	if (type->is_runtime_async)
		scan->runtime_async_tasks++;
	else
		VEC_PUSH(&scan->boxes, address);
}

/* The objects that begin from @at up to @end, in a window that starts at @at. Returns 0 or the
 * next. */
static uint64_t scan_window(struct box_scan *scan, uint64_t at, uint64_t end)
{
	struct recent_type {
		uint64_t word;
		struct scanned_type type;
	} recent[RECENT_TYPES] = { 0 };
	const uint64_t *head = scan->window, *last = head + (end - at) / 8;

	while (head < last) {
		struct recent_type *known = &recent[*head / 8 % RECENT_TYPES];

		/* An object that has no type yet, or the header of the one after it. */
		if (UNLIKELY(!(uint32_t)*head)) {
			head++;
			continue;
		}
		if (UNLIKELY(known->word != *head)) {
			const struct scanned_type *type =
				learn_type(scan, *head & ~(uint64_t)GC_MARK_BITS);

			if (!type)
				return 0;
			*known = (struct recent_type){ *head, *type };
		}
		uint64_t size = known->type.base_size +
				(uint64_t)(uint32_t)head[1] * known->type.component_size + 7;
		uint64_t address = at + 8 * (uint64_t)(head - scan->window);

		if (UNLIKELY(known->type.is_box | known->type.is_runtime_async))
			take_task(scan, &known->type, address, head);
		if (size / 8 >= (uint64_t)(last - head))
			return address + size / 8 * 8;
		head += size / 8;
	}
	return end;
}

bool box_scan_region(struct box_scan *scan, const struct gc_region *region)
{
	size_t next_gap = VEC_COUNT_UP_TO(&scan->gaps, start, region->start - 1);
	uint64_t at = region->start;

	scan->window = scan->window ?: mem_alloc(WINDOW_SIZE + HEAD_SIZE, 1);
	while (at && at < region->end && scan->boxes.count < MAX_BOXES) {
		const struct scan_gap *gap =
			next_gap < scan->gaps.count ? &scan->gaps.items[next_gap] : NULL;

		/* What a thread has yet to allocate from may not be cleared so far. */
		if (gap && at >= gap->start) {
			if (at == gap->start)
				at = MIN(gap->end + OBJECT_MIN_SIZE, region->end);
			next_gap++;
			continue;
		}
		uint64_t end =
			MIN(MIN(at + WINDOW_SIZE, region->end), gap ? gap->start : UINT64_MAX);

		if (end - at < 8 || !process_read(scan->async->clr->memory, at, scan->window,
						  MIN(end + HEAD_SIZE, region->end) - at))
			return false;
		at = scan_window(scan, at, end & ~(uint64_t)7);
	}
	return at == region->end;
}

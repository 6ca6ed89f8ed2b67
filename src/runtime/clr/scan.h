/* scan.h: find the boxes of async methods in a heap, without reading anything else of it. */
#pragma once

#include "runtime/clr/async.h"

struct scanned_type {
	uint32_t base_size, component_size;
	uint32_t flags; /* of a box that is a task: see struct async_type */
	bool is_box, is_runtime_async;
};

/** The part of the heap that a thread allocates from. */
struct scan_gap {
	uint64_t start, end;
};

/** Set the first member; the rest is zeroes. */
struct box_scan {
	struct clr_async *async;

	address_list boxes; /* those that are not known to have ended */
	size_t runtime_async_tasks; /* likewise */

	VEC(struct scan_gap) gaps;
	struct idmap by_address;
	VEC(struct scanned_type) types;
	uint64_t *window;
};

void box_scan_deinit(struct box_scan *scan);

/** Read where the threads allocate now. Only a scan of generation 0 needs it. */
void box_scan_find_gaps(struct box_scan *scan);

/** Append to ->boxes. Fails if @region makes no sense, as happens if a GC comes meanwhile. */
bool box_scan_region(struct box_scan *scan, const struct gc_region *region);

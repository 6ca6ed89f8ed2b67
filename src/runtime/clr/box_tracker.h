/*
 * box_tracker.h: keep up with the boxes of async methods in the heap of a running process.
 *
 * Between GCs objects stay where they are, so only what has been allocated since the last update
 * is read. After a GC the young generations are read again, and the old one a part at a time.
 */
#pragma once

#include "runtime/clr/scan.h"

struct tracked_region {
	struct gc_region region;
	address_list boxes; /* its user removes those that have ended */
	bool is_dirty; /* all of it must be read at the next update */
	bool is_stale; /* the same, when its turn comes */
};

/** Set ->scan.async; the rest is zeroes. */
struct box_tracker {
	struct box_scan scan;
	VEC(struct tracked_region) regions; /* by address */

	struct gc_regions listed;
	uint64_t fingerprint;
	VEC(struct scan_gap) old_gaps;
	uint64_t cursor; /* the stale regions from here on are next */
};

void box_tracker_deinit(struct box_tracker *tracker);

/** Find the boxes that are new since the last call. Fails if a GC is under way. */
bool box_tracker_catch_up(struct box_tracker *t);

/** The same, and then read again some of the old regions, into which a GC may have moved boxes. */
bool box_tracker_update(struct box_tracker *tracker);

/** Whether no GC has begun since the last update. */
bool box_tracker_is_current(struct box_tracker *tracker);

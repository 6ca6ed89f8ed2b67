#include "runtime/clr/box_tracker.h"

#include "runtime/clr/shape.h"

#include <string.h>

#define STALE_BYTES_PER_UPDATE (8 * MIB)

static void free_regions(struct box_tracker *t)
{
	VEC_EACH (tracked, &t->regions)
		address_list_deinit(&tracked->boxes);
	free(t->regions.items);
}

void box_tracker_deinit(struct box_tracker *tracker)
{
	free_regions(tracker);
	box_scan_deinit(&tracker->scan);
	free(tracker->listed.list.items);
	free(tracker->old_gaps.items);
}

static struct tracked_region *region_at(const struct box_tracker *t, uint64_t address)
{
	size_t count = VEC_COUNT_UP_TO(&t->regions, region.start, address);
	struct tracked_region *tracked = count ? &t->regions.items[count - 1] : NULL;

	return tracked && address < tracked->region.end ? tracked : NULL;
}

/* The GC leaves room after a thread's part for the free object that closes it. */
static uint64_t gap_end(const struct scan_gap *gap)
{
	return gap->end + OBJECT_MIN_SIZE;
}

/* @start and @end must lie between objects. If they turn out not to, all is read again. */
static void scan(struct box_tracker *t, struct tracked_region *tracked, uint64_t start,
		 uint64_t end)
{
	t->scan.boxes.count = 0;
	if (start < end && !box_scan_region(&t->scan, &(struct gc_region){ start, end }))
		tracked->is_dirty = true;
	VEC_EACH (box, &t->scan.boxes)
		VEC_PUSH(&tracked->boxes, *box);
}

static void scan_whole(struct box_tracker *t, struct tracked_region *tracked)
{
	tracked->boxes.count = 0;
	tracked->is_dirty = tracked->is_stale = false;
	scan(t, tracked, tracked->region.start, tracked->region.end);
}

/* Read what threads have allocated in a region that used to end at @old_end. */
static void scan_growth(struct box_tracker *t, struct tracked_region *tracked, uint64_t old_end)
{
	const struct gc_region *region = &tracked->region;
	uint64_t growth = old_end;

	for (size_t i = VEC_COUNT_UP_TO(&t->old_gaps, start, region->start - 1);
	     i < t->old_gaps.count && t->old_gaps.items[i].start < old_end; i++) {
		const struct scan_gap *gap = &t->old_gaps.items[i];

		/* The last part may have been extended. */
		if (gap_end(gap) >= old_end)
			growth = gap->start;
		else
			scan(t, tracked, gap->start, gap_end(gap));
	}
	scan(t, tracked, growth, region->end);
}

/* A thread may also allocate in the free space between objects that a GC could not move. */
static void find_reused_space(struct box_tracker *t)
{
	VEC_EACH (gap, &t->scan.gaps) {
		struct tracked_region *tracked = region_at(t, gap->start);
		size_t count = VEC_COUNT_UP_TO(&t->old_gaps, start, gap->start);

		if (tracked && !(count && gap->start < gap_end(&t->old_gaps.items[count - 1])))
			tracked->is_dirty = true;
	}
}

/* A GC may move boxes into the free space of an old region, whose bounds then stay the same. */
static struct tracked_region follow(struct box_tracker *t, const struct gc_region *region,
				    bool has_collected)
{
	struct tracked_region *old = region_at(t, region->start), tracked = { *region };

	if (!old || old->is_dirty || old->region.start != region->start ||
	    old->region.space != region->space || region->end < old->region.end ||
	    (has_collected && (region->space != GC_GEN2 || region->end != old->region.end))) {
		scan_whole(t, &tracked);
		return tracked;
	}
	tracked.boxes = old->boxes;
	old->boxes = (address_list){ 0 };
	tracked.is_stale = has_collected || old->is_stale;
	if (region->space == GC_GEN0)
		scan_growth(t, &tracked, old->region.end);
	if (tracked.is_dirty)
		scan_whole(t, &tracked);
	return tracked;
}

static void scan_stale(struct box_tracker *t)
{
	size_t first = VEC_COUNT_UP_TO(&t->regions, region.start, t->cursor);
	uint64_t size = 0;

	for (size_t i = 0; i < t->regions.count && size < STALE_BYTES_PER_UPDATE; i++) {
		struct tracked_region *tracked = &t->regions.items[(first + i) % t->regions.count];

		if (!tracked->is_stale)
			continue;
		scan_whole(t, tracked);
		size += tracked->region.end - tracked->region.start;
		t->cursor = tracked->region.start;
	}
}

/* Regions are listed before the threads' parts, so that no part in them is still being cleared. */
bool box_tracker_catch_up(struct box_tracker *t)
{
	__typeof__(t->regions) regions = { 0 };

	if (!gc_read_regions(&t->scan.async->clr->gc, &t->listed))
		return false;
	bool has_collected = t->listed.fingerprint != t->fingerprint;

	t->old_gaps.count = 0;
	VEC_EACH (gap, &t->scan.gaps)
		VEC_PUSH(&t->old_gaps, *gap);
	box_scan_find_gaps(&t->scan);
	if (!has_collected)
		find_reused_space(t);
	VEC_EACH (region, &t->listed.list)
		if (region->space <= GC_GEN2)
			VEC_PUSH(&regions, follow(t, region, has_collected));
	free_regions(t);
	t->regions = regions;
	t->fingerprint = t->listed.fingerprint;
	return true;
}

bool box_tracker_update(struct box_tracker *tracker)
{
	if (!box_tracker_catch_up(tracker))
		return false;
	scan_stale(tracker);
	return true;
}

bool box_tracker_is_current(struct box_tracker *tracker)
{
	return gc_read_regions(&tracker->scan.async->clr->gc, &tracker->listed) &&
	       tracker->listed.fingerprint == tracker->fingerprint;
}

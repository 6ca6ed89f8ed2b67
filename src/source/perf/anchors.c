#include "source/perf/anchors.h"

#include "base/fd.h"
#include "source/perf/ring.h"
#include "target/access.h"

/* Each takes a descriptor. */
#define MAX_ANCHORS 64

void perf_anchors_deinit(perf_anchors *anchors)
{
	VEC_EACH (anchor, anchors)
		fd_close(&anchor->fd);
	free(anchors->items);
}

static struct perf_anchor *find(perf_anchors *anchors, pid_t tid)
{
	VEC_EACH (anchor, anchors)
		if (anchor->tid == tid)
			return anchor;
	return NULL;
}

static int open_anchor(const struct target *target, const void *tid)
{
	struct perf_event_attr attributes = perf_attributes(PERF_COUNT_SW_DUMMY);

	(void)target;
	attributes.disabled = true;
	return perf_open(&attributes, *(const pid_t *)tid, -1, 0);
}

void perf_anchors_add(perf_anchors *anchors, const struct target *target, pid_t tid)
{
	if (anchors->count < MAX_ANCHORS && !find(anchors, tid))
		VEC_PUSH(anchors,
			 (struct perf_anchor){ tid, target_acquire(target, open_anchor, &tid) });
}

void perf_anchors_remove(perf_anchors *anchors, pid_t tid)
{
	struct perf_anchor *anchor = find(anchors, tid);

	if (!anchor)
		return;
	fd_close(&anchor->fd);
	*anchor = anchors->items[--anchors->count];
}

#include "runtime/clr/metrics.h"

#include "base/wait.h"
#include "runtime/clr/counters.h"
#include "runtime/clr/pool_metrics.h"

/* Nothing can be read while the GC moves objects, which mostly takes a millisecond or so. */
#define PATIENT_TRIES 50
#define RETRY_NS NS_PER_MS

struct clr_metrics {
	struct metric_reader base;
	const struct metric_input *input;
	struct gc gc;

	/* Only CoreCLR has these. */
	struct clr_counters *counters;
	struct pool_metrics *pool;
};

static void read_counters(struct metric_reader *reader, double *totals)
{
	const struct clr_metrics *m = (struct clr_metrics *)reader;

	if (m->counters)
		clr_counters_read(m->counters, totals);
}

static bool read_heap(const struct gc *gc, double *totals)
{
	static const enum metric metrics[GC_FROZEN] = { METRIC_HEAP_YOUNG, METRIC_HEAP_MIDDLE,
							METRIC_HEAP_OLD, METRIC_HEAP_LARGE,
							METRIC_HEAP_PINNED };
	uint64_t sizes[GC_FROZEN];

	if (!gc_read_sizes(gc, sizes))
		return false;
	totals[METRIC_HEAP] = 0;
	for (enum gc_space space = 0; space < GC_FROZEN; space++) {
		totals[metrics[space]] = (double)sizes[space];
		totals[METRIC_HEAP] += (double)sizes[space];
	}
	return true;
}

static void walk(struct metric_reader *reader, double *totals)
{
	const struct clr_metrics *m = (struct clr_metrics *)reader;
	bool has_heap = false, has_pool = !m->pool;

	for (int tries = 1;; tries++) {
		if (!gc_is_busy(&m->gc)) {
			has_heap = has_heap || read_heap(&m->gc, totals);
			has_pool = has_pool || pool_metrics_read(m->pool, totals);
			tries += PATIENT_TRIES / 5; /* a whole walk is not repeated often */
		}
		if ((has_heap && has_pool) || !m->input->is_thorough || tries >= PATIENT_TRIES)
			return;
		wait_for(-1, 0, wait_now_ns() + RETRY_NS);
	}
}

static void close_reader(struct metric_reader *reader)
{
	struct clr_metrics *m = (struct clr_metrics *)reader;

	free(m->counters);
	free(m->pool);
	free(m);
}

struct metric_reader *gc_metrics_open(const struct gc *gc, const struct metric_input *input)
{
	struct clr_metrics *m = NEW(struct clr_metrics);

	*m = (struct clr_metrics){ { read_counters, walk, close_reader }, input, *gc };
	return &m->base;
}

struct metric_reader *coreclr_metrics_open(const struct metric_input *input)
{
	SCOPED(coreclr_deinit) struct coreclr clr = { 0 };

	if (!input->image)
		return NULL;
	struct error *err = coreclr_init(&clr, input->image, input->major);

	if (err) {
		error_destroy(err);
		return NULL;
	}
	struct clr_metrics *m = (struct clr_metrics *)gc_metrics_open(&clr.gc, input);

	m->counters = clr_counters_create(input->image);
	m->pool = pool_metrics_create(&clr);
	return &m->base;
}

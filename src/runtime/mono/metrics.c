/*
 * The layout is that of MonoSharedArea and MonoPerfCounters, in mono/metadata of Mono 5.4 to 6.12.
 */
#include "runtime/mono/metrics.h"

#include "base/fd.h"
#include "runtime/clr/descriptor.h"
#include "symbols/getter.h"

#include <unistd.h>

struct shared_page {
	uint32_t size, pid, reserved[2];
	uint32_t area_size;
	uint16_t counters_start, counters_size;
	uint32_t data_start, padding;
	uint32_t counters[74];
};

/* Its count of contentions is left out: most waits for a lock add two to it, and some one. */
static const struct {
	enum metric metric;
	size_t index;
} counters[] = {
	{ METRIC_JIT_METHODS, 0 },
	{ METRIC_EXCEPTIONS, 4 },
	{ METRIC_GC_YOUNG, 10 },
	{ METRIC_GC_OLD, 11 },
};

struct mono_metrics {
	struct metric_reader base;
	int fd; /* -1 under MONO_DISABLE_SHARED_AREA */
	struct getters getters;
	uint64_t get_heap_size;
};

static void read_metrics(struct metric_reader *reader, double *totals)
{
	struct mono_metrics *m = (struct mono_metrics *)reader;
	struct shared_page page;
	uint64_t size;

	if (getter_call(&m->getters, m->get_heap_size, (uint64_t[GETTER_ARGUMENTS]){ 0 }, &size))
		totals[METRIC_HEAP_COMMITTED] = (double)size;
	if (pread(m->fd, &page, sizeof(page), 0) != sizeof(page) ||
	    page.counters_start != offsetof(struct shared_page, counters) ||
	    page.counters_size != sizeof(page.counters))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		totals[counters[i].metric] = page.counters[counters[i].index];
}

static void close_reader(struct metric_reader *reader)
{
	fd_close(&((struct mono_metrics *)reader)->fd);
	free(reader);
}

struct metric_reader *mono_metrics_open(const struct metric_input *input)
{
	const struct clr_image *image = input->image;
	SCOPED(mem_drop) char *name = mem_printf("mono.%d", input->target->inner_pid);
	const struct mapping *page = mappings_find_data(input->mappings, name);
	struct mono_metrics *m = NEW(struct mono_metrics);

	m->base = (struct metric_reader){ read_metrics, NULL, close_reader };
	m->fd = page ? mapping_open(input->target, page) : -1;
	if (image && image->file->header.e_machine == EM_X86_64) {
		m->getters = (struct getters){ image->memory, image->constants };
		m->get_heap_size = clr_image_find(image, "mono_gc_get_heap_size", NULL);
	}
	return &m->base;
}

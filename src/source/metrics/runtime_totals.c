#include "source/metrics/runtime_totals.h"

#include "base/fd.h"
#include "target/memory.h"

/* A runtime may be starting, or be loaded late by a native host. The waits double. */
#define FIRST_WAIT_NS (100 * NS_PER_MS)
#define MAX_TRIES 12

void runtime_totals_init(struct runtime_totals *runtime, const struct target *target,
			 bool is_thorough)
{
	*runtime = (struct runtime_totals){ { target, &runtime->opened.view.mappings,
					      .is_thorough = is_thorough },
					    .memory_fd = -1 };
}

void runtime_totals_deinit(struct runtime_totals *runtime)
{
	if (runtime->reader)
		runtime->reader->close(runtime->reader);
	runtime_image_deinit(&runtime->opened);
	fd_close(&runtime->memory_fd);
}

static void open_reader(struct runtime_totals *r)
{
	const struct target *target = r->input.target;
	struct process process = { (struct target *)target, runtime_identify(target, true) };

	if (!process.runtime.open_metrics)
		return;
	r->memory_fd = target_memory_open(target);
	bool has_file = !error_ignore(runtime_image_init(&r->opened, &process, r->memory_fd));

	r->opened.image.wants_only_types = true;
	r->input.image = has_file && r->memory_fd >= 0 ? &r->opened.image : NULL;
	r->input.major = r->opened.major;
	r->reader = process.runtime.open_metrics(&r->input);
	/* The list takes hundreds of kilobytes, and the few later reads can do without it. */
	mappings_deinit(&r->opened.view.mappings);
	r->opened.view.mappings = (struct mappings){ 0 };
	if (!r->reader)
		runtime_totals_deinit(r);
}

struct metric_reader *runtime_totals_reader(struct runtime_totals *runtime, uint64_t now_ns)
{
	if (!runtime->reader && runtime->tries < MAX_TRIES && now_ns >= runtime->due_ns) {
		runtime->due_ns = now_ns + (FIRST_WAIT_NS << runtime->tries++);
		open_reader(runtime);
	}
	return runtime->reader;
}

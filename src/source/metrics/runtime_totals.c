#include "source/metrics/runtime_totals.h"

#include "base/fd.h"
#include "target/memory.h"

/* A runtime may be starting, or be loaded late by a native host. The waits double. */
#define FIRST_WAIT_NS (100 * NS_PER_MS)
#define MAX_TRIES 12

void runtime_totals_init(struct runtime_totals *runtime, const struct target *target,
			 bool is_thorough)
{
	*runtime = (struct runtime_totals){
		{ target, &runtime->view.mappings, .is_thorough = is_thorough }, .memory_fd = -1
	};
}

void runtime_totals_deinit(struct runtime_totals *runtime)
{
	if (runtime->reader)
		runtime->reader->close(runtime->reader);
	runtime_file_deinit(&runtime->file);
	memory_view_deinit(&runtime->view);
	fd_close(&runtime->memory_fd);
	runtime->file = (struct runtime_file){ 0 };
	runtime->view = (struct memory_view){ 0 };
}

static void open_reader(struct runtime_totals *r)
{
	const struct target *target = r->input.target;
	struct process process = { (struct target *)target, runtime_identify(target, true) };

	if (!process.runtime.open_metrics)
		return;
	r->memory_fd = target_memory_open(target);
	memory_view_init(&r->view, target, r->memory_fd);
	bool has_image = r->memory_fd >= 0 && runtime_file_init(&r->file, &process);

	r->image =
		(struct clr_image){ &r->view.live, &r->view.constants, r->file.file,
				    r->file.path,  r->file.bias,       .wants_only_types = true };
	r->input.image = has_image ? &r->image : NULL;
	r->input.major = (unsigned)strtoul(process.runtime.version, NULL, 10);
	r->reader = process.runtime.open_metrics(&r->input);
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

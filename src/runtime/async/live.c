#include "runtime/async/live.h"

#include "runtime/clr/runtime.h"

#include <string.h>

struct error *live_coreclr_check(const struct process *process, unsigned *major_out)
{
	struct runtime runtime = runtime_identify(process->target, true);

	*major_out = (unsigned)strtoul(runtime.version, NULL, 10);
	if (!*major_out || (*major_out >= CLR_OLDEST_VERSION && *major_out <= CLR_NEWEST_VERSION))
		return NULL;
	return error_create(ERROR_UNSUPPORTED,
			    "only the memory of .NET %d to %d can be read, and this is .NET %s",
			    CLR_OLDEST_VERSION, CLR_NEWEST_VERSION, runtime.version);
}

struct error *live_coreclr_init(struct live_coreclr *live, const struct process *process,
				int memory_fd)
{
	unsigned major;

	TRY(live_coreclr_check(process, &major));
	memory_view_init(&live->view, process->target, memory_fd);
	if (!runtime_file_init(&live->file, process))
		return error_create(ERROR_UNSUPPORTED, "the runtime's file cannot be opened");
	live->image = (struct clr_image){ &live->view.live, &live->view.constants, live->file.file,
					  live->file.path, live->file.bias };
	return coreclr_init(&live->clr, &live->image, major);
}

void live_coreclr_deinit(struct live_coreclr *live)
{
	coreclr_deinit(&live->clr);
	runtime_file_deinit(&live->file);
	memory_view_deinit(&live->view);
	memset(live, 0, sizeof(*live));
}

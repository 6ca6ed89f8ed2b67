#include "runtime/runtime_image.h"

#include <string.h>

struct error *runtime_image_init(struct runtime_image *runtime, const struct process *process,
				 int memory_fd)
{
	struct runtime found = *process->runtime.version ? process->runtime :
							   runtime_identify(process->target, true);
	struct memory_view *view = &runtime->view;

	runtime->major = (unsigned)strtoul(found.version, NULL, 10);
	memory_view_init(view, process->target, memory_fd);
	if (!runtime_file_init(&runtime->file, process))
		return error_create(ERROR_UNSUPPORTED, "the runtime's file cannot be opened");
	runtime->image = (struct clr_image){ &view->live, &view->constants, runtime->file.file,
					     runtime->file.path, runtime->file.bias };
	return NULL;
}

void runtime_image_deinit(struct runtime_image *runtime)
{
	runtime_file_deinit(&runtime->file);
	memory_view_deinit(&runtime->view);
	memset(runtime, 0, sizeof(*runtime));
}

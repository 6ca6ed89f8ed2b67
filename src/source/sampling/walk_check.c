#include "source/sampling/walk_check.h"

#include "base/fd.h"
#include "target/mappings.h"
#include "target/memory.h"

bool diagnose_unwalkable(struct diagnosis *diagnosis, const struct process *process)
{
	const struct target *target = process->target;
	SCOPED(mappings_deinit) struct mappings mappings = { 0 };
	SCOPED(fd_close) int memory = target_memory_open(target);
	const struct mapping *library =
		memory >= 0 && mappings_read_code(&mappings, target) ?
			mappings_find(&mappings, process->runtime.libraries[0]) :
			NULL;
	struct binary *binary =
		library ? binary_open(mapping_open(target, library), library->path, NULL, NULL) :
			  NULL;

	if (!binary)
		return false;
	const struct process_access access = target_memory_access(&memory);
	const struct walker_input input = { target, &access,
					    binary_loaded_at(binary, library->start, library->end,
							     library->offset) };
	SCOPED(mem_drop) char *problem = NULL;
	struct runtime_walker *walker = process->runtime.create_walker(&input, &problem);

	if (walker)
		walker->destroy(walker);
	binary_close(binary);
	return problem && diagnosis_blame(diagnosis, "unknown-runtime", "%s", problem);
}

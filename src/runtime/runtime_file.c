#include "runtime/runtime_file.h"

#include "target/mappings.h"

#include <sys/stat.h>

static const struct mapping *find(const struct process *process, const struct mappings *mappings)
{
	const char *library = process->runtime.libraries[0];
	const struct mapping *found = library ? mappings_find(mappings, library) : NULL;
	struct stat program;

	if (!found && fstatat(process->target->proc_fd, "exe", &program, 0))
		return NULL;
	VEC_EACH (mapping, &mappings->list)
		if (mapping->inode == (found ? found->inode : program.st_ino) && !mapping->offset)
			return mapping;
	return NULL;
}

bool runtime_file_init(struct runtime_file *runtime, const struct process *process)
{
	SCOPED(mappings_deinit) struct mappings mappings;
	const struct mapping *mapping =
		mappings_read(&mappings, process->target) ? find(process, &mappings) : NULL;

	runtime->file = mapping ? elf_file_open(mapping_open(process->target, mapping)) : NULL;
	if (!runtime->file)
		return false;
	runtime->path = mem_strdup(mapping->path);
	runtime->bias = mapping->start - runtime->file->base;
	return true;
}

void runtime_file_deinit(struct runtime_file *runtime)
{
	elf_file_close(runtime->file);
	free(runtime->path);
}

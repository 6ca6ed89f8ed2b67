#include "source/sampling/process.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/perf_map_walker.h"
#include "symbols/elf_image.h"
#include "symbols/module.h"
#include "target/access.h"
#include "target/memory.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define VDSO "[vdso]"

void code_library_deinit(struct code_library *library)
{
	VEC_EACH (module, &library->modules)
		module_destroy(*module);
	free(library->modules.items);
	free(library->feeds.items);
	idmap_deinit(&library->module_keys);
	unwind_context_deinit(&library->unwinding);
}

static int open_at_home(void *context, const char *path)
{
	const struct code_library *library = context;

	return target_open_file(library->home, path);
}

/* A process loses its root with its first thread, which can be well before its end. Keeps errno. */
static bool has_root(const struct sampled_process *process)
{
	int os_errno = errno;
	bool has_one = process->target && (!faccessat(process->target->proc_fd, "root", F_OK, 0) ||
					   (errno != ENOENT && errno != ESRCH));

	errno = os_errno;
	return has_one;
}

static int open_file(void *context, const char *path)
{
	const struct sampled_process *process = context;
	int fd = process->target ? target_open_file(process->target, path) : -1;

	return fd >= 0 || has_root(process) ? fd : open_at_home(process->library, path);
}

static bool read_memory(void *context, uint64_t address, void *data, size_t size)
{
	struct sampled_process *process = context;
	const struct code_library *library = process->library;

	if (!process->has_tried_memory && library->home_memory_fd &&
	    process->pid == library->home->pid)
		process->memory_fd = fcntl(*library->home_memory_fd, F_DUPFD_CLOEXEC, 0);
	/* After an exec, the file would show the next program's. */
	else if (!process->has_tried_memory && process->target && process->living)
		process->memory_fd = target_memory_open(process->target);
	process->has_tried_memory = true;
	return target_memory_read(process->memory_fd, address, data, size) == size;
}

struct sampled_process *sampled_process_create(struct code_library *library, pid_t pid)
{
	struct sampled_process *process = NEW(struct sampled_process);

	*process = (struct sampled_process){
		.library = library,
		.pid = pid,
		.access = { read_memory, open_file, process },
		.memory_fd = -1,
		.unwinder = { &library->unwinding, &process->access },
	};
	error_ignore(target_open(pid, &process->target));
	process->inner_pid = process->target ? process->target->inner_pid : pid;
	if (process->target)
		strncpy(process->name, process->target->name, sizeof(process->name) - 1);
	VEC_PUSH(&process->unwinder.runtimes,
		 perf_map_walker_create(&process->access, (uint32_t)process->inner_pid));
	return process;
}

void sampled_process_destroy(struct sampled_process *process)
{
	__auto_type feeds = &process->library->feeds;

	for (size_t i = 0; process->feed && i < feeds->count; i++)
		if (feeds->items[i] == process->feed)
			feeds->items[i] = feeds->items[--feeds->count];
	unwinder_deinit(&process->unwinder);
	code_feed_destroy(process->feed);
	free(process->runtimes.items);
	free(process->walker_problem);
	fd_close(&process->memory_fd);
	target_close(process->target);
	free(process);
}

/* Every 64-bit process has the one that we have. */
static struct binary *copy_vdso(void)
{
	const Elf64_Ehdr *header =
		(const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)

	if (!header)
		return NULL;
	return binary_from_memory(
		header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, VDSO);
}

static int open_mapped(const struct sampled_process *process, const struct mapping *mapping)
{
	int fd = process->target ? mapping_open(process->target, mapping) : -1;
	struct stat status;

	if (fd < 0 && mapping->is_deleted)
		fd = elf_image_copy(&process->access, mapping->start, mapping->offset);
	if (fd >= 0 || has_root(process))
		return fd;
	fd = open_at_home(process->library, mapping->path);
	if (fd >= 0 && (fstat(fd, &status) || status.st_ino != mapping->inode)) {
		fd_close(&fd);
		errno = ENOENT;
	}
	return fd;
}

/* Files are opened at once, since they may be out of reach by the time that a sample needs them. */
static struct module *open_module(const struct sampled_process *process,
				  const struct mapping *mapping)
{
	struct code_library *library = process->library;
	struct module *module = module_create(mapping->path, NULL);

	module->inode = mapping->inode;
	if (!strcmp(mapping->path, VDSO)) {
		module->binary = copy_vdso();
	} else if (!text_ends_with(mapping->path, ".dll")) {
		int fd = open_mapped(process, mapping);

		library->home_access = (struct process_access){ NULL, open_at_home, library };
		if (fd < 0)
			module->open_errno = mapping->is_deleted ? ENOENT : errno;
		else
			module->binary = binary_open(fd, mapping->path, &library->home_access,
						     library->recording->symbols);
	}
	return module;
}

static bool is_generated(const char *path)
{
	static const char *const prefixes[] = { "//anon", "/memfd:doublemapper", "/dev/zero",
						"/anon_hugepage", "/SYSV" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(path, prefixes[i]))
			return true;
	return *path != '/' && strcmp(path, VDSO) != 0;
}

static struct module *find_module(const struct sampled_process *process,
				  const struct mapping *mapping)
{
	struct code_library *library = process->library;
	struct module **module = IDMAP_ITEM(
		&library->module_keys, &library->modules,
		XXH3_64bits_withSeed(mapping->path, strlen(mapping->path), mapping->inode));

	if (!*module)
		*module = open_module(process, mapping);
	return *module;
}

void sampled_process_add_walker(struct sampled_process *process, struct runtime_walker *walker)
{
	__auto_type walkers = &process->unwinder.runtimes;
	/* The perf map knows least, and so is asked last. */
	struct runtime_walker *perf_map = walkers->items[walkers->count - 1];

	walkers->items[walkers->count - 1] = walker;
	VEC_PUSH(walkers, perf_map);
}

void sampled_process_add_runtime(struct sampled_process *process, const struct runtime *runtime,
				 struct loaded_binary library)
{
	VEC_EACH (known, &process->runtimes)
		if ((*known)->name == runtime->name)
			return;
	if (!process->target)
		return;
	if (runtime->reports_jit_code) {
		process->feed = code_feed_create(process->target, &process->access,
						 process->library->recording->symbols,
						 process->library->recording->timeout_ns);
		process->feed->client.has_patient_guard = process->library->recording->segments;
		process->feed->variant = runtime->variant;
		process->feed->is_momentary = process->library->is_momentary;
		VEC_PUSH(&process->library->feeds, process->feed);
	}
	struct walker_input input = { process->target, &process->access, library,
				      process->feed ? &process->feed->code : NULL };
	char *problem = NULL;
	struct runtime_walker *walker =
		runtime->create_walker ? runtime->create_walker(&input, &problem) : NULL;

	if (walker) {
		sampled_process_add_walker(process, walker);
	} else if (problem) {
		mem_replace(&process->walker_problem, problem);
	} else if (runtime->create_walker) {
		return;
	}
	if (!process->runtimes.count)
		process->runtime_library = library;
	VEC_PUSH(&process->runtimes, runtime);
}

void sampled_process_map(struct sampled_process *process, const struct mapping *mapping)
{
	struct module *module = is_generated(mapping->path) ? NULL : find_module(process, mapping);

	code_space_add(&process->unwinder.space, (struct code_region){ mapping->start, mapping->end,
								       mapping->offset, module });
	const struct runtime *runtime = runtime_of_mapping(mapping->path, module);

	if (runtime)
		sampled_process_add_runtime(process, runtime,
					    binary_loaded_at(module ? module->binary : NULL,
							     mapping->start, mapping->end,
							     mapping->offset));
}

bool sampled_process_read_maps(struct sampled_process *process)
{
	SCOPED(mappings_deinit) struct mappings mappings = { 0 };

	if (!process->target || !mappings_read_code(&mappings, process->target))
		return false;
	VEC_EACH (mapping, &mappings.list)
		sampled_process_map(process, mapping);
	return true;
}

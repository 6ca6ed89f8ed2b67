#include "source/mono/module.h"

#include "base/fd.h"
#include "base/text.h"
#include "mono/code_table.h"
#include "mono/mono_module_file.h"
#include "target/access.h"
#include "target/mappings.h"

#include <fcntl.h>
#include <unistd.h>

#define TABLE_FILE "memfd:" CODE_TABLE_NAME
#define TABLE_PATH "/" TABLE_FILE
#define INSTALL \
	"put " MONO_MODULE_FILE " ('sideflame mono-module' writes it) in the process's /usr/lib"

struct error *mono_module_bytes(struct bytes *bytes_out)
{
	*bytes_out = (struct bytes){ (const uint8_t *)agent_libmono_profiler_sideflame_so,
				     sizeof(agent_libmono_profiler_sideflame_so) - 1 };
	if (bytes_out->size)
		return NULL;
	return error_create(ERROR_FAILED, "this sideflame was built without its Mono module, for "
					  "lack of the headers of Mono or LTTng-UST 2.13");
}

static int table_opener(const struct target *target, const void *unused)
{
	SCOPED(fd_close_folder) DIR *folder = fd_open_folder(target->proc_fd, "fd");

	(void)unused;
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		char link[sizeof(TABLE_PATH)] = { 0 };

		if (readlinkat(dirfd(folder), entry->d_name, link, sizeof(link) - 1) > 0 &&
		    !strcmp(link, TABLE_PATH))
			return fd_open_regular(
				openat(dirfd(folder), entry->d_name, O_PATH | O_CLOEXEC));
	}
	return -1;
}

int mono_module_open_table(const struct target *target)
{
	int fd = target_acquire(target, table_opener, NULL);

	if (fd >= 0)
		return fd;
	/* A daemon may have closed every descriptor. */
	SCOPED(mappings_deinit) struct mappings mappings;
	const struct mapping *mapping =
		mappings_read(&mappings, target) ? mappings_find_data(&mappings, TABLE_FILE) : NULL;

	return mapping ? mapping_open(target, mapping) : -1;
}

bool diagnose_mono_module(struct diagnosis *d, const struct target *target)
{
	SCOPED(mappings_deinit) struct mappings mappings;

	if (!mappings_read(&mappings, target) || mappings_find(&mappings, MONO_MODULE_FILE) ||
	    mappings_find_data(&mappings, TABLE_FILE))
		return false;
	SCOPED(mem_drop) char *options = target_getenv(target, MONO_OPTIONS_VARIABLE);
	SCOPED(mem_drop) char *command = target_command(target);

	if (strstr(options ?: "", MONO_MODULE_OPTION) || strstr(command, MONO_MODULE_OPTION))
		return diagnosis_blame(d, "mono-module-not-found",
				       "Mono was given " MONO_MODULE_OPTION
				       " but did not find the module, which it does not report") &&
		       diagnosis_advise(d, mem_strdup(INSTALL ", and restart it"), NULL, NULL);
	diagnosis_blame(d, "no-mono-module",
			"Mono was started without sideflame's module, and cannot load one later");
	return diagnosis_advise(d,
				mem_strdup(INSTALL ", and restart it with " MONO_OPTIONS_VARIABLE
						   "=" MONO_MODULE_OPTION),
				mem_strdup("-e " MONO_OPTIONS_VARIABLE "=" MONO_MODULE_OPTION),
				mem_strdup("env: [{name: " MONO_OPTIONS_VARIABLE
					   ", value: \"" MONO_MODULE_OPTION "\"}]"));
}

char *mono_module_warning(const struct process *process)
{
	SCOPED(diagnosis_deinit) struct diagnosis d = { 0 };

	if (process->runtime.kind != RUNTIME_MONO || !diagnose_mono_module(&d, process->target))
		return NULL;
	return mem_printf("managed frames will have no names but a perf map's, since %s; %s",
			  d.detail, d.fix);
}

#include "source/mono/module.h"

#include "base/text.h"
#include "mono/mono_module_file.h"
#include "target/access.h"
#include "target/mappings.h"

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

bool diagnose_mono_module(struct diagnosis *d, const struct target *target)
{
	SCOPED(mappings_deinit) struct mappings mappings;

	if (!mappings_read(&mappings, target) || mappings_find(&mappings, MONO_MODULE_FILE) ||
	    mappings_find_data(&mappings, MONO_TABLE_FILE))
		return false;
	SCOPED(mem_drop) char *options = target_getenv(target, MONO_OPTIONS_VARIABLE);
	SCOPED(mem_drop) char *command = target_command(target);

	if (strstr(options ?: "", MONO_MODULE_OPTION) || strstr(command, MONO_MODULE_OPTION))
		return diagnosis_blame(d, "mono-module-not-found",
				       "Mono was given " MONO_MODULE_OPTION
				       " but did not find the module, which it does not report") &&
		       diagnosis_suggest(d, INSTALL ", and restart it");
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

	if (!process->runtime.takes_mono_module || !diagnose_mono_module(&d, process->target))
		return NULL;
	return mem_printf("managed frames will have no names but a perf map's, since %s; %s",
			  d.detail, d.fix);
}

#include "base/output.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "source/mono/module.h"

#include <sys/stat.h>
#include <unistd.h>

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(output_drop) struct output *output = NULL;
	const char *given = MONO_MODULE_FILE;
	const struct option options[] = {
		{ "-o, --output", "PATH", OPTION_TEXT, &given,
		  "A folder, a file, or - for standard output (default: this folder)" },
		{ 0 },
	};
	struct bytes module;
	struct stat status;

	(void)status_out;
	TRY(args_parse(&args, verb, options, argv));
	TRY(args_expect(&args, 0, 0, NULL));
	TRY(mono_module_bytes(&module));
	bool is_stdout = !strcmp(given, "-");
	SCOPED(mem_drop)
	char *path = !is_stdout && !stat(given, &status) && S_ISDIR(status.st_mode) ?
			     mem_printf("%s/" MONO_MODULE_FILE, given) :
			     mem_strdup(given);

	if (is_stdout && isatty(STDOUT_FILENO))
		return usage_error("the module is binary, and standard output is a terminal");
	TRY(output_open(path, &output));
	output->is_public = true; /* Mono may run as another user */
	buffer_add(&output->buffer, module.data, module.size);
	TRY(output_publish(output));
	if (!is_stdout)
		message_note("Wrote %s. Mono loads it from /usr/lib or LD_LIBRARY_PATH, given "
			     "" MONO_OPTIONS_VARIABLE "=" MONO_MODULE_OPTION,
			     path);
	return NULL;
}

const struct verb mono_module_verb = {
	.name = "mono-module",
	.summary = "Write the module that lets a Mono be profiled and traced later",
	.usage = "[-o PATH]",
	.details = "A Mono that sideflame launches needs none of this.",
	.run = run,
};

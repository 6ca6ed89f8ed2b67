#include "format/writer.h"

const struct write_format nettrace_copy_format = {
	.name = "nettrace",
	.extensions = { ".nettrace" },
	.is_binary = true,
};

const struct write_format jfr_copy_format = {
	.name = "jfr",
	.extensions = { ".jfr" },
	.is_binary = true,
};

static const struct write_format *const formats[] = {
	&html_format,	   &svg_format, &speedscope_format,    &chromium_format, &pprof_format,
	&collapsed_format, &ctf_format, &nettrace_copy_format, &jfr_copy_format,
};

const struct write_format *write_format_by_name(const char *name)
{
	if (!strcasecmp(name, "flamegraph")) /* async-profiler's word */
		return &html_format;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strcasecmp(name, formats[i]->name))
			return formats[i];
	return NULL;
}

const struct write_format *write_format_by_path(const char *path)
{
	const struct write_format *best = NULL;
	size_t length = strlen(path), best_length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(formats[i]->extensions); j++) {
			const char *extension = formats[i]->extensions[j];
			size_t size = extension ? strlen(extension) : 0;

			if (size > best_length && size <= length &&
			    !strcasecmp(path + length - size, extension)) {
				best = formats[i];
				best_length = size;
			}
		}
	}
	return best;
}

struct error *write_format_check(const struct write_format *format, const struct view *view)
{
	uint64_t bytes = format->sums_bytes && !view->as_timeline ? format->sums_bytes(view) : 0;

	if (bytes <= format->max_bytes)
		return NULL;
	return error_create(ERROR_FAILED,
			    "as %s it would take more than the limit of %s; write html, or keep "
			    "fewer stacks with --include",
			    format->name, units_size(format->max_bytes).text);
}

void write_format_list(struct buffer *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		buffer_printf(out, "%s%s", i ? ", " : "", formats[i]->name);
}

/* table.c: every format, with its reader and its writer. */
#include "format/reader.h"
#include "format/writer.h"

const struct write_format nettrace_copy_format = { "nettrace", { ".nettrace" }, .is_binary = true };
const struct write_format jfr_copy_format = { "jfr", { ".jfr" }, .is_binary = true };

/* The first reader that recognizes a file gets it, so the loosest text formats come last. */
static const struct format {
	const struct read_format *reader;
	const struct write_format *writer;
	bool is_text;
} formats[] = {
	{ NULL, &html_format },
	{ NULL, &svg_format },
	{ &speedscope_input_format, &speedscope_format, .is_text = true },
	{ NULL, &chromium_format },
	{ &pprof_input_format, &pprof_format },
	{ NULL, &otlp_format },
	{ &thread_dump_format, NULL, .is_text = true },
	{ &perf_script_format, NULL, .is_text = true },
	{ &differential_text_format, NULL, .is_text = true },
	{ &collapsed_text_format, &collapsed_format, .is_text = true },
	{ NULL, &ctf_format }, /* a folder, which input/bundle.c reads */
	{ &nettrace_format, &nettrace_copy_format },
	{ &jfr_format, &jfr_copy_format },
};

const struct read_format *read_format_by_content(struct bytes head, bool is_text)
{
	for (const struct format *f = formats; f < formats + ARRAY_SIZE(formats); f++)
		if (f->reader && f->is_text == is_text && f->reader->recognize(head))
			return f->reader;
	return NULL;
}

const struct write_format *write_format_by_name(const char *name)
{
	if (!strcasecmp(name, "flamegraph")) /* async-profiler's word */
		return &html_format;
	for (const struct format *f = formats; f < formats + ARRAY_SIZE(formats); f++)
		if (f->writer && !strcasecmp(name, f->writer->name))
			return f->writer;
	return NULL;
}

const struct write_format *write_format_by_path(const char *path)
{
	const struct write_format *best = NULL;
	size_t length = strlen(path), best_length = 0;

	for (const struct format *f = formats; f < formats + ARRAY_SIZE(formats); f++) {
		for (size_t i = 0; f->writer && i < ARRAY_SIZE(f->writer->extensions); i++) {
			const char *extension = f->writer->extensions[i];
			size_t size = extension ? strlen(extension) : 0;

			if (size > best_length && size <= length &&
			    !strcasecmp(path + length - size, extension)) {
				best = f->writer;
				best_length = size;
			}
		}
	}
	return best;
}

void write_format_list(struct buffer *out)
{
	for (const struct format *f = formats; f < formats + ARRAY_SIZE(formats); f++)
		if (f->writer)
			buffer_printf(out, "%s%s", f > formats ? ", " : "", f->writer->name);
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

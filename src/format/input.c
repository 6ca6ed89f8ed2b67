#include "format/input.h"

#include "base/text.h"
#include "format/bundle.h"
#include "format/decompress.h"
#include "format/identify.h"
#include "format/mangled.h"
#include "format/reader.h"
#include "format/text/utf16.h"
#include "format/zip/reader.h"

#include <sys/stat.h>

#define SNIFF_SIZE 512
#define TEXT_SNIFF_SIZE MIB
#define CHUNK_SIZE (256 * KIB)
#define MAX_LAYERS 4

static const struct read_format *const formats[] = { &nettrace_format, &jfr_format,
						     &pprof_input_format };

const char *input_name(const char *path)
{
	return strcmp(path, "-") ? path : "standard input";
}

struct error *input_check_not_replaced(const string_list *paths, const char *output)
{
	struct stat one, other;

	if (!strcmp(output, "-") || stat(output, &other))
		return NULL;
	VEC_EACH (path, paths)
		if (!stat(strcmp(*path, "-") ? *path : "/dev/stdin", &one) &&
		    S_ISREG(one.st_mode) && one.st_dev == other.st_dev &&
		    one.st_ino == other.st_ino)
			return error_create(
				ERROR_USAGE,
				"writing '%s' would replace the input; choose another -o", output);
	return NULL;
}

static const struct read_format *find_format(struct bytes head)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (formats[i]->recognize(head))
			return formats[i];
	return NULL;
}

static const struct read_format *find_text_format(struct bytes head)
{
	static const struct read_format *const text_formats[] = {
		&speedscope_input_format,  &thread_dump_format,	   &perf_script_format,
		&differential_text_format, &collapsed_text_format,
	};

	for (size_t i = 0; i < ARRAY_SIZE(text_formats); i++)
		if (text_formats[i]->recognize(head))
			return text_formats[i];
	return NULL;
}

static struct error *refuse(struct source *source, struct bytes head)
{
	if (!head.size && source_damage(source))
		return error_create(ERROR_BAD_INPUT, "%s", source_damage(source));
	if (source->compression)
		return error_create(ERROR_BAD_INPUT, "inside the %s compression, this is %s",
				    source->compression, identify_foreign(head));
	return error_create(ERROR_BAD_INPUT, "this is %s", identify_foreign(head));
}

static struct error *pump(struct source *source, struct reader *reader,
			  const struct input_options *options, struct profile *profile)
{
	const struct source *file = source_file(source);

	while (!reader->done || options->copy) {
		size_t wanted = options->copy ? CHUNK_SIZE : MAX(CHUNK_SIZE, reader->bytes_wanted);
		char *room = buffer_reserve(reader->input, wanted);
		size_t size = source_read(source, room, wanted);

		if (!size)
			break;
		if (options->copy) {
			buffer_add(&options->copy->buffer, room, size);
			TRY(output_flush(options->copy));
		}
		if (!reader->done) {
			reader->input->size += size;
			reader->bytes_to_come =
				file->total_size - MIN(file->produced, file->total_size);
			profile->file_size = MAX(file->total_size, file->produced);
			TRY(reader->advance(reader));
			TRY(event_sink_check(profile->events));
		}
		if (options->progress)
			options->progress(options->context, file->produced, file->total_size);
	}
	/* A compressed file's checksum comes after the trace's end. */
	if (source->compression)
		source_skip(source, CHUNK_SIZE);
	TRY(source_check_limits(source));
	TRY(reader->finish(reader, source_damage(source)));
	return profile_check_stack_nodes(profile, stacks_count(&profile->stacks));
}

static struct error *check_copy(const struct input_options *options, const char *format)
{
	if (!options->copy || (format && !strcmp(format, options->copy_format)))
		return NULL;
	return error_create(ERROR_BAD_INPUT, "only a %s file can be written as %s",
			    options->copy_format, options->copy_format);
}

static struct error *read_source(struct source *source, const struct read_format *format,
				 const struct input_options *options, struct profile *profile)
{
	SCOPED(reader_drop) struct reader *reader = format->create(profile);

	TRY(check_copy(options, format->name));
	if (reader->preview)
		reader->preview(reader, source_plain_fd(source));
	TRY(pump(source, reader, options, profile));
	return event_sink_finish(profile->events);
}

static struct error *read_samples(struct bundle *bundle, struct source *source)
{
	return read_source(source, &perf_script_format, bundle->context, bundle->profile);
}

static struct error *finish_bundle(struct bundle *bundle, const char *damage)
{
	TRY(check_copy(bundle->context, NULL));
	TRY(bundle_finish(bundle, damage));
	return event_sink_finish(bundle->profile->events);
}

/* In an archive, a log or a read-me must not pass for stacks. */
static bool is_trace_text(struct bytes head)
{
	const struct read_format *format = find_text_format(head);

	return format && (format != &collapsed_text_format || memchr(head.data, ';', head.size));
}

static struct error *visit_member(void *context, const char *name, struct source *member,
				  bool *is_chosen_out)
{
	struct bundle *bundle = context;

	TRY(bundle_take_member(bundle, name, member));
	struct bytes head = source_peek(member, TEXT_SNIFF_SIZE);

	*is_chosen_out = !bundle->has_parts &&
			 (find_format(head) || decompress_is_gzip(head) ||
			  decompress_is_zstd(head) ||
			  (!text_ends_with(name, ".log") && !text_ends_with(name, ".map") &&
			   is_trace_text(head)));
	return NULL;
}

static struct error *unmangle(struct source **source, struct trace_info *info)
{
	struct bytes head = source_peek(*source, SNIFF_SIZE);
	bool is_packed = decompress_is_gzip(head) || decompress_is_zstd(head) || zip_is_zip(head);

	if (!is_packed && !nettrace_format.recognize(head) && !jfr_format.recognize(head))
		return NULL;
	if (mangled_into_utf8(*source))
		return error_create(ERROR_BAD_INPUT, "this is " MANGLED_INTO("UTF-8"));
	if (!mangled_by_terminal(*source))
		return NULL;
	*source = mangled_repair(*source);
	VEC_PUSH(&info->caveats,
		 mem_strdup("it came through a terminal, whose line ends have been undone; with "
			    "kubectl or docker, leave out -t"));
	return NULL;
}

/* Afterwards *@source is the trace itself, unless @bundle has parts. */
static struct error *unwrap(struct source **source, struct bundle *bundle, char **damage_out)
{
	for (int layer = 0; layer <= MAX_LAYERS; layer++) {
		struct bytes head = source_peek(*source, SNIFF_SIZE);
		const struct source *archive = *source;

		if (decompress_is_gzip(head))
			*source = decompress_gzip(*source);
		else if (decompress_is_zstd(head))
			*source = decompress_zstd(*source);
		else if (zip_is_zip(head))
			TRY(zip_walk(source, visit_member, bundle, damage_out));
		else
			return NULL;
		TRY(source_check_limits(*source));
		if (bundle->has_parts)
			return NULL;
		if (*source == archive && *damage_out)
			return error_create(ERROR_BAD_INPUT, "%s before any trace", *damage_out);
		if (*source == archive)
			return error_create(ERROR_BAD_INPUT,
					    "this zip file holds no trace that sideflame reads");
	}
	return error_create(ERROR_BAD_INPUT, "it is compressed more than %d times over",
			    MAX_LAYERS);
}

static const struct read_format *open_text(struct source **source)
{
	SCOPED(buffer_deinit) struct buffer narrow = { 0 };
	struct bytes head = source_peek(*source, TEXT_SNIFF_SIZE);

	if (!utf16_convert_head(head, &narrow))
		return find_text_format(head);
	const struct read_format *format =
		find_text_format((struct bytes){ (uint8_t *)narrow.data, narrow.size });

	if (format)
		*source = utf16_source(*source);
	return format;
}

static struct error *read_path(const char *path, const struct input_options *options,
			       struct profile *profile)
{
	SCOPED(bundle_deinit) struct bundle bundle = { profile, read_samples, options };
	SCOPED(source_drop) struct source *source = NULL;
	SCOPED(mem_drop) char *damage = NULL;
	struct stat status;

	if (strcmp(path, "-") != 0 && !stat(path, &status) && S_ISDIR(status.st_mode))
		return bundle_take_folder(&bundle, path) ?: finish_bundle(&bundle, NULL);
	TRY(source_open_file(path, &source));
	TRY(unmangle(&source, &profile->info));
	TRY(unwrap(&source, &bundle, &damage));
	profile->info.compression = bundle.has_parts ? "zip" : source->compression;
	if (bundle.has_parts)
		return finish_bundle(&bundle, damage);

	const struct read_format *format = find_format(source_peek(source, SNIFF_SIZE)) ?:
						   open_text(&source);

	return format ? read_source(source, format, options, profile) :
			refuse(source, source_peek(source, SNIFF_SIZE));
}

struct error *input_read(const char *path, const struct input_options *options,
			 struct profile *profile)
{
	return error_wrap(read_path(path, options, profile), "%s", input_name(path));
}

#include "format/input/input.h"

#include "base/text.h"
#include "format/decompress.h"
#include "format/input/bundle.h"
#include "format/input/identify.h"
#include "format/input/mangled.h"
#include "format/reader.h"
#include "format/text/utf16.h"
#include "format/zip/reader.h"

#include <sys/stat.h>

#define SNIFF_SIZE 512
#define TEXT_SNIFF_SIZE MIB
#define CHUNK_SIZE (256 * KIB)
#define MAX_LAYERS 4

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

static struct error *refuse(struct stream *stream, struct bytes head)
{
	if (!head.size && stream_damage(stream))
		return error_create(ERROR_BAD_INPUT, "%s", stream_damage(stream));
	if (stream->compression)
		return error_create(ERROR_BAD_INPUT, "inside the %s compression, this is %s",
				    stream->compression, identify_foreign(head));
	return error_create(ERROR_BAD_INPUT, "this is %s", identify_foreign(head));
}

/* Step over @size bytes, which only a @copy still needs. */
static struct error *pass_over(struct stream *stream, uint64_t size, struct output *copy)
{
	if (!copy)
		stream_skip(stream, size);
	for (size_t done = 1; copy && size && done; size -= done) {
		done = stream_read(stream, buffer_reserve(&copy->buffer, CHUNK_SIZE),
				   MIN(size, CHUNK_SIZE));
		copy->buffer.size += done;
		TRY(output_flush(copy));
	}
	return NULL;
}

static struct error *pump(struct stream *stream, struct reader *reader,
			  const struct input_options *options, struct profile *profile)
{
	const struct stream *file = stream_file(stream);

	while (!reader->done || options->copy) {
		char *room = buffer_reserve(reader->input, CHUNK_SIZE);
		size_t size = stream_read(stream, room, CHUNK_SIZE);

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
			TRY(pass_over(stream, reader->bytes_taken, options->copy));
		}
		if (options->progress)
			options->progress(options->context, file->produced, file->total_size);
	}
	/* A compressed file's checksum comes after the trace's end. */
	if (stream->compression)
		stream_skip(stream, CHUNK_SIZE);
	TRY(stream_check_limits(stream));
	TRY(reader->finish(reader, stream_damage(stream)));
	return profile_check_stack_nodes(profile, stacks_count(&profile->stacks));
}

static struct error *check_copy(const struct input_options *options, const char *format)
{
	if (!options->copy || (format && !strcmp(format, options->copy_format)))
		return NULL;
	return error_create(ERROR_BAD_INPUT, "only a %s file can be written as %s",
			    options->copy_format, options->copy_format);
}

static struct error *read_stream(struct stream *stream, const struct read_format *format,
				 const struct input_options *options, struct profile *profile)
{
	SCOPED(reader_drop) struct reader *reader = format->create(profile);

	TRY(check_copy(options, format->name));
	if (reader->preview)
		reader->preview(reader, stream_plain_fd(stream));
	TRY(pump(stream, reader, options, profile));
	return event_sink_finish(profile->events);
}

static struct error *read_samples(struct bundle *bundle, struct stream *stream)
{
	return read_stream(stream, &perf_script_format, bundle->context, bundle->profile);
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
	const struct read_format *format = read_format_by_content(head, true);

	return format && (format != &collapsed_text_format || memchr(head.data, ';', head.size));
}

static struct error *visit_member(void *context, const char *name, struct stream *member,
				  bool *is_chosen_out)
{
	struct bundle *bundle = context;

	TRY(bundle_take_member(bundle, name, member));
	struct bytes head = stream_peek(member, TEXT_SNIFF_SIZE);

	*is_chosen_out = !bundle->has_parts &&
			 (read_format_by_content(head, false) || decompress_is_gzip(head) ||
			  decompress_is_zstd(head) ||
			  (!text_ends_with(name, ".log") && !text_ends_with(name, ".map") &&
			   is_trace_text(head)));
	return NULL;
}

static struct error *unmangle(struct stream **stream, struct trace_info *info)
{
	struct bytes head = stream_peek(*stream, SNIFF_SIZE);
	bool is_packed = decompress_is_gzip(head) || decompress_is_zstd(head) || zip_is_zip(head);

	if (!is_packed && !nettrace_format.recognize(head) && !jfr_format.recognize(head))
		return NULL;
	if (mangled_into_utf8(*stream))
		return error_create(ERROR_BAD_INPUT, "this is " MANGLED_INTO("UTF-8"));
	if (!mangled_by_terminal(*stream))
		return NULL;
	*stream = mangled_repair(*stream);
	VEC_PUSH(&info->caveats,
		 mem_strdup("it came through a terminal, whose line ends have been undone; with "
			    "kubectl or docker, leave out -t"));
	return NULL;
}

/* Afterwards *@stream is the trace itself, unless @bundle has parts. */
static struct error *unwrap(struct stream **stream, struct bundle *bundle, char **damage_out)
{
	for (int layer = 0; layer <= MAX_LAYERS; layer++) {
		struct bytes head = stream_peek(*stream, SNIFF_SIZE);
		const struct stream *archive = *stream;

		if (decompress_is_gzip(head))
			*stream = decompress_gzip(*stream);
		else if (decompress_is_zstd(head))
			*stream = decompress_zstd(*stream);
		else if (zip_is_zip(head))
			TRY(zip_walk(stream, visit_member, bundle, damage_out));
		else
			return NULL;
		TRY(stream_check_limits(*stream));
		if (bundle->has_parts)
			return NULL;
		if (*stream == archive && *damage_out)
			return error_create(ERROR_BAD_INPUT, "%s before any trace", *damage_out);
		if (*stream == archive)
			return error_create(ERROR_BAD_INPUT,
					    "this zip file holds no trace that sideflame reads");
	}
	return error_create(ERROR_BAD_INPUT, "it is compressed more than %d times over",
			    MAX_LAYERS);
}

static const struct read_format *open_text(struct stream **stream)
{
	SCOPED(buffer_deinit) struct buffer narrow = { 0 };
	struct bytes head = stream_peek(*stream, TEXT_SNIFF_SIZE);

	if (!utf16_convert_head(head, &narrow))
		return read_format_by_content(head, true);
	const struct read_format *format =
		read_format_by_content((struct bytes){ (uint8_t *)narrow.data, narrow.size }, true);

	if (format)
		*stream = utf16_stream(*stream);
	return format;
}

static struct error *read_path(const char *path, const struct input_options *options,
			       struct profile *profile)
{
	SCOPED(bundle_deinit) struct bundle bundle = { profile, read_samples, options };
	SCOPED(stream_drop) struct stream *stream = NULL;
	SCOPED(mem_drop) char *damage = NULL;
	struct stat status;

	if (strcmp(path, "-") != 0 && !stat(path, &status) && S_ISDIR(status.st_mode))
		return bundle_take_folder(&bundle, path) ?: finish_bundle(&bundle, NULL);
	TRY(stream_open_file(path, &stream));
	TRY(unmangle(&stream, &profile->info));
	TRY(unwrap(&stream, &bundle, &damage));
	profile->info.compression = bundle.has_parts ? "zip" : stream->compression;
	if (bundle.has_parts)
		return finish_bundle(&bundle, damage);

	const struct read_format *format =
		read_format_by_content(stream_peek(stream, SNIFF_SIZE), false) ?:
										 open_text(&stream);

	return format ? read_stream(stream, format, options, profile) :
			refuse(stream, stream_peek(stream, SNIFF_SIZE));
}

struct error *input_read(const char *path, const struct input_options *options,
			 struct profile *profile)
{
	return error_wrap(read_path(path, options, profile), "%s", input_name(path));
}

#include "format/heap_input.h"

#include "format/decompress.h"
#include "format/gcdump/gcdump.h"
#include "format/hprof/hprof.h"
#include "format/input/input.h"

#include <sys/stat.h>

#define SNIFF_SIZE 512
#define MAX_LAYERS 4

static const struct heap_format *const formats[] = {
	&gcdump_format,
	&hprof_format,
};

/* Afterwards *@stream is decompressed. Returns its format, or NULL. */
static const struct heap_format *recognize(struct stream **stream)
{
	struct bytes head = stream_peek(*stream, SNIFF_SIZE);

	for (int layer = 0; layer < MAX_LAYERS; layer++) {
		if (decompress_is_gzip(head))
			*stream = decompress_gzip(*stream);
		else if (decompress_is_zstd(head))
			*stream = decompress_zstd(*stream);
		head = stream_peek(*stream, SNIFF_SIZE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (formats[i]->recognize(head))
			return formats[i];
	return NULL;
}

static struct error *read_path(const char *path, struct heap_graph *graph)
{
	SCOPED(stream_drop) struct stream *stream = NULL;

	TRY(stream_open_file(path, &stream));
	const struct heap_format *format = recognize(&stream);

	if (!format && stream_damage(stream))
		return error_create(ERROR_BAD_INPUT, "%s", stream_damage(stream));
	if (!format)
		return error_create(ERROR_BAD_INPUT, "this is %s .gcdump or .hprof heap snapshot",
				    stream->produced ? "not a" : "empty, and not a");
	struct error *err = format->read(stream, graph);

	/* A compressed file's checksum comes after the snapshot's end. */
	if (!err && stream->compression)
		stream_skip(stream, MIB);
	TRY(error_first(stream_check_limits(stream), err));
	if (stream_damage(stream))
		return error_create(ERROR_BAD_INPUT, "%s", stream_damage(stream));
	return heap_seal(graph);
}

struct error *heap_input_read(const char *path, struct heap_graph *graph)
{
	return error_wrap(read_path(path, graph), "%s", input_name(path));
}

bool heap_input_is_snapshot(const char *path)
{
	SCOPED(stream_drop) struct stream *stream = NULL;
	struct stat status;

	return strcmp(path, "-") != 0 && !stat(path, &status) && S_ISREG(status.st_mode) &&
	       !error_ignore(stream_open_file(path, &stream)) && recognize(&stream);
}

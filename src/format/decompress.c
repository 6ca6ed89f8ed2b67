#include "format/decompress.h"

#include "base/mem.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define GZIP_WRAPPER 16
#define ZSTD_BLOCK_HEADER_SIZE 3

struct zlib_source {
	struct source source;
	z_stream stream;
	bool is_gzip, at_member_end;
};

struct zstd_source {
	struct source source;
	ZSTD_DStream *stream;
	bool at_frame_end;
	size_t wanted; /* by the decoder: the rest of a block, and the next one's header */
};

bool decompress_is_gzip(struct bytes head)
{
	return BYTES_START_WITH(head, "\x1f\x8b\x08");
}

bool decompress_is_zstd(struct bytes head)
{
	/* pzstd starts with a skippable frame. */
	return BYTES_START_WITH(head, "\x28\xb5\x2f\xfd") ||
	       BYTES_START_WITH(head, "\x50\x2a\x4d\x18");
}

static size_t zlib_produce(struct source *source, uint8_t *data, size_t size)
{
	struct zlib_source *z = (struct zlib_source *)source;

	z->stream.next_out = data;
	z->stream.avail_out = (uInt)size;
	while (z->stream.avail_out == size && !source->ended) {
		struct bytes input = source_peek(source->inner, 3);

		if (z->at_member_end) {
			if (!z->is_gzip || !decompress_is_gzip(input))
				break;
			inflateReset(&z->stream);
		}
		z->stream.next_in = input.data;
		z->stream.avail_in = (uInt)input.size;
		int status = inflate(&z->stream, Z_NO_FLUSH);
		source_consume(source->inner, input.size - z->stream.avail_in);
		z->at_member_end = status == Z_STREAM_END;
		if (status == Z_BUF_ERROR)
			source_fail(source, "the %s data is cut short", source->compression);
		else if (status != Z_OK && status != Z_STREAM_END)
			source_fail(source, "the %s data is damaged (%s)", source->compression,
				    z->stream.msg ?: zError(status));
	}
	return size - z->stream.avail_out;
}

static void zlib_release(struct source *source)
{
	inflateEnd(&((struct zlib_source *)source)->stream);
}

static struct source *zlib_open(struct source *inner, bool is_gzip)
{
	struct zlib_source *z = NEW(struct zlib_source);

	z->source = (struct source){ .produce = zlib_produce,
				     .release = zlib_release,
				     .inner = inner,
				     .compression = is_gzip ? "gzip" : "zip" };
	z->is_gzip = is_gzip;
	if (inflateInit2(&z->stream, is_gzip ? MAX_WBITS + GZIP_WRAPPER : -MAX_WBITS) != Z_OK)
		source_fail(&z->source, "zlib could not be started");
	return &z->source;
}

struct source *decompress_gzip(struct source *inner)
{
	return zlib_open(inner, true);
}

struct source *decompress_deflate(struct source *inner)
{
	return zlib_open(inner, false);
}

static size_t zstd_produce(struct source *source, uint8_t *data, size_t size)
{
	struct zstd_source *z = (struct zstd_source *)source;
	ZSTD_outBuffer out = { data, size, 0 };

	while (!out.pos) {
		struct bytes input = source_peek(source->inner, 1);
		/* A call that meets damage yields nothing, so give it at most one block. */
		size_t step = MAX(z->wanted, ZSTD_BLOCK_HEADER_SIZE + 1) - ZSTD_BLOCK_HEADER_SIZE;
		ZSTD_inBuffer in = { input.data, MIN(input.size, step), 0 };

		if (!input.size && z->at_frame_end)
			break;
		size_t status = ZSTD_decompressStream(z->stream, &out, &in);
		source_consume(source->inner, in.pos);
		z->at_frame_end = !status;
		z->wanted = status;
		if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
			return source_pass_limit(source,
						 "its zstd window takes too much memory, over the "
						 "limit of 128 MiB; decompress it first");
		if (ZSTD_isError(status))
			return source_fail(source, "the zstd data cannot be read (%s)",
					   ZSTD_getErrorName(status));
		if (!input.size && !out.pos && status)
			return source_fail(source, "the zstd data is cut short");
	}
	return out.pos;
}

static void zstd_release(struct source *source)
{
	ZSTD_freeDStream(((struct zstd_source *)source)->stream);
}

struct source *decompress_zstd(struct source *inner)
{
	struct zstd_source *z = NEW(struct zstd_source);

	z->source = (struct source){ .produce = zstd_produce,
				     .release = zstd_release,
				     .inner = inner,
				     .compression = "zstd" };
	z->stream = ZSTD_createDStream();
	if (!z->stream)
		source_fail(&z->source, "zstd could not be started");
	return &z->source;
}

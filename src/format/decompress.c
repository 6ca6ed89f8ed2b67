#include "format/decompress.h"

#include "base/mem.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define GZIP_WRAPPER 16
#define ZSTD_BLOCK_HEADER_SIZE 3

struct zlib_stream {
	struct stream stream;
	z_stream state;
	bool is_gzip, at_member_end;
};

struct zstd_stream {
	struct stream stream;
	ZSTD_DStream *state;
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

static size_t zlib_produce(struct stream *stream, uint8_t *data, size_t size)
{
	struct zlib_stream *z = (struct zlib_stream *)stream;

	z->state.next_out = data;
	z->state.avail_out = (uInt)size;
	while (z->state.avail_out == size && !stream->ended) {
		struct bytes input = stream_peek(stream->inner, 3);

		if (z->at_member_end) {
			if (!z->is_gzip || !decompress_is_gzip(input))
				break;
			inflateReset(&z->state);
		}
		z->state.next_in = input.data;
		z->state.avail_in = (uInt)input.size;
		int status = inflate(&z->state, Z_NO_FLUSH);
		stream_consume(stream->inner, input.size - z->state.avail_in);
		z->at_member_end = status == Z_STREAM_END;
		if (status == Z_BUF_ERROR)
			stream_fail(stream, "the %s data is cut short", stream->compression);
		else if (status != Z_OK && status != Z_STREAM_END)
			stream_fail(stream, "the %s data is damaged (%s)", stream->compression,
				    z->state.msg ?: zError(status));
	}
	return size - z->state.avail_out;
}

static void zlib_release(struct stream *stream)
{
	inflateEnd(&((struct zlib_stream *)stream)->state);
}

static struct stream *zlib_open(struct stream *inner, bool is_gzip)
{
	struct zlib_stream *z = NEW(struct zlib_stream);

	z->stream = (struct stream){ .produce = zlib_produce,
				     .release = zlib_release,
				     .inner = inner,
				     .compression = is_gzip ? "gzip" : "zip" };
	z->is_gzip = is_gzip;
	if (inflateInit2(&z->state, is_gzip ? MAX_WBITS + GZIP_WRAPPER : -MAX_WBITS) != Z_OK)
		stream_fail(&z->stream, "zlib could not be started");
	return &z->stream;
}

struct stream *decompress_gzip(struct stream *inner)
{
	return zlib_open(inner, true);
}

struct stream *decompress_deflate(struct stream *inner)
{
	return zlib_open(inner, false);
}

static size_t zstd_produce(struct stream *stream, uint8_t *data, size_t size)
{
	struct zstd_stream *z = (struct zstd_stream *)stream;
	ZSTD_outBuffer out = { data, size, 0 };

	while (!out.pos) {
		struct bytes input = stream_peek(stream->inner, 1);
		/* A call that meets damage yields nothing, so give it at most one block. */
		size_t step = MAX(z->wanted, ZSTD_BLOCK_HEADER_SIZE + 1) - ZSTD_BLOCK_HEADER_SIZE;
		ZSTD_inBuffer in = { input.data, MIN(input.size, step), 0 };

		if (!input.size && z->at_frame_end)
			break;
		size_t status = ZSTD_decompressStream(z->state, &out, &in);
		stream_consume(stream->inner, in.pos);
		z->at_frame_end = !status;
		z->wanted = status;
		if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
			return stream_pass_limit(stream,
						 "its zstd window takes too much memory, over the "
						 "limit of 128 MiB; decompress it first");
		if (ZSTD_isError(status))
			return stream_fail(stream, "the zstd data cannot be read (%s)",
					   ZSTD_getErrorName(status));
		if (!input.size && !out.pos && status)
			return stream_fail(stream, "the zstd data is cut short");
	}
	return out.pos;
}

static void zstd_release(struct stream *stream)
{
	ZSTD_freeDStream(((struct zstd_stream *)stream)->state);
}

struct stream *decompress_zstd(struct stream *inner)
{
	struct zstd_stream *z = NEW(struct zstd_stream);

	z->stream = (struct stream){ .produce = zstd_produce,
				     .release = zstd_release,
				     .inner = inner,
				     .compression = "zstd" };
	z->state = ZSTD_createDStream();
	if (!z->state)
		stream_fail(&z->stream, "zstd could not be started");
	return &z->stream;
}

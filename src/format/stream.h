/* stream.h: bytes read once from start to end, from a file or through a decompressor. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct stream {
	/** Produce up to @size bytes. Returning none ends the stream. */
	size_t (*produce)(struct stream *stream, uint8_t *data, size_t size);
	void (*release)(struct stream *stream); /* may be NULL */
	struct stream *inner; /* what a decompressor reads from; owned */
	const char *compression; /* "gzip", "zstd", "zip", or NULL */

	struct buffer ahead; /* produced and not yet taken, from ->ahead_pos on */
	size_t ahead_pos;
	bool ended;
	char *damage; /* why it ended before its time */
	const char *limit; /* in the file at the bottom: which limit a stream over it has passed */
	uint64_t produced, total_size; /* the latter is 0 unless known */
};

struct bytes {
	const uint8_t *data;
	size_t size;
};

/** Open @path; "-" is standard input. */
MUST_CHECK struct error *stream_open_file(const char *path, struct stream **stream_out);

/** The same for @fd, which it takes. If that is -1, errno says why. */
MUST_CHECK struct error *stream_open_fd(int fd, struct stream **stream_out);

/** Release @stream and all that it reads from. Accepts NULL. */
void stream_close(struct stream *stream);

static inline void stream_drop(struct stream **stream)
{
	stream_close(*stream);
}

/** The coming bytes: at least @size unless the stream ends first. They last until the next call. */
struct bytes stream_peek(struct stream *stream, size_t size);

/** Step over @size bytes of those last peeked. */
void stream_consume(struct stream *stream, size_t size);

/** Take up to @size bytes; none at the end. */
size_t stream_read(struct stream *stream, void *data, size_t size);

/** Step over up to @size bytes, and return how many there were. */
uint64_t stream_skip(struct stream *stream, uint64_t size);

/** For producers: end @stream for the given reason. Returns 0. */
PRINTF_LIKE(2, 3) size_t stream_fail(struct stream *stream, const char *format, ...);

/** For producers: end @stream, and refuse its whole file. @limit is static. Returns 0. */
size_t stream_pass_limit(struct stream *stream, const char *limit);

/**
 * Fail if any layer of @stream passed a limit. Unlike damage, that refuses the file.
 */
MUST_CHECK struct error *stream_check_limits(const struct stream *stream);

/** Why @stream or one below it ended early, or NULL. */
const char *stream_damage(const struct stream *stream);

/** The descriptor of @stream if that is a regular file, read as it is; else -1. */
int stream_plain_fd(const struct stream *stream);

/** The file at the bottom of @stream. */
const struct stream *stream_file(const struct stream *stream);

static inline bool bytes_start_with(struct bytes bytes, const char *magic, size_t size)
{
	return bytes.size >= size && !memcmp(bytes.data, magic, size);
}

/** bytes_start_with() a string literal, which may hold zero bytes. */
#define BYTES_START_WITH(bytes, literal) bytes_start_with(bytes, literal, sizeof(literal) - 1)

/* source.h: bytes read once from start to end, from a file or through a decompressor. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct source {
	/** Produce up to @size bytes. Returning none ends the source. */
	size_t (*produce)(struct source *source, uint8_t *data, size_t size);
	void (*release)(struct source *source);
	struct source *inner; /* what a decompressor reads from; owned */
	const char *compression; /* "gzip", "zstd", "zip", or NULL */

	struct buffer ahead; /* produced and not yet taken, from ->ahead_pos on */
	size_t ahead_pos;
	bool ended;
	char *damage; /* why it ended before its time */
	const char *limit; /* in the file at the bottom: which limit a source over it has passed */
	uint64_t produced, total_size; /* the latter is 0 unless known */
};

struct bytes {
	const uint8_t *data;
	size_t size;
};

/** Open @path; "-" is standard input. */
MUST_CHECK struct error *source_open_file(const char *path, struct source **source_out);

/** Release @source and all that it reads from. Accepts NULL. */
void source_close(struct source *source);

static inline void source_drop(struct source **source)
{
	source_close(*source);
}

/** The coming bytes: at least @size unless the source ends first. They last until the next call. */
struct bytes source_peek(struct source *source, size_t size);

/** Step over @size bytes of those last peeked. */
void source_consume(struct source *source, size_t size);

/** Take up to @size bytes; none at the end. */
size_t source_read(struct source *source, void *data, size_t size);

/** Step over up to @size bytes, and return how many there were. */
uint64_t source_skip(struct source *source, uint64_t size);

/** For producers: end @source for the given reason. Returns 0. */
PRINTF_LIKE(2, 3) size_t source_fail(struct source *source, const char *format, ...);

/** For producers: end @source, and refuse its whole file. @limit is static. Returns 0. */
size_t source_pass_limit(struct source *source, const char *limit);

/** Fail if a source over the file of @source has passed a limit. That is no damage to read up to.
 */
MUST_CHECK struct error *source_check_limits(const struct source *source);

/** Why @source or one below it ended early, or NULL. */
const char *source_damage(const struct source *source);

/** The descriptor of @source if that is a regular file, read as it is; else -1. */
int source_plain_fd(const struct source *source);

/** The file at the bottom of @source. */
const struct source *source_file(const struct source *source);

static inline bool bytes_start_with(struct bytes bytes, const char *magic, size_t size)
{
	return bytes.size >= size && !memcmp(bytes.data, magic, size);
}

/** bytes_start_with() a string literal, which may hold zero bytes. */
#define BYTES_START_WITH(bytes, literal) bytes_start_with(bytes, literal, sizeof(literal) - 1)

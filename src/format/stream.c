#include "format/stream.h"

#include "base/fd.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_AHEAD (64 * KIB)

/* One layer of gzip cannot exceed 1,032 times. */
#define MAX_EXPANSION 2000
#define FREE_EXPANSION (64 * MIB)

struct file_stream {
	struct stream stream;
	int fd;
};

static size_t file_produce(struct stream *stream, uint8_t *data, size_t size)
{
	ssize_t done = fd_read(((struct file_stream *)stream)->fd, data, size);

	return done < 0 ? stream_fail(stream, "reading failed: %s", strerror(errno)) : (size_t)done;
}

static void file_release(struct stream *stream)
{
	fd_close(&((struct file_stream *)stream)->fd);
}

struct error *stream_open_file(const char *path, struct stream **stream_out)
{
	return stream_open_fd(strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) :
						  fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
			      stream_out);
}

struct error *stream_open_fd(int given_fd, struct stream **stream_out)
{
	SCOPED(fd_close) int fd = given_fd;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_os(errno, "cannot open it");
	if (S_ISDIR(status.st_mode))
		return error_create(ERROR_BAD_INPUT, "this is a folder, not a trace file");
	if (isatty(fd))
		return error_create(ERROR_BAD_INPUT, "this is a terminal, not a trace file");

	struct file_stream *file = NEW(struct file_stream);
	file->stream.produce = file_produce;
	file->stream.release = file_release;
	file->stream.total_size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	file->fd = fd_take(&fd);
	*stream_out = &file->stream;
	return NULL;
}

int stream_plain_fd(const struct stream *stream)
{
	if (stream->produce != file_produce || !stream->total_size)
		return -1;
	int fd = ((const struct file_stream *)stream)->fd;

	/* Standard input may have been handed over in the middle of a file. */
	return lseek(fd, 0, SEEK_CUR) == (off_t)stream->produced ? fd : -1;
}

void stream_close(struct stream *stream)
{
	while (stream) {
		struct stream *inner = stream->inner;

		if (stream->release)
			stream->release(stream);
		buffer_deinit(&stream->ahead);
		free(stream->damage);
		free(stream);
		stream = inner;
	}
}

static size_t produce(struct stream *stream, void *data, size_t size)
{
	if (stream->inner && !stream->ended &&
	    stream->produced > FREE_EXPANSION + MAX_EXPANSION * stream_file(stream)->produced)
		stream_pass_limit(stream, "it decompresses to over 2,000 times its size, which is "
					  "the limit; decompress it first");
	size_t done = stream->ended ? 0 : stream->produce(stream, data, size);

	stream->ended |= !done;
	stream->produced += done;
	return done;
}

struct bytes stream_peek(struct stream *stream, size_t size)
{
	struct buffer *ahead = &stream->ahead;

	while (ahead->size - stream->ahead_pos < size && !stream->ended) {
		buffer_shift(ahead, stream->ahead_pos);
		stream->ahead_pos = 0;
		ahead->size += produce(stream, buffer_reserve(ahead, READ_AHEAD), READ_AHEAD);
	}
	return (struct bytes){ (uint8_t *)buffer_text(ahead) + stream->ahead_pos,
			       ahead->size - stream->ahead_pos };
}

void stream_consume(struct stream *stream, size_t size)
{
	stream->ahead_pos += size;
}

size_t stream_read(struct stream *stream, void *data, size_t size)
{
	size_t ready = MIN(size, stream->ahead.size - stream->ahead_pos);

	if (!ready)
		return produce(stream, data, size);
	memcpy(data, stream->ahead.data + stream->ahead_pos, ready);
	stream->ahead_pos += ready;
	return ready;
}

uint64_t stream_skip(struct stream *stream, uint64_t size)
{
	uint64_t done = MIN(size, stream->ahead.size - stream->ahead_pos);
	uint64_t left = stream->total_size - MIN(stream->produced, stream->total_size);
	uint64_t leap = MIN(size - done, left);

	stream_consume(stream, done);
	if (leap >= READ_AHEAD && stream_plain_fd(stream) >= 0 &&
	    lseek(stream_plain_fd(stream), (off_t)leap, SEEK_CUR) >= 0) {
		stream->produced += leap;
		done += leap;
	}
	while (done < size) {
		size_t ready = stream_peek(stream, 1).size;
		size_t step = MIN(ready, size - done);

		if (!step)
			break;
		stream_consume(stream, step);
		done += step;
	}
	return done;
}

size_t stream_fail(struct stream *stream, const char *format, ...)
{
	mem_replace(&stream->damage, MEM_PRINTF_ARGUMENTS(format));
	stream->ended = true;
	return 0;
}

size_t stream_pass_limit(struct stream *stream, const char *limit)
{
	((struct stream *)stream_file(stream))->limit = limit;
	return stream_fail(stream, "%s", limit);
}

struct error *stream_check_limits(const struct stream *stream)
{
	const char *limit = stream_file(stream)->limit;

	return limit ? error_create(ERROR_BAD_INPUT, "%s", limit) : NULL;
}

const char *stream_damage(const struct stream *stream)
{
	const char *deepest = NULL;

	for (; stream; stream = stream->inner)
		deepest = stream->damage ?: deepest;
	return deepest;
}

const struct stream *stream_file(const struct stream *stream)
{
	while (stream->inner)
		stream = stream->inner;
	return stream;
}

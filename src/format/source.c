#include "format/source.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/task.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_AHEAD (64 * KIB)
#define MIN_HALVED_READ (2 * MIB)

/* One layer of gzip cannot exceed 1,032 times. */
#define MAX_EXPANSION 2000
#define FREE_EXPANSION (64 * MIB)

struct file_source {
	struct source source;
	int fd;
};

struct far_read {
	int fd;
	uint8_t *data;
	size_t size;
	off_t offset;
	ssize_t done;
};

static void read_far(void *context)
{
	struct far_read *far = context;

	far->done = pread(far->fd, far->data, far->size, far->offset);
}

/* As fd_read(). Copying a cached file is the processor's work, which two can share. */
static ssize_t read_in_halves(int fd, uint8_t *data, size_t size)
{
	size_t half = size / 2;
	struct far_read far = { fd, data + half, size - half, lseek(fd, 0, SEEK_CUR) };
	struct task task;

	if (far.offset < 0)
		return fd_read(fd, data, size);
	far.offset += (off_t)half;
	task_start(&task, read_far, &far);
	ssize_t done = fd_read(fd, data, half);
	int os_errno = errno;

	task_wait(&task);
	if (done == (ssize_t)half && far.done > 0 && lseek(fd, far.done, SEEK_CUR) >= 0)
		return done + far.done;
	errno = os_errno;
	return done;
}

static size_t file_produce(struct source *source, uint8_t *data, size_t size)
{
	int fd = ((struct file_source *)source)->fd;
	ssize_t done = size >= MIN_HALVED_READ ? read_in_halves(fd, data, size) :
						 fd_read(fd, data, size);

	return done < 0 ? source_fail(source, "reading failed: %s", strerror(errno)) : (size_t)done;
}

static void file_release(struct source *source)
{
	fd_close(&((struct file_source *)source)->fd);
}

struct error *source_open_file(const char *path, struct source **source_out)
{
	bool is_stdin = !strcmp(path, "-");
	SCOPED(fd_close)
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) :
			    open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_os(errno, "cannot open it");
	if (S_ISDIR(status.st_mode))
		return error_create(ERROR_BAD_INPUT, "this is a folder, not a trace file");
	if (isatty(fd))
		return error_create(ERROR_BAD_INPUT, "this is a terminal, not a trace file");

	struct file_source *file = NEW(struct file_source);
	file->source.produce = file_produce;
	file->source.release = file_release;
	file->source.total_size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	file->fd = fd_take(&fd);
	*source_out = &file->source;
	return NULL;
}

int source_plain_fd(const struct source *source)
{
	return source->produce == file_produce && source->total_size ?
		       ((const struct file_source *)source)->fd :
		       -1;
}

void source_close(struct source *source)
{
	while (source) {
		struct source *inner = source->inner;

		source->release(source);
		buffer_deinit(&source->ahead);
		free(source->damage);
		free(source);
		source = inner;
	}
}

static size_t produce(struct source *source, void *data, size_t size)
{
	if (source->inner && !source->ended &&
	    source->produced > FREE_EXPANSION + MAX_EXPANSION * source_file(source)->produced)
		source_pass_limit(source, "it decompresses to over 2,000 times its size, which is "
					  "the limit; decompress it first");
	size_t done = source->ended ? 0 : source->produce(source, data, size);

	source->ended |= !done;
	source->produced += done;
	return done;
}

struct bytes source_peek(struct source *source, size_t size)
{
	struct buffer *ahead = &source->ahead;

	while (ahead->size - source->ahead_pos < size && !source->ended) {
		buffer_shift(ahead, source->ahead_pos);
		source->ahead_pos = 0;
		ahead->size += produce(source, buffer_reserve(ahead, READ_AHEAD), READ_AHEAD);
	}
	return (struct bytes){ (uint8_t *)buffer_text(ahead) + source->ahead_pos,
			       ahead->size - source->ahead_pos };
}

void source_consume(struct source *source, size_t size)
{
	source->ahead_pos += size;
}

size_t source_read(struct source *source, void *data, size_t size)
{
	size_t ready = MIN(size, source->ahead.size - source->ahead_pos);

	if (!ready)
		return produce(source, data, size);
	memcpy(data, source->ahead.data + source->ahead_pos, ready);
	source->ahead_pos += ready;
	return ready;
}

uint64_t source_skip(struct source *source, uint64_t size)
{
	uint64_t done = 0;

	while (done < size) {
		size_t ready = source_peek(source, 1).size;
		size_t step = MIN(ready, size - done);

		if (!step)
			break;
		source_consume(source, step);
		done += step;
	}
	return done;
}

size_t source_fail(struct source *source, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	mem_replace(&source->damage, mem_vprintf(format, arguments));
	va_end(arguments);
	source->ended = true;
	return 0;
}

size_t source_pass_limit(struct source *source, const char *limit)
{
	((struct source *)source_file(source))->limit = limit;
	return source_fail(source, "%s", limit);
}

struct error *source_check_limits(const struct source *source)
{
	const char *limit = source_file(source)->limit;

	return limit ? error_create(ERROR_BAD_INPUT, "%s", limit) : NULL;
}

const char *source_damage(const struct source *source)
{
	const char *deepest = NULL;

	for (; source; source = source->inner)
		deepest = source->damage ?: deepest;
	return deepest;
}

const struct source *source_file(const struct source *source)
{
	while (source->inner)
		source = source->inner;
	return source;
}

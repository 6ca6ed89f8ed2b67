#include "base/output.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static char *folder_of(const char *path)
{
	size_t length = (size_t)(text_basename(path) - path);

	return length ? mem_strndup(path, length) : mem_strdup("./");
}

static char *temporary_name(const char *path)
{
	SCOPED(mem_drop) char *folder = folder_of(path);
	unsigned suffix = 0;

	if (getrandom(&suffix, sizeof(suffix), GRND_NONBLOCK) < 0)
		suffix = (unsigned)getpid();
	return mem_printf("%s.sideflame-%08x", folder, suffix);
}

static int create_unpublished(struct output *output)
{
	SCOPED(mem_drop) char *folder = folder_of(output->path);

	/* An unnamed file can be given its name only through /proc. */
	if (!access("/proc/self/fd", F_OK)) {
		int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);

		if (fd >= 0)
			return fd;
	}
	SCOPED(mem_drop) char *name = temporary_name(output->path);
	int fd = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);

	if (fd >= 0)
		output->temporary = MOVE(name);
	return fd;
}

static int open_destination(struct output *output, const char *path)
{
	struct stat existing;

	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
		return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (stat(path, &existing)) {
		if (errno != ENOENT || !*text_basename(path))
			return -1;
		output->path = mem_strdup(path);
		return create_unpublished(output);
	}
	if (!S_ISREG(existing.st_mode))
		return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	/* Replace what a link points to, and only if its permissions allow writing it. */
	if (access(path, W_OK))
		return -1;
	output->path = realpath(path, NULL);
	int fd = output->path ? create_unpublished(output) : -1;
	if (fd >= 0)
		fchmod(fd, existing.st_mode & 0777);
	return fd;
}

static struct error *open_output(const char *path, bool follows, struct output **output_out)
{
	SCOPED(output_drop) struct output *output = NEW(struct output);
	struct stat status;

	output->name = mem_strdup(strcmp(path, "-") ? path : "standard output");
	output->path = follows ? NULL : mem_strdup(path);
	output->fd = follows ? open_destination(output, path) : create_unpublished(output);
	if (output->fd < 0 || fstat(output->fd, &status))
		return error_os(errno, "cannot write %s", output->name);
	output->is_stream = !S_ISREG(status.st_mode);
	*output_out = MOVE(output);
	return NULL;
}

struct error *output_open(const char *path, struct output **output_out)
{
	return open_output(path, true, output_out);
}

struct error *output_open_unfollowed(const char *path, struct output **output_out)
{
	return open_output(path, false, output_out);
}

void output_close(struct output *output)
{
	if (!output)
		return;
	if (output->temporary)
		unlink(output->temporary);
	fd_close(&output->fd);
	buffer_deinit(&output->buffer);
	free(output->temporary);
	free(output->path);
	free(output->name);
	free(output);
}

/* A descriptor that polls as writable takes PIPE_BUF bytes without blocking. */
static bool write_patiently(const struct output *output)
{
	for (size_t done = 0; done < output->buffer.size; done += PIPE_BUF) {
		enum wait_result result =
			wait_for(output->fd, POLLOUT, wait_now_ns() + output->patience_ns);

		if (result == WAIT_INTERRUPTED)
			result = wait_for(output->fd, POLLOUT, wait_now_ns() + NS_PER_S);
		errno = ETIMEDOUT;
		if (result != WAIT_READY ||
		    !fd_write_all(output->fd, output->buffer.data + done,
				  MIN(output->buffer.size - done, PIPE_BUF)))
			return false;
	}
	return true;
}

void output_write_buffer(struct output *output)
{
	if (!output->os_errno &&
	    !(output->is_stream && output->patience_ns ?
		      write_patiently(output) :
		      fd_write_all(output->fd, output->buffer.data, output->buffer.size)))
		output->os_errno = errno;
	output->flushed += output->buffer.size;
	output->buffer.size = 0;
}

bool output_is_broken(struct output *output)
{
	if (!output->os_errno && poll(&(struct pollfd){ output->fd, 0, 0 }, 1, 0) > 0)
		output->os_errno = EPIPE;
	return output->os_errno;
}

struct error *output_flush(struct output *output)
{
	output_write_buffer(output);
	if (output->os_errno == ETIMEDOUT && output->is_stream)
		return error_create(ERROR_TIMEOUT,
				    "cannot write %s: its reader has stopped reading",
				    output->name);
	return output->os_errno ? error_os(output->os_errno, "cannot write %s", output->name) :
				  NULL;
}

struct error *output_publish(struct output *output)
{
	TRY(output_flush(output));
	if (!output->path)
		return NULL;
	if (!output->temporary) {
		/* linkat() will not replace a file, so go by way of a second name. */
		SCOPED(mem_drop) char *name = temporary_name(output->path);
		SCOPED(mem_drop) char *self = mem_printf("/proc/self/fd/%d", output->fd);

		if (linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW))
			return error_os(errno, "cannot write %s", output->name);
		output->temporary = MOVE(name);
	}
	if (rename(output->temporary, output->path))
		return error_os(errno, "cannot write %s", output->name);
	mem_replace(&output->temporary, NULL);
	mem_replace(&output->path, NULL);
	return NULL;
}

#include "base/output.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define MAX_MOVES 4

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
		int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

		if (fd >= 0)
			return fd;
	}
	SCOPED(mem_drop) char *name = temporary_name(output->path);
	int fd = open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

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
	if (access(path, W_OK) || !(output->path = realpath(path, NULL)))
		return -1;
	int fd = create_unpublished(output);

	/* Its folder may be read-only, as around a bind mount. */
	return fd >= 0 ? fd : fd_scratch();
}

static struct error *open_output(const char *path, bool follows, struct output **output_out)
{
	SCOPED(output_drop) struct output *output = NEW(struct output);
	struct stat status;

	output->name = mem_strdup(strcmp(path, "-") ? path : "standard output");
	output->is_made_up = !follows;
	output->path = follows ? NULL : mem_strdup(path);
	output->fd = follows ? open_destination(output, path) : create_unpublished(output);
	if (output->fd < 0 || fstat(output->fd, &status))
		return error_os(errno, "cannot write %s", output->name);
	output->is_stream = !S_ISREG(status.st_mode);
	output->has_path = output->path;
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

/* Remove what a move has left, and its folder once that is empty. */
static void remove_moved(const struct output *output)
{
	if (!output->moved_to)
		return;
	SCOPED(mem_drop) char *folder = folder_of(output->moved_to);

	unlink(output->moved_to);
	rmdir(folder);
}

void output_close(struct output *output)
{
	if (!output)
		return;
	if (output->temporary)
		unlink(output->temporary);
	if (!output->is_published)
		remove_moved(output);
	fd_close(&output->fd);
	free(output->moved_to);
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

/* Give @output a new unpublished file in @folder, with all that was flushed. */
static bool move_into(struct output *output, const char *folder)
{
	SCOPED(output_drop) struct output *other = NULL;
	SCOPED(mem_drop) char *self = mem_printf("/proc/self/fd/%d", output->fd);
	SCOPED(mem_drop)
	char *path = mem_printf("%s/%s", folder,
				output->has_path ? text_basename(output->name) : "output");
	/* Standard output is open only for writing. */
	SCOPED(fd_close) int again = output->is_stream ? -1 : open(self, O_RDONLY | O_CLOEXEC);

	error_ignore(output_open_unfollowed(path, &other));
	if (!other || !fd_copy(again < 0 ? output->fd : again, other->fd, output->flushed))
		return false;
	remove_moved(output);
	SWAP(output->fd, other->fd);
	SWAP(output->temporary, other->temporary);
	mem_replace(&output->path, mem_strdup(path));
	mem_replace(&output->moved_to, MOVE(path));
	output->is_stream = output->is_published = false;
	return true;
}

/* Writing has failed with errno. Returns whether it can go on elsewhere; else errno is kept. */
static bool rescue(struct output *output)
{
	int cause = errno;
	struct output *sibling = output->sibling;
	uint64_t size = output_size(output) + (sibling ? output_size(sibling) : 0);

	/* A reader that leaves wants no more, and a limit on the size of files holds everywhere. */
	if (!output->is_irreplaceable || cause == EPIPE || cause == ETIMEDOUT || cause == EFBIG ||
	    output->moves++ >= MAX_MOVES)
		return false;
	SCOPED(mem_drop) char *folder = folder_make_temporary(size);
	bool is_moved = folder && move_into(output, folder);

	if (is_moved)
		output->move_errno = output->move_errno ?: cause;
	else if (folder)
		rmdir(folder);
	if (is_moved && sibling && move_into(sibling, folder))
		sibling->move_errno = output->move_errno;
	errno = cause;
	return is_moved;
}

static bool write_buffer(const struct output *output)
{
	return output->is_stream && output->patience_ns ?
		       write_patiently(output) :
		       fd_write_all(output->fd, output->buffer.data, output->buffer.size);
}

void output_write_buffer(struct output *output)
{
	if (output->filter)
		output->filter(output->filter_context, &output->buffer);
	while (!output->os_errno && !write_buffer(output))
		if (!rescue(output))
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

static bool rename_into_place(struct output *output)
{
	if (!output->temporary) {
		/* linkat() will not replace a file, so go by way of a second name. */
		SCOPED(mem_drop) char *name = temporary_name(output->path);
		SCOPED(mem_drop) char *self = mem_printf("/proc/self/fd/%d", output->fd);

		if (linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW))
			return false;
		output->temporary = MOVE(name);
	}
	if (rename(output->temporary, output->path))
		return false;
	mem_replace(&output->temporary, NULL);
	return true;
}

/* The room is taken first, so that a full disk leaves the old file as it was. */
static bool overwrite_in_place(struct output *output)
{
	SCOPED(fd_close)
	int fd = open(output->path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	off_t size = (off_t)output->flushed;

	if (fd < 0 ||
	    (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) && errno != EOPNOTSUPP && size) ||
	    !fd_copy(output->fd, fd, output->flushed) || ftruncate(fd, size))
		return false;
	SWAP(output->fd, fd);
	if (output->temporary)
		unlink(output->temporary);
	mem_replace(&output->temporary, NULL);
	return true;
}

/* With an access control list, the group's bits of a mode mean something else. */
static bool copy_permissions(const char *path, const struct stat *old, int fd)
{
	SCOPED(mem_drop) char *list = mem_alloc(XATTR_SIZE_MAX, 1);
	ssize_t size = lgetxattr(path, ACL_ATTRIBUTE, list, XATTR_SIZE_MAX);

	return !fchown(fd, -1, old->st_gid) && !fchmod(fd, old->st_mode & 0777) &&
	       (size <= 0 || !fsetxattr(fd, ACL_ATTRIBUTE, list, (size_t)size, 0)) &&
	       !fchown(fd, old->st_uid, -1);
}

/* Where anybody may write, another user could lie in wait under a name that we make up. */
static bool replaces_file(const struct output *output, struct stat *old_out)
{
	SCOPED(mem_drop) char *folder = folder_of(output->path);
	struct stat around;

	if (lstat(output->path, old_out) || !S_ISREG(old_out->st_mode))
		return false;
	return !output->is_made_up || old_out->st_uid == geteuid() ||
	       (!stat(folder, &around) && !(around.st_mode & S_IWOTH));
}

static bool place(struct output *output)
{
	struct stat old;

	if (replaces_file(output, &old))
		return (copy_permissions(output->path, &old, output->fd) &&
			rename_into_place(output)) ||
		       overwrite_in_place(output);
	if (output->is_public) {
		mode_t mask = umask(0);

		umask(mask);
		fchmod(output->fd, 0666 & ~mask);
	}
	if (!rename_into_place(output))
		return false;
	fd_give_to_invoker(output->fd);
	return true;
}

struct error *output_publish(struct output *output)
{
	TRY(output_flush(output));
	while (output->path && !place(output))
		if (!rescue(output))
			return error_os(errno, "cannot write %s", output->name);
	mem_replace(&output->path, NULL);
	output->is_published = true;
	return NULL;
}

/* Writes to a deleted file succeed, and NFS tells of a full disk only at a close. */
static bool is_stored(const struct output *output)
{
	struct stat status;
	int copy = dup(output->fd);

	if (copy >= 0 && close(copy))
		return false;
	if (fstat(output->fd, &status))
		return false;
	errno = ENOENT;
	return status.st_nlink;
}

struct error *output_finish(struct output *output)
{
	TRY(output_publish(output));
	while (output->has_path && !is_stored(output)) {
		if (!rescue(output))
			return error_os(errno, "cannot write %s", output->name);
		TRY(output_publish(output));
	}
	if (!output->moved_to)
		return NULL;
	if (output->sibling)
		TRY(output_publish(output->sibling));
	SCOPED(mem_drop) char *folder = folder_of(output->moved_to);

	folder_make_private(folder);
	return error_create(ERROR_FAILED, "cannot write %s: %s; it is saved as %s instead",
			    output->name, strerror(output->move_errno),
			    output->sibling ? folder : output->moved_to);
}

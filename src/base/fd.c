#include "base/fd.h"

#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process with 65,530 mappings has a maps file of several megabytes. */
#define MAX_KERNEL_FILE (64 * MIB)

void fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

/* Whoever started us may have left a pipe non-blocking. */
static bool should_retry(int fd, short events)
{
	if (errno == EAGAIN)
		poll(&(struct pollfd){ fd, events, 0 }, 1, -1);
	return errno == EAGAIN || errno == EINTR;
}

bool fd_write_all(int fd, const void *data, size_t size)
{
	for (const char *at = data; size;) {
		ssize_t done = write(fd, at, size);

		if (done < 0 && !should_retry(fd, POLLOUT))
			return false;
		at += MAX(done, 0);
		size -= (size_t)MAX(done, 0);
	}
	return true;
}

bool fd_copy(int from, int to, uint64_t size)
{
	for (off_t at = 0; (uint64_t)at < size;) {
		ssize_t done = sendfile(to, from, &at, size - (uint64_t)at);

		if (!done)
			errno = ENODATA;
		if (done <= 0 && errno != EINTR)
			return false;
	}
	return true;
}

void fd_give_to_invoker(int fd)
{
	uint64_t uid, gid;

	if (!geteuid() && units_parse_number(getenv("SUDO_UID") ?: "", 0, UINT32_MAX, &uid) &&
	    units_parse_number(getenv("SUDO_GID") ?: "", 0, UINT32_MAX, &gid))
		(void)!fchown(fd, (uid_t)uid, (gid_t)gid);
}

ssize_t fd_read(int fd, void *data, size_t size)
{
	ssize_t done;

	do
		done = read(fd, data, size);
	while (done < 0 && should_retry(fd, POLLIN));
	return done;
}

bool fd_read_all(int fd, size_t limit, struct buffer *out)
{
	ssize_t done = fd < 0 ? -1 : 1;

	for (out->size = 0; done > 0 && out->size < limit; out->size += (size_t)MAX(done, 0)) {
		size_t room = MIN(MAX(out->size, 4 * KIB), limit - out->size);

		done = read(fd, buffer_reserve(out, room), room);
	}
	buffer_text(out);
	return done >= 0;
}

bool fd_read_file(int dir, const char *name, struct buffer *out)
{
	SCOPED(fd_close) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);

	return fd_read_all(fd, MAX_KERNEL_FILE, out);
}

void kept_file_close(struct kept_file *file)
{
	if (file->is_open)
		fd_close(&file->fd);
	file->is_open = false;
}

/* The kernel makes the whole text anew at each read from the start. */
bool kept_file_read(struct kept_file *file, int dir, const char *name, struct buffer *out)
{
	ssize_t done = -1;

	if (!file->is_open)
		file->fd = fd_open_regular(openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	file->is_open = file->fd >= 0;
	out->size = 0;
	for (size_t room = 4 * KIB; file->is_open && room <= MAX_KERNEL_FILE; room *= 2)
		if ((done = pread(file->fd, buffer_reserve(out, room), room, 0)) < (ssize_t)room)
			break;
	/* Another file may have its name by the next time. */
	if (done < 0)
		kept_file_close(file);
	out->size = (size_t)MAX(done, 0);
	buffer_text(out);
	return done >= 0;
}

int fd_scratch(void)
{
	const char *folders[] = { getenv("TMPDIR"), "/tmp", "/var/tmp", "." };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		int fd = folders[i] ? open(folders[i], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;

		if (fd >= 0)
			return fd;
	}
	return memfd_create("sideflame", MFD_CLOEXEC);
}

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

bool fd_send(int socket, int fd, const void *data, size_t size)
{
	union rights rights = { .space = { 0 } };
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	if (fd >= 0) {
		rights.header.cmsg_len = CMSG_LEN(sizeof(fd));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
		message.msg_control = &rights;
		message.msg_controllen = sizeof(rights);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)size;
}

ssize_t fd_receive(int socket, void *data, size_t size, int *fd_out)
{
	union rights rights = { .space = { 0 } };
	struct iovec part = { data, size };
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t done = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	*fd_out = -1;
	if (done >= 0 && message.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS &&
	    rights.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(fd_out, CMSG_DATA(&rights.header), sizeof(*fd_out));
	return done;
}

static struct rlimit inherited_limit;

void fd_raise_limit(void)
{
	if (!inherited_limit.rlim_max && !getrlimit(RLIMIT_NOFILE, &inherited_limit))
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ inherited_limit.rlim_max, inherited_limit.rlim_max });
}

void fd_restore_limit(void)
{
	if (inherited_limit.rlim_max)
		setrlimit(RLIMIT_NOFILE, &inherited_limit);
}

void fd_close_others(const int *keep, size_t count)
{
	SCOPED(fd_close_folder) DIR *open_fds = opendir("/proc/self/fd");

	for (struct dirent *entry; open_fds && (entry = readdir(open_fds));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		bool kept = entry->d_name[0] == '.' || fd == dirfd(open_fds);

		for (size_t i = 0; i < count; i++)
			kept |= fd == keep[i];
		if (!kept)
			close(fd);
	}
}

int fd_open_regular(int path_fd)
{
	SCOPED(fd_close) int owned = path_fd;
	struct stat status;
	char self[32];

	if (owned < 0 || fstat(owned, &status))
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = ENXIO;
		return -1;
	}
	snprintf(self, sizeof(self), "/proc/self/fd/%d", owned);
	return open(self, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

DIR *fd_open_folder(int dir, const char *name)
{
	SCOPED(fd_close) int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (folder)
		fd_take(&fd);
	return folder;
}

void fd_close_folder(DIR **folder)
{
	int saved = errno;

	if (*folder)
		closedir(*folder);
	errno = saved;
}

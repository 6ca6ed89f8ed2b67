#include "target/access.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_LINKS 40 /* as the kernel has it */
#define MAX_DEPTH 128
#define MAX_PROC_FILE (64 * MIB)
#define CHILD_TIMEOUT_NS (5 * NS_PER_S)

/* The folders passed through so far. ".." steps back in this list and never asks the kernel. */
struct walk {
	int root;
	int fds[MAX_DEPTH];
	size_t depth;
	char *path;
};

static void walk_back_to(struct walk *walk, size_t depth)
{
	while (walk->depth > depth)
		fd_close(&walk->fds[--walk->depth]);
}

static void walk_deinit(struct walk *walk)
{
	walk_back_to(walk, 0);
	fd_close(&walk->root);
	free(walk->path);
}

static int refuse(int os_errno)
{
	errno = os_errno;
	return -1;
}

/*
 * Put the text of @link in front of the rest of the path. So the magic links in the target's /proc
 * cannot lead out of its root.
 */
static bool follow_link(struct walk *walk, int link, char **rest)
{
	char text[PATH_MAX];
	ssize_t size = readlinkat(link, "", text, sizeof(text));

	if (size <= 0)
		return false;
	mem_replace(&walk->path, mem_printf("%.*s/%s", (int)size, text, *rest ?: ""));
	*rest = walk->path;
	if (text[0] == '/')
		walk_back_to(walk, 0);
	return true;
}

/* openat2() with RESOLVE_IN_ROOT does this, but old kernels and old seccomp profiles lack it. */
int target_resolve(const struct target *target, const char *path)
{
	SCOPED(walk_deinit) struct walk walk = { .path = mem_strdup(path) };
	int links = 0;

	walk.root = openat(target->proc_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (walk.root < 0)
		return -1;
	if (path[0] != '/')
		walk.fds[walk.depth++] = openat(target->proc_fd, "cwd", O_PATH | O_CLOEXEC);
	for (char *rest = walk.path, *name; (name = strsep(&rest, "/"));) {
		if (!*name || !strcmp(name, "."))
			continue;
		if (!strcmp(name, "..")) {
			walk_back_to(&walk, MAX(walk.depth, 1) - 1);
			continue;
		}
		SCOPED(fd_close)
		int next = openat(walk.depth ? walk.fds[walk.depth - 1] : walk.root, name,
				  O_PATH | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;

		if (next < 0 || fstat(next, &status))
			return -1;
		if (walk.depth == MAX_DEPTH || (S_ISLNK(status.st_mode) && ++links > MAX_LINKS))
			return refuse(ELOOP);
		if (!S_ISLNK(status.st_mode))
			walk.fds[walk.depth++] = fd_take(&next);
		else if (!follow_link(&walk, next, &rest))
			return -1;
	}
	return fd_take(walk.depth ? &walk.fds[walk.depth - 1] : &walk.root);
}

static bool may_become(const struct credentials *wanted)
{
	struct credentials self = credentials_of_self();
	uint64_t needed = (self.uid != wanted->uid ? 1U << CAP_SETUID : 0) |
			  (self.gid != wanted->gid ? 1U << CAP_SETGID : 0);

	return needed && (self.effective & needed) == needed;
}

static _Noreturn void open_as_target(const struct target *target, target_opener *opener,
				     const void *argument, int channel)
{
	uid_t uid = target->credentials.uid;
	gid_t gid = target->credentials.gid;
	int fd = -1;

	/* The target's user may signal this process, but must not trace it or use its files. */
	setgroups(0, NULL);
	if (!setresgid(gid, gid, gid) && !setresuid(uid, uid, uid) && !prctl(PR_SET_DUMPABLE, 0))
		fd = opener(target, argument);
	int os_errno = errno;
	fd_send(channel, fd, &os_errno, sizeof(os_errno));
	_exit(0);
}

static int acquire_in_child(const struct target *target, target_opener *opener,
			    const void *argument, int kept_fd, int os_errno)
{
	const struct child_policy policy = { "sf-access", CHILD_OUR_GROUP, 0, CHILD_MESSAGES,
					     CHILD_KEEPS(target->proc_fd, kept_fd) };
	struct child child;
	int fd = -1;

	if (error_ignore(child_start(&policy, &child)))
		return refuse(os_errno);
	if (!child.pid)
		open_as_target(target, opener, argument, child.channel);
	bool has_answered = wait_readable(child.channel, wait_now_ns() + CHILD_TIMEOUT_NS);

	if (has_answered)
		fd_receive(child.channel, &os_errno, sizeof(os_errno), &fd);
	close(child.channel);
	/* Without CAP_KILL we cannot kill a child that has taken the target's uid. */
	if (has_answered || !kill(child.pid, SIGKILL))
		waitpid(child.pid, NULL, WUNTRACED);
	return fd >= 0 ? fd : refuse(os_errno);
}

int target_acquire(const struct target *target, target_opener *opener, const void *argument)
{
	int fd = opener(target, argument), os_errno = errno;

	if (fd >= 0)
		return fd;
	if ((os_errno != EACCES && os_errno != EPERM) || !may_become(&target->credentials))
		return refuse(os_errno);
	return acquire_in_child(target, opener, argument, -1, os_errno);
}

int target_acquire_as_user(const struct target *target, target_opener *opener, const void *argument,
			   int kept_fd)
{
	return may_become(&target->credentials) ?
		       acquire_in_child(target, opener, argument, kept_fd, EPERM) :
		       opener(target, argument);
}

static int path_opener(const struct target *target, const void *path)
{
	return target_resolve(target, path);
}

int target_open_path(const struct target *target, const char *path)
{
	return target_acquire(target, path_opener, path);
}

static int file_opener(const struct target *target, const void *path)
{
	SCOPED(fd_close) int fd = target_resolve(target, path);
	struct statfs system;

	if (fd < 0 || fstatfs(fd, &system))
		return -1;
	/* Files of /proc and /sys can leak host data, and reading some has side effects. */
	switch (system.f_type) {
	case PROC_SUPER_MAGIC:
	case SYSFS_MAGIC:
	case DEBUGFS_MAGIC:
	case TRACEFS_MAGIC:
	case SECURITYFS_MAGIC:
	case BPF_FS_MAGIC:
		return refuse(ENXIO);
	default:
		return fd_open_regular(fd_take(&fd));
	}
}

int target_open_file(const struct target *target, const char *path)
{
	return target_acquire(target, file_opener, path);
}

static int proc_opener(const struct target *target, const void *name)
{
	return fd_open_regular(openat(target->proc_fd, name, O_PATH | O_CLOEXEC));
}

int target_open_proc(const struct target *target, const char *name)
{
	return target_acquire(target, proc_opener, name);
}

bool target_read_file(const struct target *target, const char *path, size_t limit,
		      struct buffer *out)
{
	SCOPED(fd_close) int fd = target_open_file(target, path);

	return fd_read_all(fd, limit, out);
}

bool target_read_proc(const struct target *target, const char *name, struct buffer *out)
{
	SCOPED(fd_close) int fd = target_open_proc(target, name);

	return fd_read_all(fd, MAX_PROC_FILE, out);
}

char *target_getenv(const struct target *target, const char *name)
{
	SCOPED(buffer_deinit) struct buffer all = { 0 };
	size_t length = strlen(name);

	target_read_proc(target, "environ", &all);
	for (size_t at = 0; at < all.size; at += strlen(all.data + at) + 1)
		if (!strncmp(all.data + at, name, length) && all.data[at + length] == '=')
			return mem_strdup(all.data + at + length + 1);
	return NULL;
}

char *target_tmpdir(const struct target *target)
{
	SCOPED(mem_drop) char *folder = target_getenv(target, "TMPDIR");

	return mem_strdup(folder && *folder ? folder : "/tmp");
}

int socket_connect(int path_fd)
{
	SCOPED(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", path_fd);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return -1;
	return fd_take(&fd);
}

pid_t socket_peer(int socket)
{
	struct ucred peer = { 0 };

	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer.pid;
}

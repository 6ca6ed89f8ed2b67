#include "target/access.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

struct act {
	int fd;
	const char *name, *text;
	int signal;
};

/* An opener has to return a descriptor, so success is a dummy one. */
static int done(const struct target *target, bool succeeded)
{
	return succeeded ? fcntl(target->proc_fd, F_DUPFD_CLOEXEC, 0) : -1;
}

static bool act(const struct target *target, target_opener *opener, struct act what)
{
	SCOPED(fd_close) int fd = target_acquire_as_user(target, opener, &what, what.fd);

	return fd >= 0;
}

static bool let_user_read(int fd, uid_t uid)
{
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[5];
	} list = { { POSIX_ACL_XATTR_VERSION },
		   { { ACL_USER_OBJ, ACL_READ | ACL_WRITE },
		     { ACL_USER, ACL_READ, uid },
		     { ACL_GROUP_OBJ },
		     { ACL_MASK, ACL_READ },
		     { ACL_OTHER } } };

	return !fsetxattr(fd, "system.posix_acl_access", &list, sizeof(list), 0);
}

static int create(const struct target *target, const void *argument)
{
	const struct act *what = argument;
	SCOPED(fd_close)
	int fd = openat(what->fd, what->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return -1;
	bool is_theirs = geteuid() == target->credentials.uid;

	/* Root that cannot change its ids may still chown the file, or add an ACL for that user. */
	if ((is_theirs || !fchown(fd, target->credentials.uid, target->credentials.gid) ||
	     let_user_read(fd, target->credentials.uid)) &&
	    fd_write_all(fd, what->text, strlen(what->text)))
		return fd_take(&fd);
	int os_errno = errno;
	unlinkat(what->fd, what->name, 0);
	errno = os_errno;
	return -1;
}

bool target_create_file(const struct target *target, int folder, const char *name, const char *text)
{
	return act(target, create, (struct act){ folder, name, text });
}

static int remove_file(const struct target *target, const void *argument)
{
	const struct act *what = argument;

	return done(target, !unlinkat(what->fd, what->name, 0));
}

bool target_remove_file(const struct target *target, int folder, const char *name)
{
	return act(target, remove_file, (struct act){ folder, name });
}

static int open_in(const struct target *target, const void *argument)
{
	const struct act *what = argument;

	(void)target;
	if (!strcmp(what->name, "."))
		return openat(what->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd_open_regular(openat(what->fd, what->name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

int target_open_in(const struct target *target, int folder, const char *name)
{
	return target_acquire_as_user(target, open_in, &(struct act){ folder, name }, folder);
}

static int connect_to(const struct target *target, const void *path_fd)
{
	(void)target;
	return socket_connect(*(const int *)path_fd);
}

int target_connect_as_user(const struct target *target, int path_fd)
{
	return target_acquire_as_user(target, connect_to, &path_fd, path_fd);
}

/* Unlike the pid, a descriptor of the /proc folder cannot be reused for another process. */
static int send_signal(const struct target *target, const void *argument)
{
	const struct act *what = argument;

	if (!syscall(SYS_pidfd_send_signal, what->fd, what->signal, NULL, 0))
		return done(target, true);
	/* Kernels before 5.1, and seccomp profiles as old, do not have that call. */
	if (errno != ENOSYS && errno != EPERM)
		return -1;
	errno = ESRCH;
	return done(target, target_is_alive(target) && !kill(target->pid, what->signal));
}

bool target_signal(const struct target *target, int number)
{
	SCOPED(fd_close) int fd = openat(target->proc_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && act(target, send_signal, (struct act){ fd, .signal = number });
}

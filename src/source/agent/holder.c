#include "source/agent/holder.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/wait.h"
#include "protocol.h"
#include "source/agent/image.h"
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_TIMEOUT_NS (5 * NS_PER_S)
#define END_TIMEOUT_NS NS_PER_S

/* A loader takes a path that it has seen for the same library, and pids come round again. */
#define FIRST_IMAGE_FD 64
#define IMAGE_FDS 128

static const char *const namespaces[] = { "user", "cgroup", "ipc", "uts", "net", "pid", "mnt" };

/* The target's namespace @name if it is not ours too; else -1. */
static int open_foreign(const struct target *target, const char *name)
{
	char path[32];
	struct stat ours, theirs;

	snprintf(path, sizeof(path), "/proc/self/ns/%s", name);
	SCOPED(fd_close)
	int fd = openat(target->proc_fd, path + strlen("/proc/self/"), O_RDONLY | O_CLOEXEC);

	return fd < 0 || stat(path, &ours) || fstat(fd, &theirs) || ours.st_ino == theirs.st_ino ?
		       -1 :
		       fd_take(&fd);
}

/* Each needs the right over its owner, which is the target's user namespace or ours. */
static bool join_namespaces(int fds[], bool *has_user_out)
{
	int os_errno = 0;

	*has_user_out = false;
	for (int pass = 0; pass < 2; pass++) {
		os_errno = 0;
		if (pass && fds[0] >= 0 && !(*has_user_out = !setns(fds[0], 0)))
			os_errno = errno;
		for (size_t i = 1; i < ARRAY_SIZE(namespaces); i++)
			if (fds[i] >= 0 && setns(fds[i], 0))
				os_errno = errno;
			else
				fd_close(&fds[i]);
	}
	errno = os_errno;
	return !os_errno;
}

/*
 * Whoever can open the holder's descriptor can also see its root and its network. So in a pid
 * namespace that we are not in, it must have nothing that the target has not.
 */
static bool become_target(const struct target *target)
{
	int root = openat(target->proc_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fds[ARRAY_SIZE(namespaces)];
	uid_t uid = target->credentials.uid, inner_uid;
	gid_t gid = target->credentials.gid, inner_gid;
	bool has_user;

	target_inner_ids(target, &inner_uid, &inner_gid);
	for (size_t i = 0; i < ARRAY_SIZE(namespaces); i++)
		fds[i] = open_foreign(target, namespaces[i]);
	bool is_nested = target->inner_pid != target->pid || open_foreign(target, "pid") >= 0;

	if (is_nested && root < 0)
		return false;
	setgroups(0, NULL);
	if (!join_namespaces(fds, &has_user) && is_nested)
		return false;
	if ((root < 0 || fchdir(root) || chroot(".")) && is_nested)
		return false;
	uid = has_user ? inner_uid : uid;
	gid = has_user ? inner_gid : gid;
	return !chdir("/") && !setresgid(gid, gid, gid) && !setresuid(uid, uid, uid) &&
	       !syscall(SYS_capset,
			&(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3 },
			(struct __user_cap_data_struct[2]){ { 0 } }) &&
	       !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/* It answers with a pid, or a negated errno. */
static _Noreturn void run_child(const struct target *target, int channel, int program, int library,
				int number)
{
	/* Any of them may have a number that is about to be needed. */
	int proc = fcntl(target->proc_fd, F_DUPFD_CLOEXEC, number + 1);
	struct target copy = *target;

	program = fcntl(program, F_DUPFD_CLOEXEC, number + 1);
	library = fcntl(library, F_DUPFD_CLOEXEC, number + 1);
	copy.proc_fd = proc;
	if (dup2(channel, AGENT_HOLDER_FD) >= 0 && !fcntl(AGENT_HOLDER_FD, F_SETFD, 0) &&
	    dup2(library, number) >= 0) {
		fd_close_others((int[]){ AGENT_HOLDER_FD, number, program, proc }, 4);
		if (become_target(&copy))
			syscall(SYS_execveat, program, "",
				(const char *[]){ "sideflame-holder", NULL },
				(const char *[]){ NULL }, AT_EMPTY_PATH);
	}
	fd_write_all(AGENT_HOLDER_FD, &(int){ -errno }, sizeof(int));
	_exit(EXIT_FAILURE);
}

struct error *holder_start(struct holder *holder, const struct target *target, const char *name,
			   const char *socket_path)
{
	SCOPED(fd_close) int library = agent_image_open(name, socket_path, 0444);
	/* A program that its user cannot read starts closed to tracers. */
	SCOPED(fd_close) int program = library < 0 ? -1 : agent_image_open("sideflame", "", 0111);
	int number = FIRST_IMAGE_FD + (int)(wait_now_ns() / 1000 % IMAGE_FDS), answer = 0;

	struct child child;

	if (program < 0)
		return error_os(errno, "cannot put the agent in memory");
	TRY(child_start(&(struct child_policy){ "sf-holder", CHILD_OWN_SESSION, 0, CHILD_STREAM },
			&child));
	if (!child.pid)
		run_child(target, child.channel, program, library, number);
	holder->child = child.pid;
	holder->channel = child.channel;
	if (wait_for(holder->channel, POLLIN, wait_now_ns() + START_TIMEOUT_NS) == WAIT_READY)
		fd_read(holder->channel, &answer, sizeof(answer));
	if (wait_interrupts())
		return error_create(ERROR_INTERRUPTED, "interrupted while loading the agent");
	if (answer <= 0)
		return error_os(
			answer ? -answer : ECHILD,
			"cannot start a process beside it, as its user, to offer the agent");
	holder->path = mem_printf("/proc/%d/fd/%d", answer, number);
	return NULL;
}

void holder_deinit(struct holder *holder)
{
	uint64_t deadline_ns = wait_now_ns() + END_TIMEOUT_NS;

	fd_close(&holder->channel);
	/* The target's user may have stopped it. */
	while (holder->child > 0 && !waitpid(holder->child, NULL, WNOHANG) &&
	       wait_now_ns() < deadline_ns)
		wait_for(-1, 0, wait_now_ns() + NS_PER_MS);
	free(holder->path);
	*holder = HOLDER_INIT;
}

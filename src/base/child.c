#include "base/child.h"

#include "base/fd.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_channel(enum child_channel kind, int ends[2])
{
	if (kind == CHILD_WRITES || kind == CHILD_READS)
		return pipe2(ends, O_CLOEXEC);
	int type = kind == CHILD_STREAM ? SOCK_STREAM : SOCK_SEQPACKET;

	return kind ? socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) : 0;
}

static void apply(const struct child_policy *policy, pid_t parent, int channel)
{
	if (policy->group == CHILD_OWN_SESSION)
		setsid();
	else if (policy->group == CHILD_OWN_GROUP)
		setpgid(0, 0);
	prctl(PR_SET_NAME, policy->name);
	prctl(PR_SET_PDEATHSIG, policy->death_signal);
	if (policy->death_signal && getppid() != parent)
		_exit(EXIT_FAILURE);
	if (!policy->kept)
		return;
	SCOPED(mem_drop) char *list = mem_resize(NULL, policy->kept_count + 1, sizeof(int));

	memcpy(mempcpy(list, &channel, sizeof(int)), policy->kept,
	       policy->kept_count * sizeof(int));
	fd_close_others((void *)list, policy->kept_count + 1);
}

struct error *child_start(const struct child_policy *policy, struct child *child_out)
{
	int ends[2] = { -1, -1 };
	pid_t parent = getpid(), pid = open_channel(policy->channel, ends) ? -1 : fork();
	int os_errno = errno;
	/* A pipe's first end is for reading. */
	bool takes_second = !pid != (policy->channel == CHILD_READS);

	fd_close(&ends[!takes_second]);
	if (pid < 0)
		fd_close(&ends[takes_second]);
	*child_out = (struct child){ MAX(pid, 0), ends[takes_second] };
	if (!pid)
		apply(policy, parent, child_out->channel);
	return pid < 0 ? error_os(os_errno, "cannot start the helper process %s", policy->name) :
			 NULL;
}

int child_finish(struct child *child)
{
	int status = 0;

	if (!child->pid)
		return 0;
	fd_close(&child->channel);
	while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	child->pid = 0;
	return status;
}

#include "source/perf/keeper.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Whether @count descriptors are less than one part in @share of what we may have. */
static bool is_few(size_t count, unsigned share)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) || count < limit.rlim_cur / share;
}

static void close_own(struct keeper *keeper)
{
	VEC_EACH (fd, &keeper->fds)
		close(*fd);
	keeper->fds.count = 0;
}

/* If that fails, we go on until the descriptors run out, which is then reported. */
static void hand_over(struct keeper *keeper)
{
	char byte;

	if (!keeper->children.count && pipe2(keeper->lifeline, O_CLOEXEC))
		return;
	pid_t pid = fork();

	if (!pid) {
		prctl(PR_SET_NAME, "sf-keeper");
		VEC_PUSH(&keeper->fds, keeper->lifeline[0]);
		fd_close_others(keeper->fds.items, keeper->fds.count);
		fd_read(keeper->lifeline[0], &byte, 1);
		_exit(0);
	}
	if (pid > 0) {
		VEC_PUSH(&keeper->children, pid);
		close_own(keeper);
	} else if (!keeper->children.count) {
		fd_close(&keeper->lifeline[0]);
		fd_close(&keeper->lifeline[1]);
	}
}

void keeper_add(struct keeper *keeper, int fd)
{
	VEC_PUSH(&keeper->fds, fd);
	if (!is_few(keeper->fds.count, 2))
		hand_over(keeper);
}

void keeper_seal(struct keeper *keeper)
{
	if (!is_few(keeper->fds.count, 16))
		hand_over(keeper);
}

void keeper_deinit(struct keeper *keeper)
{
	close_own(keeper);
	if (keeper->children.count) {
		fd_close(&keeper->lifeline[0]);
		fd_close(&keeper->lifeline[1]);
	}
	VEC_EACH (pid, &keeper->children)
		while (waitpid(*pid, NULL, 0) < 0 && errno == EINTR)
			continue;
	free(keeper->fds.items);
	free(keeper->children.items);
	*keeper = (struct keeper){ 0 };
}

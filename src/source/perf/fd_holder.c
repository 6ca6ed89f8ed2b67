#include "source/perf/fd_holder.h"

#include "base/fd.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

/* Whether @count descriptors are less than one part in @share of what we may have. */
static bool is_few(size_t count, unsigned share)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) || count < limit.rlim_cur / share;
}

static void close_own(struct fd_holder *holder)
{
	VEC_EACH (fd, &holder->fds)
		close(*fd);
	holder->fds.count = 0;
}

/* If that fails, we go on until the descriptors run out, which is then reported. */
static void hand_over(struct fd_holder *holder)
{
	struct child child;

	if (error_ignore(child_start(&(struct child_policy){ "sf-keeper", CHILD_OUR_GROUP, SIGKILL,
							     CHILD_NO_CHANNEL, holder->fds.items,
							     holder->fds.count },
				     &child)))
		return;
	while (!child.pid)
		pause();
	VEC_PUSH(&holder->children, child);
	close_own(holder);
}

void fd_holder_add(struct fd_holder *holder, int fd)
{
	VEC_PUSH(&holder->fds, fd);
	if (!is_few(holder->fds.count, 2))
		hand_over(holder);
}

void fd_holder_seal(struct fd_holder *holder)
{
	if (!is_few(holder->fds.count, 16))
		hand_over(holder);
}

void fd_holder_deinit(struct fd_holder *holder)
{
	close_own(holder);
	VEC_EACH (child, &holder->children) {
		kill(child->pid, SIGKILL);
		child_finish(child);
	}
	free(holder->fds.items);
	free(holder->children.items);
	*holder = (struct fd_holder){ 0 };
}

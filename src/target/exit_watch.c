#include "target/exit_watch.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STAT_EXIT_CODE 52
#define REAPING_WAIT_NS (200 * NS_PER_MS)
#define POLL_NS (5 * NS_PER_MS)

/* From linux/pidfd.h of Linux 6.15, where a pidfd first kept the status of a reaped process. */
struct pidfd_exit_info {
	uint64_t mask, cgroup_id;
	uint32_t ids[11];
	int32_t exit_code;
};
#define GET_INFO _IOWR(0xFF, 11, struct pidfd_exit_info)
#define INFO_EXIT (1U << 3)

void exit_watch_init(struct exit_watch *watch, const struct target *target)
{
	*watch = (struct exit_watch){ target, (int)syscall(SYS_pidfd_open, target->pid, 0) };
	/* Otherwise the pid may have been another process's by then. */
	if (!target_is_alive(target))
		fd_close(&watch->pidfd);
	cgroup_init(&watch->cgroup, target);
	watch->first = cgroup_read(&watch->cgroup);
}

void exit_watch_deinit(struct exit_watch *watch)
{
	if (watch->target)
		fd_close(&watch->pidfd);
	cgroup_deinit(&watch->cgroup);
}

/* As waitpid() gives it, or -1. */
static int wait_status(const struct exit_watch *watch)
{
	SCOPED(buffer_deinit) struct buffer stat = { 0 };

	for (uint64_t deadline_ns = wait_now_ns() + REAPING_WAIT_NS;;) {
		/* A zombie shows its status, but 0 to those who may not trace it. */
		bool is_zombie = fd_read_file(watch->target->proc_fd, "stat", &stat);
		int status = is_zombie ?
				     (int)strtol(stat_field(stat.data, STAT_EXIT_CODE), NULL, 10) :
				     0;
		struct pidfd_exit_info info = { INFO_EXIT };

		if (status)
			return status;
		if (!ioctl(watch->pidfd, GET_INFO, &info) && info.mask & INFO_EXIT)
			return info.exit_code;
		if (!is_zombie || wait_now_ns() >= deadline_ns)
			return -1;
		wait_for(-1, 0, wait_now_ns() + POLL_NS);
	}
}

/* The first level is its own. Those above it, such as a pod's, stay and may have limits too. */
static bool is_memory_cgroup_gone(const struct cgroup *cgroup)
{
	VEC_EACH (level, &cgroup->levels)
		if (level->controller == CGROUP_MEMORY)
			return faccessat(level->fd, "memory.stat", F_OK, 0);
	return false;
}

struct exit_cause exit_watch_read(const struct exit_watch *watch)
{
	/* First, since a container's cgroup is removed soon after its end. */
	struct cgroup_state now = cgroup_read(&watch->cgroup);
	bool is_gone = !now.limits.memory_limit || is_memory_cgroup_gone(&watch->cgroup);
	int status = wait_status(watch);
	bool was_killed = status < 0 || WTERMSIG(status) == SIGKILL;

	return (struct exit_cause){ status, was_killed && now.oom_kills > watch->first.oom_kills,
				    was_killed && watch->first.limits.memory_limit && is_gone };
}

char *exit_cause_describe(const struct exit_watch *watch, struct exit_cause cause)
{
	uint64_t limit = watch->first.limits.memory_limit;
	int status = cause.status;

	if (cause.is_oom_kill)
		return mem_printf("%sthe kernel has killed for lack of memory in its cgroup%s%s",
				  status < 0 ? "" : "it got SIGKILL, and ",
				  limit ? ", whose limit is " : "",
				  limit ? units_size(limit).text : "");
	if (status < 0)
		return NULL;
	if (WIFEXITED(status))
		return mem_printf("it exited with status %d", WEXITSTATUS(status));
	return mem_printf("it was ended by signal %d (%s)", WTERMSIG(status),
			  strsignal(WTERMSIG(status)));
}

char *exit_watch_describe(const struct exit_watch *watch)
{
	if (!watch->target || target_is_alive(watch->target))
		return NULL;
	return exit_cause_describe(watch, exit_watch_read(watch));
}

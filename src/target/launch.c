#include "target/launch.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_NS (10 * NS_PER_MS)
#define SIGNAL_STATUS_BASE 128

static void redirect(enum launch_io io)
{
	if (io == LAUNCH_IO_NO_STDOUT)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (io != LAUNCH_IO_HIDDEN)
		return;
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
}

struct error *launch_start(struct launch *launch, char **argv, const char *variable,
			   const char *value)
{
	/* Ctrl-C reaches a hidden command only through us, so the trace is closed in good order. */
	bool has_group = launch->io == LAUNCH_IO_HIDDEN;
	struct child child;
	int os_errno = 0;

	TRY(child_start(&(struct child_policy){ argv[0],
						has_group ? CHILD_OWN_GROUP : CHILD_OUR_GROUP,
						SIGTERM, CHILD_WRITES },
			&child));
	if (!child.pid) {
		signal(SIGPIPE, SIG_DFL);
		signal(SIGXFSZ, SIG_DFL);
		fd_restore_limit();
		redirect(launch->io);
		if (!variable || !setenv(variable, value, true))
			execvp(argv[0], argv);
		os_errno = errno;
		fd_write_all(child.channel, &os_errno, sizeof(os_errno));
		_exit(EXIT_FAILURE);
	}
	fd_read(child.channel, &os_errno, sizeof(os_errno));
	close(child.channel);
	*launch = (struct launch){ launch->io, argv[0], child.pid };
	if (os_errno)
		launch_wait(launch, WAIT_FOREVER);
	return os_errno ? error_os(os_errno, "cannot run %s", argv[0]) : NULL;
}

/* The child is not reaped until launch_end(), so its pid and group stay ours to signal. */
bool launch_wait(struct launch *launch, uint64_t deadline_ns)
{
	while (!launch->has_ended) {
		siginfo_t info = { 0 };

		if (waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WNOHANG | WNOWAIT) ||
		    info.si_pid) {
			launch->has_ended = true;
			launch->status = info.si_status +
					 (info.si_code == CLD_EXITED ? 0 : SIGNAL_STATUS_BASE);
		} else if (wait_now_ns() >= deadline_ns ||
			   wait_for(-1, 0, wait_now_ns() + POLL_NS) == WAIT_INTERRUPTED) {
			break;
		}
	}
	return launch->has_ended;
}

struct error *launch_expect(struct launch *launch, const char *awaited)
{
	if (wait_interrupts())
		return error_create(ERROR_INTERRUPTED, "interrupted while waiting for %s",
				    launch->program);
	if (!launch_wait(launch, 0))
		return NULL;
	return error_create(ERROR_FAILED, "%s ended with status %d before %s%s", launch->program,
			    launch->status, awaited,
			    launch->io == LAUNCH_IO_HIDDEN ? "; --show-child-io shows its output" :
							     "");
}

struct error *launch_too_short(const struct launch *launch, const char *what)
{
	return error_create(ERROR_FAILED,
			    "the command ended before %s could be recorded, with status %d", what,
			    launch->status);
}

void launch_signal(const struct launch *launch, int number)
{
	kill(launch->io == LAUNCH_IO_HIDDEN ? -launch->pid : launch->pid, number);
}

void launch_end(struct launch *launch)
{
	if (!launch->pid)
		return;
	if (!launch_wait(launch, 0))
		launch_signal(launch, SIGKILL);
	waitpid(launch->pid, NULL, 0);
	launch->pid = 0;
}

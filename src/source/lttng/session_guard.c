#include "source/lttng/session_guard.h"

#include "base/fd.h"
#include "base/wait.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_NS (10 * NS_PER_MS)
#define RETRY_NS (100 * NS_PER_MS)
#define STATUS_DAEMON_LEFT 3

struct report {
	bool has_started_daemon;
	char failure[600];
};

static struct report start_daemon(struct lttng_daemon *daemon, pid_t *pid_out)
{
	struct report report = { 0 };
	uint64_t deadline_ns = wait_now_ns() + daemon->timeout_ns;

	while (!*pid_out && !*report.failure && !lttng_daemon_probe(daemon)) {
		struct error *err = lttng_daemon_spawn(daemon, pid_out);

		/* Another one that holds the lock is about to serve, or to end. */
		if (err && strstr(err->message, "lock file") && wait_now_ns() < deadline_ns)
			wait_for(-1, 0, wait_now_ns() + RETRY_NS);
		else if (err)
			strncpy(report.failure, err->message, sizeof(report.failure) - 1);
		error_destroy(err);
	}
	report.has_started_daemon = *pid_out;
	return report;
}

/* Returns whether it has ended. It is our child, so its pid cannot have become another's. */
static bool stop_daemon(const struct lttng_daemon *daemon, pid_t pid)
{
	SCOPED(buffer_deinit) struct buffer sessions = { 0 };
	uint64_t deadline_ns = wait_now_ns() + daemon->timeout_ns;

	if (waitpid(pid, NULL, WNOHANG))
		return true;
	if (error_ignore(LTTNG_RUN(daemon, &sessions, "--mi", "xml", "list")) ||
	    strstr(sessions.data, "<session>"))
		return false;
	kill(pid, SIGTERM);
	while (!waitpid(pid, NULL, WNOHANG)) {
		if (wait_now_ns() > deadline_ns)
			kill(pid, SIGKILL);
		wait_for(-1, 0, wait_now_ns() + POLL_NS);
	}
	return true;
}

static _Noreturn void run(int channel, struct lttng_daemon *daemon, const char *session)
{
	pid_t started = 0;
	char byte;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);

	struct report report = start_daemon(daemon, &started);

	fd_send(channel, -1, &report, sizeof(report));
	/*
	 * The end comes only once the last lttng command has ended too, as it may make the session.
	 */
	fd_read(channel, &byte, 1);
	error_ignore(LTTNG_RUN(daemon, NULL, "destroy", session));
	bool is_left = started && !stop_daemon(daemon, started);

	_exit(is_left ? STATUS_DAEMON_LEFT : EXIT_SUCCESS);
}

struct error *lttng_guard_start(struct lttng_guard *guard, struct lttng_daemon *daemon,
				const char *session)
{
	struct report report;

	TRY(child_start(&(struct child_policy){ "sf-guard", CHILD_OWN_SESSION, 0, CHILD_MESSAGES,
						CHILD_KEEPS(daemon->home.janitor.channel) },
			&guard->child));
	if (!guard->child.pid)
		run(guard->child.channel, daemon, session);
	daemon->inherited_fd = guard->child.channel;
	if (fd_read(guard->child.channel, &report, sizeof(report)) != sizeof(report))
		return error_create(ERROR_FAILED, "the process that guards the session has died");
	if (*report.failure)
		return error_create(ERROR_FAILED, "%s", report.failure);
	guard->has_started_daemon = report.has_started_daemon;
	lttng_daemon_probe(daemon);
	return NULL;
}

bool lttng_guard_release(struct lttng_guard *guard, struct lttng_daemon *daemon)
{
	if (!guard->child.pid)
		return false;
	daemon->inherited_fd = -1;
	shutdown(guard->child.channel, SHUT_RDWR);
	int status = child_finish(&guard->child);

	return WIFEXITED(status) && WEXITSTATUS(status) == STATUS_DAEMON_LEFT;
}

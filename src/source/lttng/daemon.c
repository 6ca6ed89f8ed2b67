#include "source/lttng/daemon.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WORDS 24
#define MAX_OUTPUT (64 * MIB)
#define MAX_PID_NAMESPACES 33

char *lttng_home_of(const struct target *target)
{
	return target_getenv(target, "LTTNG_HOME") ?: target_getenv(target, "HOME");
}

bool lttng_is_same_file(const struct target *target, const char *theirs, const char *ours)
{
	SCOPED(fd_close) int fd = target_open_path(target, theirs);
	struct stat a, b;

	return fd >= 0 && !fstat(fd, &a) && !stat(ours, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* Connecting and hanging up is how the lttng command asks the same. */
bool lttng_daemon_probe(struct lttng_daemon *daemon)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/client-lttng-sessiond", daemon->rundir);
	SCOPED(fd_close) int file = open(path, O_PATH | O_CLOEXEC);
	SCOPED(fd_close) int socket = file < 0 ? -1 : socket_connect(file);

	daemon->is_running = socket >= 0 || errno == EAGAIN;
	daemon->pid = socket < 0 ? 0 : socket_peer(socket);
	return daemon->is_running;
}

/* As in liblttng-ctl: root's daemon for root and the tracing group, else the user's own. */
void lttng_daemon_find(struct lttng_daemon *daemon, const struct target *target,
		       uint64_t timeout_ns)
{
	daemon->timeout_ns = timeout_ns;
	daemon->rundir = mem_strdup(LTTNG_GLOBAL_RUNDIR);
	daemon->is_global = lttng_daemon_probe(daemon) || !getuid();
	if (daemon->is_global)
		return;
	SCOPED(mem_drop) char *theirs = target ? lttng_home_of(target) : NULL;
	bool is_shared = theirs && *theirs == '/' && target->credentials.uid == getuid() &&
			 lttng_is_same_file(target, theirs, theirs);

	mem_replace(&daemon->rundir, mem_printf("%s/.lttng", is_shared		  ? theirs :
							     getenv("LTTNG_HOME") ?:
							     getenv("HOME")	  ?:
										    ""));
	lttng_daemon_probe(daemon);
}

struct error *lttng_daemon_prepare(struct lttng_daemon *daemon)
{
	TRY(scratch_open(&daemon->home));
	if (daemon->is_global)
		return NULL;
	SCOPED(mem_drop) char *link = mem_printf("%s/.lttng", daemon->home.path);

	if (mkdir(daemon->rundir, 0770) && errno != EEXIST)
		return error_os(errno, "cannot make %s (LTTNG_HOME names another place)",
				daemon->rundir);
	SCOPED(mem_drop) char *full = realpath(daemon->rundir, NULL);

	return !full || symlink(full, link) ? error_os(errno, "cannot make %s", link) : NULL;
}

void lttng_daemon_deinit(struct lttng_daemon *daemon)
{
	scratch_close(&daemon->home);
	free(daemon->rundir);
}

/* In a session of its own, so that Ctrl-C does not cut it short. With no @output, it writes to its
 * channel. */
static struct error *spawn(const char *const *argv, const char *home, int output, int kept,
			   struct child *child_out)
{
	sigset_t none;

	TRY(child_start(&(struct child_policy){ argv[0], CHILD_OWN_SESSION, 0,
						output < 0 ? CHILD_WRITES : CHILD_NO_CHANNEL },
			child_out));
	if (child_out->pid)
		return NULL;
	output = MAX(output, child_out->channel);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	fd_close_others((int[]){ STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, kept }, 4);
	fcntl(kept, F_SETFD, 0);
	setenv("LTTNG_HOME", home, true);
	unsetenv("LD_PRELOAD"); /* which may hold the older LTTng-UST that .NET needs */
	execvp(argv[0], (char *const *)argv);
	const char *reason = strerror(errno);

	fd_write_all(STDERR_FILENO, reason, strlen(reason));
	_exit(EXIT_FAILURE);
}

/* The first error that it printed, or else its first line. */
static struct error *failure(const char *program, const char *verb, const char *output)
{
	const char *marked = strstr(output, "Error: ");
	const char *line = marked ? marked + strlen("Error: ") : output;

	return error_create(ERROR_FAILED, "%s %s failed: %.*s", program, verb,
			    (int)MIN(strcspn(line, "\n"), 500), line);
}

static bool read_until_end(int fd, uint64_t deadline_ns, struct buffer *out)
{
	while (wait_readable(fd, deadline_ns)) {
		ssize_t size = fd_read(fd, buffer_reserve(out, 64 * KIB), 64 * KIB);

		if (size <= 0)
			return true;
		out->size += out->size < MAX_OUTPUT ? (size_t)size : 0;
	}
	return false;
}

struct error *lttng_run(const struct lttng_daemon *daemon, struct buffer *out,
			const char *const *words)
{
	SCOPED(buffer_deinit) struct buffer own = { 0 };
	const char *argv[MAX_WORDS] = { "lttng", "--no-sessiond" };
	struct child child;

	for (size_t i = 0; words[i] && i + 3 < MAX_WORDS; i++)
		argv[i + 2] = words[i];
	out = out ?: &own;
	out->size = 0;
	TRY(spawn(argv, daemon->home.path, -1, daemon->inherited_fd, &child));
	bool has_ended = read_until_end(child.channel, wait_now_ns() + daemon->timeout_ns, out);

	if (!has_ended)
		kill(child.pid, SIGKILL);
	int status = child_finish(&child);
	const char *text = buffer_text(out);

	if (!has_ended)
		return error_create(ERROR_TIMEOUT,
				    "lttng %s did not end in %s; --timeout waits longer", words[0],
				    units_time(daemon->timeout_ns).text);
	return status ? failure("lttng", words[0], text) : NULL;
}

struct error *lttng_daemon_spawn(const struct lttng_daemon *daemon, pid_t *pid_out)
{
	SCOPED(fd_close) int log = fd_scratch();
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	/* The daemon may outlast ->home. Loading that empty folder keeps saved sessions asleep. */
	SCOPED(mem_drop)
	char *home = mem_strndup(daemon->rundir,
				 (size_t)(text_basename(daemon->rundir) - daemon->rundir));
	const char *const argv[] = { "lttng-sessiond", "--no-kernel",	  "--sig-parent",
				     "--load",	       daemon->home.path, NULL };
	const struct timespec timeout = { (time_t)(daemon->timeout_ns / NS_PER_S),
					  (long)(daemon->timeout_ns % NS_PER_S) };
	struct child child = { 0 };
	sigset_t awaited;
	int number;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGUSR1);
	sigaddset(&awaited, SIGCHLD);
	sigprocmask(SIG_BLOCK, &awaited, NULL);
	while (sigtimedwait(&awaited, NULL, &(struct timespec){ 0 }) > 0) /* of an earlier try */
		;
	*pid_out = 0;
	TRY(log < 0 ? error_os(errno, "cannot run lttng-sessiond") :
		      spawn(argv, home, log, -1, &child));
	pid_t pid = *pid_out = child.pid;

	while ((number = sigtimedwait(&awaited, NULL, &timeout)) < 0 && errno == EINTR)
		;
	if (number == SIGUSR1)
		return NULL;
	if (number < 0)
		kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	*pid_out = 0;
	lseek(log, 0, SEEK_SET);
	fd_read_all(log, 64 * KIB, &text);
	return failure("starting", "lttng-sessiond",
		       number < 0 ? "it timed out" : buffer_text(&text));
}

/* Its pid in our namespace and in each below that. Returns their number. */
static size_t read_pids(const struct target *target, pid_t pids[MAX_PID_NAMESPACES])
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };
	size_t count = 0;

	fd_read_file(target->proc_fd, "status", &status);
	char *at = (char *)text_find_key(buffer_text(&status), "NSpid:");

	while (at && *at && *at != '\n' && count < MAX_PID_NAMESPACES)
		pids[count++] = (pid_t)strtol(at, &at, 10);
	pids[0] = target->pid;
	return MAX(count, 1);
}

static bool are_in_other_namespaces(const struct target *a, const struct target *b)
{
	struct stat first, second;

	return !fstatat(a->proc_fd, "ns/pid", &first, 0) &&
	       !fstatat(b->proc_fd, "ns/pid", &second, 0) && first.st_ino != second.st_ino;
}

pid_t lttng_daemon_pid_of(const struct lttng_daemon *daemon, const struct target *target)
{
	SCOPED(target_drop) struct target *process = NULL;
	pid_t its[MAX_PID_NAMESPACES], targets[MAX_PID_NAMESPACES];

	if (!daemon->is_running)
		return target->pid;
	if (!daemon->pid || error_ignore(target_open(daemon->pid, &process)))
		return 0;
	size_t depth = read_pids(process, its), target_depth = read_pids(target, targets);

	if (depth > target_depth ||
	    (depth == target_depth && are_in_other_namespaces(process, target)))
		return -1;
	return targets[depth - 1];
}

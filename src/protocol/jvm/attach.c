#include "protocol/jvm/attach.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "protocol/jvm/attach_check.h"
#include "protocol/jvm/seccomp.h"
#include "target/access.h"
#include "target/cost.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define POLL_NS (20 * NS_PER_MS)
#define WAKE_NS (100 * NS_PER_MS) /* so that a guard can tell waiting from being stopped */
#define MAX_REPLY_SIZE (32 * MIB) /* a dump of thousands of threads */
#define MAX_QUOTED 300
#define MIN_DESCRIPTORS 2

int jvm_connect(const struct target *target)
{
	SCOPED(mem_drop) char *path = mem_printf(JVM_TMPDIR "/.java_pid%d", target->inner_pid);
	SCOPED(fd_close) int file = target_open_path(target, path);
	struct stat status;

	if (file < 0 || fstat(file, &status))
		return -1;
	SCOPED(diagnosis_deinit) struct diagnosis filter = { 0 };

	if (jvm_diagnose_filter(&filter, target)) {
		errno = EPERM;
		return -1;
	}
	/* A listener that cannot accept again ends, and no tool can attach to that JVM any more. */
	if (cost_descriptor_room(target) < MIN_DESCRIPTORS) {
		errno = EMFILE;
		return -1;
	}
	/* It may be left from an earlier JVM; or, in a shared folder, be another container's. */
	bool may_be_its = S_ISSOCK(status.st_mode) && status.st_uid == target->credentials.uid;
	SCOPED(fd_close) int fd = may_be_its ? target_connect_as_user(target, file) : -1;

	if (fd >= 0 && socket_peer(fd) == target->pid)
		return fd_take(&fd);
	if (!may_be_its || fd >= 0 || errno == ECONNREFUSED)
		errno = ENOENT;
	return -1;
}

static bool may_listen(const struct target *target)
{
	SCOPED(fd_close) int fd = jvm_connect(target);

	return fd >= 0 || (errno != ENOENT && errno != ENOTDIR);
}

static struct error *await_consent(const struct target *target, uint64_t deadline_ns,
				   struct diagnosis *diagnosis)
{
	while (!may_listen(target) && jvm_diagnose_signal(diagnosis, target)) {
		if (strcmp(diagnosis->cause, JVM_STARTING_CAUSE) != 0 ||
		    wait_now_ns() >= deadline_ns)
			return error_create(ERROR_REFUSED, "cannot attach to it");
		diagnosis_deinit(diagnosis);
		if (wait_for(-1, 0, wait_now_ns() + POLL_NS) == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED,
					    "interrupted while the JVM was starting");
	}
	return NULL;
}

/* With a file of this name in place, the JVM takes SIGQUIT to mean "listen". */
static struct error *start_listener(const struct target *target, uint64_t timeout_ns)
{
	SCOPED(mem_drop) char *trigger = mem_printf(".attach_pid%d", target->inner_pid);
	SCOPED(fd_close) int folder = target_open_path(target, JVM_TMPDIR);
	uint64_t deadline_ns = wait_now_ns() + timeout_ns;

	/* One that is there already might have an owner that the JVM does not accept. */
	target_remove_file(target, folder, trigger);
	if (folder < 0 || !target_create_file(target, folder, trigger, ""))
		return error_os(errno, "cannot create its " JVM_TMPDIR "/%s", trigger);
	struct error *err = target_signal(target, SIGQUIT) ? NULL :
							     error_os(errno, "cannot signal it");

	while (!err && target_is_alive(target) && !may_listen(target)) {
		/*
		 * The file stays, or the JVM would write a thread dump when it gets to the signal.
		 */
		if (wait_now_ns() >= deadline_ns || wait_interrupts() > 1)
			return error_create(ERROR_TIMEOUT,
					    "the JVM did not start its attach listener within %s",
					    units_time(timeout_ns).text);
		wait_for(-1, 0, wait_now_ns() + POLL_NS);
	}
	target_remove_file(target, folder, trigger);
	return err;
}

struct error *jvm_attach(const struct target *target, uint64_t timeout_ns,
			 struct diagnosis *diagnosis)
{
	if (jvm_diagnose_filter(diagnosis, target))
		return error_create(ERROR_REFUSED, "cannot attach to it");
	TRY(await_consent(target, wait_now_ns() + timeout_ns, diagnosis));
	if (may_listen(target))
		return NULL;
	/* Once more, for the socket may have been there a moment ago. */
	if (jvm_diagnose_signal(diagnosis, target))
		return error_create(ERROR_REFUSED, "cannot attach to it");
	return start_listener(target, timeout_ns);
}

struct error *jvm_refusal(const char *command, const struct buffer *reply)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	text_clean(&text, reply->data, text_prefix_size(reply->data, MAX_QUOTED));
	return error_create(ERROR_REFUSED, "the JVM refused %.*s: %s", (int)strcspn(command, " "),
			    command,
			    text.size ? text_trim(buffer_text(&text)) : "it gave no reason");
}

static struct error *wait_on(int fd, uint64_t deadline_ns, uint64_t timeout_ns, const char *command)
{
	int length = (int)strcspn(command, " ");

	wait_for(fd, POLLIN, MIN(wait_now_ns() + (fd < 0 ? POLL_NS : WAKE_NS), deadline_ns));
	if (wait_interrupts() > 1)
		return error_create(ERROR_INTERRUPTED, "interrupted during %.*s", length, command);
	if (wait_now_ns() >= deadline_ns)
		return error_create(ERROR_TIMEOUT, "the JVM did not answer %.*s within %s", length,
				    command, units_time(timeout_ns).text);
	return NULL;
}

static struct error *converse(const struct target *target, uint64_t timeout_ns, const char *command,
			      const char *const operation[3], struct buffer *reply)
{
	uint64_t deadline_ns = wait_now_ns() + timeout_ns;
	SCOPED(buffer_deinit) struct buffer request = { 0 };
	SCOPED(fd_close) int fd = jvm_connect(target);

	/* Its queue of connections is full. */
	for (; fd < 0 && errno == EAGAIN; fd = jvm_connect(target))
		TRY(wait_on(-1, deadline_ns, timeout_ns, command));
	if (fd < 0)
		return error_os(errno, "cannot reach its attach socket");
	/*
	 * The protocol's version, an operation and always three arguments, each ending in a zero.
	 */
	const char *words[] = { "1", operation[0], operation[1], operation[2], "" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		buffer_add(&request, words[i], strlen(words[i]) + 1);
	if (send(fd, request.data, request.size, MSG_NOSIGNAL) != (ssize_t)request.size)
		return error_os(errno, "the JVM hung up on its attach socket");
	while (reply->size < MAX_REPLY_SIZE) {
		ssize_t size = recv(fd, buffer_reserve(reply, 4 * KIB), 4 * KIB, 0);

		if (size < 0 && errno == EAGAIN)
			TRY(wait_on(fd, deadline_ns, timeout_ns, command));
		else if (size <= 0)
			break;
		else
			reply->size += (size_t)size;
	}
	return reply->size ? NULL : error_os(ECONNRESET, "the JVM hung up on its attach socket");
}

static struct error *operate(const struct target *target, uint64_t timeout_ns, const char *command,
			     const char *const operation[3], struct buffer *reply)
{
	reply->size = 0;
	struct error *err = converse(target, timeout_ns, command, operation, reply);

	/* The first line is a status. */
	const char *text = buffer_text(reply);
	bool is_done = text_starts_with(text, "0\n");

	buffer_shift(reply, (size_t)(text_next_line(text) - text));
	buffer_text(reply);
	return err ?: is_done ? NULL : jvm_refusal(command, reply);
}

struct error *jvm_command(const struct target *target, uint64_t timeout_ns, struct buffer *reply,
			  const char *format, ...)
{
	SCOPED(mem_drop) char *command = MEM_PRINTF_ARGUMENTS(format);

	return operate(target, timeout_ns, command, (const char *[]){ "jcmd", command, "" }, reply);
}

struct error *jvm_load_agent(const struct target *target, uint64_t timeout_ns, struct buffer *reply,
			     const char *path)
{
	/* "true" says that it is a path and no library's name. */
	return operate(target, timeout_ns, "load", (const char *[]){ "load", path, "true" }, reply);
}

uint64_t jvm_thread_count(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };

	return fd_read_file(target->proc_fd, "status", &status) ?
		       text_find_number(status.data, "Threads:", 10, 0) :
		       0;
}

bool jvm_diagnose_attach(struct diagnosis *d, const struct target *target)
{
	SCOPED(fd_close) int fd = jvm_connect(target);
	int os_errno = fd < 0 ? errno : 0;

	if (jvm_diagnose_filter(d, target))
		return true;
	if (!os_errno || os_errno == EAGAIN)
		return false;
	if (os_errno == EMFILE)
		return diagnose_cost(d, target, "attaching", &(struct cost){ .descriptors = 1 });
	if (os_errno == ENOENT || os_errno == ENOTDIR)
		return jvm_diagnose_signal(d, target) || diagnose_own_seccomp(d) ||
		       diagnose_credentials(d, target);
	return diagnose_own_seccomp(d) || diagnose_credentials(d, target) ||
	       diagnosis_blame(
		       d, "access-denied",
		       "the ids and capabilities are right, yet the attach socket cannot be opened (%s)",
		       strerror(os_errno));
}

#include "protocol/jvm/seccomp.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/wait.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_NS (2 * NS_PER_S)
#define UNKNOWN UINT8_MAX
#define HARMLESS (UNKNOWN - 1)
#define CALL(name, ...) \
	{ \
#name, SYS_##name, \
		{ \
			__VA_ARGS__ \
		} \
	}

#ifdef __aarch64__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE AUDIT_ARCH_X86_64
#endif

static const struct {
	const char *name;
	int number;
	uint64_t arguments[3];
} calls[] = {
	CALL(socket, AF_UNIX, SOCK_STREAM),
	CALL(bind, 3),
	CALL(listen, 3),
	CALL(accept, 3),
	CALL(getsockopt, 3, SOL_SOCKET, SO_PEERCRED),
	CALL(shutdown, 3, SHUT_RDWR),
#ifdef __x86_64__
	CALL(chmod, 1, 0600),
	CALL(chown, 1),
	CALL(rename, 1),
	CALL(unlink, 1),
#else
	CALL(fchmodat, AT_FDCWD, 1, 0600),
	CALL(fchownat, AT_FDCWD, 1),
	CALL(unlinkat, AT_FDCWD, 1),
#endif
};

/* It knows the instructions that libseccomp writes. Any other gives no verdict. */
static uint32_t evaluate(const struct sock_filter *rules, long count,
			 const struct seccomp_data *data)
{
	uint32_t value = 0;

	for (const struct sock_filter *r = rules; r < rules + count; r++)
		switch (r->code) {
		case BPF_LD | BPF_W | BPF_ABS:
			memcpy(&value,
			       (const char *)data + MIN(r->k, sizeof(*data) - sizeof(value)),
			       sizeof(value));
			break;
		case BPF_ALU | BPF_AND:
			value &= r->k;
			break;
		case BPF_JMP | BPF_JA:
			r += r->k;
			break;
		case BPF_JMP | BPF_JEQ:
			r += value == r->k ? r->jt : r->jf;
			break;
		case BPF_JMP | BPF_JGT:
			r += value > r->k ? r->jt : r->jf;
			break;
		case BPF_JMP | BPF_JGE:
			r += value >= r->k ? r->jt : r->jf;
			break;
		case BPF_JMP | BPF_JSET:
			r += value & r->k ? r->jt : r->jf;
			break;
		case BPF_RET:
			return r->k & SECCOMP_RET_ACTION_FULL;
		default:
			return SECCOMP_RET_ALLOW;
		}
	return SECCOMP_RET_ALLOW;
}

/* Returns an index of calls[], HARMLESS or UNKNOWN. */
static uint8_t read_filters(pid_t pid)
{
	static struct sock_filter rules[BPF_MAXINSNS];
	uint8_t found = UNKNOWN;
	long count;
	int status;

	if (ptrace(PTRACE_SEIZE, pid, 0, 0) || ptrace(PTRACE_INTERRUPT, pid, 0, 0) ||
	    waitpid(pid, &status, __WALL) < 0)
		return UNKNOWN;
	for (long i = 0; (count = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, i, rules)) > 0; i++) {
		found = i ? found : HARMLESS;
		for (size_t c = 0; c < ARRAY_SIZE(calls); c++) {
			struct seccomp_data data = { calls[c].number, ARCHITECTURE };

			memcpy(data.args, calls[c].arguments, sizeof(calls[c].arguments));
			uint32_t action = evaluate(rules, count, &data);

			if (action == SECCOMP_RET_KILL_PROCESS ||
			    action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_TRAP)
				found = (uint8_t)c;
		}
	}
	/* It may have stopped for a signal of its own, which it must still get. */
	ptrace(PTRACE_DETACH, pid, 0, (long)(status >> 16 ? 0 : WSTOPSIG(status)));
	return found;
}

/* In a child, since a tracer can let go of a thread that never stops only by ending. */
static uint8_t ask_child(pid_t pid)
{
	uint8_t found = UNKNOWN;
	struct child child;

	/* Ctrl-Z must not stop it halfway. */
	if (error_ignore(child_start(&(struct child_policy){ "sf-seccomp", CHILD_OWN_SESSION,
							     SIGKILL, CHILD_WRITES },
				     &child)))
		return UNKNOWN;
	if (!child.pid) {
		found = read_filters(pid);
		_exit(!fd_write_all(child.channel, &found, sizeof(found)));
	}
	if (wait_readable(child.channel, wait_now_ns() + TIMEOUT_NS))
		fd_read(child.channel, &found, sizeof(found));
	kill(child.pid, SIGKILL);
	child_finish(&child);
	return found;
}

static uint8_t judge_filters(const struct target *target)
{
	static pid_t pid;
	static uint64_t start_ticks;
	static uint8_t found;

	if (pid != target->pid || start_ticks != target->start_ticks) {
		struct credentials self = credentials_of_self();
		bool may_read = !self.seccomp_filters && self.effective >> CAP_SYS_ADMIN & 1;

		found = may_read && target_is_alive(target) ? ask_child(target->pid) : UNKNOWN;
		pid = target->pid;
		start_ticks = target->start_ticks;
	}
	return found;
}

/* A container's filter only refuses, and ours has let us come this far. systemd's kills. */
static bool has_unusual_filter(const struct target *target)
{
	bool is_contained = target->inner_pid != target->pid || !pids_are_the_hosts();

	return target->credentials.seccomp_filters >
	       MAX(credentials_of_self().seccomp_filters, (uint64_t)is_contained);
}

bool jvm_diagnose_filter(struct diagnosis *d, const struct target *target)
{
	uint8_t found = target->credentials.seccomp_filters ? judge_filters(target) : HARMLESS;

	if (found < ARRAY_SIZE(calls))
		return diagnosis_blame(
			       d, "seccomp",
			       "the process's seccomp filter forbids %s, and would kill the JVM when a tool attaches",
			       calls[found].name) &&
		       diagnosis_suggest(d, "allow that call, and restart the application");
	return found == UNKNOWN && has_unusual_filter(target) &&
	       diagnosis_blame(
		       d, "seccomp",
		       "the process has a seccomp filter of its own that sideflame may not read, and such a filter can kill a JVM when a tool attaches") &&
	       diagnosis_suggest(d, "run sideflame as root on the host, or use the perf engine");
}

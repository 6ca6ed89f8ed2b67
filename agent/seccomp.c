#include "seccomp.h"

#include "calls.h"
#include "kernel.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROW(name, is_needed, ...) { SYS_##name, is_needed, { __VA_ARGS__ } },
#define CALL_COUNT (sizeof((struct call[]){ AGENT_CALLS(ROW) }) / sizeof(struct call))
#define SYS_CLONE3 435

static const struct call {
	short number;
	bool is_needed;
	int arguments[6];
} calls[] = { AGENT_CALLS(ROW) AGENT_HOOK_CALLS(ROW) };

static size_t wanted; /* of them */

/* Written by the child. */
static volatile size_t passed;
static volatile bool must_restore_dumping;
static volatile int verdict;

extern const char *gnu_get_libc_version(void) __attribute__((weak));

/* Through the C library, which so makes the very calls that have just loaded us. */
static bool may_be_filtered(void)
{
	static const char unfiltered[] = "\nSeccomp:\t0";
	int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	size_t same = 0;
	char text[512];

	if (fd < 0)
		return true;
	for (long size; unfiltered[same] && (size = read(fd, text, sizeof(text))) > 0;)
		for (long i = 0; i < size && unfiltered[same]; i++)
			same = text[i] == unfiltered[same] ? same + 1 : text[i] == '\n';
	close(fd);
	return unfiltered[same];
}

/* A core dump would be of the parent's memory, and before Linux 5.16 would end the parent too. */
static void forbid_core_dump(void)
{
	/* A limit of 1 holds for dumps into a pipe as well. */
	verdict = AGENT_FORBIDDEN_CALL + (int)CALL_COUNT - 1;
	if (KERNEL(prlimit64, 0, RLIMIT_CORE, (&(struct rlimit){ 1, 1 })))
		KERNEL(prlimit64, 0, RLIMIT_CORE, &(struct rlimit){ 0 });
	for (size_t i = 0; i < CALL_COUNT; i++)
		if (calls[i].number == SYS_prctl)
			verdict = AGENT_FORBIDDEN_CALL + (int)i;
	if (KERNEL(prctl, PR_GET_DUMPABLE) == 1 && !KERNEL(prctl, PR_SET_DUMPABLE, 1))
		must_restore_dumping = !KERNEL(prctl, PR_SET_DUMPABLE, 0);
}

static void try_calls(void)
{
	forbid_core_dump();
	for (; passed < wanted; passed++) {
		const struct call *call = &calls[passed];
		const int *a = call->arguments;

		verdict = AGENT_FORBIDDEN_CALL + (int)passed;
		long result = machine_call(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);

		if (call->is_needed && (result == -EPERM || result == -EACCES || result == -ENOSYS))
			break;
	}
	if (passed == wanted)
		verdict = 0;
	KERNEL(exit, 0);
}

/* The filter lets the C library start threads, so the call that it uses for that is safe. */
static bool libc_uses_clone3(void)
{
	const char *version = gnu_get_libc_version ? gnu_get_libc_version() : "2.00";

	return version[0] > '2' ||
	       10 * (version[2] - '0') + (version[3] - '0') >= MACHINE_GLIBC_WITH_CLONE3;
}

int seccomp_check(bool with_hooks)
{
	static _Alignas(16) char stack[4096];

	if (!may_be_filtered())
		return 0;
	/* Sharing our memory, it costs nothing in a large process. It sends no SIGCHLD. */
	struct {
		uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
	} options = { CLONE_VM | CLONE_VFORK, .stack = (uintptr_t)stack,
		      .stack_size = sizeof(stack) };
	long child = -ENOSYS;

	wanted = with_hooks ? sizeof(calls) / sizeof(*calls) : CALL_COUNT;
	passed = 0;
	must_restore_dumping = false;
	verdict = AGENT_CALLS_UNTRIED;
	if (libc_uses_clone3())
		child = machine_clone(SYS_CLONE3, (long)&options, sizeof(options), try_calls);
	if (child == -ENOSYS)
		child = machine_clone(SYS_clone, (long)options.flags, (long)(stack + sizeof(stack)),
				      try_calls);
	if (must_restore_dumping)
		KERNEL(prctl, PR_SET_DUMPABLE, 1);
	/* wait4 is the first that it tries. */
	if (child > 0 && passed)
		KERNEL(wait4, child, NULL, __WCLONE);
	return verdict;
}

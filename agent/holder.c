/*
 * holder.c: the library as a program, whose only work is to have its own image open.
 *
 * A runtime loads the agent from /proc/PID/fd/N, so that process must be in the target's pid
 * namespace and open to its user, who could then trace it. Hence it is a new image with nothing of
 * the collector's in it, and may only wait and exit. Nothing is relocated here, and there is no C
 * library.
 */
#include "kernel.h"
#include "protocol.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, equal, other) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, equal, other)

static bool confine(void)
{
	static const struct sock_filter rules[] = {
		LOAD(arch),
		SKIP_IF(MACHINE_AUDIT, 0, 7),
		LOAD(nr),
		SKIP_IF(SYS_read, 6, 0),
		SKIP_IF(SYS_write, 5, 0),
		SKIP_IF(SYS_exit_group, 4, 0),
		SKIP_IF(SYS_prctl, 0, 2),
		LOAD(args[0]),
		SKIP_IF(PR_SET_DUMPABLE, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_filter *first = (struct sock_filter *)rules;

	/* Else Clang copies the whole struct from data that needs relocating. */
	__asm__("" : "+r"(first));
	struct sock_fprog program = { sizeof(rules) / sizeof(*rules), first };

	return !KERNEL(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

MACHINE_ENTRY void holder_main(void);

/* Only a child enters the pid namespace that its parent has joined. */
void holder_main(void)
{
	/* It is closed to others until it is confined. */
	KERNEL(prctl, PR_SET_DUMPABLE, 0);
	long child = KERNEL(clone, SIGCHLD);
	int pid = (int)KERNEL(getpid);

	if (child > 0) {
		KERNEL(close, AGENT_HOLDER_FD);
		KERNEL(wait4, child);
	} else if (!child && confine()) {
		KERNEL(prctl, PR_SET_DUMPABLE, 1);
		KERNEL(write, AGENT_HOLDER_FD, &pid, sizeof(pid));
		KERNEL(read, AGENT_HOLDER_FD, &pid, sizeof(pid));
	}
	KERNEL(exit_group, 0);
}

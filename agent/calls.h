/* calls.h: the system calls that the agent makes, beyond those that load it and start a thread. */
#pragma once

/*
 * X(name, whether the agent cannot do without it, arguments). The arguments that a seccomp filter
 * may look at are the real ones; the others make the call do nothing.
 */
#define AGENT_CALLS(X) \
	X(wait4, false, -1, 0, WNOHANG | __WCLONE) \
	X(socket, true, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC) \
	X(fchmod, true, -1, 0600) \
	X(bind, true, -1) \
	X(listen, true, -1, 8) \
	X(accept4, true, -1, 0, 0, SOCK_NONBLOCK | SOCK_CLOEXEC) \
	X(getsockopt, true, -1, SOL_SOCKET, SO_PEERCRED) \
	X(sendmsg, true, -1, 0, MSG_NOSIGNAL | MSG_DONTWAIT) \
	X(recvmsg, true, -1, 0, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) \
	X(ppoll, true, 0, 0, 1) \
	X(nanosleep, true, 0) \
	X(clock_gettime, true, CLOCK_MONOTONIC) \
	X(timer_create, true, CLOCK_PROCESS_CPUTIME_ID, 1) \
	X(timer_settime, true, -1) \
	X(timer_delete, true, -1) \
	X(rt_sigaction, true, SIGURG, 0, 0, 8) \
	X(openat, true, AT_FDCWD, 0, O_RDONLY | O_CLOEXEC) \
	X(unlinkat, false, AT_FDCWD) \
	X(newfstatat, true, AT_FDCWD) \
	X(fstat, true, -1) \
	X(fcntl, false, -1, F_DUPFD_CLOEXEC, 3) \
	X(pread64, true, -1) \
	X(getdents64, true, -1) \
	X(lseek, false, -1, 0, SEEK_SET) \
	X(mmap, true, 0, 0, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, -1) \
	X(munmap, true, 0) \
	X(madvise, false, 0, 0, MADV_DONTFORK) \
	X(prctl, false, PR_GET_NAME) \
	X(prctl, false, PR_SET_NAME) \
	X(get_robust_list, false, 0) \
	X(geteuid, true, 0) \
	X(getpid, true, 0) \
	X(gettid, true, 0) \
	X(prlimit64, false, 0, RLIMIT_CORE)

/** Those that only the hooks on malloc need, and that are tried only for them. */
#define AGENT_HOOK_CALLS(X) \
	X(mprotect, true, 0, 0, PROT_READ | PROT_WRITE) \
	X(mprotect, true, 0, 0, PROT_READ) \
	X(mmap, true, 0, 0, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, -1) \
	X(futex, true, 0, FUTEX_WAKE_OP_PRIVATE)

/** The agent's entry points answer with this plus the index of a call that seccomp forbids. */
#define AGENT_FORBIDDEN_CALL 0x5300

/** Or with this, if the calls could not be tried. */
#define AGENT_CALLS_UNTRIED 0x52ff

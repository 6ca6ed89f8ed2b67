/*
 * resident.c: how a runtime starts the agent, and the one thread that then waits for collectors.
 * The library is never unloaded, since a signal may still be on its way to the handler.
 */
#include "capture.h"
#include "jvm.h"
#include "session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define EXPORTED __attribute__((visibility("default")))

#define CLASS_E_CLASSNOTAVAILABLE 0x80040111
#define HRESULT_OF_ERRNO 0x80070000

/* A connection that cannot be accepted stays readable. */
#define ACCEPT_RETRY_NS (100 * NS_PER_MS)

static struct sockaddr_un address = { AF_UNIX, AGENT_PATH_MARK };
static long owner; /* the process that has the thread, which a forked child has not */
static struct held listener, collector, memory;

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

static long listen_anew(void)
{
	held_close(&listener);
	long result = held_take(
		&listener, KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (result)
		return result;
	KERNEL(unlinkat, AT_FDCWD, address.sun_path);
	/* The file gets the socket's mode, so it is never open to others. */
	result = KERNEL(fchmod, listener.fd, 0600)			      ?:
			 KERNEL(bind, listener.fd, &address, sizeof(address)) ?:
			 KERNEL(listen, listener.fd, 8);
	if (result)
		held_close(&listener);
	return result;
}

static void send_reply(int socket, struct agent_reply reply, int fd)
{
	union rights rights = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec part = { &reply, sizeof(reply) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = fd < 0 ? NULL : &rights,
				  .msg_controllen = fd < 0 ? 0 : sizeof(rights) };

	__builtin_memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
	reply.time_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	KERNEL(sendmsg, socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void hang_up(void)
{
	session_stop();
	held_close(&memory);
	held_close(&collector);
}

/* The runtime lets these same users load any code that they like. */
static bool is_trusted(int socket)
{
	struct ucred peer = { .uid = (uid_t)-1 };

	KERNEL(getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return !peer.uid || peer.uid == (uid_t)KERNEL(geteuid);
}

static struct agent_reply welcome(void)
{
	if (collector.fd)
		return (struct agent_reply){ AGENT_BUSY };
	if (!capture_signal_is_free())
		return (struct agent_reply){ AGENT_SIGNAL_TAKEN };
	long result = held_take(&memory,
				KERNEL(openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC));

	return (struct agent_reply){ result ? AGENT_NO_MEMORY_FILE : AGENT_OK, (uint32_t)-result };
}

static void accept_caller(void)
{
	struct held caller;

	if (held_take(&caller, KERNEL(accept4, held_fd(&listener), NULL, NULL,
				      SOCK_NONBLOCK | SOCK_CLOEXEC))) {
		kernel_sleep(ACCEPT_RETRY_NS);
		return;
	}
	if (is_trusted(caller.fd)) {
		struct agent_reply reply = welcome();

		send_reply(caller.fd, reply, reply.problem ? -1 : memory.fd);
		if (!reply.problem) {
			collector = caller;
			return;
		}
	}
	held_close(&caller);
}

static void serve_collector(void)
{
	static struct agent_request request;
	struct agent_reply reply = { AGENT_OK };
	union rights rights = { .space = { 0 } };
	struct iovec part = { &request, sizeof(request) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	long size = KERNEL(recvmsg, held_fd(&collector), &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
	int fd = -1;

	if (rights.header.cmsg_type == SCM_RIGHTS && rights.header.cmsg_len == CMSG_LEN(sizeof(fd)))
		__builtin_memcpy(&fd, CMSG_DATA(&rights.header), sizeof(fd));
	if (size != sizeof(request))
		hang_up();
	else if (request.command == AGENT_START)
		reply = session_start(&request, fd, &memory);
	else if (request.command == AGENT_RECOMPILE)
		reply = jvm_recompile(&request, held_fd(&memory));
	else
		session_stop();
	if (fd >= 0)
		KERNEL(close, fd);
	if (collector.fd)
		send_reply(held_fd(&collector), reply, -1);
}

static void *reside(void *unused)
{
	uint64_t mask = 0; /* while it waits */

	KERNEL(prctl, PR_SET_NAME, "sideflame");
	KERNEL(rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof(mask));
	for (uint64_t check_due_ns = 0;;) {
		uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC), idle_ns = session_work();
		uint64_t wanted = idle_ns == UINT64_MAX ? 0 : 1ULL << (CAPTURE_SIGNAL - 1);
		struct timespec timeout = kernel_timespec(MIN(idle_ns, AGENT_SOCKET_CHECK_NS));

		/* Temporary folders get cleaned. */
		if (now_ns >= check_due_ns) {
			if (held_fd(&listener) < 0 ||
			    KERNEL(newfstatat, AT_FDCWD, address.sun_path, &(struct stat){ 0 }))
				listen_anew();
			check_due_ns = now_ns + AGENT_SOCKET_CHECK_NS;
		}
		struct pollfd fds[] = { { held_fd(&collector), POLLIN },
					{ held_fd(&listener), POLLIN } };

		if (collector.fd && fds[0].fd < 0)
			hang_up();
		KERNEL(ppoll, fds, 2, &timeout, &(uint64_t){ mask & ~wanted }, sizeof(mask));
		if (fds[0].revents)
			serve_collector();
		if (fds[1].revents)
			accept_caller();
	}
	return unused;
}

/* Returns 0, or an errno. */
static int move_in(void)
{
	sigset_t all, before;
	pthread_t thread;

	if (owner)
		return 0;
	int result = (int)-listen_anew();

	if (result)
		return result;
	/* None of the program's signals may be handled on this thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	result = pthread_create(&thread, NULL, reside, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (result) {
		held_close(&listener);
		KERNEL(unlinkat, AT_FDCWD, address.sun_path);
	} else {
		owner = KERNEL(getpid);
	}
	return result;
}

__attribute__((destructor)) static void move_out(void)
{
	if (owner == KERNEL(getpid))
		KERNEL(unlinkat, AT_FDCWD, address.sun_path);
}

EXPORTED int Agent_OnAttach(void *vm, char *options, void *reserved);
EXPORTED uint32_t DllGetClassObject(const void *class, const void *interface, void **object_out);

int Agent_OnAttach(void *vm, char *options, void *reserved)
{
	(void)options;
	(void)reserved;
	jvm_remember(vm);
	return move_in();
}

/* With no class to offer, we never become .NET's profiler, and its one slot stays free. */
uint32_t DllGetClassObject(const void *class, const void *interface, void **object_out)
{
	int result = move_in();

	(void)class;
	(void)interface;
	*object_out = NULL;
	return result ? HRESULT_OF_ERRNO | (uint32_t)result : CLASS_E_CLASSNOTAVAILABLE;
}

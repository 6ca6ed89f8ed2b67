/*
 * resident.c: how a runtime starts the agent, and the one thread that then waits for collectors.
 * The library is never unloaded, since a signal may still be on its way to the handler.
 */
#include "capture.h"
#include "jvm.h"
#include "seccomp.h"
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

/* So many turns in a row, each this short, show that the thread is not let to wait. */
#define SPIN_TURNS 1000
#define SPIN_TURN_NS 50000

static char path[AGENT_PATH_SIZE] = AGENT_PATH_MARK;
static long owner; /* the process that has the thread, which a forked child has not */
static struct held listener, collector, memory;

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

/* A path too long for an address is reached through a descriptor of its folder. */
static long bind_to_path(int socket)
{
	struct sockaddr_un address = { AF_UNIX, "/proc/self/fd/" };
	size_t length = 0, name = 0, end = 0;
	long folder = -1;

	for (; path[length]; length++)
		if (path[length] == '/')
			name = length;
	if (length < sizeof(address.sun_path)) {
		name = 0;
	} else {
		path[name] = '\0';
		folder = KERNEL(openat, AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		path[name] = '/';
		if (folder < 0)
			return folder;
		end = sizeof("/proc/self/fd/") - 1;
		for (long unit = 1000000000; unit; unit /= 10)
			if (folder >= unit || unit == 1)
				address.sun_path[end++] = (char)('0' + folder / unit % 10);
	}
	while (end < sizeof(address.sun_path) && (address.sun_path[end++] = path[name++]))
		;
	long result = KERNEL(bind, socket, &address, sizeof(address));

	if (folder >= 0)
		KERNEL(close, folder);
	return result;
}

static void stop_listening(void)
{
	held_close(&listener);
	KERNEL(unlinkat, AT_FDCWD, path);
}

static long listen_anew(void)
{
	held_close(&listener);
	long result = held_take(
		&listener, KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (result)
		return result;
	KERNEL(unlinkat, AT_FDCWD, path);
	/* The file gets the socket's mode, so it is never open to others. */
	result = KERNEL(fchmod, listener.fd, 0600) ?:
			 bind_to_path(listener.fd) ?:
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
	for (uint64_t check_due_ns = 0, turn_ns = 0, short_turns = 0; short_turns < SPIN_TURNS;) {
		uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC), idle_ns = session_work();
		uint64_t wanted = idle_ns == UINT64_MAX ? 0 : 1ULL << (CAPTURE_SIGNAL - 1);
		struct timespec timeout = kernel_timespec(MIN(idle_ns, AGENT_SOCKET_CHECK_NS));

		short_turns = now_ns - turn_ns < SPIN_TURN_NS ? short_turns + 1 : 0;
		turn_ns = now_ns;
		/* Temporary folders get cleaned. */
		if (now_ns >= check_due_ns) {
			if (held_fd(&listener) < 0 ||
			    KERNEL(newfstatat, AT_FDCWD, path, &(struct stat){ 0 }))
				listen_anew();
			check_due_ns = now_ns + AGENT_SOCKET_CHECK_NS;
		}
		struct pollfd fds[] = { { held_fd(&collector), POLLIN },
					{ held_fd(&listener), POLLIN } };

		if (collector.fd && fds[0].fd < 0)
			hang_up();
		long result = KERNEL(ppoll, fds, 2, &timeout, &(uint64_t){ mask & ~wanted },
				     sizeof(mask));

		if (result < 0 && result != -EINTR)
			break;
		if (fds[0].revents)
			serve_collector();
		if (fds[1].revents)
			accept_caller();
	}
	/* It cannot wait, as under a seccomp filter that came later, and must not spin. */
	hang_up();
	stop_listening();
	owner = 0;
	return unused;
}

/* Returns 0, an errno, or an answer of calls.h. */
static int move_in(void)
{
	sigset_t all, before;
	pthread_t thread;

	if (owner)
		return 0;
	/* None of the program's signals may be handled on the new thread, or in the child. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int result = seccomp_check(false) ?: (int)-listen_anew();

	if (!result && (result = pthread_create(&thread, NULL, reside, NULL)))
		stop_listening();
	if (!result)
		owner = KERNEL(getpid);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

__attribute__((destructor)) static void move_out(void)
{
	if (owner && owner == KERNEL(getpid))
		KERNEL(unlinkat, AT_FDCWD, path);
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

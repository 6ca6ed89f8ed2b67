#include "engine/eventpipe/guard.h"

#include "base/fd.h"
#include "base/wait.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* However long a rundown takes, the guard is gone after this many time-outs. */
#define MAX_TIMEOUTS 12
#define ATTEMPT_NS (250 * NS_PER_MS)

enum order { ORDER_EXPECT, ORDER_WATCH, ORDER_STOPPING, ORDER_FORGET, ORDER_RELEASE };

struct message {
	enum order order;
	enum session_slot slot;
	uint64_t id;
};

struct ward {
	struct pollfd streams[SESSION_SLOTS];
	uint64_t ids[SESSION_SLOTS]; /* 0 once it has been told to stop */
	bool is_expected[SESSION_SLOTS]; /* the answer with its id has not come */
};

/* Returns false if the orders ended because we died. */
static bool take_orders(int channel, struct ward *ward)
{
	struct message message;
	int fd;

	while (fd_receive(channel, &message, sizeof(message), &fd) == sizeof(message)) {
		if (message.order == ORDER_RELEASE)
			return true;
		ward->ids[message.slot] = message.id;
		ward->is_expected[message.slot] = message.order == ORDER_EXPECT;
		if (message.order == ORDER_WATCH || message.order == ORDER_STOPPING)
			continue;
		fd_close(&ward->streams[message.slot].fd);
		ward->streams[message.slot].fd = fd;
	}
	return false;
}

/* If we took the answer before we died, the runtime ends the session when it next writes. */
static void take_answer(struct ward *ward, enum session_slot slot)
{
	struct ipc_step step = ipc_step_begin("starting", ATTEMPT_NS);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	ward->is_expected[slot] = false;
	if (error_ignore(ipc_receive(ward->streams[slot].fd, &payload, &step))) {
		fd_close(&ward->streams[slot].fd);
		return;
	}
	struct cursor reply = cursor_over(payload.data, payload.size);

	ward->ids[slot] = cursor_u64(&reply);
}

/* Throw away the events that have arrived on any stream. */
static void drain(struct ward *ward, uint64_t deadline_ns)
{
	static char discarded[64 * KIB];

	wait_poll(ward->streams, SESSION_SLOTS, deadline_ns);
	for (enum session_slot slot = 0; slot < SESSION_SLOTS; slot++) {
		if (!ward->streams[slot].revents)
			continue;
		if (ward->is_expected[slot])
			take_answer(ward, slot);
		else if (read(ward->streams[slot].fd, discarded, sizeof(discarded)) <= 0)
			fd_close(&ward->streams[slot].fd);
	}
}

static void await_answer(struct ward *ward, enum session_slot slot, uint64_t timeout_ns)
{
	uint64_t start_ns = wait_now_ns();

	/* We may have died before asking, and a runtime that awaits a request serves nobody. */
	shutdown(ward->streams[slot].fd, SHUT_WR);
	while (ward->is_expected[slot] && (wait_now_ns() - start_ns) / timeout_ns < MAX_TIMEOUTS)
		drain(ward, wait_now_ns() + ATTEMPT_NS);
}

static bool ask_to_stop(struct endpoint *endpoint, uint64_t id, int *connection)
{
	struct ipc_step step = ipc_step_begin("stopping", ATTEMPT_NS);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	buffer_add_le(&payload, id, 8);
	fd_close(connection);
	return !error_ignore(endpoint_connect(endpoint, &step, connection) ?:
				     ipc_send(*connection, IPC_STOP_TRACING, &payload, &step));
}

static void stop_session(struct ward *ward, enum session_slot slot, struct endpoint *endpoint,
			 uint64_t timeout_ns)
{
	uint64_t start_ns = wait_now_ns();
	SCOPED(fd_close) int connection = -1;

	drain(ward, 0);
	while (ward->streams[slot].fd >= 0 &&
	       (wait_now_ns() - start_ns) / timeout_ns < (ward->ids[slot] ? 1 : MAX_TIMEOUTS)) {
		if (ward->ids[slot] && ask_to_stop(endpoint, ward->ids[slot], &connection))
			ward->ids[slot] = 0;
		drain(ward, wait_now_ns() + ATTEMPT_NS);
	}
}

static _Noreturn void run(int channel, struct endpoint *endpoint, uint64_t timeout_ns)
{
	struct ward ward = { 0 };

	/* What kills us, by our group, our terminal or our name, must not kill the guard. */
	setsid();
	prctl(PR_SET_NAME, "sf-guard");
	fd_close_others((int[]){ channel, endpoint->listener,
				 endpoint->target ? endpoint->target->proc_fd : -1 },
			3);
	endpoint->spare = -1;
	endpoint->bystanders.count = 0;
	for (size_t i = 0; i < SESSION_SLOTS; i++)
		ward.streams[i] = (struct pollfd){ -1, POLLIN, 0 };

	bool is_released = take_orders(channel, &ward);
	for (enum session_slot slot = 0; slot < SESSION_SLOTS; slot++)
		if (ward.is_expected[slot])
			await_answer(&ward, slot, timeout_ns);
	for (enum session_slot slot = 0; slot < SESSION_SLOTS; slot++)
		stop_session(&ward, slot, endpoint, timeout_ns);
	if (!is_released)
		endpoint_deinit(endpoint); /* removes our port */
	_exit(0);
}

struct error *guard_start(struct guard *guard, struct endpoint *endpoint, uint64_t timeout_ns)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_os(errno, "cannot make a socket");
	pid_t pid = fork();
	if (!pid)
		run(pair[1], endpoint, timeout_ns);
	fd_close(&pair[1]);
	if (pid < 0) {
		fd_close(&pair[0]);
		return error_os(errno, "cannot start the process that guards the session");
	}
	*guard = (struct guard){ .pid = pid, .channel = pair[0] };
	return NULL;
}

static void send_order(const struct guard *guard, struct message message, int fd)
{
	fd_send(guard->channel, fd, &message, sizeof(message));
}

void guard_expect(struct guard *guard, enum session_slot slot, int stream)
{
	guard->open_slots |= 1U << slot;
	send_order(guard, (struct message){ ORDER_EXPECT, slot, 0 }, stream);
}

void guard_watch(struct guard *guard, enum session_slot slot, uint64_t id)
{
	send_order(guard, (struct message){ ORDER_WATCH, slot, id }, -1);
}

void guard_stopping(struct guard *guard, enum session_slot slot)
{
	send_order(guard, (struct message){ ORDER_STOPPING, slot, 0 }, -1);
}

void guard_forget(struct guard *guard, enum session_slot slot)
{
	guard->open_slots &= ~(1U << slot);
	send_order(guard, (struct message){ ORDER_FORGET, slot, 0 }, -1);
}

void guard_release(struct guard *guard)
{
	if (!guard->pid)
		return;
	send_order(guard, (struct message){ .order = ORDER_RELEASE }, -1);
	fd_close(&guard->channel);
	if (!guard->open_slots)
		waitpid(guard->pid, NULL, 0);
	guard->pid = 0;
}

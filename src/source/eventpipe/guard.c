#include "source/eventpipe/guard.h"

#include "base/fd.h"
#include "base/wait.h"
#include "target/cost.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* However long a rundown takes, the guard is gone after this many time-outs. */
#define MAX_TIMEOUTS 12
#define ATTEMPT_NS (250 * NS_PER_MS)

/* Checks are counted, and not time, so that a pause of the whole machine is no stall. */
#define CHECK_NS (375 * NS_PER_MS)
#define PATIENT_CHECK_NS (1500 * NS_PER_MS)
#define STALLED_CHECKS 4

enum order { ORDER_EXPECT, ORDER_WATCH, ORDER_STOPPING, ORDER_FORGET, ORDER_RELEASE };

struct message {
	enum order order;
	enum session_slot slot;
	uint64_t id;
};

struct guarded_sessions {
	struct pollfd streams[SESSION_SLOTS];
	uint64_t ids[SESSION_SLOTS]; /* 0 once it has been told to stop */
	bool is_expected[SESSION_SLOTS]; /* the answer with its id has not come */
};

/* What the guard checks between orders. */
struct monitor {
	const struct heartbeat *heartbeat;
	struct target *parent;
	unsigned last_count, idle_checks;
	struct cgroup cgroup; /* the target's, if its memory is watched and has a limit */
};

static void obey(struct guarded_sessions *held, const struct message *message, int fd)
{
	held->ids[message->slot] = message->id;
	held->is_expected[message->slot] = message->order == ORDER_EXPECT;
	if (message->order == ORDER_WATCH || message->order == ORDER_STOPPING)
		return;
	fd_close(&held->streams[message->slot].fd);
	held->streams[message->slot].fd = fd;
}

/*
 * Computing is progress too: a sidecar with a small CPU quota can take seconds over a symbol file.
 */
static bool has_stalled(struct monitor *monitor)
{
	unsigned count = monitor->heartbeat->count;
	int state = count == monitor->last_count && monitor->parent ?
			    target_state(monitor->parent) :
			    'R';
	bool is_active = state == 'R' || (state == 'S' && monitor->heartbeat->is_waiting);

	monitor->last_count = count;
	monitor->idle_checks = is_active ? 0 : monitor->idle_checks + 1;
	return monitor->idle_checks >= STALLED_CHECKS;
}

static enum guard_takeover check(struct monitor *monitor, const struct guarded_sessions *held)
{
	bool has_sessions = false;

	for (size_t i = 0; i < SESSION_SLOTS; i++)
		has_sessions |= held->streams[i].fd >= 0;
	if (has_stalled(monitor) && has_sessions)
		return TAKEOVER_STALLED;
	return has_sessions && cgroup_read(&monitor->cgroup).memory_room < COST_MEMORY_RESERVE ?
		       TAKEOVER_LOW_MEMORY :
		       TAKEOVER_NONE;
}

/* If we took the answer before we died, the runtime ends the session when it next writes. */
static void take_answer(struct guarded_sessions *held, enum session_slot slot)
{
	struct ipc_step step = ipc_step_begin("starting", ATTEMPT_NS);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	held->is_expected[slot] = false;
	if (error_ignore(ipc_receive(held->streams[slot].fd, &payload, &step))) {
		fd_close(&held->streams[slot].fd);
		return;
	}
	struct cursor reply = cursor_over(payload.data, payload.size);

	held->ids[slot] = cursor_u64(&reply);
}

/* Throw away the events that have arrived on any stream. */
static void drain(struct guarded_sessions *held, uint64_t deadline_ns)
{
	static char discarded[64 * KIB];

	wait_poll(held->streams, SESSION_SLOTS, deadline_ns);
	for (enum session_slot slot = 0; slot < SESSION_SLOTS; slot++) {
		if (!held->streams[slot].revents)
			continue;
		if (held->is_expected[slot])
			take_answer(held, slot);
		else if (read(held->streams[slot].fd, discarded, sizeof(discarded)) <= 0)
			fd_close(&held->streams[slot].fd);
	}
}

static void await_answer(struct guarded_sessions *held, enum session_slot slot, uint64_t timeout_ns)
{
	uint64_t start_ns = wait_now_ns();

	/* We may have died before asking, and a runtime that awaits a request serves nobody. */
	shutdown(held->streams[slot].fd, SHUT_WR);
	while (held->is_expected[slot] && (wait_now_ns() - start_ns) / timeout_ns < MAX_TIMEOUTS)
		drain(held, wait_now_ns() + ATTEMPT_NS);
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

static void stop_session(struct guarded_sessions *held, enum session_slot slot,
			 struct endpoint *endpoint, uint64_t timeout_ns)
{
	uint64_t start_ns = wait_now_ns();
	SCOPED(fd_close) int connection = -1;

	drain(held, 0);
	while (held->streams[slot].fd >= 0 &&
	       (wait_now_ns() - start_ns) / timeout_ns < (held->ids[slot] ? 1 : MAX_TIMEOUTS)) {
		if (held->ids[slot] && ask_to_stop(endpoint, held->ids[slot], &connection))
			held->ids[slot] = 0;
		drain(held, wait_now_ns() + ATTEMPT_NS);
	}
	/* Closing would not do while a stalled sideflame still has its copy. */
	shutdown(held->streams[slot].fd, SHUT_RDWR);
	fd_close(&held->streams[slot].fd);
}

static void stop_all(struct guarded_sessions *held, struct endpoint *endpoint, uint64_t timeout_ns)
{
	for (enum session_slot slot = 0; slot < SESSION_SLOTS; slot++)
		if (held->is_expected[slot])
			await_answer(held, slot, timeout_ns);
	for (enum session_slot slot = 0; slot < SESSION_SLOTS; slot++)
		stop_session(held, slot, endpoint, timeout_ns);
}

static void take_over(int channel, enum guard_takeover reason, struct guarded_sessions *held,
		      const struct guard_duty *duty)
{
	/* A runtime at our port does not call again while sideflame holds its connection. */
	struct endpoint direct = ENDPOINT_INIT;

	direct.target = duty->target;
	fd_send(channel, -1, &reason, sizeof(reason));
	stop_all(held, duty->target ? &direct : duty->endpoint, duty->timeout_ns);
}

/* Returns false if the orders ended because we died. */
static bool take_orders(int channel, struct guarded_sessions *held, struct monitor *monitor,
			const struct guard_duty *duty)
{
	struct message message;
	int fd;

	for (;;) {
		if (wait_for(channel, POLLIN,
			     wait_now_ns() + (duty->is_patient ? PATIENT_CHECK_NS : CHECK_NS)) ==
		    WAIT_TIMEOUT) {
			enum guard_takeover reason = check(monitor, held);

			if (reason)
				take_over(channel, reason, held, duty);
		} else if (fd_receive(channel, &message, sizeof(message), &fd) != sizeof(message)) {
			return false;
		} else if (message.order == ORDER_RELEASE) {
			return true;
		} else {
			obey(held, &message, fd);
		}
	}
}

static _Noreturn void run(int channel, const struct heartbeat *heartbeat,
			  const struct guard_duty *duty)
{
	struct endpoint *endpoint = duty->endpoint;
	struct guarded_sessions held = { 0 };
	struct monitor monitor = { heartbeat };

	wait_use_long_slices();
	endpoint->spare = -1;
	endpoint->bystanders.count = 0;
	for (size_t i = 0; i < SESSION_SLOTS; i++)
		held.streams[i] = (struct pollfd){ -1, POLLIN, 0 };
	error_ignore(target_open(getppid(), &monitor.parent));
	if (duty->watches_memory && duty->target)
		cgroup_init(&monitor.cgroup, duty->target);
	if (!cgroup_read(&monitor.cgroup).limits.memory_limit)
		monitor.cgroup.levels.count = 0;

	bool is_released = take_orders(channel, &held, &monitor, duty);

	stop_all(&held, endpoint, duty->timeout_ns);
	if (!is_released)
		endpoint_deinit(endpoint); /* removes our port */
	_exit(0);
}

struct error *guard_start(struct guard *guard, const struct guard_duty *duty)
{
	const struct heartbeat *heartbeat = wait_share_heartbeat();
	const struct child_policy policy = {
		"sf-guard", CHILD_OWN_SESSION, 0, CHILD_MESSAGES,
		CHILD_KEEPS(duty->endpoint->listener, duty->endpoint->keeper,
			    duty->target ? duty->target->proc_fd : -1)
	};

	if (!heartbeat)
		return error_os(errno, "cannot map memory");
	*guard = (struct guard){ 0 };
	TRY(child_start(&policy, &guard->child));
	if (!guard->child.pid)
		run(guard->child.channel, heartbeat, duty);
	return NULL;
}

const char *guard_takeover(struct guard *guard)
{
	static const char *const reasons[] = {
		[TAKEOVER_STALLED] =
			"sideflame was suspended, or could not write its output, so the session was ended to spare the process",
		[TAKEOVER_LOW_MEMORY] =
			"the process came within 4 MiB of its memory limit, so the session was ended to spare it",
	};

	if (!guard->takeover && guard->child.pid)
		recv(guard->child.channel, &guard->takeover, sizeof(guard->takeover), MSG_DONTWAIT);
	return reasons[guard->takeover];
}

static void send_order(const struct guard *guard, struct message message, int fd)
{
	fd_send(guard->child.channel, fd, &message, sizeof(message));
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
	if (!guard->child.pid)
		return;
	send_order(guard, (struct message){ .order = ORDER_RELEASE }, -1);
	if (guard->open_slots)
		fd_close(&guard->child.channel);
	else
		child_finish(&guard->child);
	guard->child.pid = 0;
}

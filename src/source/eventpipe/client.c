#include "source/eventpipe/client.h"

#include "base/fd.h"
#include "base/wait.h"
#include "target/cost.h"

#include <errno.h>
#include <sys/socket.h>

#define FORMAT_NETTRACE 1
#define SESSION_STREAMS 0
#define FIRST_WITH_RUNDOWN_KEYWORDS 9
#define RECEIVE_SIZE (256 * KIB)

/*
 * Before .NET 10, the runtime keeps about 0.8 KiB for each method whose IL map it has sent. Only
 * .NET 9 can be asked for a rundown without the maps.
 */
#define FIRST_WITH_FREE_IL_MAPS 10
#define ROOM_FOR_IL_MAPS (128 * MIB)

/* The buffers of names and of events can be full at once, and the application needs room too. */
#define BUFFER_SHARE_OF_ROOM 4

/*
 * Measured on .NET Core 3.1 to .NET 10: up to 4.5 MiB in a small program and 5.9 MiB in ASP.NET
 * Core, most of it for the runtime's first use of its EventSource. The smallest buffers add 2 MiB.
 */
static const struct cost sessions_cost = { .memory = 8 * MIB, .descriptors = 6, .threads = 4 };

bool client_diagnose_cost(struct diagnosis *diagnosis, const struct target *target)
{
	return diagnose_cost(diagnosis, target, "EventPipe", &sessions_cost);
}

uint32_t client_fitting_buffer_mb(const struct target *target, uint32_t wanted_mb)
{
	uint64_t room = cost_memory_room(target);

	room -= MIN(room, sessions_cost.memory);
	return (uint32_t)MAX(MIN(room / BUFFER_SHARE_OF_ROOM / MIB, wanted_mb), 1);
}

struct error *client_start_guard(struct eventpipe_client *client, const struct target *target,
				 bool watches_memory)
{
	return guard_start(&client->guard,
			   &(struct guard_duty){ client->endpoint, target, client->timeout_ns,
						 watches_memory, client->has_patient_guard });
}

struct error *client_connect(struct eventpipe_client *client, uint32_t buffer_mb,
			     bool watches_memory)
{
	const struct target *target = client->endpoint->target;
	SCOPED(diagnosis_deinit) struct diagnosis cost = { 0 };

	/* Connecting already takes a descriptor in the target. */
	if (client_diagnose_cost(&cost, target))
		return error_create(ERROR_REFUSED, "%s", cost.detail);
	TRY(endpoint_greet(client->endpoint, client->timeout_ns, &client->greeting));
	client->buffer_mb = client_fitting_buffer_mb(target, buffer_mb);
	return client_start_guard(client, target, watches_memory);
}

bool client_is_too_early(const struct eventpipe_client *client, const struct error *err)
{
	const struct target *target = client->endpoint->target;

	return err->os_errno == ENOENT && !client->guard.child.pid && target_is_starting(target) &&
	       target_is_alive(target);
}

static enum ipc_command choose_command(unsigned major, const struct providers *providers)
{
	VEC_EACH (provider, &providers->list)
		if (provider->only_ids.count)
			return IPC_COLLECT_TRACING_5;
	return major >= FIRST_WITH_RUNDOWN_KEYWORDS ? IPC_COLLECT_TRACING_4 : IPC_COLLECT_TRACING_2;
}

static enum ipc_command build_request(struct buffer *payload, const struct eventpipe_client *client,
				      const struct providers *providers, uint64_t rundown_keywords)
{
	enum ipc_command command = choose_command(client->greeting.major, providers);

	if (command >= IPC_COLLECT_TRACING_5)
		buffer_add_le(payload, SESSION_STREAMS, 4);
	buffer_add_le(payload, client->buffer_mb, 4);
	buffer_add_le(payload, FORMAT_NETTRACE, 4);
	if (command >= IPC_COLLECT_TRACING_4)
		buffer_add_le(payload, rundown_keywords, 8);
	else
		buffer_add_byte(payload, (rundown_keywords & KEYWORD_JIT) != 0);
	if (command >= IPC_COLLECT_TRACING_4)
		buffer_add_byte(payload, !providers->omits_stacks);
	buffer_add_le(payload, providers->list.count, 4);
	VEC_EACH (provider, &providers->list) {
		buffer_add_le(payload, provider->keywords, 8);
		buffer_add_le(payload, provider->level, 4);
		ipc_add_string(payload, provider->name);
		ipc_add_string(payload, provider->arguments);
		if (command < IPC_COLLECT_TRACING_5)
			continue;
		buffer_add_byte(payload, provider->only_ids.count != 0); /* else all but none */
		buffer_add_le(payload, provider->only_ids.count, 4);
		VEC_EACH (id, &provider->only_ids)
			buffer_add_le(payload, *id, 4);
	}
	return command;
}

struct error *client_start(struct eventpipe_client *client, enum session_slot slot,
			   const struct providers *providers, uint64_t rundown_keywords)
{
	struct ipc_step step =
		ipc_step_begin("starting the session (CollectTracing)", client->timeout_ns);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	const struct target *target = client->endpoint->target;

	if (slot == SESSION_EARLY_RUNDOWN && client->greeting.major < FIRST_WITH_FREE_IL_MAPS &&
	    target && cost_memory_room(target) < ROOM_FOR_IL_MAPS)
		rundown_keywords &= ~KEYWORD_IL_MAPS;
	enum ipc_command command = build_request(&payload, client, providers, rundown_keywords);
	SCOPED(fd_close) int stream = -1;

	TRY(endpoint_connect(client->endpoint, &step, &stream));
	guard_expect(&client->guard, slot, stream);
	struct error *err = ipc_send(stream, command, &payload, &step) ?:
				    ipc_receive(stream, &payload, &step);

	if (err && err->kind != ERROR_TIMEOUT && err->kind != ERROR_INTERRUPTED)
		guard_forget(&client->guard, slot);
	if (err)
		return err;
	struct cursor reply = cursor_over(payload.data, payload.size);

	client->sessions[slot] = (struct eventpipe_session){ slot,
							     cursor_u64(&reply),
							     .is_open = true,
							     .stream = fd_take(&stream),
							     .stop_connection = -1,
							     .started_ns = wait_now_ns() };
	guard_watch(&client->guard, slot, client->sessions[slot].id);
	return NULL;
}

struct eventpipe_session *client_first_open(struct eventpipe_client *client)
{
	for (size_t i = 0; i < SESSION_SLOTS; i++)
		if (client->sessions[i].is_open)
			return &client->sessions[i];
	return NULL;
}

struct error *client_stop_next(struct eventpipe_client *client)
{
	struct eventpipe_session *session = client_first_open(client);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	if (!session || session->is_stopping)
		return NULL;
	struct ipc_step *step = &session->stop_step;

	*step = ipc_step_begin(session->slot == SESSION_EARLY_RUNDOWN ?
				       "taking the early rundown (StopTracing)" :
				       "stopping the session (StopTracing, rundown)",
			       client->timeout_ns);
	session->is_stopping = true;
	buffer_add_le(&payload, session->id, 8);
	struct error *err =
		endpoint_connect(client->endpoint, step, &session->stop_connection) ?:
			ipc_send(session->stop_connection, IPC_STOP_TRACING, &payload, step);

	if (!err)
		guard_stopping(&client->guard, session->slot);
	/* A process that is on its way out refuses connections, but its streams still have their
	 * ends. */
	if (err && err->kind != ERROR_FAILED)
		return err;
	error_destroy(err);
	return NULL;
}

void client_extend(struct eventpipe_session *session)
{
	session->stop_step.deadline_ns = wait_now_ns() + session->stop_step.timeout_ns;
}

void client_watch(const struct eventpipe_client *client, poll_list *fds)
{
	for (size_t i = 0; i < SESSION_SLOTS; i++)
		if (client->sessions[i].is_open)
			VEC_PUSH(fds, (struct pollfd){ client->sessions[i].stream, POLLIN, 0 });
}

static void read_stream(struct eventpipe_client *client, struct eventpipe_session *session)
{
	struct buffer *input = &session->framer.input;
	ssize_t size = recv(session->stream, buffer_reserve(input, RECEIVE_SIZE), RECEIVE_SIZE,
			    MSG_DONTWAIT);

	if ((size < 0 && (errno == EAGAIN || errno == EINTR)) || guard_takeover(&client->guard))
		return;
	if (size > 0) {
		input->size += (size_t)size;
		session->heard_ns = wait_now_ns();
	} else {
		guard_forget(&client->guard, session->slot);
		client_abandon(session);
	}
}

static void deliver_blocks(struct eventpipe_client *client, struct eventpipe_session *session)
{
	const struct nettrace_header *header = &session->framer.header;
	struct nettrace_block block;
	size_t pos;

	while (!session->is_held && nettrace_framer_next(&session->framer, &block)) {
		/* The runtime uses our clock, unless it is in another time namespace. */
		int64_t offset_ns = (int64_t)(session->started_ns - header->start_ticks);

		session->clock_offset_ns =
			(uint64_t)llabs(offset_ns) < client->timeout_ns ? 0 : offset_ns;
		if (block.kind == NETTRACE_METADATA)
			nettrace_metadata_read(&session->metadata, &block, header->pointer_size,
					       &pos);
		if (client->take)
			client->take(client->context, session, &block);
	}
}

struct error *client_receive(struct eventpipe_client *client)
{
	/* Names come before the events that need them. */
	static const enum session_slot order[] = { SESSION_EARLY_RUNDOWN, SESSION_NAMES,
						   SESSION_MAIN };

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		struct eventpipe_session *session = &client->sessions[order[i]];

		if (session->is_open)
			read_stream(client, session);
		deliver_blocks(client, session);
		if (session->framer.problem && session->is_open)
			return error_create(ERROR_FAILED, "the runtime's stream cannot be read: %s",
					    session->framer.problem);
	}
	const struct eventpipe_session *first = client_first_open(client);

	if (first && client->guard.takeover)
		return error_create(ERROR_FAILED, "%s", guard_takeover(&client->guard));
	return first && first->is_stopping && wait_now_ns() >= first->stop_step.deadline_ns ?
		       ipc_stalled(&first->stop_step) :
		       NULL;
}

void client_abandon(struct eventpipe_session *session)
{
	if (!session->is_open)
		return;
	session->is_open = false;
	fd_close(&session->stream);
	fd_close(&session->stop_connection);
}

void client_end(struct eventpipe_client *client)
{
	for (size_t i = 0; i < SESSION_SLOTS; i++)
		client_abandon(&client->sessions[i]);
	guard_release(&client->guard);
}

void client_deinit(struct eventpipe_client *client)
{
	client_end(client);
	for (size_t i = 0; i < SESSION_SLOTS; i++) {
		nettrace_framer_deinit(&client->sessions[i].framer);
		nettrace_metadata_deinit(&client->sessions[i].metadata);
	}
	*client = (struct eventpipe_client){
		client->endpoint, client->timeout_ns, client->take,
		client->context,  client->greeting,   .has_patient_guard = client->has_patient_guard
	};
}

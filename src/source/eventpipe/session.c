#include "source/eventpipe/session.h"

#include "base/fd.h"
#include "base/wait.h"
#include "target/cost.h"

#include <errno.h>
#include <sys/socket.h>

#define FORMAT_NETTRACE 1
#define FIRST_WITH_RUNDOWN_KEYWORDS 9
#define RECEIVE_SIZE (256 * KIB)

/* Two sessions can be full at once, and the application needs room too. */
#define BUFFER_SHARE_OF_ROOM 4

/*
 * Measured on .NET Core 3.1 to .NET 10: up to 4.5 MiB in a small program and 5.9 MiB in ASP.NET
 * Core, most of it for the runtime's first use of its EventSource. The smallest buffers add 2 MiB.
 */
static const struct cost sessions_cost = { .memory = 8 * MIB, .descriptors = 6, .threads = 4 };

bool session_diagnose_cost(struct diagnosis *diagnosis, const struct target *target)
{
	return diagnose_cost(diagnosis, target, "EventPipe", &sessions_cost);
}

struct error *session_check_cost(const struct target *target)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };

	return session_diagnose_cost(&diagnosis, target) ?
		       error_create(ERROR_REFUSED, "%s", diagnosis.detail) :
		       NULL;
}

struct error *session_host_start(struct session_host *host, const struct target *target,
				 bool watches_memory)
{
	return guard_start(&host->guard, &(struct guard_duty){ host->endpoint, target,
							       host->timeout_ns, watches_memory });
}

static enum ipc_command build_request(struct buffer *payload, const struct session_host *host,
				      const struct providers *providers, uint64_t rundown_keywords)
{
	bool has_keywords = host->runtime_major >= FIRST_WITH_RUNDOWN_KEYWORDS;

	buffer_add_le(payload, host->buffer_mb, 4);
	buffer_add_le(payload, FORMAT_NETTRACE, 4);
	if (has_keywords) {
		buffer_add_le(payload, rundown_keywords, 8);
		buffer_add_byte(payload, true); /* with stacks */
	} else {
		buffer_add_byte(payload, (rundown_keywords & KEYWORD_JIT) != 0);
	}
	buffer_add_le(payload, providers->list.count, 4);
	VEC_EACH (provider, &providers->list) {
		buffer_add_le(payload, provider->keywords, 8);
		buffer_add_le(payload, provider->level, 4);
		ipc_add_string(payload, provider->name);
		ipc_add_string(payload, provider->arguments);
	}
	return has_keywords ? IPC_COLLECT_TRACING_4 : IPC_COLLECT_TRACING_2;
}

struct error *session_start(struct session *session, struct session_host *host,
			    enum session_slot slot, const struct providers *providers,
			    uint64_t rundown_keywords)
{
	struct ipc_step step =
		ipc_step_begin("starting the session (CollectTracing)", host->timeout_ns);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	enum ipc_command command = build_request(&payload, host, providers, rundown_keywords);
	SCOPED(fd_close) int stream = -1;

	TRY(endpoint_connect(host->endpoint, &step, &stream));
	guard_expect(&host->guard, slot, stream);
	struct error *err = ipc_send(stream, command, &payload, &step) ?:
				    ipc_receive(stream, &payload, &step);

	if (err && err->kind != ERROR_TIMEOUT && err->kind != ERROR_INTERRUPTED)
		guard_forget(&host->guard, slot);
	if (err)
		return err;
	struct cursor reply = cursor_over(payload.data, payload.size);

	*session = (struct session){ host, slot, cursor_u64(&reply), true, false, fd_take(&stream),
				     -1 };
	guard_watch(&host->guard, slot, session->id);
	return NULL;
}

struct error *session_stop(struct session *session, const char *what)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	struct ipc_step *step = &session->stop_step;

	*step = ipc_step_begin(what, session->host->timeout_ns);
	buffer_add_le(&payload, session->id, 8);
	TRY(endpoint_connect(session->host->endpoint, step, &session->stop_connection));
	TRY(ipc_send(session->stop_connection, IPC_STOP_TRACING, &payload, step));
	session->is_stopping = true;
	guard_stopping(&session->host->guard, session->slot);
	return NULL;
}

struct error *session_ask_to_stop(struct session *session, const char *what)
{
	if (!session->is_open || session->is_stopping)
		return NULL;
	struct error *err = session_stop(session, what);

	session->is_stopping = true;
	if (err && err->kind != ERROR_FAILED)
		return err;
	error_destroy(err);
	return NULL;
}

bool session_is_too_early(const struct error *err, const struct target *target)
{
	return err->os_errno == ENOENT && target_is_starting(target) && target_is_alive(target);
}

uint32_t session_fitting_buffer_mb(const struct target *target, uint32_t wanted_mb)
{
	uint64_t room = cost_memory_room(target);

	room -= MIN(room, sessions_cost.memory);
	return (uint32_t)MAX(MIN(room / BUFFER_SHARE_OF_ROOM / MIB, wanted_mb), 1);
}

/* The runtime uses our clock, unless it is in another time namespace. */
int64_t session_clock_offset_ns(const struct session *session, uint64_t started_ns)
{
	int64_t offset_ns = (int64_t)(started_ns - session->framer.header.start_ticks);

	return (uint64_t)llabs(offset_ns) < session->host->timeout_ns ? 0 : offset_ns;
}

void session_receive(struct session *session)
{
	struct buffer *input = &session->framer.input;
	ssize_t size = recv(session->stream, buffer_reserve(input, RECEIVE_SIZE), RECEIVE_SIZE,
			    MSG_DONTWAIT);
	bool has_ended = !size || (size < 0 && errno != EAGAIN && errno != EINTR);

	if (guard_takeover(&session->host->guard)) {
		session_abandon(session);
	} else if (size > 0) {
		input->size += (size_t)size;
	} else if (has_ended) {
		guard_forget(&session->host->guard, session->slot);
		session_abandon(session);
	}
}

bool session_next_block(struct session *session, struct nettrace_block *block_out)
{
	size_t pos;

	if (!nettrace_framer_next(&session->framer, block_out))
		return false;
	if (block_out->kind == NETTRACE_METADATA)
		nettrace_metadata_read(&session->metadata, block_out,
				       session->framer.header.pointer_size, &pos);
	return true;
}

void session_abandon(struct session *session)
{
	if (!session->is_open)
		return;
	session->is_open = false;
	fd_close(&session->stream);
	fd_close(&session->stop_connection);
}

void session_deinit(struct session *session)
{
	session_abandon(session);
	nettrace_framer_deinit(&session->framer);
	nettrace_metadata_deinit(&session->metadata);
}

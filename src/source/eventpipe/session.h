/* session.h: one EventPipe session in a runtime, and the stream that comes from it. */
#pragma once

#include "format/nettrace/metadata.h"
#include "source/eventpipe/guard.h"
#include "source/eventpipe/providers.h"
#include "target/diagnosis.h"

/** What the sessions of one recording share. */
struct session_host {
	struct endpoint *endpoint;
	struct guard guard;
	unsigned runtime_major;
	uint32_t buffer_mb;
	uint64_t timeout_ns;
};

/** Return whether @target cannot afford our sessions, and then fill @diagnosis. */
bool session_diagnose_cost(struct diagnosis *diagnosis, const struct target *target);

/** The same as an error. Ask before connecting, which takes a descriptor in the target. */
MUST_CHECK struct error *session_check_cost(const struct target *target);

/** Start its guard. @target may be NULL. */
MUST_CHECK struct error *session_host_start(struct session_host *host, const struct target *target,
					    bool watches_memory);

/** All zeroes is a session that has not begun. */
struct session {
	struct session_host *host;
	enum session_slot slot;
	uint64_t id;
	bool is_open, is_stopping;
	int stream, stop_connection;
	struct ipc_step stop_step; /* its deadline moves on while the rundown makes progress */
	struct nettrace_framer framer;
	struct nettrace_metadata metadata;
};

/**
 * Begin the session.
 * Before .NET 9 a rundown is all or nothing: it is made if @rundown_keywords has the JIT's.
 */
MUST_CHECK struct error *session_start(struct session *session, struct session_host *host,
				       enum session_slot slot, const struct providers *providers,
				       uint64_t rundown_keywords);

/**
 * Ask for it to stop. The runtime answers only when it has written the rundown, so this does not
 * wait: go on receiving until the stream ends. @what names the step.
 */
MUST_CHECK struct error *session_stop(struct session *session, const char *what);

/**
 * The same, unless it is closed or has been asked. A process that is on its way out refuses
 * connections, but its streams still have their ends; so that is no error.
 */
MUST_CHECK struct error *session_ask_to_stop(struct session *session, const char *what);

/** Whether @err means only that @target has not begun to listen yet. */
bool session_is_too_early(const struct error *err, const struct target *target);

/** As much of @wanted_mb as a buffer may take of the room under @target's memory limit. */
uint32_t session_fitting_buffer_mb(const struct target *target, uint32_t wanted_mb);

/** From the runtime's clock to ours, for a session that has its header and began at @started_ns. */
int64_t session_clock_offset_ns(const struct session *session, uint64_t started_ns);

/** Add what has arrived to the framer. At the stream's end, or when the guard has taken over,
 * ->is_open becomes false. */
void session_receive(struct session *session);

/** nettrace_framer_next(), which also learns the event types. */
bool session_next_block(struct session *session, struct nettrace_block *block_out);

/** Stop listening, and leave the rest to the guard. What has arrived stays in the framer. */
void session_abandon(struct session *session);
void session_deinit(struct session *session);

/* client.h: our EventPipe sessions in one runtime, and the streams that come from them. */
#pragma once

#include "base/wait.h"
#include "format/nettrace/metadata.h"
#include "source/eventpipe/guard.h"
#include "source/eventpipe/providers.h"
#include "target/diagnosis.h"

/** All zeroes is a session that has not begun. */
struct eventpipe_session {
	enum session_slot slot;
	uint64_t id;
	bool is_open, is_stopping;
	bool is_held; /* while the owner sets this, blocks wait in the framer */
	int stream, stop_connection;
	struct ipc_step stop_step;
	uint64_t started_ns, heard_ns;
	int64_t clock_offset_ns; /* from the runtime's clock to ours */
	struct nettrace_framer framer;
	struct nettrace_metadata metadata;
};

/** Set the first four members; the rest is zeroes. */
struct eventpipe_client {
	struct endpoint *endpoint;
	uint64_t timeout_ns;
	void (*take)(void *context, struct eventpipe_session *session,
		     const struct nettrace_block *block);
	void *context;

	struct runtime_greeting greeting;
	uint32_t buffer_mb; /* of each session */
	bool has_patient_guard;
	struct guard guard;
	struct eventpipe_session sessions[SESSION_SLOTS];
};

/** Return whether @target cannot afford our sessions, and then fill @diagnosis. */
bool client_diagnose_cost(struct diagnosis *diagnosis, const struct target *target);

/** As much of @wanted_mb as a buffer may take of the room under @target's memory limit. */
uint32_t client_fitting_buffer_mb(const struct target *target, uint32_t wanted_mb);

/** For a client that has ->greeting and ->buffer_mb. @target may be NULL. */
MUST_CHECK struct error *client_start_guard(struct eventpipe_client *client,
					    const struct target *target, bool watches_memory);

/** Check the cost, greet the endpoint's target, size the buffers and start the guard. */
MUST_CHECK struct error *client_connect(struct eventpipe_client *client, uint32_t buffer_mb,
					bool watches_memory);

/** Whether @err from that means only that the target has not begun to listen yet. */
bool client_is_too_early(const struct eventpipe_client *client, const struct error *err);

/** Before .NET 9 a rundown is all or nothing: it is made if @rundown_keywords has the JIT's. */
MUST_CHECK struct error *client_start(struct eventpipe_client *client, enum session_slot slot,
				      const struct providers *providers, uint64_t rundown_keywords);

/**
 * Ask the first open session to stop, unless it has been asked: the runtime serves one command at a
 * time. It answers only after the rundown, so this does not wait; go on receiving.
 */
MUST_CHECK struct error *client_stop_next(struct eventpipe_client *client);

/** A session that is stopping has made progress, and gets another time-out. */
void client_extend(struct eventpipe_session *session);

/** The first session that is open, or NULL. */
struct eventpipe_session *client_first_open(struct eventpipe_client *client);

/** Append the descriptors that have something for client_receive(). */
void client_watch(const struct eventpipe_client *client, poll_list *fds);

/**
 * Give ->take() the blocks that have arrived; it does not wait. Fails if a stream is damaged, if
 * the guard has taken over, or with ERROR_TIMEOUT if the first open session is slow to stop.
 */
MUST_CHECK struct error *client_receive(struct eventpipe_client *client);

/** Stop listening to @session, and leave the rest to the guard. Its framer keeps what has come. */
void client_abandon(struct eventpipe_session *session);

/** Abandon every session, and let the guard go. */
void client_end(struct eventpipe_client *client);

/** The client can then connect again. */
void client_deinit(struct eventpipe_client *client);

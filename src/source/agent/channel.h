/* channel.h: a connection to an agent that is resident in a target. Nothing that it says is
 * trusted. */
#pragma once

#include "protocol.h"
#include "runtime/discover.h"

/** The cause for which it is worth asking again soon. */
#define AGENT_BUSY_CAUSE "agent-busy"

struct agent_channel {
	uint64_t timeout_ns;
	int socket;
	int memory_fd; /* the target's /proc/self/mem */
	int64_t clock_offset_ns; /* from the agent's clock to ours */

	struct agent_ring *ring; /* since the last start */
	const struct agent_blocks *blocks; /* likewise, if that was of AGENT_NATIVEMEM */
	size_t mapped_size;
	uint64_t position;
	bool is_damaged; /* the ring cannot be read any further */
};

#define AGENT_CHANNEL_INIT ((struct agent_channel){ .socket = -1, .memory_fd = -1 })

/** The agent then stops by itself. */
void agent_channel_deinit(struct agent_channel *channel);

/** Where the copy called @name listens, as @process names it. The caller frees it. */
char *agent_socket_path(const struct process *process, const char *name);

/**
 * Connect to the copy called @name. Fails with ->os_errno ENOENT if it does not listen; and if it
 * refuses, the reason is in @diagnosis.
 */
MUST_CHECK struct error *agent_channel_open(struct agent_channel *channel,
					    const struct process *process, const char *name,
					    struct diagnosis *diagnosis);

MUST_CHECK struct error *agent_channel_call(struct agent_channel *channel,
					    const struct agent_request *request,
					    struct diagnosis *diagnosis);

/** Have @target sampled into a new ring. */
MUST_CHECK struct error *agent_channel_start(struct agent_channel *channel,
					     const struct target *target, enum agent_timer timer,
					     uint64_t interval_ns, struct diagnosis *diagnosis);

/** Whether the agent has gone, as at an exit or an exec. */
bool agent_channel_is_closed(const struct agent_channel *channel);

/**
 * Copy the next record, with its time on our clock, and return its stack; or NULL if there is none
 * yet. It stays the next until agent_channel_pass().
 */
const uint8_t *agent_channel_peek(struct agent_channel *channel, struct agent_record *record_out);
void agent_channel_pass(struct agent_channel *channel, const struct agent_record *record);

struct capture;

/** The capture in a @record, which points into its @stack. */
void agent_record_capture(const struct agent_record *record, const uint8_t *stack,
			  struct capture *capture_out);

/** Fill @diagnosis for an @answer of calls.h. Returns true. */
bool agent_diagnose_forbidden(struct diagnosis *diagnosis, size_t answer);

/** Fill @diagnosis for a @problem of which the agent has told, or would. Returns true. */
bool agent_diagnose_problem(struct diagnosis *diagnosis, enum agent_problem problem, uint32_t code);

/*
 * protocol.h: what an agent and its collector share. Both are of one build, so nothing has a
 * version.
 *
 * The agent greets a connection with a reply, and then answers each request with one. The end of
 * the connection ends whatever was started on it.
 */
#pragma once

#include <stdint.h>

/** The collector replaces this text in the agent's image with the path at which it is to listen. */
#define AGENT_PATH_MARK "@the path of the agent's socket@"
#define AGENT_PATH_SIZE 256

/** The agent looks this often whether its socket is still there. */
#define AGENT_SOCKET_CHECK_NS 2000000000ULL

/** Run as a program, the image prints its child's pid here, which lives until the input ends. */
#define AGENT_HOLDER_FD 0

enum agent_timer { AGENT_CTIMER, AGENT_ITIMER, AGENT_WALL };

enum agent_command {
	AGENT_START, /* comes with the descriptor of a struct agent_ring */
	AGENT_STOP,
	AGENT_RECOMPILE,
};

struct agent_request {
	uint32_t command, timer;
	uint64_t interval_ns;
	uint64_t main_stack_top; /* or 0 */

	uint64_t flag_address; /* of the JVM's DebugNonSafepoints */
	char classes[2048]; /* signatures such as "Ljava/lang/Void;", one after another */
};

enum agent_problem {
	AGENT_OK,
	AGENT_BUSY,
	AGENT_SIGNAL_TAKEN,
	AGENT_NO_MEMORY_FILE,
	AGENT_NO_RING,
	AGENT_NO_TIMERS,
	AGENT_NO_JVMTI,
	AGENT_PROBLEMS,
};

/** The greeting comes with a descriptor of the process's memory, for reading. */
struct agent_reply {
	uint32_t problem;
	uint32_t code; /* an errno, or a JVMTI error */
	uint64_t time_ns; /* on the clock that records use */
};

enum agent_record_kind {
	AGENT_RAN, /* for ->weight intervals; with no registers if it was not safe to signal */
	AGENT_ASLEEP, /* for ->weight nanoseconds; it has only SP and IP */
	AGENT_STILL_ASLEEP, /* the same, where it was last */
	AGENT_ENDED,
};

#ifdef __aarch64__
enum { AGENT_SP = 31, AGENT_IP = 32 };
#else
enum { AGENT_SP = 7, AGENT_IP = 16 };
#endif

/** Its stack follows it. */
struct agent_record {
	uint64_t seal; /* its position plus one, stored last */
	uint32_t size; /* from here to the next record */
	uint32_t kind, tid, stack_size;
	uint64_t time_ns, weight;
	char name[16]; /* of the thread; may be empty */
	uint64_t registers[AGENT_IP + 1]; /* numbered as in DWARF */
};

#define AGENT_MAX_STACK (128ULL << 10)
#define AGENT_RING_SIZE (4ULL << 20)

/** A record starts at its position modulo AGENT_RING_SIZE, and never wraps. */
struct agent_ring {
	uint64_t tail; /* the collector has done with all before this position */
	uint64_t lost; /* records that found no room */
	uint64_t untimed; /* the most threads that had no timer at once */
	uint64_t visits; /* rounds of looking at sleeping threads */
	uint64_t is_displaced; /* something took the signal, and the agent has stopped */
	uint8_t data[AGENT_RING_SIZE + sizeof(struct agent_record) + AGENT_MAX_STACK];
};

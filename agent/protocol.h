/*
 * protocol.h: what an agent and its collector share. Both are of one build, so nothing has a
 * version.
 *
 * The agent greets a connection with a reply, and then answers each request with one. The end of
 * the connection ends whatever was started on it.
 */
#pragma once

#include "heap_plan.h"

/** The collector replaces this text in the agent's image with the path at which it is to listen. */
#define AGENT_PATH_MARK "@the path of the agent's socket@"
#define AGENT_PATH_SIZE 256

/** The agent looks this often whether its socket is still there. */
#define AGENT_SOCKET_CHECK_NS 2000000000ULL

/** Run as a program, the image prints its child's pid here, which lives until the input ends. */
#define AGENT_HOLDER_FD 0

enum agent_timer { AGENT_CTIMER, AGENT_ITIMER, AGENT_WALL, AGENT_NATIVEMEM /* hooks instead */ };

enum agent_command {
	AGENT_START, /* comes with the descriptor of a struct agent_ring */
	AGENT_STOP,
	AGENT_RECOMPILE,
};

struct agent_request {
	uint32_t command, timer;
	uint64_t interval_ns;
	uint64_t main_stack_top; /* or 0 */
	uint64_t page_size;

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
	AGENT_UNHOOKABLE,
	AGENT_HOOKS_FORBIDDEN, /* the code is an answer of calls.h */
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
	AGENT_ALLOCATED, /* ->weight bytes; it has only the IP, SP and FP of the caller */
	AGENT_RECORD_KINDS,
};

enum agent_function {
	AGENT_MALLOC,
	AGENT_CALLOC,
	AGENT_REALLOC,
	AGENT_POSIX_MEMALIGN,
	AGENT_ALIGNED_ALLOC,
	AGENT_MEMALIGN,
	AGENT_VALLOC,
	AGENT_MMAP, /* from here on they make mappings */
	AGENT_MREMAP,
	AGENT_FUNCTIONS,
};

#ifdef __aarch64__
enum { AGENT_FP = 29, AGENT_SP = 31, AGENT_IP = 32 };
#else
enum { AGENT_FP = 6, AGENT_SP = 7, AGENT_IP = 16 };
#endif

/** Its stack follows it, and then the copies of heap objects. */
struct agent_record {
	uint64_t seal; /* its position plus one, stored last */
	uint32_t size; /* from here to the next record */
	uint32_t kind, tid, stack_size;
	uint64_t time_ns, weight;
	uint32_t function,
		block; /* of an allocation; its place in struct agent_blocks plus one, or 0 */
	uint32_t objects_size;
	uint32_t unsearched; /* so many bytes at the stack's leaf end were not searched for objects
			      */
	char name[16]; /* of the thread; may be empty */
	uint64_t registers[AGENT_IP + 1]; /* numbered as in DWARF */
};

/** In ->unsearched, if the record was made with no plan to copy objects. */
#define AGENT_NOT_PLANNED UINT32_MAX

#define AGENT_MAX_STACK (128ULL << 10)
#define AGENT_MAX_RECORD (sizeof(struct agent_record) + AGENT_MAX_STACK + HEAP_MAX_COPIES)
#define AGENT_RING_SIZE (4ULL << 20)

/** A record starts at its position modulo AGENT_RING_SIZE, and never wraps. */
struct agent_ring {
	uint64_t tail; /* the collector has done with all before this position */
	uint64_t lost; /* records that found no room */
	uint64_t untimed; /* the most threads that had no timer at once */
	uint64_t visits; /* rounds of looking at sleeping threads */
	uint64_t is_displaced; /* something took the signal, and the agent has stopped */
	struct heap_plan plan;
	uint8_t data[AGENT_RING_SIZE + AGENT_MAX_RECORD];
};

#define AGENT_BUCKET_BITS 14
#define AGENT_BUCKET_SIZE 8U
#define AGENT_HEAP_BLOCKS (AGENT_BUCKET_SIZE << AGENT_BUCKET_BITS)
#define AGENT_BLOCKS (AGENT_HEAP_BLOCKS + 4096)

/** Under AGENT_NATIVEMEM, struct agent_blocks lies here in the ring's file. */
#define AGENT_BLOCKS_OFFSET ((sizeof(struct agent_ring) | 0xffff) + 1)

/**
 * The sampled blocks that have not been freed. The collector finds that one was by its empty place,
 * or by a new record for that place; so no free is lost when the ring is full.
 */
struct agent_blocks {
	uint64_t addresses[AGENT_BLOCKS]; /* buckets by hash, and then a list of mappings */
	uint8_t counts[1 << AGENT_BUCKET_BITS]; /* for each bucket; all that most frees look at */
	uint32_t mappings_end; /* no later place has been used */
	uint32_t load; /* how full it is */
	uint32_t unfollowed; /* samples that found no place */
	uint32_t unhooked; /* the most libraries that had no hooks at once */
};

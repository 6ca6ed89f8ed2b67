/* record.h: GCs, compilations, lock waits and exceptions, in one form for all runtimes. */
#pragma once

#include "base/util.h"

/*
 * What a record's members mean, by its kind:
 *
 *                   ->name        ->detail               ->amount
 * GC                the reason    the runtime's word     bytes allocated since the last one
 * PAUSE             as the collection's that it is part of
 * LOCK              its class
 * EXCEPTION         its type      one message of the type
 * RETHROW           its type      the method
 * JIT               the method    the tier               bytes of code
 * POOL              the reason                           workers from now on
 * BLOCKED           the method that waits
 * STUCK, DEADLOCK   the method    the thread's name
 * ALLOCATED                                              bytes, over its duration
 * UNRECORDED        whose                                their enum record_kind
 * REQUEST           its route                            its id
 *
 * Recordings store the numbers of this file's enums: add new ones at the end.
 */
enum record_kind {
	RECORD_GC,
	RECORD_ALLOCATION, /* only ever added up: amount is the bytes that it stands for */
	RECORD_LOCK, /* a thread waited for a lock that another held */
	RECORD_EXCEPTION,
	RECORD_PAUSE, /* the collector had stopped every managed thread */
	RECORD_JIT,
	RECORD_POOL, /* the thread pool changed its size */
	RECORD_BLOCKED, /* a worker of a pool waited for another task's result */
	RECORD_STUCK, /* a wait for a lock that had not ended when it was last seen */
	RECORD_DEADLOCK, /* a wait that cannot end. It began at some time within the record's */
	RECORD_ALLOCATED, /* by the counters of the threads that were alive at its end */
	RECORD_UNRECORDED, /* something ran for which the runtime writes no records of a kind */
	RECORD_RETHROW, /* an exception was thrown again, as at each await that it passes */
	RECORD_REQUEST, /* a thread worked for a request */
	RECORD_KINDS,
};

/** The oldest part of the heap that a collection looks at. Only .NET has a middle one. */
enum generation {
	GENERATION_UNKNOWN,
	GENERATION_YOUNG,
	GENERATION_MIDDLE,
	GENERATION_OLD,
	GENERATIONS,
};

/** Why a collection ran. */
enum gc_cause {
	CAUSE_OTHER,
	CAUSE_ALLOCATION,
	CAUSE_LARGE_OBJECT,
	CAUSE_INDUCED, /* the application or a tool asked for it */
	CAUSE_LOW_MEMORY,
	GC_CAUSES,
};

enum record_flag {
	RECORD_CONCURRENT = 1 << 0, /* a collection that mostly ran beside the application */
	RECORD_STARVED = 1 << 1, /* the pool changed because its workers were held up */
	RECORD_UNTIMED = 1 << 2, /* its duration is not known */

	/**
	 * It stands for ->amount of its kind, which took ->duration_ns in all, by a counter that
	 * the runtime keeps. Records without the flag may repeat some of them.
	 */
	RECORD_COUNTER = 1 << 3,

	/** A collection's ->amount lacks what was allocated while the one before it ran. */
	RECORD_PARTIAL = 1 << 5,
};

/** Whatever is unknown is 0. */
struct record {
	enum record_kind kind;
	uint64_t time_ns, tid; /* when it began */
	uint64_t amount;
	uint64_t duration_ns;
	uint64_t heap_before, heap_after; /* of a collection, in bytes */
	uint32_t name, detail; /* strings of the profile */
	uint8_t generation, cause, flags;
};

/** Whether records of @kind describe a lasting state, rather than an event. */
static inline bool record_is_state(enum record_kind kind)
{
	return kind == RECORD_STUCK || kind == RECORD_DEADLOCK || kind == RECORD_UNRECORDED;
}

/** Records added up by kind. */
struct record_totals {
	uint64_t count[RECORD_KINDS], amount[RECORD_KINDS];
};

static inline void record_totals_add(struct record_totals *totals, const struct record *record)
{
	totals->count[record->kind]++;
	totals->amount[record->kind] += record->amount;
}

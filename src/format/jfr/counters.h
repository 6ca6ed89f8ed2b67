/* counters.h: how much the JVM's threads have allocated, which it reports at both ends of each
 * chunk. */
#pragma once

#include "model/records.h"

struct jfr_thread_counter {
	uint64_t time_ns;
	uint64_t thread_key, bytes;
	bool is_carrier; /* of virtual threads, whose allocations count as its own */
};

/** All zeroes is an empty set. */
struct jfr_counters {
	VEC(struct jfr_thread_counter) list; /* the last reading, and those of the chunk at hand */
	uint64_t carrier_bytes; /* allocated between all readings so far */
};

/** Add up the growth between readings, and keep only the last. @records may be NULL. */
void jfr_counters_end_chunk(struct jfr_counters *counters, struct records *records);

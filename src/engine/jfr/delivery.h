/* delivery.h: pass the chunks in a JVM's files on to a recording, each of them once. */
#pragma once

#include "engine/engine.h"

/** Set the first two members. */
struct jfr_delivery {
	const struct target *target;
	const struct recording *recording;

	uint64_t size; /* passed on so far */
	uint64_t last_start_ticks;
	bool is_full; /* the next chunk would exceed the recording's ->max_size */
	bool has_gap; /* a dump was not whole, or did not overlap the one before it */
};

/** Pass on what is new in the dump at @fd, which the JVM has finished if @is_written. */
MUST_CHECK struct error *jfr_deliver_dump(struct jfr_delivery *delivery, int fd, bool is_written);

/**
 * Pass on what is new, and began after @since_unix_ns, in the @folder where a JVM that can no
 * longer be asked kept its chunks.
 */
MUST_CHECK struct error *jfr_deliver_repository(struct jfr_delivery *delivery, int folder,
						uint64_t since_unix_ns);

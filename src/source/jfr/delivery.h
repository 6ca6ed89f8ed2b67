/* delivery.h: pass the chunks in a JVM's files on to a recording, each of them once. */
#pragma once

#include "format/jfr/header.h"
#include "model/metric.h"
#include "source/engine.h"

/** Set the first member. */
struct jfr_delivery {
	const struct recording *recording;

	uint64_t size; /* passed on so far */
	uint64_t last_start_ticks;
	bool is_full; /* the next chunk would exceed the recording's ->max_size */
	bool has_gap; /* a chunk was damaged, or a dump did not overlap the one before it */
	bool starts_afresh; /* the next dump is not meant to overlap */
};

/** Whether a chunk that can be read begins at @offset of @fd. */
bool jfr_read_header(int fd, uint64_t offset, struct jfr_header *header_out);

bool jfr_chunk_is_new(const struct jfr_delivery *delivery, const struct jfr_header *header);

/** Pass on that chunk if it is new; without the JVM's secrets, unless the recording keeps them. */
MUST_CHECK struct error *jfr_deliver_chunk(struct jfr_delivery *delivery, int fd, uint64_t offset,
					   const struct jfr_header *header);

/** Pass on @count readings, whose times are since 1970, as a chunk; unless that would not fit. */
MUST_CHECK struct error *jfr_deliver_metrics(struct jfr_delivery *delivery,
					     const struct metric_reading *readings, size_t count);

/** Pass on what is new in the dump at @fd. *@is_whole_out is false if it is empty or cut. */
MUST_CHECK struct error *jfr_deliver_dump(struct jfr_delivery *delivery, int fd,
					  bool *is_whole_out);

/*
 * metrics_chunk.h: a chunk of our own that holds metrics, to go between a JVM's chunks.
 *
 * Chunks are whole in themselves, so the JDK's tools read it as events of the type
 * sideflame.Metrics. It has its metadata first, under an id that no JVM reaches.
 */
#pragma once

#include "base/buffer.h"
#include "model/event.h"
#include "model/profile_metrics.h"

/** Append a chunk of @count readings, in order, whose times are since 1970. There must be one. */
void jfr_metrics_chunk_write(struct buffer *out, const struct metric_reading *readings,
			     size_t count);

struct jfr_chunk;

/** Whether @chunk, which may be cut short, is such a one. It needs no types. */
bool jfr_metrics_chunk_is(const struct jfr_chunk *chunk);

/** All zeroes at the start of a file. */
struct jfr_metrics_reader {
	uint64_t last_unix_ns;
	struct event_schema schema;
	struct field fields[METRICS];
};

/** Add its readings that are later than those so far, and hand them over as events too. */
void jfr_metrics_chunk_read(struct jfr_metrics_reader *reader, const struct jfr_chunk *chunk,
			    struct profile *profile);

/*
 * metric_reader.h: how a runtime gives its metrics, from its memory and files alone.
 *
 * A reader fills in totals, and leaves alone those that it does not know. A level is stored as it
 * is. For a rate it stores the count that the rate is the growth of: events, bytes, or for a rate
 * in percent, nanoseconds.
 */
#pragma once

#include "model/metric.h"
#include "target/mappings.h"

struct clr_image;

/** All of it outlasts the reader. */
struct metric_input {
	const struct target *target;
	const struct mappings *mappings;
	const struct clr_image *image; /* the runtime's file; NULL if its memory cannot be read */
	unsigned major; /* of its version; 0 if unknown */
	bool is_thorough; /* it may spend megabytes and milliseconds of ours on a better figure */
};

struct metric_reader {
	/** What takes a few system calls. It is called for every reading. */
	void (*read)(struct metric_reader *reader, double *totals);

	/** What takes longer in a large process, and so may be skipped. Optional. */
	void (*walk)(struct metric_reader *reader, double *totals);
	void (*close)(struct metric_reader *reader);
};

/** NULL if nothing can be read, or not yet. */
typedef struct metric_reader *metric_reader_opener(const struct metric_input *input);

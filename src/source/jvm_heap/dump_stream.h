/* dump_stream.h: have a JVM dump its heap or its threads, and read the dump as it comes. */
#pragma once

#include "format/stream.h"
#include "source/jvm_heap/outlet.h"

struct dump_order {
	const struct target *target;
	enum outlet_kind kind;
	bool has_side_file;
	bool is_of_threads; /* the text of Thread.dump_to_file, in place of the heap */
	uint64_t timeout_ns; /* for the whole dump */
	uint64_t max_delay_ns; /* for how long our reading may keep the JVM waiting */
};

struct dump_outcome {
	struct error *err; /* why the stream ended early; ERROR_REFUSED if the JVM wrote nothing */
	uint64_t pause_ns;
};

/** Send the command. Both arguments must outlast the stream, whose end fills @outcome. */
MUST_CHECK struct error *dump_stream_open(const struct dump_order *order,
					  struct dump_outcome *outcome, struct stream **stream_out);

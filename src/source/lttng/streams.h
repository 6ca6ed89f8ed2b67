/* streams.h: what the files of an LTTng trace hold, going by their packets' headers alone. */
#pragma once

#include "base/error.h"

/** The channel's name. TraceEvent reads only files whose names start with "channel". */
#define LTTNG_CHANNEL "channel0"

struct stream_totals {
	uint64_t streams;
	uint64_t size; /* of all files */
	uint64_t event_bytes, lost_events; /* only if the packets were read */
};

MUST_CHECK struct error *streams_measure(const char *folder, bool reads_packets,
					 struct stream_totals *totals_out);

/** Cut off each packet that was written only in part, for which readers refuse the whole trace. */
MUST_CHECK struct error *streams_trim(const char *folder);

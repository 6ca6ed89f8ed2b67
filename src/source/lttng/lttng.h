/* lttng.h: what the lttng engine takes beyond a struct recording. It writes a folder, not bytes. */
#pragma once

#include "source/lttng/streams.h"
#include "source/lttng/tracepoints.h"

#define LTTNG_DEFAULT_BUFFER_MB 32

struct lttng_options {
	struct tracepoints tracepoints;
	bool has_own_names; /* whose keywords we do not know */
	uint64_t buffer_mb; /* for all processors together; 0 for the default */
	const char *folder; /* for the trace: empty, and named by its full path */
	const char *samples; /* where CPU samples go as "perf script" text; NULL for none */

	/* Results. */
	struct stream_totals totals;
	bool is_cut_short;
	char *moved_to; /* where the trace is if ->folder was deleted; the caller frees it */
};

/* recorder.h: make a recording with perf events, from opening them to the end of the file. */
#pragma once

#include "source/engine.h"

#define PERF_DEFAULT_INTERVAL_NS (NS_PER_S / 99)

/** See ->open of struct engine. The kernel's part is sampled only @with_kernel. */
MUST_CHECK struct error *perf_open_feed(const struct request *request, bool with_kernel,
					struct feed **feed_out);

/** Whether it needs context switches. A snapshot reads its sleepers through /proc instead. */
static inline bool perf_follows_waits(const struct recording *recording)
{
	return recording->kind == SAMPLE_WALL && !recording->is_snapshot;
}

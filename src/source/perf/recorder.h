/* recorder.h: make a recording with perf events, from opening them to the end of the file. */
#pragma once

#include "source/engine.h"

#define PERF_DEFAULT_INTERVAL_NS (NS_PER_S / 99)
#define PERF_MIN_INTERVAL_NS (NS_PER_S / 5000)
#define PERF_MAX_INTERVAL_NS NS_PER_S

/** See ->record of struct engine. The kernel's part is sampled only @with_kernel. */
MUST_CHECK struct error *perf_record(struct subject *subject, const struct recording *recording,
				     bool with_kernel, bool *has_ended_out);

/** Whether it needs context switches. A snapshot reads its sleepers through /proc instead. */
static inline bool perf_follows_waits(const struct recording *recording)
{
	return recording->kind == SAMPLE_WALL && !recording->is_snapshot;
}

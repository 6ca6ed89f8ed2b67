/* snapshot.h: one stack for each thread that is asleep, for a recording that ->is_snapshot. */
#pragma once

#include "source/sampling/sampler.h"

/** Whether we may not read sleeping threads' stacks, and why. */
bool snapshot_diagnose(struct diagnosis *diagnosis, const struct target *target);

/**
 * Write the threads that sleep now as having waited for longer than any has run in the recording,
 * which ends at @end_ns. One that runs, and has no sample, is tried again for the recording's
 * length.
 */
void snapshot_take(struct sampler *sampler, uint64_t end_ns);

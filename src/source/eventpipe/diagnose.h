/* diagnose.h: why a process's diagnostics socket cannot be used. */
#pragma once

#include "runtime/discover.h"
#include "target/diagnosis.h"

/** See ->diagnose of struct engine. */
void eventpipe_diagnose(const struct process *process, uint64_t timeout_ns,
			struct diagnosis *diagnosis);

/** Whether a runtime of @kind and .NET @major gives no samples; if so, fill @d. */
bool eventpipe_diagnose_sampler(const struct runtime *runtime, unsigned major, struct diagnosis *d);

/**
 * Whether @process is NativeAOT with no socket or no sampler; if so, fill @d. It is not contacted.
 */
bool eventpipe_diagnose_build(const struct process *process, struct diagnosis *d);

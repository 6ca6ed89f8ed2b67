/* diagnose.h: why a process's events would not reach an LTTng session of ours. */
#pragma once

#include "runtime/discover.h"
#include "source/lttng/daemon.h"
#include "target/diagnosis.h"

/* Checks as in diagnosis.h. */

/** lttng-tools is not installed. */
bool diagnose_lttng_tools(struct diagnosis *diagnosis, const struct lttng_daemon *daemon);

/** The process fires no tracepoints, or cannot reach @daemon, which need not run yet. */
bool diagnose_lttng_process(struct diagnosis *diagnosis, const struct process *process,
			    const struct lttng_daemon *daemon);

/** Blame what is left when a process that passed those has not turned up at the daemon. */
void diagnose_lttng_absence(struct diagnosis *diagnosis, const struct target *target,
			    const struct lttng_daemon *daemon);

/** All of them, as the engine's ->diagnose. */
void lttng_diagnose(const struct process *process, uint64_t timeout_ns,
		    struct diagnosis *diagnosis);

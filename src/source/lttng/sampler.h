/*
 * sampler.h: CPU samples beside a session, as perfcollect has them. The perf engine takes them in a
 * child process, which writes its file even if we are killed.
 */
#pragma once

#include "source/engine.h"

/** All zeroes is none. */
struct lttng_sampler {
	pid_t pid;
	bool is_interrupted;
};

/** Returns once it samples, or has warned of why it cannot. The text goes to @path at the end. */
void lttng_sampler_start(struct lttng_sampler *sampler, const struct process *process,
			 const struct recording *recording, const char *path);

/** Tell it to stop. */
void lttng_sampler_interrupt(struct lttng_sampler *sampler);

/** Tell it to stop, and wait until it has written its file. */
void lttng_sampler_stop(struct lttng_sampler *sampler);

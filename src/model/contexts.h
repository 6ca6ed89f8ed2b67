/*
 * contexts.h: which request each sample belongs to.
 *
 * RECORD_REQUEST records tell when each thread worked for which request, and a series' timeline
 * when it was sampled. Both wait in temporary files, and are joined once the trace is read.
 */
#pragma once

#include "model/profile.h"

struct context_sample {
	uint32_t thread;
	struct span span;
	uint32_t route; /* 0 outside any request */
	uint64_t request; /* its id */
};

/** Requests will follow: from now on, keep the timelines of timed samples, or of all. */
void contexts_expect(struct profile *profile, bool for_all_kinds);

/** Call @visit with each sample in the timeline of @series, in order of time. */
void contexts_replay(struct profile *profile, const struct series *series,
		     void (*visit)(void *context, const struct context_sample *sample),
		     void *context);

/** Take from @series the samples of the routes that @keeps does not. */
void contexts_filter(struct profile *profile, struct series *series,
		     bool (*keeps)(const struct profile *profile, uint32_t route));

/** Give the routes and the slowest requests their CPU time. */
void contexts_charge_cpu(struct profile *profile);

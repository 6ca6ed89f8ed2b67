/* tracepoints.h: LTTng knows no keywords, so the providers that were asked for become names. */
#pragma once

#include "base/buffer.h"
#include "source/eventpipe/providers.h"

#define LTTNG_EVENT_SOURCE "DotNETRuntime:EventSource"

/** All zeroes is none. */
struct tracepoints {
	struct buffer names; /* patterns, with commas between */
	struct buffer sources; /* a filter for LTTNG_EVENT_SOURCE, which is off if this is empty */
	struct buffer keywords; /* the value of CoreCLR's LTTngConfig that fires them */
};

void tracepoints_deinit(struct tracepoints *tracepoints);

/** Add those of @providers. The sampler has none, and is left out. */
MUST_CHECK struct error *tracepoints_add_providers(struct tracepoints *tracepoints,
						   const struct providers *providers);

/** Add "pattern,...". One without a provider is the runtime's. */
MUST_CHECK struct error *tracepoints_add_names(struct tracepoints *tracepoints, const char *text);

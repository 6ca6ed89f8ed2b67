/* sinks.h: where each period's profiles go. One that fails does not stop the other. */
#pragma once

#include "watch/push.h"
#include "watch/sum.h"

struct sinks {
	struct journal *journal;
	struct retention folder; /* its path is NULL if there is none */
	struct push push;
	uint64_t profiles, failures;
};

#define SINKS_INIT ((struct sinks){ .push = PUSH_INIT })

MUST_CHECK struct error *sinks_open(struct sinks *sinks, const struct watch_options *options,
				    struct journal *journal);
void sinks_deinit(struct sinks *sinks);

/** Call this every few seconds. */
void sinks_tend(struct sinks *sinks);

/** After the last profile. Fails if any was lost. */
MUST_CHECK struct error *sinks_finish(struct sinks *sinks);

static inline bool sinks_are_given(const struct sinks *sinks)
{
	return sinks->folder.path || sinks->push.options;
}

/** Deliver @sum, which is of one process. A receiver gets a profile for each kind of sample. */
void sinks_take_sum(struct sinks *sinks, struct sum *sum);

/** Deliver the @pprof of the CPU time of a process with @labels, which begins at @unix_ns. */
void sinks_take(struct sinks *sinks, uint64_t unix_ns, const struct buffer *labels,
		const struct buffer *pprof);

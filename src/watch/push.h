/*
 * push.h: get profiles to a receiver, by way of a spool on disk.
 *
 * A child process empties the spool, so that no slow name server or receiver holds up the rest. A
 * request that the spool cannot take is handed to it as a file in memory.
 */
#pragma once

#include "base/child.h"
#include "model/kind.h"
#include "watch/journal.h"
#include "watch/options.h"
#include "watch/retention.h"

#define PUSH_EXTENSION ".push" /* of the requests in the spool */

/** In memory that the child shares. */
struct push_counts {
	uint64_t accepted, rejected, failures;
	uint64_t unspooled, unspooled_accepted; /* requests that were handed over in memory */
};

struct push {
	const struct push_options *options;
	struct journal *journal;
	char *spool_path;
	struct retention spool;
	struct push_counts *counts;
	int lock;
	struct child sender;
};

#define PUSH_INIT ((struct push){ .lock = -1, .sender.channel = -1 })

/** Take the spool, and start to send what an earlier run has left in it. */
MUST_CHECK struct error *push_start(struct push *push, const struct push_options *options,
				    struct journal *journal);

/** Spool the pprof @profile of the samples of @kind of a process with @labels. */
MUST_CHECK struct error *push_profile(struct push *push, uint64_t unix_ns,
				      const struct buffer *labels, enum sample_kind kind,
				      const struct buffer *profile);

/**
 * Give what waits a few seconds to leave. Fails if profiles were lost, or if the receiver has only
 * refused. This and the next accept one that was never started.
 */
MUST_CHECK struct error *push_finish(struct push *push);
void push_deinit(struct push *push);

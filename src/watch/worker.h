/*
 * worker.h: the child processes that examine and record one process each.
 *
 * All that a target can influence is done here: its files, its memory and its runtime's answers. So
 * a target can hang or crash nothing but its own workers.
 */
#pragma once

#include "base/child.h"
#include "watch/history.h"
#include "watch/retention.h"

enum job {
	JOB_SAMPLE, /* continuously, with the metrics */
	JOB_DETAIL, /* sample faster, for as long as a trigger's recording lasts */
	JOB_RECORDING, /* save one from the history */
	JOB_STACKS,
	JOB_HEAP,
};

struct assignment {
	const struct watch_options *options;
	enum job job;
	const struct history *history;
	struct kallsyms *kernel;
	const struct retention *folder;
};

/** Start a worker, which stops at SIGTERM and when we die. */
MUST_CHECK struct error *worker_start(const struct assignment *assignment, struct child *child_out);

/*
 * wait_looks.h: snapshots of who waits for what, written into a sampled recording.
 *
 * With ->wants_waits there is one at each end. While lock waits are recorded, brief ones in between
 * show what the locks' owners do. Each is written once the samples have reached its time, since
 * only then are its threads' stacks named.
 */
#pragma once

#include "base/util.h"

struct process;
struct sampler;

/** All of these accept NULL. */
struct wait_looks;

/** NULL if the recording wants none. The sampler must have adopted @process. */
struct wait_looks *wait_looks_create(struct sampler *sampler, const struct process *process);
void wait_looks_destroy(struct wait_looks *looks);

/** Read the pending awaits. It takes long for a large heap, so call it while nothing is sampled. */
void wait_looks_read_awaits(struct wait_looks *looks);

/** Look at the locks as of @now_ns if that is due, or @is_last. */
void wait_looks_read_locks(struct wait_looks *looks, uint64_t now_ns, bool is_last);

/** Write those that were taken before @time_ns. */
void wait_looks_write(struct wait_looks *looks, uint64_t time_ns);

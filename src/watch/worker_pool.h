/* worker_pool.h: the workers, one for each process: starting them, hearing them, and replacing
 * them. */
#pragma once

#include "watch/finder.h"
#include "watch/sinks.h"
#include "watch/sum.h"
#include "watch/worker.h"

#include <poll.h>

struct member {
	pid_t pid, worker;
	int channel; /* -1 once it has gone */
	enum job job;
	bool is_lingering; /* it has failed to sample, and reads only metrics */
	struct buffer labels; /* empty until the process is chosen */
	const struct engine *engine; /* NULL until recording has begun */
	uint64_t started_ns, cut_ns; /* the latest cut that it was sent */
	uint64_t reached_ns; /* it has delivered all up to here */

	struct sum period; /* its segments so far */
};

struct worker_pool_counts {
	uint64_t samples, lost, attachments, failures, triggers;
};

/** Set the first five members; the rest is zeroes. */
struct worker_pool {
	const struct watch_options *options;
	struct sinks *sinks;
	struct journal *journal;
	/** Hears of each segment of process @pid, which ends at @end_ns. */
	void (*overhear)(void *context, pid_t pid, const struct segment *segment, uint64_t end_ns);
	void *context;

	struct kallsyms *kernel;
	struct finder finder;
	VEC(struct member) members;
	VEC(struct history) histories;
	struct worker_pool_counts counts;
	bool is_stopping;
};

void worker_pool_init(struct worker_pool *pool);

/** Kill any worker that is left, and deliver what it had sent. */
void worker_pool_kill(struct worker_pool *pool);
void worker_pool_deinit(struct worker_pool *pool);

/** Look for new processes, and kill workers that are stuck. */
MUST_CHECK struct error *worker_pool_patrol(struct worker_pool *pool, uint64_t now_ns);

/** Start workers for the processes that have been found, a few at a time. */
void worker_pool_recruit(struct worker_pool *pool, uint64_t now_ns);

/** Take what the workers have sent. @fds are their channels in order, as poll() left them. */
void worker_pool_listen(struct worker_pool *pool, const struct pollfd *fds);

/** The history of process @pid, or NULL. */
struct history *worker_pool_history(const struct worker_pool *pool, pid_t pid);

/** A worker that does @job for process @pid, or for any if that is 0; or NULL. */
struct member *worker_pool_find(const struct worker_pool *pool, pid_t pid, enum job job);

void worker_pool_enlist(struct worker_pool *pool, const struct history *history, enum job job);

/** Whether it is sampling continuously. */
static inline bool member_takes_cuts(const struct member *member)
{
	return member->engine && member->job == JOB_SAMPLE;
}

void member_cut(struct member *member, struct cut cut);
void worker_pool_cut(struct worker_pool *pool, struct cut cut);

/** Whether all workers that take cuts have delivered up to @time_ns. */
bool worker_pool_has_reached(const struct worker_pool *pool, uint64_t time_ns);

/** Have all workers deliver what they have, and end. */
void worker_pool_stop(struct worker_pool *pool);

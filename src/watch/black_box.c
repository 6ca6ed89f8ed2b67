#include "watch/black_box.h"

#include "base/wait.h"

#include <errno.h>
#include <signal.h>

#define CHECK_NS (250 * NS_PER_MS)

/* With less, a second sampler would hasten the kill, or be refused the methods' names. */
#define ROOM_FOR_DETAIL (32 * MIB)

static bool is_short_of_memory(const struct history *history)
{
	return readings_recent(history->readings, METRIC_MEMORY_LIMIT, 0) -
		       readings_recent(history->readings, METRIC_MEMORY, 0) <
	       ROOM_FOR_DETAIL;
}

static bool take_wish(struct history *history, enum capture_kind kind)
{
	bool is_wanted = history->wanted & 1U << kind;

	history->wanted &= ~(1U << kind);
	return is_wanted;
}

static void begin_captures(struct worker_pool *pool, struct history *history)
{
	if (take_wish(history, CAPTURE_RECORDING) && !is_short_of_memory(history))
		worker_pool_enlist(pool, history, JOB_DETAIL);
	if (!worker_pool_find(pool, history->pid, JOB_STACKS) && take_wish(history, CAPTURE_STACKS))
		worker_pool_enlist(pool, history, JOB_STACKS);
	/* A snapshot would show in the stacks, and takes so much memory that they go one by one. */
	if (!worker_pool_find(pool, history->pid, JOB_STACKS) &&
	    !worker_pool_find(pool, 0, JOB_HEAP) && take_wish(history, CAPTURE_HEAP))
		worker_pool_enlist(pool, history, JOB_HEAP);
}

/* If no detailed recording can be had, the segments cover that time instead. */
static void advance_recording(struct worker_pool *pool, struct history *history, uint64_t now_ns)
{
	struct member *sampler = worker_pool_find(pool, history->pid, JOB_SAMPLE);
	const struct member *detail = worker_pool_find(pool, history->pid, JOB_DETAIL);

	if (detail && history->is_full && !history->until_ns)
		kill(detail->worker, SIGTERM);
	if (!history->is_full &&
	    (detail || (!pool->is_stopping &&
			now_ns < history->fired_ns + pool->options->trigger_duration_ns)))
		return;
	if (!history->until_ns) {
		history->until_ns = wait_now_ns();
		if (sampler)
			member_cut(sampler, (struct cut){ history->until_ns });
	}
	if (detail ||
	    (sampler && member_takes_cuts(sampler) && sampler->reached_ns < history->until_ns))
		return;
	worker_pool_enlist(pool, history, JOB_RECORDING);
	history_end_recording(history);
}

static uint64_t last_reading_ns(const struct history *history)
{
	struct reading_range range = readings_range(history->readings);

	return range.end ? readings_get(history->readings, range.end - 1)->time_ns : 0;
}

/* Returns whether @history is still needed. */
static bool tend(struct worker_pool *pool, struct history *history, uint64_t now_ns)
{
	bool has_worker = worker_pool_find(pool, history->pid, JOB_SAMPLE) ||
			  worker_pool_find(pool, history->pid, JOB_DETAIL);

	if (!history->labels.size)
		return has_worker;
	/* It has ended while no worker was there to see how. */
	if (!has_worker && !history->end_ns && kill(history->pid, 0) && errno == ESRCH) {
		history->end_ns = last_reading_ns(history);
		history->cause.status = -1;
	}
	if (history->end_ns) {
		if (!has_worker && pool->sinks->folder.path)
			worker_pool_enlist(pool, history, JOB_RECORDING);
		return has_worker;
	}
	if (!pool->is_stopping) {
		pool->counts.triggers +=
			history_check_triggers(history, pool->options, pool->journal);
		if (history->wanted)
			begin_captures(pool, history);
	}
	if (history->fired)
		advance_recording(pool, history, now_ns);
	return has_worker || history->fired ||
	       now_ns < last_reading_ns(history) + HISTORY_BEFORE_END_NS;
}

uint64_t black_box_tend(struct worker_pool *pool, uint64_t now_ns)
{
	size_t kept = 0;

	VEC_EACH (history, &pool->histories) {
		if (tend(pool, history, now_ns))
			pool->histories.items[kept++] = *history;
		else
			history_deinit(history);
	}
	pool->histories.count = kept;
	return pool->options->triggers.count ? now_ns + CHECK_NS : WAIT_FOREVER;
}

/*
 * watcher.h: what the kernel knows of a target while it is recorded, as events of the Sideflame
 * provider: its threads' names and CPU times, and its metrics.
 */
#pragma once

#include "base/idmap.h"
#include "protocol/own_events.h"
#include "source/metrics/source.h"
#include "target/exit_watch.h"
#include "target/threads.h"

struct watched_thread {
	pid_t tid, inner_tid;
	struct thread_clock clock;
	uint64_t told_ns; /* events account for its time up to here */
	uint64_t seen_ns, named_ns;
	char name[16];
};

struct watcher {
	const struct target *target;
	bool watches_threads;
	void (*emit)(void *context, enum own_event id, uint64_t time_ns,
		     const struct buffer *payload);
	void *context;
	const uint64_t *origin_ns; /* when the current trace began, by wait_now_ns() */
	bool watches_total; /* the CPU time of the process, without that of its threads */
	bool is_launched; /* by us, so that its exit with status 0 is no news */

	uint64_t due_ns; /* when watcher_poll() has work to do */
	uint64_t now_ns, last_ns, metrics_due_ns;
	struct idmap tids;
	VEC(struct watched_thread) threads;
	struct metric_source *metrics;
	bool is_short_of_memory; /* as of the last poll */
	uint64_t process_cpu_ns;
	uint64_t oom_kills, oom_kill_ns; /* the count, and when it was seen to rise */
	struct exit_watch exit_watch;
	const char *stopped; /* how it was at the first poll, if it was */
	bool has_told_end;
	struct buffer payload, scratch;
};

/** Set the first six members, then call this. It emits nothing yet. */
void watcher_init(struct watcher *watcher);
void watcher_deinit(struct watcher *watcher);

/** Look at the target, and emit what has changed. The last call is @is_final. */
void watcher_poll(struct watcher *watcher, bool is_final);

/** Emit how the target has ended, if it has and that is not yet told. The last poll does too. */
void watcher_tell_end(struct watcher *watcher);

/** Whether the kernel killed for memory in the target's cgroup just before the last poll. */
bool watcher_saw_oom_kill(const struct watcher *watcher);

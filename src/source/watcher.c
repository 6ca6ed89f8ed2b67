#include "source/watcher.h"

#include "base/text.h"
#include "base/wait.h"
#include "target/cost.h"

#include <stdio.h>

#define WINDOW_NS (100 * NS_PER_MS)

/* With many threads the window grows, so that looking takes at most 1% of a processor. */
#define WINDOW_PER_THREAD_NS NS_PER_MS

/* So that a recording that is killed lacks little. */
#define IDLE_REPORT_NS (2 * NS_PER_S)
#define NAME_CHECK_NS NS_PER_S
#define METRICS_PERIOD_NS NS_PER_S

void watcher_init(struct watcher *watcher)
{
	watcher->metrics = metric_source_open(watcher->target, METRICS_FRUGAL);
	exit_watch_init(&watcher->exit_watch, watcher->target);
}

void watcher_deinit(struct watcher *watcher)
{
	metric_source_close(watcher->metrics);
	exit_watch_deinit(&watcher->exit_watch);
	idmap_deinit(&watcher->tids);
	free(watcher->threads.items);
	buffer_deinit(&watcher->payload);
	buffer_deinit(&watcher->scratch);
}

static void check_name(struct watcher *w, struct watched_thread *thread)
{
	thread->named_ns = w->now_ns;
	if (!thread_read_file(w->target, thread->tid, "comm", &w->scratch))
		return;
	const char *name = text_trim(w->scratch.data);

	if (!strncmp(name, thread->name, sizeof(thread->name) - 1))
		return;
	snprintf(thread->name, sizeof(thread->name), "%s", name);
	own_event_thread_name(&w->payload, (uint64_t)thread->inner_tid, thread->name);
	w->emit(w->context, OWN_THREAD_NAME, w->now_ns, &w->payload);
}

static void report_cpu(struct watcher *w, struct watched_thread *thread, uint64_t cpu_ns,
		       uint64_t queued_ns)
{
	own_event_thread_cpu(&w->payload,
			     &(struct own_thread_cpu){ (uint64_t)thread->inner_tid,
						       w->last_ns - thread->told_ns,
						       w->now_ns - w->last_ns, cpu_ns, queued_ns });
	w->emit(w->context, OWN_THREAD_CPU, w->now_ns, &w->payload);
	thread->told_ns = w->now_ns;
}

static void look_at_thread(void *context, const struct target *target, pid_t tid)
{
	struct watcher *w = context;
	struct thread_clock clock;

	if (!thread_read_clock(target, tid, &w->scratch, &clock))
		return;
	struct watched_thread *thread = IDMAP_ITEM(&w->tids, &w->threads, (uint64_t)tid);
	bool is_first_look = w->last_ns == w->now_ns;

	/* A clock that went back belongs to a new thread with an old id. */
	if (!thread->tid || clock.cpu_ns < thread->clock.cpu_ns) {
		*thread = (struct watched_thread){ tid, thread_inner_id(target, tid),
						   .told_ns = w->last_ns };
		thread->clock = is_first_look ? clock : thread->clock;
	}
	thread->seen_ns = w->now_ns;
	bool is_new = !thread->named_ns, has_run = clock.cpu_ns > thread->clock.cpu_ns;
	if (is_new || (has_run && w->now_ns - thread->named_ns >= NAME_CHECK_NS))
		check_name(w, thread);
	if (is_new || has_run || w->now_ns - thread->told_ns >= IDLE_REPORT_NS)
		report_cpu(w, thread, clock.cpu_ns - thread->clock.cpu_ns,
			   clock.queued_ns - MIN(thread->clock.queued_ns, clock.queued_ns));
	thread->clock = clock;
}

/* Account for the threads that have ended, and forget them. */
static void sweep(struct watcher *w, bool is_final)
{
	size_t kept = 0, count = w->threads.count;

	for (size_t i = 0; i < count; i++) {
		struct watched_thread thread = w->threads.items[i];
		bool has_ended = thread.seen_ns != w->now_ns;

		if (thread.told_ns != w->now_ns && (has_ended || is_final))
			report_cpu(w, &thread, has_ended ? OWN_CPU_UNKNOWN : 0, 0);
		if (!has_ended)
			w->threads.items[kept++] = thread;
	}
	if (kept == count)
		return;
	w->threads.count = kept;
	idmap_deinit(&w->tids);
	VEC_EACH (thread, &w->threads)
		idmap_add(&w->tids, (uint64_t)thread->tid);
}

/* If the process has gone, the samples of its last window are judged by their stacks. */
static void look_at_process(struct watcher *w)
{
	uint64_t cpu_ns = threads_total_cpu_ns(w->target);

	/* A process that has gone cannot be asked what it used since the last look. */
	if (w->process_cpu_ns && (cpu_ns >= w->process_cpu_ns || !cpu_ns)) {
		own_event_process_cpu(&w->payload,
				      cpu_ns ? cpu_ns - w->process_cpu_ns : OWN_CPU_UNKNOWN);
		w->emit(w->context, OWN_PROCESS_CPU, w->now_ns, &w->payload);
	}
	w->process_cpu_ns = cpu_ns;
}

static void look_at_metrics(struct watcher *w)
{
	struct metric_reading reading;

	metric_source_read(w->metrics, &reading);
	const struct cgroup_state *state = metric_source_cgroup(w->metrics);

	w->metrics_due_ns = w->now_ns + METRICS_PERIOD_NS - WINDOW_NS / 2;
	w->is_short_of_memory = state->memory_room < COST_MEMORY_RESERVE;
	if (reading.window_ns && state->oom_kills > w->oom_kills)
		w->oom_kill_ns = w->now_ns;
	w->oom_kills = MAX(w->oom_kills, state->oom_kills);
	reading.time_ns -= MIN(*w->origin_ns, reading.time_ns);
	own_event_metrics(&w->payload, &reading);
	w->emit(w->context, OWN_METRICS, w->now_ns, &w->payload);
}

static void emit_property(struct watcher *w, const char *key, const char *value)
{
	own_event_property(&w->payload, key, value);
	w->emit(w->context, OWN_PROPERTY, w->now_ns, &w->payload);
}

void watcher_tell_end(struct watcher *watcher)
{
	if (!watcher->target || watcher->has_told_end || target_is_alive(watcher->target))
		return;
	struct exit_cause cause = exit_watch_read(&watcher->exit_watch);
	SCOPED(mem_drop) char *how = exit_cause_describe(&watcher->exit_watch, cause);

	watcher->has_told_end = true;
	if (watcher->is_launched && cause.status <= 0 && !cause.is_oom_kill)
		return;
	emit_property(watcher, OWN_KEY_ENDED, how ?: EXIT_UNKNOWN);
	if (cause.is_oom_kill || cause.may_be_oom_kill)
		emit_property(watcher, OWN_KEY_OOM_KILL, cause.is_oom_kill ? "yes" : "maybe");
}

/* NULL if it may run. */
static const char *describe_stop(const struct watcher *w)
{
	if (metric_source_cgroup(w->metrics)->is_frozen)
		return "its cgroup was frozen";
	return thread_state(w->target, w->target->pid) == 'T' ? "it was stopped by a signal" : NULL;
}

void watcher_poll(struct watcher *watcher, bool is_final)
{
	bool is_first = !watcher->last_ns;

	watcher->now_ns = wait_now_ns();
	if (watcher->now_ns < watcher->due_ns && !is_final)
		return;
	watcher->last_ns = watcher->last_ns ?: watcher->now_ns;
	if (is_first)
		emit_property(watcher, OWN_KEY_ENDED, "");
	if (is_final)
		watcher_tell_end(watcher);
	if (watcher->watches_threads) {
		threads_each(watcher->target, look_at_thread, watcher);
		sweep(watcher, is_final);
	}
	if (watcher->watches_threads || watcher->watches_total)
		look_at_process(watcher);
	if (is_final || watcher->now_ns >= watcher->metrics_due_ns)
		look_at_metrics(watcher);
	if (is_first)
		watcher->stopped = describe_stop(watcher);
	else if (is_final && watcher->stopped && describe_stop(watcher))
		emit_property(watcher, OWN_KEY_STOPPED, watcher->stopped);
	watcher->last_ns = watcher->now_ns;
	watcher->due_ns =
		watcher->now_ns + MAX(WINDOW_NS, watcher->threads.count * WINDOW_PER_THREAD_NS);
}

bool watcher_saw_oom_kill(const struct watcher *watcher)
{
	return watcher->oom_kill_ns &&
	       watcher->now_ns - watcher->oom_kill_ns < METRICS_PERIOD_NS / 2;
}

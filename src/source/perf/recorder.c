#include "source/perf/recorder.h"

#include "base/fd.h"
#include "base/wait.h"
#include "source/mono/launch.h"
#include "source/perf/records.h"
#include "source/perf/tuning.h"
#include "source/sampling/run.h"
#include "source/sampling/snapshot.h"

#include <unistd.h>

/* A launched program's runtime must be found while it starts, and short-lived threads early. */
#define QUICK_TICK_NS (20 * NS_PER_MS)
#define EARLY_NS (200 * NS_PER_MS)

/* A ring that fills faster wakes us by itself, as do all of a recording in segments. */
#define MIN_FILL_NS (100 * NS_PER_MS)

/* Events are tuned each second, and sooner when switches are being lost. */
#define MIN_TUNING_NS (100 * NS_PER_MS)

/* Page faults and the like come in bursts, which a slower rate would blur. */
#define EVENT_INTERVAL_NS (NS_PER_S / 999)

struct recorder {
	struct sampling_run run;
	struct target *self;
	int cgroup_fd; /* CPU time is sampled in all of this cgroup, unless it is -1 */
	bool samples_machine, has_widened;
	struct perf_churn churn;
	struct mono_launch mono;

	struct perf_source sources[PERF_SOURCES];
	struct perf_tuning tunings[PERF_SOURCES];
	struct perf_reader reader;
	uint64_t told_throttlings, tuned_ns;
};

static void deinit(struct sampling_run *run)
{
	struct recorder *r = (struct recorder *)run;

	for (size_t i = 0; i < PERF_SOURCES; i++)
		perf_source_deinit(&r->sources[i]);
	perf_reader_deinit(&r->reader);
	sampling_run_deinit(&r->run);
	mono_launch_deinit(&r->mono);
	target_close(r->self);
	fd_close(&r->cgroup_fd);
}

/* Before a command is launched there is no process, and the scope is what we launch. */
static struct error *attach(struct recorder *r, struct perf_source *source)
{
	VEC(const struct target *) targets = { 0 };

	VEC_EACH (process, &r->run.sampler.thread_table.processes)
		if (*process && (*process)->target)
			VEC_PUSH(&targets, (*process)->target);
	struct perf_scope scope = { source->is_switches ? -1 : r->cgroup_fd,
				    !source->is_switches && r->samples_machine, targets.items,
				    targets.count, !r->run.target };
	struct error *err = perf_source_attach(source, &scope);

	free(targets.items);
	return err;
}

/*
 * Events on a cgroup or on the machine belong to processors, and so see threads that live for less
 * than an interval. They need privilege, and tell nothing of waits.
 */
static bool attach_to_cgroup(struct recorder *r)
{
	r->cgroup_fd = r->run.target ? cgroup_open_for_perf(r->run.target) : -1;
	if (r->cgroup_fd >= 0 && error_ignore(attach(r, &r->sources[SOURCE_CPU])))
		fd_close(&r->cgroup_fd);
	return r->cgroup_fd >= 0;
}

static bool may_widen(const struct recorder *r)
{
	return r->sources[SOURCE_CPU].with_kernel && !r->sources[SOURCE_CPU].event &&
	       !r->has_widened;
}

/* Other processes are then interrupted too, so this is only for where threads come and go. */
static void widen(struct recorder *r)
{
	r->has_widened = true;
	if (!attach_to_cgroup(r)) {
		r->samples_machine = true;
		r->samples_machine = !error_ignore(attach(r, &r->sources[SOURCE_CPU]));
	}
	r->reader.hears_strangers = r->samples_machine;
	r->reader.forget_ns = wait_now_ns();
}

static struct error *start_sampling(struct recorder *r)
{
	struct perf_source *cpu = &r->sources[SOURCE_CPU];

	if (perf_follows_waits(r->run.recording))
		return attach(r, cpu) ?: attach(r, &r->sources[SOURCE_SWITCHES]);
	r->has_widened = r->run.target && may_widen(r) && *r->run.subject->process->container.id &&
			 attach_to_cgroup(r);
	return r->has_widened ? NULL : attach(r, cpu);
}

static struct error *start(struct recorder *r)
{
	struct subject *subject = r->run.subject;

	if (!r->run.target && mono_is_command(subject->command))
		TRY(mono_launch_prepare(&r->mono));
	TRY(perf_source_open(&r->sources[SOURCE_CPU]));
	if (perf_follows_waits(r->run.recording))
		TRY(perf_source_open(&r->sources[SOURCE_SWITCHES]));
	/*
	 * Later, the rings would fill meanwhile. A target's runtime is asked for its names first.
	 */
	if (!r->run.target && r->sources[SOURCE_CPU].with_kernel)
		kallsyms_load(r->run.sampler.library.unwinding.kernel);
	TRY(sampling_run_attach(&r->run));
	TRY(start_sampling(r));
	/* The pids that the events were opened on were the target's only if it is still there. */
	if (r->run.target && !target_is_alive(r->run.target))
		return error_create(ERROR_FAILED, "it has ended");
	if (!r->run.target)
		TRY(mono_launch_run(&r->mono, subject));
	sampling_run_begin(&r->run, r->sources[SOURCE_CPU].period);
	if (!r->sources[SOURCE_CPU].with_kernel && !r->run.recording->is_snapshot)
		gaps_caveat(
			&r->run.sampler.gaps, &r->run.sampler.file,
			"user frames only: time in the kernel is left out, since sampling it takes "
			"CAP_PERFMON or kernel.perf_event_paranoid=1");
	if (perf_follows_waits(r->run.recording))
		sampler_find_sleepers(&r->run.sampler, r->run.feed.start_ns);
	return NULL;
}

static void tell_throttling(struct recorder *r, uint64_t time_ns)
{
	sampling_run_property(&r->run, OWN_KEY_THROTTLED, r->reader.throttlings, time_ns);
	r->told_throttlings = r->reader.throttlings;
}

static void tune(struct recorder *r, uint64_t now_ns)
{
	struct copy_stats *stats[PERF_SOURCES] = { &r->run.sampler.running,
						   &r->run.sampler.waiting };
	struct perf_source *switches = &r->sources[SOURCE_SWITCHES];
	uint64_t elapsed_ns = now_ns - MAX(r->tuned_ns, r->run.feed.start_ns);

	if (elapsed_ns < MIN_TUNING_NS)
		return;
	/* News of mappings may have been among what was lost. */
	if (r->sources[SOURCE_CPU].lost > r->tunings[SOURCE_CPU].lost)
		sampling_run_read_maps(&r->run);
	bool has_new_period = perf_tune_switches(&r->tunings[SOURCE_SWITCHES], switches,
						 r->reader.switches, elapsed_ns);

	r->reader.switches = 0;
	r->tuned_ns = now_ns;
	for (size_t i = 0; i < PERF_SOURCES; i++) {
		struct perf_source *source = &r->sources[i];

		if (source->rings.count && (perf_tune_copies(&r->tunings[i], source, stats[i]) ||
					    (source == switches && has_new_period)))
			error_ignore(attach(r, source));
	}
	if (switches->period > 1)
		gaps_caveat(
			&r->run.sampler.gaps, &r->run.sampler.file,
			"threads switch so often that only some waits have their own stack; a short "
			"wait is shown at the stack of an earlier one");
	r->reader.forget_ns = wait_now_ns();
}

static void check(struct sampling_run *run, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)run;

	tune(r, now_ns);
	if (r->reader.throttlings > r->told_throttlings)
		tell_throttling(r, 0);
}

static bool drain(struct sampling_run *run, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)run;
	pid_t mono = mono_launch_take(&r->mono);

	perf_reader_drain(&r->reader, now_ns);
	if (r->sources[SOURCE_SWITCHES].lost > r->tunings[SOURCE_SWITCHES].lost)
		tune(r, now_ns);
	if (may_widen(r) &&
	    perf_churn_is_high(&r->churn, r->reader.endings, r->reader.samples, now_ns))
		widen(r);
	if (mono)
		sampled_process_read_maps(
			thread_table_thread(&run->sampler.thread_table, mono, mono)->process);
	mono_launch_resume(&r->mono);
	return true;
}

/* Each processor's ring would wake us by itself. Those that fill slowly are emptied all at once. */
static uint64_t watch(struct sampling_run *run, poll_list *fds)
{
	const struct recorder *r = (struct recorder *)run;
	uint64_t now_ns = wait_now_ns();
	bool is_early = may_widen(r) && now_ns - run->feed.start_ns < EARLY_NS;
	uint64_t due_ns = run->target && !is_early ? WAIT_FOREVER : now_ns + QUICK_TICK_NS;

	for (size_t i = 0; i < PERF_SOURCES; i++) {
		uint64_t fill_ns = perf_source_fill_ns(&r->sources[i]);

		if (fill_ns >= MIN_FILL_NS && !run->recording->segments) {
			due_ns = MIN(due_ns, now_ns + fill_ns);
			continue;
		}
		VEC_EACH (ring, &r->sources[i].rings)
			VEC_PUSH(fds, (struct pollfd){ ring->fd, POLLIN, 0 });
	}
	return due_ns;
}

static struct error *stop(struct sampling_run *run, uint64_t end_ns)
{
	struct recorder *r = (struct recorder *)run;

	for (size_t i = 0; i < PERF_SOURCES; i++)
		perf_source_detach(&r->sources[i]);
	perf_reader_drain(&r->reader, end_ns);
	perf_reader_count_loss(&r->reader);
	if (r->run.recording->is_snapshot)
		snapshot_take(&r->run.sampler, end_ns);
	sampler_settle(&r->run.sampler, end_ns);
	/* This last event also gives the recording its length. */
	tell_throttling(r, r->run.sampler.file.is_full ? 0 : end_ns);
	return sampler_finish(&r->run.sampler);
}

struct error *perf_open_feed(const struct request *request, bool with_kernel,
			     struct feed **feed_out)
{
	static const struct sampling_source source = { drain, check, watch, stop, deinit };
	const struct recording *recording = request->recording;
	const struct target *target = subject_target(request->subject);
	bool is_event = sample_kind_is_perf_event(recording->kind);
	struct target *self = NULL;

	if (!target)
		TRY(target_open(getpid(), &self));
	struct recorder *r = NEW(struct recorder);

	*r = (struct recorder){
		.self = self,
		.cgroup_fd = -1,
		.mono = MONO_LAUNCH_INIT,
		.sources = { { false, with_kernel,
			       recording->interval_ns ?:
				       is_event	      ? EVENT_INTERVAL_NS :
							PERF_DEFAULT_INTERVAL_NS,
			       is_event ? &sample_kinds[recording->kind] : NULL },
			     { true, with_kernel, 1 } },
		.reader = { &r->run.sampler, r->sources, target ? target->pid : 0 },
	};
	fd_raise_limit();
	sampling_run_init(&r->run, request, &source, target ?: self);
	r->run.sampler.has_kernel_frames = with_kernel;
	r->run.sampler.lacks_kernel = !with_kernel;
	*feed_out = &r->run.feed;
	return start(r);
}

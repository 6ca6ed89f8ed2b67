#include "source/sampling/run.h"

#include "base/command.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "source/application_files.h"
#include "source/eventpipe/diagnose.h"
#include "source/mono/module.h"
#include "source/segments.h"
#include "target/cost.h"

#include <inttypes.h>

#define CHECK_NS NS_PER_S
#define DIAGNOSIS_TIMEOUT_NS NS_PER_S
#define MAX_COMMAND_LENGTH 500
#define MIN_INTERVAL_NS (NS_PER_S / 5000)
#define MAX_INTERVAL_NS NS_PER_S

struct error *sampling_check_interval(const struct recording *recording)
{
	uint64_t interval_ns = recording->interval_ns;

	if (!interval_ns || (interval_ns >= MIN_INTERVAL_NS && interval_ns <= MAX_INTERVAL_NS))
		return NULL;
	return error_create(ERROR_USAGE, "the interval must be from 200us (5000hz) to 1s, not %s",
			    units_time(interval_ns).text);
}

void sampling_run_deinit(struct sampling_run *run)
{
	watcher_deinit(&run->watcher);
	sampler_deinit(&run->sampler);
}

static void emit_watched(void *context, enum own_event id, uint64_t time_ns,
			 const struct buffer *payload)
{
	struct sampling_run *r = context;

	(void)time_ns; /* the samples lag behind it */
	sample_file_own_event(&r->sampler.file, id, r->sampler.written_ns, payload);
}

static char *describe_command(const struct sampling_run *r)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	bool keeps = r->recording->with_arguments;

	if (r->target)
		return target_describe_command(r->target, keeps);
	for (char **word = r->subject->command; *word; word++) {
		buffer_add_text(&text, *word);
		buffer_add_byte(&text, keeps && word[1] ? ' ' : 0);
	}
	return keeps ? buffer_take(&text) : command_summarize(&text);
}

static void describe(struct sampling_run *r)
{
	struct sampler *sampler = &r->sampler;
	const struct runtime *runtime = r->target ? &r->subject->process->runtime : NULL;
	SCOPED(mem_drop) char *command = describe_command(r);

	command[text_prefix_size(command, MAX_COMMAND_LENGTH)] = '\0';
	sample_file_property(&sampler->file, OWN_KEY_COMMAND, command);
	SCOPED(mem_drop) char *evidence = application_files_read(r->target, r->subject->command);

	if (evidence)
		sample_file_property(&sampler->file, OWN_KEY_APPLICATION, evidence);
	if (runtime && runtime->is_managed) {
		SCOPED(mem_drop) char *name = runtime_describe(runtime);

		sample_file_property(&sampler->file, OWN_KEY_RUNTIME, name);
	}
	if (r->recording->kind == SAMPLE_WALL)
		sample_file_property(&sampler->file, OWN_KEY_WAITS, "1");
	if (sample_kind_stands_alone(r->recording->kind)) {
		SCOPED(mem_drop)
		char *key =
			mem_printf(OWN_KEY_ESTIMATE "%s", sample_kinds[r->recording->kind].name);

		sample_file_property(&sampler->file, key,
				     r->recording->kind == SAMPLE_AWAIT ?
					     "from looks at what was waiting" :
					     "from a sample of the events");
	}
}

void sampling_run_read_maps(struct sampling_run *run)
{
	VEC_EACH (process, &run->sampler.thread_table.processes)
		if (*process)
			sampled_process_read_maps(*process);
}

/* Warn at the start, so that the user does not wait for a profile without method names. */
static void warn_of_names(struct sampling_run *r, struct code_feed *feed)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	SCOPED(mem_drop) char *mono = mono_module_warning(r->subject->process);

	if (mono)
		recording_notice(r->recording, true, "%s", mono);
	if (!feed || !feed->problem)
		return;
	eventpipe_diagnose(r->subject->process, DIAGNOSIS_TIMEOUT_NS, &diagnosis);
	if (diagnosis.cause)
		mem_replace(&feed->problem, MOVE(diagnosis.detail));
	recording_notice(r->recording, true,
			 "managed frames will have no names but a perf map's, since %s%s%s",
			 feed->problem, diagnosis.fix ? "; " : "", diagnosis.fix ?: "");
}

struct error *sampling_run_attach(struct sampling_run *run)
{
	const struct process *process = run->subject->process;

	if (process) {
		recording_note_attached(run->recording, process);
		warn_of_names(run, sampler_adopt(&run->sampler, process)->feed);
		run->sampler.looks = wait_looks_create(&run->sampler, process);
		if (!run->recording->is_snapshot)
			wait_looks_read_awaits(run->sampler.looks);
	}
	if (wait_interrupts())
		return error_create(ERROR_INTERRUPTED, "interrupted before the first sample");
	run->feed.start_ns = run->checked_ns = wait_now_ns();
	return NULL;
}

void sampling_run_begin(struct sampling_run *run, uint64_t interval_ns)
{
	pid_t pid = run->target ? run->target->inner_pid : run->subject->launch.pid;

	sampling_run_read_maps(run);
	sampler_begin(&run->sampler,
		      &(struct v6_header){ run->feed.start_ns, (uint64_t)pid, interval_ns },
		      run->feed.request->engine->name);
	describe(run);
	if (run->target && !run->recording->segments) {
		run->watcher = (struct watcher){ run->target,
						 false,
						 emit_watched,
						 run,
						 &run->sampler.file.start_ns,
						 .watches_total = true,
						 .is_launched = run->subject->command };
		watcher_init(&run->watcher);
	}
}

void sampling_run_property(struct sampling_run *run, const char *key, uint64_t value,
			   uint64_t time_ns)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	SCOPED(mem_drop) char *text = mem_printf("%" PRIu64, value);

	own_event_property(&payload, key, text);
	sample_file_own_event(&run->sampler.file, OWN_PROPERTY, time_ns, &payload);
}

static uint64_t watch(struct feed *feed, poll_list *fds)
{
	struct sampling_run *r = (struct sampling_run *)feed;
	uint64_t source_due_ns = r->source->watch(r, fds), due_ns = sampler_watch(&r->sampler, fds);

	return MIN(source_due_ns, due_ns);
}

/* The captures usually tell of the end before the loop's next check. */
static bool has_ended(struct sampling_run *r)
{
	if (!r->target)
		return launch_wait(&r->subject->launch, 0);
	return !thread_table_process(&r->sampler.thread_table, r->target->pid) &&
	       !target_is_alive(r->target);
}

static bool is_short_of_memory(const struct sampling_run *r)
{
	const struct segments *segments = r->recording->segments;

	return segments ?
		       metric_source_cgroup(segments->metrics)->memory_room < COST_MEMORY_RESERVE :
		       r->watcher.is_short_of_memory;
}

static struct error *advance(struct feed *feed, uint64_t now_ns)
{
	struct sampling_run *r = (struct sampling_run *)feed;
	bool is_due = now_ns - r->checked_ns >= CHECK_NS;

	feed->is_done = !r->source->drain(r, now_ns);
	if (r->watcher.target && (is_due || !r->watcher.last_ns))
		watcher_poll(&r->watcher, false);
	feed->has_ended = has_ended(r);
	if (feed->has_ended || feed->is_done)
		return NULL;
	if (is_due && is_short_of_memory(r) && cgroup_is_shared(r->target)) {
		gaps_caveat(
			&r->sampler.gaps, &r->sampler.file,
			"the recording ended early: sideflame shares the process's memory limit, and less than 4 MiB was left");
		feed->is_done = true;
		return NULL;
	}
	if (is_due) {
		r->source->check(r, now_ns);
		r->checked_ns = now_ns;
	}
	TRY(sampler_advance(&r->sampler, now_ns));
	feed->is_full = r->sampler.file.is_full;
	feed->size = r->sampler.file.taken;
	return NULL;
}

static struct error *stop(struct feed *feed, uint64_t end_ns)
{
	struct sampling_run *r = (struct sampling_run *)feed;

	if (feed->has_failed)
		return NULL;
	if (r->watcher.target)
		watcher_poll(&r->watcher, true);
	return r->source->stop(r, end_ns);
}

static void deinit(struct feed *feed)
{
	struct sampling_run *r = (struct sampling_run *)feed;

	r->source->deinit(r);
}

void sampling_run_init(struct sampling_run *run, const struct request *request,
		       const struct sampling_source *source, const struct target *home)
{
	static const struct feed_ops ops = { watch, advance, stop, deinit };

	run->source = source;
	run->subject = request->subject;
	run->recording = request->recording;
	run->target = subject_target(request->subject);
	run->feed =
		(struct feed){ &ops, request, .target = run->target, .life_check_ns = CHECK_NS };
	sampler_init(&run->sampler, run->recording, home);
}

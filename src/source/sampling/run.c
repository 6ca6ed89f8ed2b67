#include "source/sampling/run.h"

#include "base/command.h"
#include "base/text.h"
#include "base/wait.h"
#include "source/eventpipe/diagnose.h"
#include "source/mono/module.h"

#include <inttypes.h>
#include <unistd.h>

#define CHECK_NS NS_PER_S
#define DIAGNOSIS_TIMEOUT_NS NS_PER_S
#define MAX_COMMAND_LENGTH 500

void sampling_run_init(struct sampling_run *run, struct subject *subject,
		       const struct recording *recording, const struct target *home)
{
	run->subject = subject;
	run->recording = recording;
	run->target = subject->process ? subject->process->target : NULL;
	sampler_init(&run->sampler, recording, home);
}

void sampling_run_deinit(struct sampling_run *run)
{
	watcher_deinit(&run->watcher);
	sampler_deinit(&run->sampler);
	free(run->fds.items);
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
	if (runtime && runtime->is_managed) {
		SCOPED(mem_drop) char *name = runtime_describe(runtime);

		sample_file_property(&sampler->file, OWN_KEY_RUNTIME, name);
	}
	if (r->recording->kind == SAMPLE_WALL)
		sample_file_property(&sampler->file, OWN_KEY_WAITS, "1");
}

void sampling_run_read_maps(struct sampling_run *run)
{
	VEC_EACH (process, &run->sampler.census.processes)
		if (*process)
			sampled_process_read_maps(*process);
}

/* Now, so that nobody waits for a profile with no names. */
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

struct error *sampling_run_adopt(struct sampling_run *run)
{
	const struct process *process = run->subject->process;

	if (process) {
		recording_notice(run->recording, false, "Attached to %s (pid %d)", process->name,
				 run->target->pid);
		warn_of_names(run, sampler_adopt(&run->sampler, process)->feed);
	}
	if (wait_interrupts())
		return error_create(ERROR_INTERRUPTED, "interrupted before the first sample");
	run->start_ns = run->checked_ns = wait_now_ns();
	return NULL;
}

void sampling_run_begin(struct sampling_run *run, const char *engine, uint64_t interval_ns)
{
	pid_t pid = run->target ? run->target->inner_pid : run->subject->launch.pid;

	sampling_run_read_maps(run);
	sampler_begin(&run->sampler,
		      &(struct v6_header){ run->start_ns, (uint64_t)pid, interval_ns }, engine);
	describe(run);
	if (run->target) {
		run->watcher = (struct watcher){ run->target, false, emit_watched, run,
						 .watches_total = true };
		watcher_init(&run->watcher);
	}
}

void sampling_run_tell(struct sampling_run *run, const char *key, uint64_t value, uint64_t time_ns)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	SCOPED(mem_drop) char *text = mem_printf("%" PRIu64, value);

	own_event_property(&payload, key, text);
	sample_file_own_event(&run->sampler.file, OWN_PROPERTY, time_ns, &payload);
}

/* Returns whether the user pressed Enter. */
static bool await(struct sampling_run *r, const struct sampling_source *source, uint64_t end_ns)
{
	char line[256];

	r->fds.count = 0;
	VEC_PUSH(&r->fds,
		 (struct pollfd){ r->recording->stops_on_enter ? STDIN_FILENO : -1, POLLIN, 0 });
	uint64_t source_due_ns = source->watch(r);
	uint64_t due_ns = sampler_watch(&r->sampler, &r->fds);

	wait_poll(r->fds.items, r->fds.count, MIN(MIN(due_ns, source_due_ns), end_ns));
	return r->fds.items[0].revents && read(STDIN_FILENO, line, sizeof(line)) >= 0;
}

/* /proc is asked only when the records say so, or now and then in case they were lost. */
static bool has_ended(struct sampling_run *r, bool is_due)
{
	if (!r->target)
		return launch_wait(&r->subject->launch, 0);
	return (is_due || !census_process(&r->sampler.census, r->target->pid)) &&
	       !target_is_alive(r->target);
}

static struct error *loop(struct sampling_run *r, const struct sampling_source *source,
			  uint64_t end_ns, bool *has_ended_out)
{
	const struct recording *recording = r->recording;

	for (;;) {
		uint64_t now_ns = MIN(wait_now_ns(), end_ns);
		bool is_due = now_ns - r->checked_ns >= CHECK_NS;
		bool goes_on = source->drain(r, now_ns);

		if (r->target && (is_due || !r->watcher.last_ns))
			watcher_poll(&r->watcher, false);
		*has_ended_out = has_ended(r, is_due || !goes_on);
		if (*has_ended_out || !goes_on || now_ns == end_ns || wait_interrupts())
			return NULL;
		if (is_due && r->watcher.is_short_of_memory && cgroup_is_shared(r->target)) {
			gaps_caveat(
				&r->sampler.gaps, &r->sampler.file,
				"the recording ended early: sideflame shares the process's memory limit, and less than 4 MiB was left");
			return NULL;
		}
		if (is_due) {
			source->check(r, now_ns);
			r->checked_ns = now_ns;
		}
		TRY(sampler_advance(&r->sampler, now_ns));
		if (r->sampler.file.is_full) {
			recording_notice(recording, false, "The trace has reached --max-size.");
			return NULL;
		}
		if (is_due || recording->is_watched || now_ns - r->start_ns < CHECK_NS)
			recording_show_progress(recording, now_ns - r->start_ns,
						r->sampler.file.taken);
		if (await(r, source, end_ns))
			return NULL;
	}
}

struct error *sampling_run_loop(struct sampling_run *run, const struct sampling_source *source,
				bool *has_ended_out, uint64_t *end_ns_out)
{
	uint64_t duration_ns = run->recording->duration_ns;
	uint64_t end_ns = duration_ns ? run->start_ns + duration_ns : WAIT_FOREVER;

	TRY(loop(run, source, end_ns, has_ended_out));
	uint64_t now_ns = wait_now_ns();

	*end_ns_out = MIN(now_ns, end_ns);
	if (run->target)
		watcher_poll(&run->watcher, true);
	return NULL;
}

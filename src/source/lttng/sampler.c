#include "source/lttng/sampler.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/wait.h"
#include "format/perf_script/writer.h"
#include "format/reader.h"
#include "source/feed.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define INTERVAL_NS NS_PER_MS /* as perfcollect's */

struct sampling_child {
	const struct recording *parent;
	struct reader *reader;
	int ready; /* closed once it samples */
};

static struct error *take_bytes(void *context, const void *data, size_t size)
{
	struct sampling_child *child = context;

	fd_close(&child->ready);
	buffer_add(child->reader->input, data, size);
	return child->reader->done ? NULL : child->reader->advance(child->reader);
}

static void pass_warning(void *context, bool is_warning, const char *text)
{
	const struct sampling_child *child = context;

	if (is_warning)
		recording_notice(child->parent, true, "CPU samples: %s", text);
}

static void drop_progress(void *context, const char *text)
{
	(void)context, (void)text;
}

static struct error *write_text(struct profile *profile, const struct process *process,
				struct output *output)
{
	uint64_t start_ns = wait_now_ns() - (wait_unix_ns() - profile->info.start_unix_ns);

	if (!profile->series[SAMPLE_CPU].weight)
		return error_create(ERROR_FAILED, "the process did not run");
	output->is_irreplaceable = true;
	perf_script_write(&(struct perf_script){ profile, process->name,
						 (uint32_t)process->target->inner_pid, start_ns,
						 INTERVAL_NS },
			  output);
	TRY(timeline_error(profile->series[SAMPLE_CPU].timeline));
	return output_finish(output);
}

static _Noreturn void run(const struct process *process, const struct recording *parent,
			  const char *path, int ready)
{
	struct diagnosis diagnosis = { 0 };
	struct profile *profile = profile_create();
	struct output *output = NULL;
	bool has_ended;

	profile_want(profile, SAMPLE_CPU, DETAIL_THREADS | DETAIL_TIMELINE);
	struct sampling_child child = { parent, perf_engine.format->create(profile), ready };
	const struct recording recording = { .is_profile = true,
					     .kind = SAMPLE_CPU,
					     .interval_ns = INTERVAL_NS,
					     .symbols = parent->symbols,
					     .timeout_ns = parent->timeout_ns,
					     .write = take_bytes,
					     .notice = pass_warning,
					     .progress = drop_progress,
					     .context = &child };
	const struct request request = { &perf_engine, &(struct subject){ process }, &recording,
					 NULL, &diagnosis };
	struct error *err = output_open_unfollowed(path, &output)	     ?:
				    feed_record(&request, &has_ended)	     ?:
				    child.reader->finish(child.reader, NULL) ?:
				    write_text(profile, process, output);

	if (err && child.ready >= 0 && !diagnosis.cause)
		perf_engine.diagnose(process, parent->timeout_ns, &diagnosis);
	if (err && output && output->moved_to)
		recording_notice(parent, true, "CPU samples: %s", err->message);
	else if (err)
		recording_notice(parent, true, "there are no CPU samples: %s%s%s",
				 diagnosis.cause ? diagnosis.detail : err->message,
				 diagnosis.fix ? "; for them, " : "", diagnosis.fix ?: "");
	else if (profile->info.lost_events)
		recording_notice(parent, true, "%" PRIu64 " CPU samples were lost",
				 profile->info.lost_events);
	output_close(output);
	_exit(EXIT_SUCCESS);
}

void lttng_sampler_start(struct lttng_sampler *sampler, const struct process *process,
			 const struct recording *recording, const char *path)
{
	/* Ctrl-C must reach it once, through us. */
	const struct child_policy policy = { "sf-sampler", CHILD_OWN_SESSION, SIGTERM, CHILD_WRITES,
					     CHILD_KEEPS(STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO,
							 process->target->proc_fd) };
	struct child child;
	struct error *err = child_start(&policy, &child);
	char byte;

	if (err)
		recording_notice(recording, true, "there are no CPU samples: %s", err->message);
	else if (!child.pid)
		run(process, recording, path, child.channel);
	error_destroy(err);
	fd_read(child.channel, &byte, 1);
	fd_close(&child.channel);
	sampler->pid = child.pid;
}

void lttng_sampler_interrupt(struct lttng_sampler *sampler)
{
	if (sampler->pid && !sampler->is_interrupted)
		kill(sampler->pid, SIGTERM);
	sampler->is_interrupted = true;
}

void lttng_sampler_stop(struct lttng_sampler *sampler)
{
	lttng_sampler_interrupt(sampler);
	while (sampler->pid && waitpid(sampler->pid, NULL, 0) < 0 && errno == EINTR)
		;
	sampler->pid = 0;
}

/*
 * lttng.c: the engine that records the tracepoints of CoreCLR, or of our Mono module, in a session.
 */
#include "source/lttng/lttng.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/units.h"
#include "base/wait.h"
#include "source/dotnet_attach.h"
#include "source/feed.h"
#include "source/lttng/diagnose.h"
#include "source/lttng/held_files.h"
#include "source/lttng/sampler.h"
#include "source/lttng/session_guard.h"
#include "source/mono/launch.h"
#include "target/access.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define POLL_NS (100 * NS_PER_MS)
#define SHORT_POLL_NS (10 * NS_PER_MS)
#define SUBBUFFERS 8
#define MIN_SUBBUFFER (16 * KIB) /* an event must fit in one */
#define MAX_SUBBUFFER (256 * MIB)
#define EVENT_FLUSH_US "1000000"
#define METADATA_FLUSH_US "200000"

struct job {
	struct feed feed;
	struct subject *subject;
	const struct recording *recording;
	struct lttng_options *options;
	struct diagnosis *diagnosis;

	const struct process *process;
	struct process launched;
	struct mono_launch mono;
	struct lttng_daemon daemon;
	struct lttng_guard guard;
	struct lttng_sampler sampler;
	struct held_files files;
	struct target *daemon_process; /* NULL if we cannot see it */
	char *program; /* that the process ran at first */
	char session[48];
	uint64_t unwritten; /* what the buffers may yet add to the trace */
};

static void deinit(struct feed *feed)
{
	struct job *job = (struct job *)feed;

	lttng_sampler_stop(&job->sampler);
	if (lttng_guard_release(&job->guard, &job->daemon))
		recording_notice(
			job->recording, false,
			"The session daemon stays (pid %d), since another session uses it.",
			job->daemon.pid);
	lttng_daemon_deinit(&job->daemon);
	held_files_deinit(&job->files);
	mono_launch_deinit(&job->mono);
	process_deinit(&job->launched);
	target_close(job->daemon_process);
	free(job->program);
}

static enum engine_fit fit(const struct subject *subject, const struct recording *recording)
{
	const struct process *process = subject->process;

	(void)recording;
	if (subject->port)
		return ENGINE_UNFIT;
	if (process ? process->runtime.takes_mono_module : mono_is_command(subject->command))
		return ENGINE_FIT;
	return !process || process->runtime.has_tracepoints ? ENGINE_ON_REQUEST : ENGINE_UNFIT;
}

static struct error *no_events(void)
{
	return error_create(ERROR_FAILED, "LTTng would record no events");
}

/* The runtime then waits at its diagnostic port, with its tracepoints registered. */
static struct error *launch_coreclr(struct job *job)
{
	struct tracepoints *tracepoints = &job->options->tracepoints;

	setenv("COMPlus_EnableEventLog", "1", true);
	unsetenv("DOTNET_EnableEventLog");
	/* Where it heeds this, it does not do the work of every keyword, heap walks included. */
	if (tracepoints->keywords.size && !job->options->has_own_names)
		setenv("COMPlus_LTTngConfig", buffer_text(&tracepoints->keywords), false);
	return dotnet_attach(job->subject, job->recording, &(struct runtime_greeting){ 0 });
}

static struct error *launch_mono(struct job *job)
{
	TRY(mono_launch_prepare(&job->mono));
	TRY(mono_launch_run(&job->mono, job->subject));
	return mono_launch_await(&job->mono, job->subject, job->recording->timeout_ns);
}

static struct error *launch(struct job *job)
{
	struct target *target;

	TRY(mono_is_command(job->subject->command) ? launch_mono(job) : launch_coreclr(job));
	if (!job->subject->found)
		return error_create(ERROR_FAILED,
				    "the runtime that the command started cannot be seen");
	TRY(target_open(job->subject->found->pid, &target));
	process_init(&job->launched, target);
	job->process = &job->launched;
	return NULL;
}

/* It is the daemon that writes the trace, and it would make the path anew in its own container. */
static struct error *check_folder(const struct job *job)
{
	const struct target *daemon = job->daemon_process;
	const char *folder = job->options->folder;

	if (!daemon)
		return NULL;
	SCOPED(fd_close) int root = target_open_path(daemon, "/");

	if (root < 0 || lttng_is_same_file(daemon, folder, folder))
		return NULL;
	return error_create(ERROR_FAILED,
			    "the session daemon (pid %d) cannot see %s; give -o a path in a volume "
			    "that both have at the same place",
			    daemon->pid, folder);
}

/* Each processor that there might be gets buffers of its own, in a power of two. */
static uint64_t choose_subbuffer(struct job *job)
{
	uint64_t count = SUBBUFFERS * (uint64_t)MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
	uint64_t room = MIN(job->options->buffer_mb ?: LTTNG_DEFAULT_BUFFER_MB, MIB) * MIB;
	uint64_t size = MIN_SUBBUFFER;

	if (job->recording->max_size)
		room = MIN(room, job->recording->max_size / 4);
	while (size < MAX_SUBBUFFER && 2 * size * count <= room)
		size *= 2;
	job->unwritten = MIN(size * count, room);
	return size;
}

#define IN_CHANNEL(job) "--userspace", "--session", (job)->session, "--channel", LTTNG_CHANNEL

/* @filter may be empty. */
static struct error *enable(const struct job *job, const char *names, const char *filter)
{
	return LTTNG_RUN(&job->daemon, NULL, "enable-event", IN_CHANNEL(job), names,
			 *filter ? "--filter" : NULL, filter);
}

static struct error *choose_events(struct job *job)
{
	struct tracepoints *tracepoints = &job->options->tracepoints;
	const struct target *target = job->process->target;
	pid_t pid = lttng_daemon_pid_of(&job->daemon, target);
	char text[32], filter[32] = "";

	snprintf(text, sizeof(text), "%d", pid);
	if (pid) {
		TRY(LTTNG_RUN(&job->daemon, NULL, "track", "--userspace", "--session", job->session,
			      "--vpid", text));
	} else {
		snprintf(filter, sizeof(filter), "$ctx.vpid == %d", target->inner_pid);
		recording_notice(job->recording, true,
				 "the session daemon is outside this pid namespace, so any of its "
				 "processes that is pid %d in its own container is recorded",
				 target->inner_pid);
	}
	if (tracepoints->names.size)
		TRY(enable(job, buffer_text(&tracepoints->names), filter));
	SCOPED(mem_drop)
	char *sources = mem_printf("%s%s(%s)", filter, *filter ? " && " : "",
				   buffer_text(&tracepoints->sources));

	return tracepoints->sources.size ? enable(job, LTTNG_EVENT_SOURCE, sources) : NULL;
}

static struct error *start_session(struct job *job)
{
	const struct lttng_daemon *daemon = &job->daemon;
	char size[32], count[32];

	snprintf(size, sizeof(size), "%" PRIu64, choose_subbuffer(job));
	snprintf(count, sizeof(count), "%d", SUBBUFFERS);
	TRY(LTTNG_RUN(daemon, NULL, "create", job->session, "--output", job->options->folder));
	/* Buffers that are the user's outlast the process, and when full they never block it. */
	TRY(LTTNG_RUN(daemon, NULL, "enable-channel", "--userspace", "--session", job->session,
		      "--buffers-uid", "--discard", "--subbuf-size", size, "--num-subbuf", count,
		      "--switch-timer", EVENT_FLUSH_US, LTTNG_CHANNEL));
	/*
	 * Else it is written only at the end, and a trace that is cut short cannot be read at all.
	 */
	TRY(LTTNG_RUN(daemon, NULL, "enable-channel", "--userspace", "--session", job->session,
		      "--buffers-uid", "--subbuf-size", "4096", "--num-subbuf", "2",
		      "--switch-timer", METADATA_FLUSH_US, "metadata"));
	TRY(LTTNG_RUN(daemon, NULL, "add-context", IN_CHANNEL(job), "--type", "vpid", "--type",
		      "vtid", "--type", "procname"));
	TRY(choose_events(job));
	return LTTNG_RUN(daemon, NULL, "start", job->session);
}

/* The streams' files appear once the process has joined the session. */
static struct error *await_process(struct job *job)
{
	uint64_t deadline_ns = wait_now_ns() + job->recording->timeout_ns;
	struct stream_totals totals;

	for (;;) {
		TRY(streams_measure(job->options->folder, false, &totals));
		/* The daemon answers only when it has done with the process. */
		held_files_add(&job->files, job->options->folder);
		if (totals.streams)
			return LTTNG_RUN(&job->daemon, NULL, "list", job->session);
		if (wait_interrupts())
			return error_create(ERROR_INTERRUPTED,
					    "interrupted before the session began");
		if (!target_is_alive(job->process->target))
			return error_create(ERROR_FAILED,
					    "the process ended before the session began");
		if (wait_now_ns() >= deadline_ns)
			break;
		/* It takes five seconds if it has just lost another daemon. */
		job->recording->progress(job->recording->context,
					 "Waiting for the process to register");
		wait_for(-1, 0, wait_now_ns() + SHORT_POLL_NS);
	}
	diagnose_lttng_absence(job->diagnosis, job->process->target, &job->daemon);
	return no_events();
}

static struct error *begin(struct job *job)
{
	const struct process *process = job->process;
	uint32_t salt = 0;

	lttng_daemon_find(&job->daemon, process ? process->target : NULL,
			  job->recording->timeout_ns);
	if ((process && diagnose_lttng_process(job->diagnosis, process, &job->daemon)) ||
	    diagnose_lttng_tools(job->diagnosis, &job->daemon))
		return no_events();
	/* Sidecars that share a daemon may have the same pid. */
	if (getrandom(&salt, sizeof(salt), 0) < 0)
		return error_os(errno, "cannot name the session");
	snprintf(job->session, sizeof(job->session), "sideflame-%d-%08x", getpid(), salt);
	TRY(lttng_daemon_prepare(&job->daemon));
	TRY(lttng_guard_start(&job->guard, &job->daemon, job->session));
	if (job->daemon.pid)
		error_ignore(target_open(job->daemon.pid, &job->daemon_process));
	TRY(check_folder(job));
	if (!process)
		TRY(launch(job));
	if (diagnose_lttng_process(job->diagnosis, job->process, &job->daemon))
		return no_events();
	TRY(start_session(job));
	TRY(await_process(job));
	if (job->options->samples)
		lttng_sampler_start(&job->sampler, job->process, job->recording,
				    job->options->samples);
	recording_notice(job->recording, false, "Tracing %s (pid %d) in session %s%s",
			 job->process->name, job->process->target->pid, job->session,
			 job->guard.has_started_daemon ? ", with a daemon of its own" : "");
	TRY(job->recording->write(job->recording->context, "", 0));
	job->feed.target = job->process->target;
	job->feed.start_ns = wait_now_ns();
	job->program = target_program(job->process->target);
	mono_launch_resume(&job->mono);
	return job->subject->endpoint.has_runtime ? dotnet_resume(job->subject, job->recording) :
						    NULL;
}

static uint64_t watch(struct feed *feed, poll_list *fds)
{
	(void)feed, (void)fds;
	return wait_now_ns() + POLL_NS;
}

/* A process may also just rename itself; and a runtime that runs itself anew joins again. */
static bool runs_another_program(const struct target *target, const char *program)
{
	if (!target_has_new_command(target))
		return false;
	SCOPED(mem_drop) char *now = target_program(target);

	return strcmp(now, program) != 0;
}

static struct error *advance(struct feed *feed, uint64_t now_ns)
{
	struct job *job = (struct job *)feed;
	uint64_t max_size = job->recording->max_size;
	struct stream_totals totals;

	(void)now_ns;
	feed->has_ended = runs_another_program(feed->target, job->program);
	feed->is_done = (job->daemon_process && !target_is_alive(job->daemon_process)) ||
			folder_is_full(job->options->folder);
	if (feed->has_ended || feed->is_done)
		return NULL;
	held_files_add(&job->files, job->options->folder);
	struct error *err = streams_measure(job->options->folder, false, &totals);

	feed->is_done = held_files_are_deleted(&job->files);
	if (feed->is_done) {
		error_destroy(err);
		return NULL;
	}
	TRY(err);
	feed->size = totals.size;
	feed->is_full = max_size && totals.size + job->unwritten >= max_size;
	return NULL;
}

static struct error *stop(struct feed *feed, uint64_t end_ns)
{
	struct job *job = (struct job *)feed;
	struct lttng_options *options = job->options;

	(void)end_ns;
	lttng_sampler_interrupt(&job->sampler);
	/* This returns once the buffers are in the files. */
	struct error *err = LTTNG_RUN(&job->daemon, NULL, "destroy", job->session);

	options->is_cut_short = err;
	if (err)
		recording_notice(job->recording, true, "the trace may lack its end: %s",
				 err->message);
	error_destroy(err);
	if (held_files_are_deleted(&job->files)) {
		TRY(error_wrap(held_files_restore(&job->files, &options->moved_to),
			       "%s was deleted", options->folder));
		options->folder = options->moved_to;
	}
	/* The daemon tells nobody that it could not write. */
	bool is_full = folder_is_full(options->folder);

	if (is_full || options->is_cut_short)
		TRY(streams_trim(options->folder));
	TRY(streams_measure(options->folder, true, &options->totals));
	if (is_full)
		return error_os(ENOSPC, "cannot write %s", options->folder);
	if (options->totals.lost_events)
		recording_notice(
			job->recording, true,
			"%s events were lost, since the buffers were full; raise --buffersize",
			units_count(options->totals.lost_events).text);
	if (options->totals.event_bytes)
		return NULL;
	SCOPED(mem_drop)
	char *keywords = job->subject->command ?
				 NULL :
			 target_getenv(job->process->target, "DOTNET_LTTngConfig") ?:
				 target_getenv(job->process->target, "COMPlus_LTTngConfig");

	return error_create(
		ERROR_FAILED, "no events were recorded: %s%s",
		options->is_cut_short ?
			"the session ended before any was written" :
			"the process was in the session, but fired none of those chosen",
		keywords ? " that its LTTngConfig variable allows" : "");
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	static const struct feed_ops ops = { watch, advance, stop, deinit };
	struct job *job = NEW(struct job);

	*job = (struct job){ { &ops, request },	       request->subject,
			     request->recording,       request->options,
			     request->diagnosis,       request->subject->process,
			     .mono = MONO_LAUNCH_INIT, .daemon = LTTNG_DAEMON_INIT };
	*feed_out = &job->feed;
	return begin(job);
}

const struct engine lttng_engine = {
	.name = "lttng",
	.summary = "the runtime's events as a CTF trace, without stacks",
	.needs_options = true,
	.fit = fit,
	.diagnose = lttng_diagnose,
	.open = open_feed,
};

#include "cli/live.h"

#include "base/text.h"
#include "base/wait.h"
#include "cli/message.h"
#include "cli/process_view.h"
#include "protocol/dotnet/socket.h"
#include "target/exit_watch.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define MIN_MAX_SIZE 100000
#define COMMAND_GRACE_NS (30 * NS_PER_S) /* as a pod has */
#define COMMAND_POLL_NS (20 * NS_PER_MS)

void live_deinit(struct live *live)
{
	reader_drop(&live->reader);
	session_deinit(&live->session);
	free(live->found_port);
	eventpipe_options_deinit(&live->eventpipe);
	outputs_deinit(&live->outputs);
	analysis_deinit(&live->analysis);
	selection_deinit(&live->selection);
	args_deinit(&live->args);
}

static struct error *check_options(struct live *live)
{
	TRY(selection_take_words(&live->selection, &live->args));
	if (selection_is_given(&live->selection) + !!live->port + !!live->args.command > 1)
		return usage_error("give one target: a process, --diagnostic-port, or -- COMMAND");
	TRY(engine_check_name(live->engine));
	if (live->recording.max_size && live->recording.max_size < MIN_MAX_SIZE)
		return usage_error("--max-size must be at least 100kB; a plain number is bytes");
	return live->recording.timeout_ns ? NULL : usage_error("--timeout must be above 0");
}

/* dotnet-trace's guides have a sidecar share /tmp and nothing else. That works here too. */
static bool find_unseen(struct live *live)
{
	const struct selection *selection = &live->selection;
	const struct process *process = selection->processes.count ? selection->processes.items :
								     NULL;

	if (selection->selector.name || selection->selector.container ||
	    (process && (process->runtime.is_managed || process->runtime.is_guess)))
		return false;
	SCOPED(mem_drop) char *path = diagnostics_socket_of_unseen((pid_t)selection->pid);
	if (!path)
		return false;
	message_warning(
		"the process is reached through %s but is in another pid namespace, so its threads' "
		"CPU times and its limits are unknown",
		path);
	live->port = live->found_port = mem_printf("%s,connect", path);
	return true;
}

static struct error *find_target(struct live *live)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };

	TRY(check_options(live));
	if (live->port || live->args.command)
		return NULL;
	struct error *err = selection_find(&live->selection, &diagnosis);

	if (find_unseen(live)) {
		error_destroy(err);
		return NULL;
	}
	return process_view_explain(err, &diagnosis) ?: selection_expect_one(&live->selection);
}

struct error *live_choose_target(struct live *live)
{
	TRY(find_target(live));
	live->session.subject.process = live->port ? NULL : live->selection.processes.items;
	live->session.subject.command = live->args.command;
	live->session.subject.port = live->port;
	return NULL;
}

static char *target_name(const struct live *live, bool by_application)
{
	const struct process *process = live->session.subject.process;
	char **command = live->args.command;

	if (process)
		return by_application ? mem_strdup(process->name) : target_program(process->target);
	if (!command)
		return mem_strndup(text_basename(live->port),
				   strcspn(text_basename(live->port), ","));
	if (by_application && command[1] &&
	    (text_ends_with(command[1], ".dll") || text_ends_with(command[1], ".exe")))
		return mem_strndup(text_basename(command[1]),
				   strlen(text_basename(command[1])) - strlen(".dll"));
	return mem_strdup(text_basename(command[0]));
}

char *live_describe_target(const struct live *live)
{
	SCOPED(mem_drop) char *name = target_name(live, true);
	const struct process *process = live->session.subject.process;

	if (process)
		mem_replace(&name, mem_printf("%s (pid %d)", name, process->target->pid));
	return text_clean_copy(name);
}

char *live_default_path(const struct live *live, bool by_application,
			const struct write_format *format)
{
	SCOPED(mem_drop) char *name = target_name(live, by_application);
	time_t now = time(NULL);
	struct tm parts;
	char stamp[32];

	/* The target chooses its name: it must not make a hidden file, an option or shell code. */
	for (char *c = name; *c; c++)
		if ((unsigned char)*c < 0x80 && !isalnum((unsigned char)*c) &&
		    (c == name || !strchr(".-", *c)))
			*c = '_';
	strftime(stamp, sizeof(stamp), "%Y%m%d_%H%M%S", localtime_r(&now, &parts));
	return mem_printf("%.*s_%s%s", (int)text_prefix_size(name, 50), name, stamp,
			  format->extensions[0]);
}

static struct error *take_bytes(void *context, const void *data, size_t size)
{
	struct live *live = context;
	struct output *trace = outputs_trace(&live->outputs);

	if (!live->session.has_begun && trace)
		message_note("Recording to %s", trace->name);
	const struct read_format *format = live->session.engine->format;

	if (!live->session.has_begun && format)
		live->reader = format->create(live->analysis.profile);
	live->session.has_begun = true;
	if (live->reader && !live->reader->done) {
		buffer_add(live->reader->input, data, size);
		TRY(live->reader->advance(live->reader));
		TRY(event_sink_check(live->analysis.profile->events));
	}
	return outputs_take_trace(&live->outputs, data, size);
}

static void show_notice(void *context, bool is_warning, const char *text)
{
	(void)context;
	if (is_warning)
		message_warning("%s", text);
	else
		message_note("%s", text);
}

static void show_progress(void *context, const char *text)
{
	const struct live *live = context;

	if (live->tick)
		live->tick(live->tick_context);
	else if (!live->args.command || !live->shows_child_io)
		message_progress("%s", text);
}

bool live_means_engine(const struct live *live, const char *engine)
{
	const struct engine *named = engine_find(live->engine);

	return named ? !strcmp(named->name, engine) :
		       engine_find(engine)->fit(&live->session.subject, NULL) == ENGINE_FIT;
}

static void note_fallback(void *context, const struct engine *next, const char *reason)
{
	const struct live *live = context;
	const struct session *session = &live->session;
	const char *fix = session->diagnosis.fix;

	if (next && !live->is_retry)
		message_note("Using the %s engine, since %s is not possible: %s%s%s.", next->name,
			     session->engine->name, reason, fix ? "; for it, " : "", fix ?: "");
}

static struct error *record(struct live *live)
{
	struct session *session = &live->session;
	const struct engine_options options[] = { { "eventpipe", &live->eventpipe },
						  { "agent", &live->agent },
						  { "jfr", &live->jfr },
						  { "lttng", live->lttng },
						  { 0 } };

	session->recording = &live->recording;
	session->options = options;
	session->named = engine_find(live->engine);
	session->refused = note_fallback;
	if (live->only_metrics)
		session->engine = &metrics_engine;
	struct error *err = live->only_metrics ? session_run_engine(session) :
						 session_record(session);

	session->options = NULL;
	return session->has_begun ? err : process_view_explain(err, &session->diagnosis);
}

/* Returns whether the command has ended. Runtimes that it starts meanwhile are told to carry on. */
static bool wait_for_command(struct subject *subject, uint64_t deadline_ns)
{
	while (!launch_wait(&subject->launch, 0) && wait_now_ns() < deadline_ns) {
		enum wait_result result = wait_for(subject->endpoint.listener, POLLIN,
						   wait_now_ns() + COMMAND_POLL_NS);

		if (result == WAIT_INTERRUPTED)
			break;
		if (result == WAIT_READY)
			endpoint_accept(&subject->endpoint);
	}
	return subject->launch.has_ended;
}

/* A script may go on after its .NET step; it runs to its end unless the recording's time is up. */
static void await_command(struct live *live, uint64_t deadline_ns)
{
	struct subject *subject = &live->session.subject;

	if (!wait_for_command(subject, wait_now_ns() + NS_PER_S) && !wait_interrupts()) {
		message_note("The .NET process has ended; waiting for the rest of the command.");
		wait_for_command(subject, deadline_ns);
	}
	if (!subject->launch.has_ended)
		return;
	live->child_status = subject->launch.status;
	message_note("The command exited with status %d.", live->child_status);
}

/* An exec takes the runtime away just as an exit does. */
static void note_end(const struct live *live, const struct exit_watch *exit_watch)
{
	const struct process *process = live->session.subject.process;
	SCOPED(mem_drop) char *how = exit_watch_describe(exit_watch);

	if (process && target_has_new_command(process->target))
		message_note("The process now runs another program.");
	else
		message_note("The process has ended%s%s.", how ? ": " : "", how ?: "");
}

/* Flight Recorder's files cannot tell of it, nor can a recording that never began. */
static bool keep_end(struct live *live, const struct exit_watch *exit_watch)
{
	struct trace_info *info = &live->analysis.profile->info;

	if (!live->answers_end || !exit_watch->target || info->tells_end ||
	    target_is_alive(exit_watch->target))
		return false;
	struct exit_cause cause = exit_watch_read(exit_watch);

	info->ended = exit_cause_describe(exit_watch, cause) ?: mem_strdup(EXIT_UNKNOWN);
	info->was_oom_killed = cause.is_oom_kill;
	info->may_be_oom_killed = cause.may_be_oom_kill;
	return true;
}

static void end_command(struct live *live)
{
	struct subject *subject = &live->session.subject;

	if (!subject->launch.pid || wait_for_command(subject, 0))
		return;
	message_note("Ending the command with SIGTERM.");
	launch_signal(&subject->launch, SIGTERM);
	if (!wait_for_command(subject, wait_now_ns() + COMMAND_GRACE_NS))
		message_warning("the command is still running, and gets SIGKILL");
	launch_end(&subject->launch);
}

static struct error *write_outputs(struct live *live)
{
	const struct output *trace = outputs_trace(&live->outputs);
	const char *name = trace ? trace->name : "the recording";

	if (!live->reader)
		return NULL;
	TRY(live->reader->finish(live->reader, NULL));
	TRY(event_sink_finish(live->analysis.profile->events));
	if (live->conclude)
		return live->conclude(live->tick_context);
	message_defer_warnings();
	struct error *err = analysis_conclude(&live->analysis, name);
	struct error *unsaid = !err && live->answer ? live->answer(live) : NULL;

	/* Whoever has closed the pipe has all that they want of the answer. */
	if (unsaid && unsaid->os_errno == EPIPE)
		error_destroy(MOVE(unsaid));
	if (live->analysis.series)
		analysis_note_facts(&live->analysis);
	err = error_first(err, outputs_write(&live->outputs, &live->analysis));
	return error_first(err, unsaid) ?: analysis_check_strict(&live->analysis, name);
}

static void set_patience(struct live *live, uint64_t patience_ns)
{
	VEC_EACH (planned, &live->outputs.list)
		planned->output->patience_ns = patience_ns;
}

struct error *live_record(struct live *live)
{
	struct recording *recording = &live->recording;
	uint64_t start_ns = wait_now_ns();
	SCOPED(exit_watch_deinit) struct exit_watch exit_watch = { 0 };

	recording->write = take_bytes;
	recording->notice = show_notice;
	recording->progress = show_progress;
	recording->context = live;
	/* Reading the terminal from the background would stop us, and the session would back up. */
	recording->stops_on_enter = !(live->args.command && live->shows_child_io) &&
				    !live->reads_keys && tcgetpgrp(STDIN_FILENO) == getpgrp();
	recording->format = outputs_trace_format(&live->outputs);
	recording->with_arguments = live->analysis.with_arguments;
	recording->symbols = &live->analysis.symbols;
	if (live->shows_child_io)
		live->session.subject.launch.io =
			live->keeps_stdout || outputs_use_stdout(&live->outputs) ?
				LAUNCH_IO_NO_STDOUT :
				LAUNCH_IO_SHARED;

	set_patience(live, recording->timeout_ns);
	wait_catch_interrupts();
	if (live->session.subject.process)
		exit_watch_init(&exit_watch, live->session.subject.process->target);
	struct error *err = record(live);

	if (live->session.has_ended && live->args.command)
		await_command(live, recording->duration_ns ? start_ns + recording->duration_ns :
							     WAIT_FOREVER);
	else if (live->session.has_ended)
		note_end(live, &exit_watch);
	end_command(live);
	if (keep_end(live, &exit_watch) && err && !live->session.has_begun) {
		error_destroy(err);
		return live->conclude(live->tick_context);
	}
	if (err && !live->session.has_begun)
		return err;
	/* The target no longer waits on the reader, so only an interrupt need end a stall. */
	set_patience(live, INT64_MAX);
	err = error_first(err, write_outputs(live));
	if (err && live->outputs.list.count)
		err->os_errno = 0; /* here a closed pipe has cost the user the recording */
	return err;
}

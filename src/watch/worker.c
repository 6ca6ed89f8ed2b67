#include "watch/worker.h"

#include "base/wait.h"
#include "protocol/own_events.h"
#include "source/application_files.h"
#include "watch/capture.h"
#include "watch/labels.h"
#include "watch/segmenter.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define TIMEOUT_NS (10 * NS_PER_S)
#define MAX_MEMORY (1024 * MIB)
#define MMAP_THRESHOLD (32 << 10)
#define MAX_PROPERTY (8 * KIB)

#define DETAILED_INTERVAL_NS (NS_PER_S / 99)
#define DETAILED_SHARE_OF_FOLDER 4
#define MIN_DETAILED_SIZE 100000
#define MAX_DETAILED_SIZE (64 * MIB)

struct worker {
	struct segmenter segmenter; /* first, since both are the recording's context */
	const struct assignment *assignment;
	const struct watch_options *options;
	int channel;
	struct process process;
	struct buffer labels;
	struct monitor monitor;

	struct session session;
	struct recording recording;
	struct buffer refusals; /* of the engines before this one */
};

static bool is_detailed(const struct worker *w)
{
	return w->assignment->job == JOB_DETAIL;
}

static void take_notice(void *context, bool is_warning, const char *text)
{
	if (is_warning)
		note_say(((const struct worker *)context)->channel, NOTE_WARNING, text);
}

static void ignore_progress(void *context, const char *text)
{
	(void)context;
	(void)text;
}

static struct error *take_bytes(void *context, const void *data, size_t size)
{
	struct worker *w = context;

	if (!w->session.has_begun)
		note_send(w->channel, &(struct note){ NOTE_BEGUN, .engine = w->session.engine },
			  &w->refusals, -1);
	w->session.has_begun = true;
	if (!is_detailed(w))
		return segmenter_take_bytes(&w->segmenter, data, size);
	segmenter_keep_bytes(&w->segmenter, data, size);
	return NULL;
}

static struct error *record_with(void *context)
{
	struct worker *w = context;
	const struct watch_options *options = w->options;
	struct recording *recording = &w->recording;
	uint64_t interval_ns = is_detailed(w) ? MIN(options->interval_ns, DETAILED_INTERVAL_NS) :
						options->interval_ns;

	recording->interval_ns = w->session.engine->samples_in_bursts ? 0 : interval_ns;
	if (!is_detailed(w))
		return segmenter_record(&w->segmenter, recording, w->assignment->kernel);
	recording->duration_ns = options->trigger_duration_ns;
	recording->max_size = MAX(options->max_size / DETAILED_SHARE_OF_FOLDER, MIN_DETAILED_SIZE);
	recording->max_size = MIN(recording->max_size, MAX_DETAILED_SIZE);
	struct error *err = session_run_engine(&w->session);

	segmenter_send_trace(&w->segmenter, (struct cut){ wait_now_ns() });
	return err;
}

static void note_refusal(void *context, const struct engine *next, const char *reason)
{
	struct worker *w = context;
	const char *fix = w->session.diagnosis.fix;

	(void)next;
	buffer_printf(&w->refusals, "%s%s is not possible: %s%s%s%s", w->refusals.size ? "; " : "",
		      w->session.engine->name, reason, fix ? " (" : "", fix ?: "", fix ? ")" : "");
}

static struct error *record(struct worker *w)
{
	struct session *session = &w->session;
	const struct engine *named = w->options->engine;

	*session = (struct session){ SUBJECT_INIT, &w->recording,
				     .forbids_agent = w->options->forbids_agent, .run = record_with,
				     .refused = note_refusal };
	session->subject.process = &w->process;
	/*
	 * The agent is busy with the continuous recording, so a detailed one takes another engine.
	 */
	session->named = named && named->loads_agent && is_detailed(w) ? NULL : named;
	/* Each engine would otherwise wait out its timeout. */
	if (diagnose_halted(&session->diagnosis, w->process.target))
		return error_create(ERROR_FAILED, "%s", session->diagnosis.detail);
	struct error *err = session_record(session);

	if (!err && !session->has_ended && !wait_interrupts() && !is_detailed(w))
		return error_create(ERROR_FAILED, "the %s engine has lost it",
				    session->engine->name);
	if (!err || session->has_begun || (session->engine && !w->refusals.size))
		return err;
	error_destroy(err);
	return error_create(ERROR_FAILED, "%s",
			    w->refusals.size	      ? buffer_text(&w->refusals) :
			    session->diagnosis.detail ?:
					       "no engine that is allowed serves its runtime");
}

/* Returns NOTE_CHOSEN, or why it is not. */
static enum note_kind examine(struct worker *w)
{
	SCOPED(target_drop) struct target *target = NULL;
	const struct watch_options *options = w->options;
	pid_t pid = w->assignment->history->pid;

	if (error_ignore(target_open(pid, &target)) || !runtime_identify(target, false).is_managed)
		return NOTE_UNMANAGED;
	process_init(&w->process, MOVE(target));
	buffer_add(&w->labels, options->labels.data, options->labels.size);
	labels_describe(&w->labels, &w->process, options->pod_logs);
	if (!w->process.runtime.is_managed)
		return NOTE_UNMANAGED;
	return choice_admits(&options->choice, &(struct suspect){ pid, &w->labels, &w->process }) ?
		       NOTE_CHOSEN :
		       NOTE_UNCHOSEN;
}

/* Takes @value, which may be NULL. */
static void add_property(struct buffer *properties, const char *key, char *value)
{
	if (!value)
		return;
	buffer_add(properties, key, strlen(key) + 1);
	buffer_add(properties, value, strnlen(value, MAX_PROPERTY));
	buffer_add_byte(properties, 0);
	free(value);
}

/* Once the process has ended, none of this can be had. */
static void describe(const struct worker *w)
{
	const struct target *target = w->process.target;
	SCOPED(buffer_deinit) struct buffer properties = { 0 };

	add_property(&properties, OWN_KEY_COMMAND,
		     target_describe_command(target, w->options->with_arguments));
	add_property(&properties, OWN_KEY_RUNTIME, runtime_describe(&w->process.runtime));
	add_property(&properties, OWN_KEY_APPLICATION, application_files_read(target, NULL));
	note_send(w->channel, &(struct note){ NOTE_DESCRIBED, target->inner_pid }, &properties, -1);
}

static void choose_kinds(struct worker *w)
{
	const struct runtime *runtime = &w->process.runtime;

	if (w->options->kinds == 1U << SAMPLE_CPU)
		return;
	if (!runtime->has_eventpipe && !runtime->has_jvm_attach) {
		take_notice(w, true, "its runtime tells of no allocations, locks or exceptions");
		return;
	}
	recording_set_kinds(&w->recording, w->options->kinds);
	/* The process pays for days, and so only for what was asked. */
	w->recording.wants_summary_events = recording_wants(&w->recording, SAMPLE_LOCK) &&
					    recording_wants(&w->recording, SAMPLE_EXCEPTION);
	w->recording.wants_gc_pauses = true;
}

/*
 * A process that cannot afford to be sampled is the likeliest to be killed. So it is monitored
 * until another worker has taken over.
 */
static void linger(struct worker *w, unsigned interrupts)
{
	struct cut cut;

	malloc_trim(0);
	while (!w->monitor.end_ns && wait_interrupts() == interrupts &&
	       recv(w->channel, &cut, sizeof(cut), MSG_DONTWAIT))
		monitor_wait(&w->monitor, w->channel, WAIT_FOREVER);
}

static void sample(struct worker *w)
{
	monitor_init(&w->monitor, w->process.target, w->assignment->history->readings, w->options);
	note_send(w->channel, &(struct note){ NOTE_CHOSEN }, &w->labels, -1);
	if (w->options->folder)
		describe(w);
	choose_kinds(w);
	malloc_trim(0); /* a guard would keep the pages that are free now */
	struct error *err = record(w);

	monitor_tend(&w->monitor, !target_is_alive(w->process.target));
	if (!w->monitor.end_ns && w->segmenter.renewal) {
		note_say(w->channel, NOTE_RENEWING, w->segmenter.renewal);
		linger(w, 1);
	} else if (!w->monitor.end_ns && err && !wait_interrupts()) {
		note_say(w->channel, NOTE_FAILED, err->message);
		linger(w, 0);
	}
	if (w->monitor.end_ns)
		monitor_tell_end(&w->monitor, w->channel);
	else
		note_say(w->channel, NOTE_STOPPED, "");
}

static void sample_in_detail(struct worker *w)
{
	const struct error *err = record(w);

	if (err && !wait_interrupts() && target_is_alive(w->process.target))
		note_say(w->channel, NOTE_FAILED, err->message);
	else
		note_say(w->channel, NOTE_STOPPED, "");
}

static void work(struct worker *w)
{
	enum note_kind verdict = examine(w);

	if (verdict != NOTE_CHOSEN) {
		note_say(w->channel, verdict, "");
		return;
	}
	w->segmenter = (struct segmenter){ w->options,	w->channel, &w->session,
					   &w->monitor, &w->labels, -1 };
	w->recording = (struct recording){ .is_profile = true,
					   .kind = SAMPLE_CPU,
					   .symbols = &w->options->symbols,
					   .timeout_ns = TIMEOUT_NS,
					   .write = take_bytes,
					   .notice = take_notice,
					   .progress = ignore_progress,
					   .context = w };
	(is_detailed(w) ? sample_in_detail : sample)(w);
}

struct error *worker_start(const struct assignment *assignment, struct child *child_out)
{
	VEC(int) kept = { 0 };

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		VEC_PUSH(&kept, fd);
	VEC_EACH (trace, &assignment->history->ring)
		if (assignment->job == JOB_RECORDING)
			VEC_PUSH(&kept, trace->fd);
	/* The child would keep each page that we have now, once we write to it. */
	malloc_trim(0);
	/*
	 * A second interrupt would cut its last profile short, so the terminal's must not reach it.
	 */
	struct error *err =
		child_start(&(struct child_policy){ "sf-worker", CHILD_OWN_GROUP, SIGTERM,
						    CHILD_MESSAGES, kept.items, kept.count },
			    child_out);

	free(kept.items);
	if (err || child_out->pid)
		return err;
	/*
	 * On the heap, arenas and tables that are mostly unused would be cleared, and so resident.
	 */
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
#ifndef __SANITIZE_ADDRESS__
	/* A heap's graph has a bound of its own. */
	if (assignment->job != JOB_HEAP)
		setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_MEMORY, MAX_MEMORY });
#endif
	if (assignment->job >= JOB_RECORDING)
		capture_run(assignment, child_out->channel);
	else
		work(&(struct worker){
			.assignment = assignment, assignment->options, child_out->channel });
	_exit(0);
}

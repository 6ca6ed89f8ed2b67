#include "watch/worker.h"

#include "base/fd.h"
#include "base/output.h"
#include "base/wait.h"
#include "format/reader.h"
#include "source/segments.h"
#include "target/cgroup.h"
#include "target/exit_watch.h"
#include "watch/labels.h"
#include "watch/sum.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define TIMEOUT_NS (10 * NS_PER_S)
#define MAX_MEMORY (1024 * MIB)

/* Names of code that is long gone pile up, and only a new start drops them. */
#define MAX_GROWTH (64 * MIB)

/* EventPipe's sampler stops the runtime 1,000 times a second, so it gets one part in this many. */
#define BURST_SHARE 10
#define MIN_BURST_NS (NS_PER_S / 2)
#define MIN_USEFUL_BURST_NS (100 * NS_PER_MS) /* of one that a cut has ended early */

/* One scrape often begins just after another has ended, and no burst is worth starting between. */
#define BURST_DELAY_NS (100 * NS_PER_MS)
#define LIFE_CHECK_NS (250 * NS_PER_MS)

#define DETAILED_INTERVAL_NS (NS_PER_S / 99)
#define DETAILED_SHARE_OF_FOLDER 4
#define MIN_DETAILED_SIZE 100000

struct worker {
	const struct assignment *assignment;
	const struct watch_options *options;
	int channel;
	struct process process;
	struct buffer labels;
	struct cgroup cgroup;

	struct session session;
	struct recording recording;
	struct buffer refusals; /* of the engines before this one */
	const char *renewal; /* why it is stopping by itself; or NULL */
	uint64_t first_memory;

	struct cut cut; /* the next, unless its time is 0 */
	uint64_t cut_seen_ns;
	uint64_t reader_start_ns; /* when the first bytes of the current trace came */
	struct profile *profile;
	struct reader *reader;
	struct output *output; /* of a detailed recording */
	struct retention folder; /* for that */
};

static void send_note(const struct worker *w, const struct note *note, const char *text,
		      size_t size, int fd)
{
	SCOPED(buffer_deinit) struct buffer message = { 0 };

	buffer_add(&message, note, sizeof(*note));
	buffer_add(&message, text, MIN(size, NOTE_MAX_TEXT));
	fd_send(w->channel, fd, message.data, message.size);
}

static void say(const struct worker *w, enum note_kind kind, const char *text)
{
	send_note(w, &(struct note){ kind }, text, strlen(text), -1);
}

/* A pod can be resized while it runs. */
static uint64_t read_quota(const struct worker *w)
{
	return w->options->trigger.percent ? cgroup_read(&w->cgroup).limits.cpu_quota_milli : 0;
}

static void take_notice(void *context, bool is_warning, const char *text)
{
	if (is_warning)
		say(context, NOTE_WARNING, text);
}

static void ignore_progress(void *context, const char *text)
{
	(void)context;
	(void)text;
}

static struct error *save_bytes(struct worker *w, const void *data, size_t size)
{
	if (!w->output) {
		SCOPED(mem_drop)
		char *extension = mem_printf(".%s", w->session.engine->format->name);
		SCOPED(mem_drop)
		char *path = retention_path(&w->folder, wait_unix_ns(), &w->labels, extension);

		TRY(output_open_unfollowed(path, &w->output));
	}
	return retention_append(&w->folder, w->output->fd, data, size);
}

static struct error *take_bytes(void *context, const void *data, size_t size)
{
	struct worker *w = context;

	if (!w->session.has_begun)
		send_note(w, &(struct note){ NOTE_BEGUN, .engine = w->session.engine },
			  w->refusals.data, w->refusals.size, -1);
	w->session.has_begun = true;
	if (w->assignment->detailed)
		return save_bytes(w, data, size);
	if (!w->reader) {
		w->reader_start_ns = wait_now_ns();
		w->profile = sum_create_profile();
		w->profile->symbols = &w->options->symbols;
		w->reader = w->session.engine->format->create(w->profile);
	}
	if (w->reader->done)
		return NULL;
	buffer_add(w->reader->input, data, size);
	return w->reader->advance(w->reader);
}

/* Have a burst of @burst_ns stand for all the time from @since_ns to @until_ns. */
static void scale_burst(struct profile *profile, uint64_t burst_ns, uint64_t since_ns,
			uint64_t until_ns)
{
	struct series *series = &profile->series[SAMPLE_CPU];
	uint64_t length_ns = MAX(until_ns - MIN(since_ns, until_ns), burst_ns);
	double factor = (double)length_ns / (double)burst_ns;

	series->weight = 0;
	VEC_EACH (sample, &series->samples) {
		sample->weight = (uint64_t)((double)sample->weight * factor);
		series->weight += sample->weight;
	}
	profile->info.start_unix_ns = wait_unix_ns() - (wait_now_ns() - since_ns);
	profile->info.duration_ns = length_ns;
	series->estimate = "from a short burst of samples at safepoints, scaled up to the period";
}

static struct error *send_segment(struct worker *w, struct cut cut)
{
	struct series *series = &w->profile->series[SAMPLE_CPU];
	struct trace_info *info = &w->profile->info;
	SCOPED(mem_drop) char *runtime = runtime_describe(&w->process.runtime);
	SCOPED(fd_close) int file = -1;

	VEC_EACH (caveat, &info->caveats)
		say(w, NOTE_WARNING, *caveat);
	/* A command line can hold secrets, and profiles leave the machine. */
	trace_info_set(&info->command, w->process.name);
	trace_info_set(&info->runtime, runtime);
	info->process_cpu_ns = 0; /* it is not read at the cuts */
	if (series->weight)
		TRY(sum_write_profile(w->profile, &w->labels, &file));
	send_note(w,
		  &(struct note){ NOTE_SEGMENT, read_quota(w), .cut = cut,
				  .start_unix_ns = info->start_unix_ns,
				  .duration_ns = info->duration_ns, .samples = series->count,
				  .lost = info->lost_events },
		  NULL, 0, file);
	return NULL;
}

static void check_growth(struct worker *w)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_SELF, &usage);
	uint64_t memory = (uint64_t)usage.ru_maxrss * KIB;

	w->first_memory = w->first_memory ?: memory;
	if (memory - w->first_memory > MAX(MAX_GROWTH, w->first_memory) && !wait_interrupts()) {
		w->renewal = "to drop the names of code that is gone";
		raise(SIGTERM);
	}
}

static void drop_trace(struct worker *w)
{
	reader_drop(&w->reader);
	w->reader = NULL;
	profile_destroy(MOVE(w->profile));
	malloc_trim(0);
	check_growth(w);
}

static void send_empty_segment(const struct worker *w, struct cut cut)
{
	if (w->session.has_begun && !w->assignment->detailed)
		send_note(w, &(struct note){ NOTE_SEGMENT, read_quota(w), .cut = cut }, NULL, 0,
			  -1);
}

static struct error *end_segment(struct worker *w, struct cut cut)
{
	if (!w->reader) {
		send_empty_segment(w, cut);
		return NULL;
	}
	struct error *err = w->reader->finish(w->reader, NULL) ?: send_segment(w, cut);

	drop_trace(w);
	return err;
}

static uint64_t next_cut(void *context)
{
	struct worker *w = context;

	if (w->cut.time_ns)
		return w->cut.time_ns;
	if (!recv(w->channel, &w->cut, sizeof(w->cut), MSG_DONTWAIT) && !wait_interrupts())
		raise(SIGTERM);
	w->cut_seen_ns = wait_now_ns();
	return w->cut.time_ns ?: WAIT_FOREVER;
}

static struct error *take_cut(void *context)
{
	struct worker *w = context;
	struct cut cut = w->cut;

	w->cut.time_ns = 0;
	return end_segment(w, cut);
}

static struct error *record_once(struct worker *w)
{
	struct error *err = session_run_engine(&w->session);

	return error_first(err, end_segment(w, (struct cut){ wait_now_ns(), true }));
}

/* Returns false only if @deadline_ns came before a cut, an interrupt and the process's end. */
static bool await_cut(struct worker *w, uint64_t deadline_ns)
{
	while (next_cut(w) == WAIT_FOREVER && !wait_interrupts() && !w->session.has_ended) {
		if (wait_now_ns() >= deadline_ns)
			return false;
		wait_for(w->channel, POLLIN, MIN(deadline_ns, wait_now_ns() + LIFE_CHECK_NS));
		w->session.has_ended = !target_is_alive(w->process.target);
	}
	return true;
}

/* Sample for a share of the @gap_ns since the last burst. Stores for how long it really did. */
static struct error *take_burst(struct worker *w, uint64_t gap_ns, uint64_t *burst_ns_out)
{
	w->recording.duration_ns =
		MAX(MIN(gap_ns, WORKER_MAX_BURST_GAP_NS) / BURST_SHARE, MIN_BURST_NS);
	TRY(session_run_engine(&w->session));
	if (!w->reader)
		return NULL;
	uint64_t end_ns = MAX(w->cut.time_ns ? w->cut_seen_ns : wait_now_ns(), w->reader_start_ns);

	TRY(w->reader->finish(w->reader, NULL));
	*burst_ns_out = MIN(end_ns - w->reader_start_ns, w->recording.duration_ns);
	return NULL;
}

/* Each segment begins with a burst. The time of one that is too short for it goes to the next. */
static struct error *record_in_bursts(struct worker *w)
{
	for (uint64_t since_ns = 0; !w->session.has_ended && !wait_interrupts();) {
		uint64_t burst_ns = 0, now_ns = wait_now_ns();
		uint64_t gap_ns = since_ns ? now_ns - w->reader_start_ns : w->options->period_ns;
		struct error *err = NULL;

		if (!since_ns || !await_cut(w, now_ns + BURST_DELAY_NS))
			err = take_burst(w, gap_ns, &burst_ns);
		since_ns = since_ns ?: w->reader_start_ns;
		if (!err)
			await_cut(w, WAIT_FOREVER);
		struct cut cut = w->cut.time_ns ? w->cut : (struct cut){ wait_now_ns(), true };

		w->cut.time_ns = 0;
		if (burst_ns >= MIN_USEFUL_BURST_NS) {
			scale_burst(w->profile, burst_ns, since_ns, cut.time_ns);
			err = send_segment(w, cut);
			since_ns = cut.time_ns;
		} else {
			send_empty_segment(w, cut);
		}
		drop_trace(w);
		TRY(err);
	}
	return NULL;
}

static struct error *record_with(void *context)
{
	struct worker *w = context;
	const struct segments segments = { w->assignment->kernel, w->channel, next_cut, take_cut };
	const struct retention *folder = w->assignment->detailed;
	struct recording *recording = &w->recording;
	uint64_t interval_ns = folder ? MIN(w->options->interval_ns, DETAILED_INTERVAL_NS) :
					w->options->interval_ns;

	recording->interval_ns = w->session.engine->samples_in_bursts ? 0 : interval_ns;
	recording->duration_ns = folder ? w->options->trigger.duration_ns : 0;
	if (folder) {
		recording->with_arguments = w->options->with_arguments;
		w->folder = (struct retention){ folder->path,	  folder->extensions,
						folder->journal,  folder->size_option,
						folder->max_size, folder->max_age_ns };
		recording->max_size =
			MAX(folder->max_size / DETAILED_SHARE_OF_FOLDER, MIN_DETAILED_SIZE);
		return record_once(w);
	}
	recording->segments = &segments;
	struct error *err = w->session.engine->samples_in_bursts ? record_in_bursts(w) :
								   record_once(w);

	recording->segments = NULL;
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
	/* The agent is busy with the continuous recording, so a detailed one takes another engine.
	 */
	session->named = named && named->loads_agent && w->assignment->detailed ? NULL : named;
	/* Each engine would otherwise wait out its timeout. */
	if (diagnose_halted(&session->diagnosis, w->process.target))
		return error_create(ERROR_FAILED, "%s", session->diagnosis.detail);
	struct error *err = session_record(session);

	if (!err && !session->has_ended && !wait_interrupts() && !w->output)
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
	pid_t pid = w->assignment->pid;

	if (error_ignore(target_open(pid, &target)) || !runtime_identify(target, false).is_managed)
		return NOTE_UNMANAGED;
	process_init(&w->process, MOVE(target));
	buffer_add(&w->labels, options->labels.data, options->labels.size);
	labels_describe(&w->labels, &w->process, options->pod_logs);
	if (!w->process.runtime.is_managed)
		return NOTE_UNMANAGED;
	if (!choice_admits(&options->choice, &(struct suspect){ pid, &w->labels, &w->process }))
		return NOTE_UNCHOSEN;
	if (options->trigger.percent)
		cgroup_init(&w->cgroup, w->process.target);
	send_note(w, &(struct note){ NOTE_CHOSEN, read_quota(w) }, w->labels.data, w->labels.size,
		  -1);
	return NOTE_CHOSEN;
}

static void work(struct worker *w)
{
	enum note_kind verdict = examine(w);

	if (verdict != NOTE_CHOSEN) {
		say(w, verdict, "");
		return;
	}
	w->recording = (struct recording){ .is_profile = true,
					   .kind = SAMPLE_CPU,
					   .symbols = &w->options->symbols,
					   .timeout_ns = TIMEOUT_NS,
					   .write = take_bytes,
					   .notice = take_notice,
					   .progress = ignore_progress,
					   .context = w };
	SCOPED(exit_watch_deinit) struct exit_watch exit_watch = { 0 };

	exit_watch_init(&exit_watch, w->process.target);
	struct error *err = record(w);

	if (w->output) {
		struct error *unsaved = output_publish(w->output);

		retention_log_removals(&w->folder);
		if (!unsaved)
			say(w, NOTE_SAVED, w->output->name);
		output_close(w->output);
		err = error_first(err, unsaved);
	}
	bool is_alive = target_is_alive(w->process.target);
	SCOPED(mem_drop) char *how = is_alive ? NULL : exit_watch_describe(&exit_watch);

	if (err && !wait_interrupts() && is_alive)
		say(w, NOTE_FAILED, err->message);
	else if (w->renewal && is_alive)
		say(w, NOTE_RENEWING, w->renewal);
	else
		say(w, NOTE_ENDED, how ?: "");
}

struct error *worker_start(const struct assignment *assignment, struct child *child_out)
{
	/* A second interrupt would cut its last profile short, so the terminal's must not reach it.
	 */
	const struct child_policy policy = { "sf-worker", CHILD_OWN_GROUP, SIGTERM, CHILD_MESSAGES,
					     CHILD_KEEPS(STDIN_FILENO, STDOUT_FILENO,
							 STDERR_FILENO) };

	/* The child would keep each page that we have now, once we write to it. */
	malloc_trim(0);
	TRY(child_start(&policy, child_out));
	if (child_out->pid)
		return NULL;
#ifndef __SANITIZE_ADDRESS__
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_MEMORY, MAX_MEMORY });
#endif
	work(&(struct worker){ assignment, assignment->options, child_out->channel });
	_exit(0);
}

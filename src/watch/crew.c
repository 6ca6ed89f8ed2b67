#include "watch/crew.h"

#include "base/fd.h"
#include "base/wait.h"
#include "source/perf/source.h"
#include "symbols/kallsyms.h"
#include "watch/labels.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>

/* Attaching is the costly part, for the targets too. One that takes long is not waited for. */
#define MAX_STARTING 4
#define STARTING_NS (2 * NS_PER_S)

/* Longer than all the deadlines that an engine can run into, one after another. */
#define STUCK_NS (180 * NS_PER_S)

/* The first pauses before another try. */
#define UNMANAGED_PAUSE_NS NS_PER_S
#define UNCHOSEN_PAUSE_NS (60 * NS_PER_S)
#define FAILED_PAUSE_NS (2 * NS_PER_S)

/* A failure after this long has nothing to do with earlier ones. */
#define STEADY_NS (60 * NS_PER_S)

void crew_init(struct crew *crew)
{
	const struct engine *engine = crew->options->engine;

	/* Read once, here, so that all workers share the pages. */
	crew->kernel = kallsyms_open();
	if ((!engine || engine->sees_kernel) && !perf_probe(NULL, true))
		kallsyms_load(crew->kernel);
	fd_raise_limit();
}

static const char *service_of(const struct member *member)
{
	return labels_get(&member->labels, "service") ?: "a process";
}

static void warn(struct crew *crew, const struct member *member, const char *what, const char *text)
{
	journal_warn(crew->journal, error_create(ERROR_FAILED, "%s%s (pid %d): %s", what,
						 service_of(member), member->pid, text));
}

static void end_period(struct crew *crew, struct member *member)
{
	SCOPED(buffer_deinit) struct buffer pprof = { 0 };
	const struct profile *profile = member->period.profile;

	if (profile && profile->series[SAMPLE_CPU].weight &&
	    !journal_warn(crew->journal, sum_write(&member->period, &pprof)))
		sinks_take(crew->sinks, profile->info.start_unix_ns, &member->labels, &pprof);
	sum_deinit(&member->period);
}

static void dismiss(struct crew *crew, struct member *member, uint64_t pause_ns)
{
	end_period(crew, member);
	if (!member->is_detailed && member->engine &&
	    wait_now_ns() - member->started_ns > STEADY_NS)
		finder_return(&crew->finder, member->pid, 0);
	if (!member->is_detailed)
		finder_return(&crew->finder, member->pid, pause_ns);
	fd_close(&member->channel);
	buffer_deinit(&member->labels);
	trigger_state_deinit(&member->trigger);
}

static void fail(struct crew *crew, struct member *member, const char *why)
{
	crew->counts.failures++;
	warn(crew, member, member->is_detailed ? "no detailed recording of " : "cannot sample ",
	     why);
	dismiss(crew, member, FAILED_PAUSE_NS);
}

/* While its channel is open, the pid is still the worker's. */
static void kill_stuck(struct crew *crew, struct member *member)
{
	kill(member->worker, SIGKILL);
	fail(crew, member, "its worker was stuck, and has been killed");
}

static void sweep(struct crew *crew)
{
	size_t kept = 0;

	VEC_EACH (member, &crew->members)
		if (member->channel >= 0)
			crew->members.items[kept++] = *member;
	crew->members.count = kept;
}

void crew_kill(struct crew *crew)
{
	VEC_EACH (member, &crew->members)
		kill_stuck(crew, member);
	sweep(crew);
}

void crew_deinit(struct crew *crew)
{
	free(crew->members.items);
	finder_deinit(&crew->finder);
	kallsyms_close(crew->kernel);
}

static void enlist(struct crew *crew, pid_t pid, bool is_detailed)
{
	struct member member = { pid, .channel = -1, .is_detailed = is_detailed };

	member.started_ns = member.reached_ns = wait_now_ns();
	struct child worker;
	struct error *err =
		worker_start(&(struct assignment){ crew->options, pid, crew->kernel,
						   is_detailed ? &crew->sinks->folder : NULL },
			     &worker);

	member.worker = worker.pid;
	member.channel = worker.channel;
	if (err) {
		fail(crew, &member, err->message);
		error_destroy(err);
		return;
	}
	fcntl(member.channel, F_SETFL, O_NONBLOCK);
	VEC_PUSH(&crew->members, member);
}

void crew_recruit(struct crew *crew, uint64_t now_ns)
{
	size_t starting = 0;

	VEC_EACH (member, &crew->members)
		starting += !member->engine && member->started_ns + STARTING_NS > now_ns;
	for (pid_t pid; starting < MAX_STARTING && !wait_interrupts() &&
			(pid = finder_take(&crew->finder, &crew->options->choice, now_ns));
	     starting++)
		enlist(crew, pid, false);
}

static bool is_triggered(struct crew *crew, struct member *member, uint64_t now_ns)
{
	const struct trigger *trigger = &crew->options->trigger;
	clockid_t clock;

	if (!trigger->percent || member->is_detailed || !member->engine ||
	    clock_getcpuclockid(member->pid, &clock))
		return false;
	struct cpu_reading reading = { now_ns, wait_clock_ns(clock) };
	uint64_t percent = trigger_check(trigger, &member->trigger, reading, member->quota_milli);

	if (percent)
		journal_note(crew->journal,
			     "%s (pid %d) has used %" PRIu64
			     "%% of %s: taking a detailed recording.",
			     service_of(member), member->pid, percent,
			     member->quota_milli ? "its CPU quota" : "a processor");
	crew->counts.triggers += percent > 0;
	return percent;
}

static bool takes_cuts(const struct member *member)
{
	return member->engine && !member->is_detailed;
}

static void send_cut(struct member *member, struct cut cut)
{
	if (takes_cuts(member))
		send(member->channel, &cut, sizeof(cut), MSG_NOSIGNAL);
	member->cut_ns = cut.time_ns;
}

struct error *crew_patrol(struct crew *crew, uint64_t now_ns)
{
	const struct watch_options *options = crew->options;

	for (size_t i = 0, count = crew->members.count; i < count; i++) {
		struct member *member = &crew->members.items[i];
		uint64_t silence_ns = member->is_detailed ? options->trigger.duration_ns :
							    options->period_ns;

		if (member->engine && member->engine->samples_in_bursts &&
		    now_ns > member->cut_ns + WORKER_MAX_BURST_GAP_NS)
			send_cut(member, (struct cut){ now_ns });
		if (now_ns > member->reached_ns + silence_ns + STUCK_NS)
			kill_stuck(crew, member);
		else if (is_triggered(crew, member, now_ns))
			enlist(crew, member->pid, true);
	}
	sweep(crew);
	return finder_scan(&crew->finder);
}

static void take_segment(struct crew *crew, struct member *member, const struct note *note,
			 int file)
{
	struct segment segment = { &member->labels, file, note->start_unix_ns, note->duration_ns,
				   member->engine->name };
	SCOPED(buffer_deinit) struct buffer pprof = { 0 };

	member->reached_ns = note->cut.time_ns;
	member->quota_milli = note->quota_milli;
	crew->counts.samples += note->samples;
	crew->counts.lost += note->lost;
	crew->overhear(crew->context, member->pid, &segment, note->cut.time_ns);
	if (!sinks_are_given(crew->sinks))
		return;
	/* Unless a scrape has cut the period in parts, the worker's file is the profile. */
	if (!note->cut.ends_period || member->period.profile)
		journal_warn(crew->journal, sum_add(&member->period, &segment));
	else if (file >= 0 && !journal_warn(crew->journal, sum_read_file(file, &pprof)))
		sinks_take(crew->sinks, segment.start_unix_ns, &member->labels, &pprof);
	if (note->cut.ends_period)
		end_period(crew, member);
}

static void take_beginning(struct crew *crew, struct member *member, const struct note *note,
			   const char *refusals)
{
	const char *pod = labels_get(&member->labels, "pod");

	member->engine = note->engine;
	member->reached_ns = member->cut_ns = wait_now_ns();
	if (member->is_detailed)
		return;
	crew->counts.attachments++;
	journal_note(crew->journal, "Watching %s (pid %d%s%s) with the %s engine%s%s.",
		     service_of(member), member->pid, pod ? ", pod " : "", pod ?: "",
		     note->engine->name, *refusals ? ", since " : "", refusals);
}

static void take_ending(struct crew *crew, struct member *member, const char *how)
{
	if (member->engine && !member->is_detailed && (!crew->is_stopping || *how))
		journal_note(crew->journal, "No longer watching %s (pid %d)%s%s.",
			     service_of(member), member->pid, *how ? ": " : "", how);
	dismiss(crew, member, UNMANAGED_PAUSE_NS);
}

static void take_note(struct crew *crew, struct member *member, const struct note *note,
		      struct buffer *text, int file)
{
	switch (note->kind) {
	case NOTE_CHOSEN:
		buffer_add(&member->labels, text->data, text->size);
		member->quota_milli = note->quota_milli;
		break;
	case NOTE_BEGUN:
		take_beginning(crew, member, note, buffer_text(text));
		break;
	case NOTE_WARNING:
		warn(crew, member, "", buffer_text(text));
		break;
	case NOTE_SEGMENT:
		take_segment(crew, member, note, file);
		break;
	case NOTE_SAVED:
		shelf_review(&crew->sinks->folder);
		journal_note(crew->journal, "Saved %s", buffer_text(text));
		break;
	case NOTE_UNMANAGED:
		dismiss(crew, member, UNMANAGED_PAUSE_NS);
		break;
	case NOTE_UNCHOSEN:
		dismiss(crew, member, UNCHOSEN_PAUSE_NS);
		break;
	case NOTE_FAILED:
		fail(crew, member, buffer_text(text));
		break;
	case NOTE_RENEWING:
		journal_note(crew->journal, "Attaching to %s (pid %d) anew, %s.",
			     service_of(member), member->pid, buffer_text(text));
		dismiss(crew, member, 0);
		break;
	case NOTE_ENDED:
		take_ending(crew, member, buffer_text(text));
		break;
	}
}

static void hear(struct crew *crew, struct member *member)
{
	SCOPED(buffer_deinit) struct buffer message = { 0 };
	struct note note;

	while (member->channel >= 0) {
		SCOPED(fd_close) int file = -1;

		message.size = 0;
		ssize_t size = fd_receive(member->channel,
					  buffer_reserve(&message, sizeof(note) + NOTE_MAX_TEXT),
					  sizeof(note) + NOTE_MAX_TEXT, &file);

		/* A worker that ends with cuts unread resets the channel, but its notes still
		 * follow. */
		if (size < 0 && errno == ECONNRESET)
			continue;
		if (size < 0 && errno == EAGAIN)
			return;
		if (size < (ssize_t)sizeof(note)) {
			fail(crew, member, "its worker has died");
			return;
		}
		memcpy(&note, message.data, sizeof(note));
		message.size = (size_t)size;
		buffer_shift(&message, sizeof(note));
		take_note(crew, member, &note, &message, file);
	}
}

void crew_listen(struct crew *crew, const struct pollfd *fds)
{
	for (size_t i = 0; i < crew->members.count; i++)
		if (fds[i].revents)
			hear(crew, &crew->members.items[i]);
	sweep(crew);
}

void crew_cut(struct crew *crew, struct cut cut)
{
	VEC_EACH (member, &crew->members)
		send_cut(member, cut);
}

bool crew_has_reached(const struct crew *crew, uint64_t time_ns)
{
	VEC_EACH (member, &crew->members)
		if (takes_cuts(member) && member->reached_ns < time_ns)
			return false;
	return true;
}

void crew_stop(struct crew *crew)
{
	crew->is_stopping = true;
	VEC_EACH (member, &crew->members)
		kill(member->worker, SIGTERM);
}

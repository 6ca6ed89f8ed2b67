#include "watch/worker_pool.h"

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

void worker_pool_init(struct worker_pool *pool)
{
	const struct engine *engine = pool->options->engine;

	/* Read once, here, so that all workers share the pages. */
	pool->kernel = kallsyms_open();
	if ((!engine || engine->sees_kernel) && !perf_probe(NULL, true))
		kallsyms_load(pool->kernel);
	fd_raise_limit();
}

static const char *service_of(const struct member *member)
{
	return labels_get(&member->labels, "service") ?: "a process";
}

static void warn(struct worker_pool *pool, const struct member *member, const char *what,
		 const char *text)
{
	journal_warn(pool->journal, error_create(ERROR_FAILED, "%s%s (pid %d): %s", what,
						 service_of(member), member->pid, text));
}

static void end_period(struct worker_pool *pool, struct member *member)
{
	SCOPED(buffer_deinit) struct buffer pprof = { 0 };
	const struct profile *profile = member->period.profile;

	if (profile && profile->series[SAMPLE_CPU].weight &&
	    !journal_warn(pool->journal, sum_write(&member->period, &pprof)))
		sinks_take(pool->sinks, profile->info.start_unix_ns, &member->labels, &pprof);
	sum_deinit(&member->period);
}

static void dismiss(struct worker_pool *pool, struct member *member, uint64_t pause_ns)
{
	end_period(pool, member);
	if (!member->is_detailed && member->engine &&
	    wait_now_ns() - member->started_ns > STEADY_NS)
		finder_return(&pool->finder, member->pid, 0);
	if (!member->is_detailed)
		finder_return(&pool->finder, member->pid, pause_ns);
	fd_close(&member->channel);
	buffer_deinit(&member->labels);
	trigger_state_deinit(&member->trigger);
}

static void fail(struct worker_pool *pool, struct member *member, const char *why)
{
	pool->counts.failures++;
	warn(pool, member, member->is_detailed ? "no detailed recording of " : "cannot sample ",
	     why);
	dismiss(pool, member, FAILED_PAUSE_NS);
}

/* While its channel is open, the pid is still the worker's. */
static void kill_stuck(struct worker_pool *pool, struct member *member)
{
	kill(member->worker, SIGKILL);
	fail(pool, member, "its worker was stuck, and has been killed");
}

static void sweep(struct worker_pool *pool)
{
	size_t kept = 0;

	VEC_EACH (member, &pool->members)
		if (member->channel >= 0)
			pool->members.items[kept++] = *member;
	pool->members.count = kept;
}

void worker_pool_kill(struct worker_pool *pool)
{
	VEC_EACH (member, &pool->members)
		kill_stuck(pool, member);
	sweep(pool);
}

void worker_pool_deinit(struct worker_pool *pool)
{
	free(pool->members.items);
	finder_deinit(&pool->finder);
	kallsyms_close(pool->kernel);
}

static void enlist(struct worker_pool *pool, pid_t pid, bool is_detailed)
{
	struct member member = { pid, .channel = -1, .is_detailed = is_detailed };

	member.started_ns = member.reached_ns = wait_now_ns();
	struct child worker;
	struct error *err =
		worker_start(&(struct assignment){ pool->options, pid, pool->kernel,
						   is_detailed ? &pool->sinks->folder : NULL },
			     &worker);

	member.worker = worker.pid;
	member.channel = worker.channel;
	if (err) {
		fail(pool, &member, err->message);
		error_destroy(err);
		return;
	}
	fcntl(member.channel, F_SETFL, O_NONBLOCK);
	VEC_PUSH(&pool->members, member);
}

void worker_pool_recruit(struct worker_pool *pool, uint64_t now_ns)
{
	size_t starting = 0;

	VEC_EACH (member, &pool->members)
		starting += !member->engine && member->started_ns + STARTING_NS > now_ns;
	for (pid_t pid; starting < MAX_STARTING && !wait_interrupts() &&
			(pid = finder_take(&pool->finder, &pool->options->choice, now_ns));
	     starting++)
		enlist(pool, pid, false);
}

static bool is_triggered(struct worker_pool *pool, struct member *member, uint64_t now_ns)
{
	const struct trigger *trigger = &pool->options->trigger;
	clockid_t clock;

	if (!trigger->percent || member->is_detailed || !member->engine ||
	    clock_getcpuclockid(member->pid, &clock))
		return false;
	struct cpu_reading reading = { now_ns, wait_clock_ns(clock) };
	uint64_t percent = trigger_check(trigger, &member->trigger, reading, member->quota_milli);

	if (percent)
		journal_note(pool->journal,
			     "%s (pid %d) has used %" PRIu64
			     "%% of %s: taking a detailed recording.",
			     service_of(member), member->pid, percent,
			     member->quota_milli ? "its CPU quota" : "a processor");
	pool->counts.triggers += percent > 0;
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

struct error *worker_pool_patrol(struct worker_pool *pool, uint64_t now_ns)
{
	const struct watch_options *options = pool->options;

	for (size_t i = 0, count = pool->members.count; i < count; i++) {
		struct member *member = &pool->members.items[i];
		uint64_t silence_ns = member->is_detailed ? options->trigger.duration_ns :
							    options->period_ns;

		if (member->engine && member->engine->samples_in_bursts &&
		    now_ns > member->cut_ns + WORKER_MAX_BURST_GAP_NS)
			send_cut(member, (struct cut){ now_ns });
		if (now_ns > member->reached_ns + silence_ns + STUCK_NS)
			kill_stuck(pool, member);
		else if (is_triggered(pool, member, now_ns))
			enlist(pool, member->pid, true);
	}
	sweep(pool);
	return finder_scan(&pool->finder);
}

static void take_segment(struct worker_pool *pool, struct member *member, const struct note *note,
			 int file)
{
	struct segment segment = { &member->labels, file, note->start_unix_ns, note->duration_ns,
				   member->engine->name };
	SCOPED(buffer_deinit) struct buffer pprof = { 0 };

	member->reached_ns = note->cut.time_ns;
	member->quota_milli = note->quota_milli;
	pool->counts.samples += note->samples;
	pool->counts.lost += note->lost;
	pool->overhear(pool->context, member->pid, &segment, note->cut.time_ns);
	if (!sinks_are_given(pool->sinks))
		return;
	/* Unless a scrape has cut the period in parts, the worker's file is the profile. */
	if (!note->cut.ends_period || member->period.profile)
		journal_warn(pool->journal, sum_add(&member->period, &segment));
	else if (file >= 0 && !journal_warn(pool->journal, sum_read_file(file, &pprof)))
		sinks_take(pool->sinks, segment.start_unix_ns, &member->labels, &pprof);
	if (note->cut.ends_period)
		end_period(pool, member);
}

static void take_beginning(struct worker_pool *pool, struct member *member, const struct note *note,
			   const char *refusals)
{
	const char *pod = labels_get(&member->labels, "pod");

	member->engine = note->engine;
	member->reached_ns = member->cut_ns = wait_now_ns();
	if (member->is_detailed)
		return;
	pool->counts.attachments++;
	journal_note(pool->journal, "Watching %s (pid %d%s%s) with the %s engine%s%s.",
		     service_of(member), member->pid, pod ? ", pod " : "", pod ?: "",
		     note->engine->name, *refusals ? ", since " : "", refusals);
}

static void take_ending(struct worker_pool *pool, struct member *member, const char *how)
{
	if (member->engine && !member->is_detailed && (!pool->is_stopping || *how))
		journal_note(pool->journal, "No longer watching %s (pid %d)%s%s.",
			     service_of(member), member->pid, *how ? ": " : "", how);
	dismiss(pool, member, UNMANAGED_PAUSE_NS);
}

static void take_note(struct worker_pool *pool, struct member *member, const struct note *note,
		      struct buffer *text, int file)
{
	switch (note->kind) {
	case NOTE_CHOSEN:
		buffer_add(&member->labels, text->data, text->size);
		member->quota_milli = note->quota_milli;
		break;
	case NOTE_BEGUN:
		take_beginning(pool, member, note, buffer_text(text));
		break;
	case NOTE_WARNING:
		warn(pool, member, "", buffer_text(text));
		break;
	case NOTE_SEGMENT:
		take_segment(pool, member, note, file);
		break;
	case NOTE_SAVED:
		retention_review(&pool->sinks->folder);
		journal_note(pool->journal, "Saved %s", buffer_text(text));
		break;
	case NOTE_UNMANAGED:
		dismiss(pool, member, UNMANAGED_PAUSE_NS);
		break;
	case NOTE_UNCHOSEN:
		dismiss(pool, member, UNCHOSEN_PAUSE_NS);
		break;
	case NOTE_FAILED:
		fail(pool, member, buffer_text(text));
		break;
	case NOTE_RENEWING:
		journal_note(pool->journal, "Attaching to %s (pid %d) anew, %s.",
			     service_of(member), member->pid, buffer_text(text));
		dismiss(pool, member, 0);
		break;
	case NOTE_ENDED:
		take_ending(pool, member, buffer_text(text));
		break;
	}
}

static void hear(struct worker_pool *pool, struct member *member)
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
			fail(pool, member, "its worker has died");
			return;
		}
		memcpy(&note, message.data, sizeof(note));
		message.size = (size_t)size;
		buffer_shift(&message, sizeof(note));
		take_note(pool, member, &note, &message, file);
	}
}

void worker_pool_listen(struct worker_pool *pool, const struct pollfd *fds)
{
	for (size_t i = 0; i < pool->members.count; i++)
		if (fds[i].revents)
			hear(pool, &pool->members.items[i]);
	sweep(pool);
}

void worker_pool_cut(struct worker_pool *pool, struct cut cut)
{
	VEC_EACH (member, &pool->members)
		send_cut(member, cut);
}

bool worker_pool_has_reached(const struct worker_pool *pool, uint64_t time_ns)
{
	VEC_EACH (member, &pool->members)
		if (takes_cuts(member) && member->reached_ns < time_ns)
			return false;
	return true;
}

void worker_pool_stop(struct worker_pool *pool)
{
	pool->is_stopping = true;
	VEC_EACH (member, &pool->members)
		kill(member->worker, SIGTERM);
}

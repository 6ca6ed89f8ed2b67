#include "watch/worker_pool.h"

#include "base/fd.h"
#include "base/wait.h"
#include "source/perf/source.h"
#include "symbols/kallsyms.h"
#include "watch/labels.h"
#include "watch/segmenter.h"

#include <errno.h>
#include <fcntl.h>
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

/* The rings of all processes share the first, in temporary files. */
#define MAX_RINGS_SIZE (128 * MIB)
#define MAX_RING_SIZE (32 * MIB)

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

struct history *worker_pool_history(const struct worker_pool *pool, pid_t pid)
{
	VEC_EACH (history, &pool->histories)
		if (history->pid == pid)
			return history;
	return NULL;
}

struct member *worker_pool_find(const struct worker_pool *pool, pid_t pid, enum job job)
{
	/* The last is the one that has taken over from any that lingers. */
	for (size_t i = pool->members.count; i--;) {
		struct member *member = &pool->members.items[i];

		if (member->channel >= 0 && member->job == job && (!pid || member->pid == pid))
			return member;
	}
	return NULL;
}

static void end_period(struct worker_pool *pool, struct member *member)
{
	sinks_take_sum(pool->sinks, &member->period);
	sum_deinit(&member->period);
}

/* Let another worker try after @pause_ns. */
static void give_up(struct worker_pool *pool, struct member *member, uint64_t pause_ns)
{
	end_period(pool, member);
	if (member->job != JOB_SAMPLE || member->is_lingering)
		return;
	if (member->engine && wait_now_ns() - member->started_ns > STEADY_NS)
		finder_return(&pool->finder, member->pid, 0);
	finder_return(&pool->finder, member->pid, pause_ns);
	member->is_lingering = true;
	member->engine = NULL;
}

static void dismiss(struct worker_pool *pool, struct member *member, uint64_t pause_ns)
{
	give_up(pool, member, pause_ns);
	fd_close(&member->channel);
	buffer_deinit(&member->labels);
}

static void complain(struct worker_pool *pool, const struct member *member, const char *why)
{
	static const char *const losses[] = {
		[JOB_SAMPLE] = "cannot sample ",      [JOB_DETAIL] = "cannot sample in detail ",
		[JOB_RECORDING] = "no recording of ", [JOB_STACKS] = "no stacks of ",
		[JOB_HEAP] = "no heap snapshot of ",
	};

	pool->counts.failures++;
	warn(pool, member, losses[member->job], why);
}

static void fail(struct worker_pool *pool, struct member *member, const char *why)
{
	complain(pool, member, why);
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
	VEC_EACH (history, &pool->histories)
		history_deinit(history);
	free(pool->histories.items);
	free(pool->members.items);
	finder_deinit(&pool->finder);
	kallsyms_close(pool->kernel);
}

void worker_pool_enlist(struct worker_pool *pool, const struct history *history, enum job job)
{
	struct member member = { history->pid, .channel = -1, job,
				 .period.kinds = pool->options->kinds };
	struct child worker;
	struct error *err = worker_start(&(struct assignment){ pool->options, job, history,
							       pool->kernel, &pool->sinks->folder },
					 &worker);

	member.started_ns = member.reached_ns = wait_now_ns();
	member.worker = worker.pid;
	member.channel = worker.channel;
	if (job != JOB_SAMPLE)
		buffer_add(&member.labels, history->labels.data, history->labels.size);
	if (err) {
		fail(pool, &member, err->message);
		error_destroy(err);
		return;
	}
	fcntl(member.channel, F_SETFL, O_NONBLOCK);
	VEC_PUSH(&pool->members, member);
}

static void begin_sampling(struct worker_pool *pool, pid_t pid)
{
	struct history fresh;

	if (!worker_pool_history(pool, pid) && history_init(&fresh, pid, pool->options))
		VEC_PUSH(&pool->histories, fresh);
	const struct history *history = worker_pool_history(pool, pid);

	/* Until the last recording of a process is saved, a new one with its pid must wait. */
	if (history && !history->end_ns)
		worker_pool_enlist(pool, history, JOB_SAMPLE);
	else
		finder_return(&pool->finder, pid, FAILED_PAUSE_NS);
}

void worker_pool_recruit(struct worker_pool *pool, uint64_t now_ns)
{
	size_t starting = 0;

	VEC_EACH (member, &pool->members)
		starting += member->job == JOB_SAMPLE && !member->engine && !member->is_lingering &&
			    member->started_ns + STARTING_NS > now_ns;
	for (pid_t pid; starting < MAX_STARTING && !wait_interrupts() &&
			(pid = finder_take(&pool->finder, &pool->options->choice, now_ns));
	     starting++)
		begin_sampling(pool, pid);
}

void member_cut(struct member *member, struct cut cut)
{
	if (member_takes_cuts(member))
		send(member->channel, &cut, sizeof(cut), MSG_NOSIGNAL);
	member->cut_ns = cut.time_ns;
}

struct error *worker_pool_patrol(struct worker_pool *pool, uint64_t now_ns)
{
	const struct watch_options *options = pool->options;

	VEC_EACH (member, &pool->members) {
		uint64_t silence_ns = member->job == JOB_SAMPLE ? options->period_ns :
								  options->trigger_duration_ns;

		if (member->engine && member->engine->samples_in_bursts &&
		    now_ns > member->cut_ns + SEGMENTER_MAX_BURST_GAP_NS)
			member_cut(member, (struct cut){ now_ns });
		if (!member->is_lingering && now_ns > member->reached_ns + silence_ns + STUCK_NS)
			kill_stuck(pool, member);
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

	member->reached_ns = MAX(member->reached_ns, note->cut.time_ns);
	pool->counts.samples += note->samples;
	pool->counts.lost += note->lost;
	pool->overhear(pool->context, member->pid, &segment, note->cut.time_ns);
	if (!sinks_are_given(pool->sinks))
		return;
	/*
	 * Unless the period was cut in parts, or is to be split by kind, the file is the profile.
	 */
	if (!note->cut.ends_period || member->period.profile ||
	    (pool->sinks->push.options && pool->options->kinds != 1U << SAMPLE_CPU))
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
	if (member->job != JOB_SAMPLE)
		return;
	pool->counts.attachments++;
	journal_note(pool->journal, "Watching %s (pid %d%s%s) with the %s engine%s%s.",
		     service_of(member), member->pid, pod ? ", pod " : "", pod ?: "",
		     note->engine->name, *refusals ? ", since " : "", refusals);
}

static void take_choice(struct worker_pool *pool, struct member *member, struct history *history,
			const struct buffer *labels)
{
	VEC_EACH (other, &pool->members)
		if (other->pid == member->pid && other->is_lingering)
			dismiss(pool, other, 0);
	buffer_add(&member->labels, labels->data, labels->size);
	history->labels.size = 0;
	buffer_add(&history->labels, labels->data, labels->size);
}

static void take_trace(struct worker_pool *pool, const struct member *member,
		       struct history *history, const struct note *note, int *file)
{
	bool is_detailed = member->job == JOB_DETAIL;

	if (*file >= 0)
		history_keep(history,
			     (struct kept_trace){ fd_take(file), note->size, note->cut.time_ns,
						  note->engine, is_detailed },
			     MIN(MAX_RING_SIZE, MAX_RINGS_SIZE / pool->histories.count));
}

static void take_ending(struct worker_pool *pool, struct member *member, struct history *history,
			const struct note *note, const char *how)
{
	if (!history->end_ns) {
		journal_note(pool->journal, "No longer watching %s (pid %d)%s%s.",
			     service_of(member), member->pid, *how ? ": " : "", how);
		history->end_ns = note->cut.time_ns;
		history->cause = note->cause;
		history->how = *how ? mem_strdup(how) : NULL;
	}
	dismiss(pool, member, UNMANAGED_PAUSE_NS);
}

/* A history lasts at least as long as the workers that sample its process. */
static void take_note(struct worker_pool *pool, struct member *member, const struct note *note,
		      struct buffer *text, int *file)
{
	struct history *history = worker_pool_history(pool, member->pid);

	switch (note->kind) {
	case NOTE_CHOSEN:
		take_choice(pool, member, history, text);
		break;
	case NOTE_DESCRIBED:
		history->inner_pid = note->inner_pid;
		history->properties.size = 0;
		buffer_add(&history->properties, text->data, text->size);
		break;
	case NOTE_BEGUN:
		history->engine = member->job == JOB_SAMPLE ? note->engine : history->engine;
		take_beginning(pool, member, note, buffer_text(text));
		break;
	case NOTE_WARNING:
		warn(pool, member, "", buffer_text(text));
		break;
	case NOTE_TRACE:
		take_trace(pool, member, history, note, file);
		break;
	case NOTE_SEGMENT:
		take_segment(pool, member, note, *file);
		break;
	case NOTE_SAVED:
		retention_review(&pool->sinks->folder);
		journal_note(pool->journal, "Saved %s", buffer_text(text));
		break;
	case NOTE_FAILED:
		complain(pool, member, buffer_text(text));
		(member->job == JOB_SAMPLE ? give_up : dismiss)(pool, member, FAILED_PAUSE_NS);
		break;
	case NOTE_RENEWING:
		journal_note(pool->journal, "Attaching to %s (pid %d) anew, %s.",
			     service_of(member), member->pid, buffer_text(text));
		give_up(pool, member, 0);
		break;
	case NOTE_UNMANAGED:
	case NOTE_STOPPED:
		dismiss(pool, member, UNMANAGED_PAUSE_NS);
		break;
	case NOTE_UNCHOSEN:
		dismiss(pool, member, UNCHOSEN_PAUSE_NS);
		break;
	case NOTE_ENDED:
		take_ending(pool, member, history, note, buffer_text(text));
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
		take_note(pool, member, &note, &message, &file);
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
		member_cut(member, cut);
}

bool worker_pool_has_reached(const struct worker_pool *pool, uint64_t time_ns)
{
	VEC_EACH (member, &pool->members)
		if (member_takes_cuts(member) && member->reached_ns < time_ns)
			return false;
	return true;
}

void worker_pool_stop(struct worker_pool *pool)
{
	pool->is_stopping = true;
	VEC_EACH (member, &pool->members)
		if (member->job != JOB_RECORDING)
			kill(member->worker, SIGTERM);
}

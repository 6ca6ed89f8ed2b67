#include "source/agent/recorder.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"
#include "runtime/runtime_image.h"
#include "source/agent/blocks.h"
#include "source/agent/load.h"
#include "source/agent/precise.h"
#include "source/awaits/recorder.h"
#include "source/sampling/run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

/* A signal handler cannot wake us cheaply, so the ring is emptied well before it can be full. */
#define MIN_TICK_NS (2 * NS_PER_MS)
#define MAX_TICK_NS (250 * NS_PER_MS)
/* Allocations come in bursts; and a command may end, after which its memory cannot be read. */
#define SHORT_TICK_NS (25 * NS_PER_MS)
#define FREES_NS (100 * NS_PER_MS)
#define SEGMENTS_SLOWNESS 5 /* see segments.h */
#define SEGMENTS_TICK_NS (500 * NS_PER_MS)
#define BYTES_PER_TICK (AGENT_RING_SIZE / 8.0)

/* Nothing tells of new code. Reading the mappings locks them, so it is rationed. */
#define MAPS_NS (200 * NS_PER_MS)
#define MAPS_REST 400

/* A stack that leaves them has them read out of turn: soon again if that helped, seldom if not. */
#define FOUND_REST 20
#define VAIN_TURNS 4

/* The kernel closes an exiting process's descriptors a moment before it calls it ended. */
#define EXIT_NS (200 * NS_PER_MS)

/* A command's runtime cannot be read until it has started. */
#define ASYNC_RETRY_NS (100 * NS_PER_MS)
#define ASYNC_TRIES 20

#define MAX_WEIGHT_NS (3600 * NS_PER_S)
#define MAX_THREADS 100000 /* far more than the agent follows */
#define MIN_INTERVALS_TO_JUDGE 50
#define NOTABLE_PERCENT 15

struct known_thread {
	pid_t tid; /* as we see it; 0 once it has ended */
	uint64_t queued_ns; /* how much of its waiting for a processor has been written */
};

struct recorder {
	struct sampling_run run;
	struct agent_options options;
	struct agent_channel channel;
	uint64_t interval_ns;
	struct followed_blocks *blocks; /* NULL unless native memory is recorded */
	uint64_t frees_due_ns;

	struct idmap inner_tids;
	VEC(struct known_thread) threads;
	size_t endings;
	bool has_listed; /* in this drain */
	bool has_async_walker;
	struct runtime_image runtime; /* which that reads */
	unsigned async_tries; /* that are left, while a command's runtime starts */
	uint64_t async_due_ns;
	struct buffer scratch;

	uint64_t tick_ns, drained_ns, latest_ns;
	uint64_t maps_read_ns, maps_due_ns, search_due_ns;
	uint64_t page_faults; /* before the last turn at the mappings */
	uint64_t samples, intervals, lost, first_cpu_ns;
	const char *cut_short;
};

static void deinit(struct sampling_run *run)
{
	struct recorder *r = (struct recorder *)run;

	agent_channel_deinit(&r->channel);
	sampling_run_deinit(&r->run);
	runtime_image_deinit(&r->runtime);
	followed_blocks_destroy(r->blocks);
	idmap_deinit(&r->inner_tids);
	free(r->threads.items);
	buffer_deinit(&r->scratch);
}

static uint64_t queued_ns(struct recorder *r, pid_t tid)
{
	struct thread_clock clock = { 0 };

	if (r->run.recording->kind == SAMPLE_WALL)
		thread_read_clock(r->run.target, tid, &r->scratch, &clock);
	return clock.queued_ns;
}

static struct known_thread *meet_thread(struct recorder *r, pid_t tid)
{
	const struct sampled_thread *thread =
		thread_table_thread(&r->run.sampler.thread_table, r->run.target->pid, tid);
	struct known_thread *known = IDMAP_ITEM(&r->inner_tids, &r->threads, thread->file.tid);

	if (known->tid != tid)
		*known = (struct known_thread){ tid, queued_ns(r, tid) };
	return known;
}

static void list_thread(void *context, const struct target *target, pid_t tid)
{
	(void)target;
	meet_thread(context, tid);
}

/* The agent has the ids of its own pid namespace. A thread that is gone has only that one. */
static struct known_thread *find_thread(struct recorder *r, uint32_t inner_tid)
{
	const struct target *target = r->run.target;
	struct known_thread *known = IDMAP_LOOKUP(&r->inner_tids, &r->threads, inner_tid);

	if (known && known->tid)
		return known;
	if (target->inner_pid == target->pid)
		return meet_thread(r, (pid_t)inner_tid);
	if (!r->has_listed)
		threads_each(target, list_thread, r);
	r->has_listed = true;
	known = IDMAP_ITEM(&r->inner_tids, &r->threads, inner_tid);
	if (!known->tid) {
		known->tid = -(pid_t)inner_tid;
		thread_table_thread(&r->run.sampler.thread_table, target->pid, known->tid)
			->file.tid = inner_tid;
	}
	return known;
}

static void forget_ended(struct recorder *r)
{
	struct idmap kept = { 0 };

	for (size_t i = 0; i < r->threads.count; i++)
		if (r->threads.items[i].tid)
			r->threads.items[idmap_add(&kept, r->inner_tids.keys.items[i])] =
				r->threads.items[i];
	r->threads.count = kept.keys.count;
	idmap_deinit(&r->inner_tids);
	r->inner_tids = kept;
	r->endings = 0;
}

static void take_sample(struct recorder *r, struct known_thread *known,
			struct sampled_thread *thread, const struct agent_record *record,
			const struct capture *capture)
{
	uint64_t intervals = MAX(MIN(record->weight, MAX_WEIGHT_NS / r->interval_ns), 1);
	uint64_t queued = MAX(queued_ns(r, known->tid), known->queued_ns);

	sampler_ran_for(&r->run.sampler, thread, capture, intervals, queued - known->queued_ns);
	known->queued_ns = queued;
	r->samples++;
	r->intervals += intervals;
}

static void end_thread(struct recorder *r, struct known_thread *known, uint64_t time_ns)
{
	/* The thread table would end the process with its last thread. */
	if (known->tid == r->run.target->pid)
		return;
	thread_table_exited(&r->run.sampler.thread_table, known->tid, time_ns);
	known->tid = 0;
	r->endings++;
}

static void take(struct recorder *r, const struct agent_record *record, const uint8_t *stack)
{
	struct sampler *sampler = &r->run.sampler;
	struct known_thread *known = find_thread(r, record->tid);
	struct sampled_thread *thread =
		thread_table_thread(&sampler->thread_table, r->run.target->pid, known->tid);
	struct capture capture;

	agent_record_capture(record, stack, &capture);
	if (*record->name)
		thread_table_named(&sampler->thread_table, r->run.target->pid, known->tid,
				   record->name);
	if (record->kind == AGENT_ALLOCATED) {
		followed_blocks_take(r->blocks, &r->channel, sampler, thread, record, &capture);
		return;
	}
	if (record->kind == AGENT_RAN) {
		take_sample(r, known, thread, record, &capture);
		return;
	}
	if (record->kind == AGENT_ASLEEP && record->weight)
		sampler_will_wait(sampler, thread, &capture);
	if (record->weight)
		sampler_waited(sampler, thread, record->time_ns,
			       MIN(record->weight, MAX_WEIGHT_NS));
	if (record->kind == AGENT_ENDED)
		end_thread(r, known, record->time_ns);
}

static uint64_t slowed(const struct recorder *r, uint64_t pause_ns)
{
	return pause_ns * (r->run.recording->segments ? SEGMENTS_SLOWNESS : 1);
}

/* How long to rest after work that began at @cpu_ns of our CPU time. */
static uint64_t maps_pause(const struct recorder *r, uint64_t cpu_ns)
{
	return slowed(r, MAX(MAPS_NS, MAPS_REST * (wait_cpu_ns() - cpu_ns)));
}

static void read_maps(struct recorder *r, uint64_t now_ns)
{
	uint64_t cpu_ns = wait_cpu_ns();

	sampling_run_read_maps(&r->run);
	r->maps_read_ns = now_ns;
	r->maps_due_ns = now_ns + maps_pause(r, cpu_ns);
}

/* A file's code cannot run without a page fault since it was mapped. */
static void read_maps_in_turn(struct recorder *r, uint64_t now_ns)
{
	uint64_t cpu_ns = wait_cpu_ns(), page_faults = target_page_faults(r->run.target);

	if (page_faults && page_faults == r->page_faults)
		r->maps_due_ns = now_ns + maps_pause(r, cpu_ns);
	else
		read_maps(r, now_ns);
	r->page_faults = page_faults;
}

static bool find_new_code(void *context, const struct code_space *space, uint64_t time_ns)
{
	struct recorder *r = context;
	uint64_t now_ns = wait_now_ns();

	if (r->cut_short || time_ns <= r->maps_read_ns || now_ns < r->search_due_ns)
		return false;
	uint64_t size = code_space_size(space), cpu_ns = wait_cpu_ns();

	read_maps(r, now_ns);
	bool has_grown = code_space_size(space) > size;

	r->search_due_ns = now_ns + (has_grown ? FOUND_REST * (wait_cpu_ns() - cpu_ns) :
						 VAIN_TURNS * (r->maps_due_ns - now_ns));
	return has_grown;
}

/* Returns how many bytes it took. No record gets a time after @now_ns. */
static uint64_t take_records(struct recorder *r, uint64_t now_ns)
{
	uint64_t first = r->channel.position, lost = r->channel.ring->lost;
	struct agent_record record;
	const uint8_t *stack;

	r->has_listed = false;
	while (r->channel.position - first < AGENT_RING_SIZE &&
	       (stack = agent_channel_peek(&r->channel, &record))) {
		record.time_ns = r->latest_ns = MIN(MAX(record.time_ns, r->latest_ns), now_ns);
		take(r, &record, stack);
		agent_channel_pass(&r->channel, &record);
		r->channel.is_damaged = r->threads.count - MIN(r->endings, r->threads.count) >
					MAX_THREADS;
	}
	r->run.sampler.file.writer.lost += (uint32_t)(lost - r->lost);
	r->lost = lost;
	if (r->endings > r->threads.count / 2)
		forget_ended(r);
	return r->channel.position - first;
}

static const char *why_it_stopped(struct recorder *r)
{
	uint64_t deadline_ns = wait_now_ns() + EXIT_NS;

	if (r->channel.is_damaged)
		return "the agent's buffer was overwritten";
	if (r->channel.ring->is_displaced)
		return "something in the process took the agent's signal or closed its descriptors";
	if (!agent_channel_is_closed(&r->channel))
		return NULL;
	while (target_is_alive(r->run.target) && wait_now_ns() < deadline_ns)
		wait_for(-1, 0, wait_now_ns() + MIN_TICK_NS);
	return "the agent is gone, as when the process runs another program";
}

static void take_frees(struct recorder *r, uint64_t now_ns)
{
	struct sampler *sampler = &r->run.sampler;
	pid_t pid = r->run.target->pid;

	r->frees_due_ns = now_ns + FREES_NS;
	r->latest_ns = now_ns;
	followed_blocks_review(r->blocks, &r->channel, sampler,
			       thread_table_thread(&sampler->thread_table, pid, pid), now_ns);
}

static bool wants_async(const struct recorder *r)
{
	return !r->options.forbids_async && !r->blocks && !r->run.recording->is_snapshot;
}

static struct sampled_process *sampled_process(struct recorder *r)
{
	return thread_table_process(&r->run.sampler.thread_table, r->run.target->pid);
}

/* Some runtimes need a further walker for that. The others' own may plan copies. */
static struct error *add_async_walker(struct recorder *r)
{
	const struct process *process = r->run.subject->process;
	struct sampled_process *sampled = sampled_process(r);
	struct runtime_walker *walker;

	if (r->has_async_walker || !wants_async(r) || !process->runtime.create_async_walker ||
	    !sampled || !sampled->feed)
		return NULL;
	runtime_image_deinit(&r->runtime);
	TRY(runtime_image_init(&r->runtime, process, r->channel.memory_fd));
	TRY(process->runtime.create_async_walker(
		&(struct async_input){ process->target, &r->runtime.image, r->runtime.major,
				       &r->run.sampler.table, .code = &sampled->feed->code },
		&walker));
	sampled_process_add_walker(sampled, walker);
	r->has_async_walker = true;
	return NULL;
}

static void plan_copies(struct recorder *r)
{
	struct sampled_process *process = sampled_process(r);

	if (!process || !wants_async(r))
		return;
	VEC_EACH (walker, &process->unwinder.runtimes)
		if ((*walker)->plan_copies)
			(*walker)->plan_copies(*walker, &r->channel.ring->plan);
}

static void retry_async_walker(struct recorder *r, uint64_t now_ns)
{
	if (!r->async_tries || now_ns < r->async_due_ns)
		return;
	struct error *err = add_async_walker(r);

	r->async_due_ns = now_ns + ASYNC_RETRY_NS;
	if (!--r->async_tries && err && r->options.needs_async)
		recording_notice(r->run.recording, true, "--async has no effect: %s", err->message);
	error_destroy(err);
}

static uint64_t longest_tick_ns(const struct recorder *r)
{
	if (r->blocks || r->run.subject->command)
		return SHORT_TICK_NS;
	return r->run.recording->segments ? SEGMENTS_TICK_NS : MAX_TICK_NS;
}

static bool drain(struct sampling_run *run, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)run;

	r->cut_short = why_it_stopped(r);
	/* After an exec, they would be the next program's. */
	if (!r->cut_short && now_ns >= r->maps_due_ns &&
	    agent_channel_peek(&r->channel, &(struct agent_record){ 0 }))
		read_maps_in_turn(r, now_ns);
	if (!r->cut_short) {
		retry_async_walker(r, now_ns);
		plan_copies(r);
	}
	uint64_t size = take_records(r, now_ns);
	double fitting_ns = (double)(now_ns - r->drained_ns) / (double)(size + 1) * BYTES_PER_TICK;
	uint64_t longest_ns = MIN(2 * r->tick_ns, longest_tick_ns(r));

	if (r->blocks && now_ns >= r->frees_due_ns)
		take_frees(r, now_ns);
	r->tick_ns = MAX((uint64_t)MIN(fitting_ns, (double)longest_ns), MIN_TICK_NS);
	r->drained_ns = now_ns;
	return !r->cut_short;
}

static uint64_t watch(struct sampling_run *run, poll_list *fds)
{
	const struct recorder *r = (struct recorder *)run;

	VEC_PUSH(fds, (struct pollfd){ r->channel.socket, POLLIN, 0 });
	return r->drained_ns + r->tick_ns;
}

/* Without timers, the agent does not follow threads. */
static void find_ended_threads(struct recorder *r)
{
	VEC_EACH (known, &r->threads)
		if (known->tid < 0 || (known->tid && kill(known->tid, 0) && errno == ESRCH))
			end_thread(r, known, r->latest_ns);
}

static void check(struct sampling_run *run, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)run;

	(void)now_ns;
	if (r->blocks) {
		find_ended_threads(r);
		followed_blocks_tell_gaps(&r->channel, &run->sampler);
	}
	if (r->channel.ring->untimed)
		gaps_caveat(
			&run->sampler.gaps, &run->sampler.file,
			"some threads were not sampled: each needs a timer, and the process's limit on "
			"pending signals (ulimit -i) allows too few");
}

PRINTF_LIKE(2, 3) static void caveat(struct recorder *r, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	SCOPED(mem_drop) char *text = mem_vprintf(format, arguments);
	va_end(arguments);
	gaps_caveat(&r->run.sampler.gaps, &r->run.sampler.file, text);
}

static bool is_notably_less(uint64_t value, uint64_t expected)
{
	return units_percent(value, expected) < 100 - NOTABLE_PERCENT;
}

static void tell_shortfalls(struct recorder *r, uint64_t cpu_ns, uint64_t duration_ns)
{
	uint64_t sampled_ns = r->intervals * r->interval_ns, visits = r->channel.ring->visits;

	if (r->intervals >= MIN_INTERVALS_TO_JUDGE && is_notably_less(r->samples, r->intervals))
		caveat(r,
		       "%.0f Hz was asked for, but CPU timers expire only at the kernel's ticks; each "
		       "sample weighs as much as it stands for",
		       1e9 / (double)r->interval_ns);
	if (cpu_ns / r->interval_ns >= MIN_INTERVALS_TO_JUDGE && !r->lost &&
	    is_notably_less(sampled_ns, cpu_ns))
		caveat(r,
		       "samples show only %.0f%% of the CPU time: the rest was in threads that were too "
		       "new to have a timer%s, or that block SIGURG",
		       units_percent(sampled_ns, cpu_ns),
		       r->options.has_process_timer ? "" : " (-e itimer finds them sooner)");
	if (r->run.recording->kind == SAMPLE_WALL && visits &&
	    2 * visits * r->interval_ns < duration_ns)
		caveat(r, "to bound the cost, sleeping threads were looked at only every %s",
		       units_time(duration_ns / visits).text);
}

static struct error *start(struct recorder *r, struct diagnosis *diagnosis)
{
	const struct recording *recording = r->run.recording;
	const struct target *target = r->run.target;
	enum agent_timer timer = r->blocks			? AGENT_NATIVEMEM :
				 recording->kind == SAMPLE_WALL ? AGENT_WALL :
				 r->options.has_process_timer	? AGENT_ITIMER :
								  AGENT_CTIMER;

	TRY(agent_reach(&r->channel, r->run.subject->process, recording, diagnosis));
	r->run.sampler.library.home_memory_fd = &r->channel.memory_fd;
	r->run.sampler.find_new_code = find_new_code;
	r->run.sampler.context = r;
	/* So as not to miss a command's start, its samples wait for their names instead. */
	if (!r->run.subject->command)
		TRY(sampling_run_attach(&r->run));
	struct error *err = r->run.subject->command ? NULL : add_async_walker(r);

	if (err && r->options.needs_async)
		return error_wrap(err, "--async");
	error_destroy(err);
	r->async_tries = r->run.subject->command ? ASYNC_TRIES : 0;
	if (r->options.is_precise)
		TRY(agent_make_precise(&r->channel, sampled_process(r), diagnosis));
	threads_each(target, list_thread, r);
	r->first_cpu_ns = threads_total_cpu_ns(target);
	r->run.feed.start_ns = r->run.checked_ns = r->latest_ns = r->drained_ns = wait_now_ns();
	TRY(agent_channel_start(&r->channel, target, timer, r->interval_ns, diagnosis));
	sampling_run_begin(&r->run, r->blocks ? 0 : r->interval_ns);
	plan_copies(r);
	return NULL;
}

static struct error *stop(struct sampling_run *run, uint64_t end_ns)
{
	struct recorder *r = (struct recorder *)run;
	bool has_ended = run->feed.has_ended;
	SCOPED(diagnosis_deinit) struct diagnosis unused = { 0 };
	struct sampler *sampler = &r->run.sampler;

	r->cut_short = r->cut_short ?: why_it_stopped(r);
	uint64_t cpu_ns = r->cut_short ? 0 : threads_total_cpu_ns(r->run.target);

	if (!r->cut_short && !has_ended)
		error_ignore(agent_channel_call(&r->channel, &(struct agent_request){ AGENT_STOP },
						&unused));
	if (!r->cut_short)
		sampling_run_read_maps(&r->run);
	take_records(r, end_ns);
	if (r->blocks)
		take_frees(r, end_ns);
	fd_close(&r->channel.socket);
	check(&r->run, end_ns);
	sampler_settle(sampler, end_ns);
	if (!r->blocks)
		tell_shortfalls(r, cpu_ns - MIN(cpu_ns, r->first_cpu_ns),
				end_ns - r->run.feed.start_ns);
	if (r->cut_short && !has_ended)
		sample_file_property(&sampler->file, OWN_KEY_CUT_SHORT, r->cut_short);
	/* This last event also gives the recording its length. */
	sampling_run_property(&r->run, OWN_KEY_INTERVAL,
			      r->samples ? r->intervals * r->interval_ns / r->samples :
					   r->interval_ns,
			      sampler->file.is_full ? 0 : end_ns);
	return sampler_finish(sampler);
}

/* The agent hands over the process's own view of its memory, and has no more to do. */
static struct error *open_for_awaits(const struct request *request, struct feed **feed_out)
{
	SCOPED(agent_channel_deinit) struct agent_channel channel = AGENT_CHANNEL_INIT;

	TRY(agent_reach(&channel, request->subject->process, request->recording,
			request->diagnosis));
	return awaits_open(request, fcntl(channel.memory_fd, F_DUPFD_CLOEXEC, 0), feed_out);
}

struct error *agent_open(const struct request *request, struct feed **feed_out)
{
	static const struct sampling_source source = { drain, check, watch, stop, deinit };
	const struct agent_options *options = request->options;

	bool has_hooks = request->recording->kind == SAMPLE_NATIVEMEM;

	if (has_hooks && request->recording->interval_ns)
		return error_create(
			ERROR_USAGE,
			"-e nativemem takes no interval: it samples by bytes, as finely as it can afford");
	TRY(sampling_check_interval(request->recording));
	TRY(subject_launch_managed(request->subject, request->recording->timeout_ns));
	if (request->recording->kind == SAMPLE_AWAIT)
		return open_for_awaits(request, feed_out);
	struct recorder *r = NEW(struct recorder);

	*r = (struct recorder){ .options = options ? *options : (struct agent_options){ 0 },
				.channel = AGENT_CHANNEL_INIT,
				.interval_ns = request->recording->interval_ns ?:
						       AGENT_DEFAULT_INTERVAL_NS,
				.blocks = has_hooks ? NEW(struct followed_blocks) : NULL,
				.tick_ns = MIN_TICK_NS };
	sampling_run_init(&r->run, request, &source, request->subject->process->target);
	*feed_out = &r->run.feed;
	return start(r, request->diagnosis);
}

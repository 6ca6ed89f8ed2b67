#include "source/sampling/sampler.h"

#include "base/wait.h"
#include "source/sampling/feeds.h"
#include "source/sampling/pending.h"
#include "source/sampling/sleeper.h"
#include "source/segments.h"
#include "target/threads.h"
#include "version.h"

/* CoreCLR sends its events every 100 ms. Code that it has not told of is awaited for longer. */
#define FEED_DELAY_NS (300 * NS_PER_MS)
#define MAX_DELAY_NS (2 * NS_PER_S)

/* A longer wait is written in parts, so that a killed recording has it. */
#define REVIEW_NS NS_PER_S

/* What a process misses after the last look cannot be known once it has ended. */
#define MISSED_REVIEW_NS (250 * NS_PER_MS)
#define SEGMENTS_MISSED_REVIEW_NS (3 * NS_PER_S)

/* A wait this long is worth reading its stack from /proc, if none was captured. */
#define LONG_WAIT_NS (100 * NS_PER_MS)
#define SLEEPER_COPY (64 * KIB)

void sampler_init(struct sampler *sampler, const struct recording *recording,
		  const struct target *home)
{
	struct kallsyms *kernel = recording->segments ? recording->segments->kernel :
							kallsyms_open();

	*sampler = (struct sampler){
		.recording = recording,
		.library = { recording, home, { &sampler->table, kernel } },
		.thread_table = { &sampler->library, pending_retire, sampler },
		.last = &sampler->first,
		.cut_ns = WAIT_FOREVER,
	};
}

void sampler_deinit(struct sampler *sampler)
{
	wait_looks_destroy(sampler->looks);
	companions_deinit(&sampler->companions);
	thread_table_end_all(&sampler->thread_table, 0);
	while (sampler->first)
		pending_drop_first(sampler);
	thread_table_deinit(&sampler->thread_table);
	if (!sampler->recording->segments)
		kallsyms_close(sampler->library.unwinding.kernel);
	code_library_deinit(&sampler->library);
	sample_file_deinit(&sampler->file);
	frame_table_deinit(&sampler->table);
	gaps_deinit(&sampler->gaps);
	buffer_deinit(&sampler->scratch);
}

static void adopt_thread(void *context, const struct target *target, pid_t tid)
{
	thread_table_thread(context, target->pid, tid);
}

struct sampled_process *sampler_adopt(struct sampler *sampler, const struct process *process)
{
	pid_t pid = process->target->pid;
	struct sampled_process *sampled =
		thread_table_thread(&sampler->thread_table, pid, pid)->process;

	threads_each(process->target, adopt_thread, &sampler->thread_table);
	VEC_EACH (thread, &sampler->thread_table.threads)
		if (*thread)
			(*thread)->predates_us = true;
	if (process->runtime.reports_jit_code)
		sampled_process_add_runtime(sampled, &process->runtime,
					    (struct loaded_binary){ 0 });
	if (sampled->feed)
		sampler->recording->progress(sampler->recording->context,
					     "Asking the runtime for its methods' names");
	/* The runtime takes 100 ms to begin its answer. Later, the rings would fill meanwhile. */
	feeds_advance(sampler);
	if (sampler->has_kernel_frames)
		kallsyms_load(sampler->library.unwinding.kernel);
	feeds_await(sampler, FEED_LIVE);
	return sampled;
}

void sampler_begin(struct sampler *sampler, const struct v6_header *header, const char *engine)
{
	sample_file_init(&sampler->file, header, &sampler->table, sampler->recording->max_size);
	sample_file_property(&sampler->file, OWN_KEY_RECORDER, "sideflame " SIDEFLAME_VERSION);
	sample_file_property(&sampler->file, OWN_KEY_ENGINE, engine);
	sampler->header = *header;
	sampler->engine = engine;
	sampler->written_ns = header->start_ns;
	sampler->review_due_ns = header->start_ns + REVIEW_NS;
}

static void look_at_sleeper(struct sampler *s, struct sampled_thread *thread, uint64_t time_ns)
{
	struct capture capture = { .time_ns = time_ns };

	thread->blind_since_ns = 0;
	/* No stack is better than that of an earlier wait. */
	if (!sleeper_capture(thread->process, thread->tid, SLEEPER_COPY, &s->scratch, &capture))
		capture = (struct capture){ .time_ns = time_ns };
	pending_add_capture(s, PENDING_WILL_WAIT, thread, &capture);
}

void sampler_adopt_threads(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->thread_table.processes.count; i++)
		if (sampler->thread_table.processes.items[i] &&
		    sampler->thread_table.processes.items[i]->target)
			threads_each(sampler->thread_table.processes.items[i]->target, adopt_thread,
				     &sampler->thread_table);
}

void sampler_find_sleepers(struct sampler *sampler, uint64_t time_ns)
{
	sampler_adopt_threads(sampler);
	VEC_EACH (thread, &sampler->thread_table.threads) {
		if (!*thread || !sleeper_is_asleep((*thread)->process, (*thread)->tid))
			continue;
		sampler_switched(sampler, *thread, time_ns, true);
		look_at_sleeper(sampler, *thread, time_ns);
	}
}

static void tell_runtime(struct sampler *s)
{
	VEC_EACH (feed, &s->library.feeds) {
		if (s->knows_runtime || !*(*feed)->client.greeting.version)
			continue;
		SCOPED(mem_drop)
		char *name = mem_printf(".NET %s%s", (*feed)->client.greeting.version,
					(*feed)->variant ?: "");

		sample_file_property(&s->file, OWN_KEY_RUNTIME, name);
		s->knows_runtime = true;
	}
}

static void review(struct sampler *s)
{
	s->review_due_ns = s->written_ns + REVIEW_NS;
	VEC_EACH (thread, &s->thread_table.threads)
		if (*thread && (*thread)->waiting_since_ns + REVIEW_NS <= s->written_ns)
			pending_write_wait(s, *thread, s->written_ns, true);
	VEC_EACH (process, &s->thread_table.processes)
		if (*process)
			gaps_ask_process(&s->gaps, &s->file, *process);
	gaps_explain_unnamed(&s->gaps, &s->file, &s->library);
}

static void review_missed_time(struct sampler *s, uint64_t now_ns)
{
	s->missed_due_ns =
		now_ns + (s->recording->segments ? SEGMENTS_MISSED_REVIEW_NS : MISSED_REVIEW_NS);
	if (s->recording->is_snapshot || !sample_kind_is_timed(s->recording->kind))
		return;
	VEC_EACH (process, &s->thread_table.processes)
		if (*process)
			missed_time_review(s, *process, now_ns);
}

static struct error *write_out(struct sampler *s)
{
	struct buffer *out = &s->file.writer.out;
	size_t size = out->size;

	s->file.taken += size;
	out->size = 0;
	return size ? s->recording->write(s->recording->context, out->data, size) : NULL;
}

static void forget_thread(struct sampled_thread *thread)
{
	thread->file.index = 0;
	thread->process->is_named = false;
}

/* End the file at ->written_ns, and begin one that needs nothing from it. */
static struct error *cut(struct sampler *s)
{
	struct v6_header header = { s->written_ns, s->header.pid, s->header.interval_ns };

	review(s);
	/* This last event gives the trace its length. */
	own_event_property(&s->scratch, OWN_KEY_ENGINE, s->engine);
	sample_file_own_event(&s->file, OWN_PROPERTY, s->written_ns, &s->scratch);
	TRY(sampler_finish(s));
	TRY(s->recording->segments->cut(s->recording->context));

	sample_file_deinit(&s->file);
	sampler_begin(s, &header, s->engine);
	s->cut_ns = WAIT_FOREVER;
	s->knows_runtime = false;
	gaps_repeat(&s->gaps, &s->file);
	companions_forget_file(&s->companions);
	VEC_EACH (thread, &s->thread_table.threads)
		if (*thread)
			forget_thread(*thread);
	for (const struct pending_event *event = s->first; event; event = event->next)
		forget_thread(event->thread);
	return NULL;
}

struct error *sampler_advance(struct sampler *sampler, uint64_t now_ns)
{
	const struct segments *segments = sampler->recording->segments;

	companions_advance(sampler);
	bool is_fed = feeds_advance(sampler) != FEED_ENDED ||
		      companions_are_prompt(&sampler->companions);
	uint64_t ready_ns = now_ns - (is_fed ? FEED_DELAY_NS : 0);

	if (segments)
		sampler->cut_ns = segments->next_cut(sampler->recording->context);
	ready_ns = MIN(ready_ns, sampler->cut_ns);
	VEC_EACH (thread, &sampler->thread_table.threads)
		if (*thread && (*thread)->blind_since_ns &&
		    (*thread)->blind_since_ns + LONG_WAIT_NS <= now_ns)
			look_at_sleeper(sampler, *thread, now_ns);
	wait_looks_read_locks(sampler->looks, now_ns, false);
	while (sampler->first && sampler->first->time_ns <= ready_ns) {
		const struct code_feed *feed = sampler->first->thread->process->feed;

		if (!pending_write_first(sampler, sampler->first->time_ns + MAX_DELAY_NS > now_ns ||
							  (feed && feed->state < FEED_LIVE)))
			ready_ns = sampler->first->time_ns - 1;
	}
	companions_write(&sampler->companions, ready_ns);
	wait_looks_write(sampler->looks, ready_ns);
	sampler->written_ns = MAX(sampler->written_ns, ready_ns);
	feeds_note_changes(sampler, now_ns, is_fed);
	tell_runtime(sampler);
	if (now_ns >= sampler->missed_due_ns || sampler->written_ns >= sampler->cut_ns)
		review_missed_time(sampler, now_ns);
	if (sampler->written_ns >= sampler->cut_ns &&
	    companions_catch_up(&sampler->companions, sampler->cut_ns))
		TRY(cut(sampler));
	else if (!segments && sampler->written_ns >= sampler->review_due_ns)
		review(sampler);
	v6_flush(&sampler->file.writer);
	return write_out(sampler);
}

/* The runtime takes 100 ms to give its last events, which a quiet one's samples seldom need. */
static void end_feeds(struct sampler *s)
{
	bool is_quiet = !s->companions.list.count && !s->recording->wants_waits;

	feeds_advance(s);
	VEC_EACH (feed, &s->library.feeds)
		is_quiet &= code_feed_is_quiet(*feed);
	while (is_quiet && s->first)
		is_quiet = pending_write_first(s, true);
	VEC_EACH (feed, &s->library.feeds)
		if (is_quiet)
			code_feed_leave(*feed);
	feeds_await(s, FEED_ENDED);
}

void sampler_settle(struct sampler *sampler, uint64_t end_ns)
{
	sampler->companions.end_ns = end_ns;
	review_missed_time(sampler, end_ns);
	wait_looks_read_locks(sampler->looks, end_ns, true);
	wait_looks_read_awaits(sampler->looks);
	end_feeds(sampler);
	tell_runtime(sampler);
	while (sampler->first)
		pending_write_first(sampler, false);
	wait_looks_write(sampler->looks, WAIT_FOREVER);
	thread_table_end_all(&sampler->thread_table, end_ns);
	while (sampler->first)
		pending_write_first(sampler, false);
	gaps_explain_unnamed(&sampler->gaps, &sampler->file, &sampler->library);
}

struct error *sampler_finish(struct sampler *sampler)
{
	v6_finish(&sampler->file.writer);
	return write_out(sampler);
}

#include "source/sampling/sampler.h"

#include "base/wait.h"
#include "source/sampling/sleeper.h"
#include "source/segments.h"
#include "target/threads.h"
#include "version.h"

/* CoreCLR sends its events every 100 ms. Code that it has not told of is awaited for longer. */
#define FEED_DELAY_NS (300 * NS_PER_MS)
#define MAX_DELAY_NS (2 * NS_PER_S)
#define MAX_QUEUED_BYTES (16 * MIB)

#define CONNECT_RETRY_NS (10 * NS_PER_MS)
#define FEED_TICK_NS (100 * NS_PER_MS)
#define SEGMENTS_TICK_NS NS_PER_S

/* While a runtime unloads code before we have looked at it, samples are walked as they come. */
#define HURRIED_TICK_NS (2 * NS_PER_MS)
#define HURRY_NS (2 * NS_PER_S)

/* A longer wait is written in parts, so that a killed recording has it. */
#define REVIEW_NS NS_PER_S

/* What a process misses after the last look cannot be known once it has ended. */
#define MISSED_REVIEW_NS (250 * NS_PER_MS)

/* A wait this long is worth reading its stack from /proc, if none was captured. */
#define LONG_WAIT_NS (100 * NS_PER_MS)
#define SLEEPER_COPY (64 * KIB)

enum news_kind { NEWS_RAN, NEWS_WILL_WAIT, NEWS_WAITED, NEWS_OUT, NEWS_IN, NEWS_FREED, NEWS_ENDED };

struct pending_event {
	struct pending_event *next;
	enum news_kind kind;
	uint64_t time_ns;
	struct sampled_thread *thread;
	size_t size;
	struct capture *capture; /* it lies after this, with its chains and its stack */
	uint64_t intervals, wait_ns;
	uint32_t block; /* of native memory */
};

static struct pending_event *add_news(struct sampler *s, enum news_kind kind,
				      struct sampled_thread *thread, uint64_t time_ns, size_t extra)
{
	struct pending_event *news = mem_resize(NULL, 1, sizeof(*news) + extra);

	*news = (struct pending_event){ NULL, kind, time_ns, thread, sizeof(*news) + extra, NULL };
	*s->last = news;
	s->last = &news->next;
	s->queued_bytes += news->size;
	return news;
}

static void retire(void *context, struct sampled_thread *thread, uint64_t time_ns)
{
	add_news(context, NEWS_ENDED, thread, time_ns, 0);
}

void sampler_init(struct sampler *sampler, const struct recording *recording,
		  const struct target *home)
{
	struct kallsyms *kernel = recording->segments ? recording->segments->kernel :
							kallsyms_open();

	*sampler = (struct sampler){
		.recording = recording,
		.library = { recording, home, { &sampler->table, kernel } },
		.thread_table = { &sampler->library, retire, sampler },
		.last = &sampler->first,
		.cut_ns = WAIT_FOREVER,
	};
}

static void drop_first(struct sampler *s)
{
	struct pending_event *news = s->first;

	s->first = news->next;
	s->last = s->first ? s->last : &s->first;
	s->queued_bytes -= news->size;
	if (news->kind == NEWS_ENDED)
		thread_table_release(news->thread);
	free(news);
}

void sampler_deinit(struct sampler *sampler)
{
	wait_looks_destroy(sampler->looks);
	companions_deinit(&sampler->companions);
	thread_table_end_all(&sampler->thread_table, 0);
	while (sampler->first)
		drop_first(sampler);
	thread_table_deinit(&sampler->thread_table);
	if (!sampler->recording->segments)
		kallsyms_close(sampler->library.unwinding.kernel);
	code_library_deinit(&sampler->library);
	sample_file_deinit(&sampler->file);
	frame_table_deinit(&sampler->table);
	gaps_deinit(&sampler->gaps);
	buffer_deinit(&sampler->scratch);
}

static uint64_t watch_feeds(struct sampler *sampler, poll_list *fds, uint64_t tick_ns)
{
	bool is_connecting = companions_watch(&sampler->companions, fds);
	uint64_t due_ns = wait_now_ns() + (is_connecting ? CONNECT_RETRY_NS : tick_ns);

	VEC_EACH (feed, &sampler->library.feeds) {
		client_watch(&(*feed)->client, fds);
		if ((*feed)->state == FEED_CONNECTING)
			due_ns = wait_now_ns() + CONNECT_RETRY_NS;
	}
	return due_ns;
}

uint64_t sampler_watch(struct sampler *sampler, poll_list *fds)
{
	const struct segments *segments = sampler->recording->segments;
	uint64_t late_ns = sampler->library.unwinding.late_ns;

	if (!segments && late_ns && wait_now_ns() < late_ns + HURRY_NS)
		return watch_feeds(sampler, fds, HURRIED_TICK_NS);
	if (!segments || sampler->cut_ns != WAIT_FOREVER)
		return watch_feeds(sampler, fds, FEED_TICK_NS);
	VEC_PUSH(fds, (struct pollfd){ segments->fd, POLLIN, 0 });
	return watch_feeds(sampler, fds, SEGMENTS_TICK_NS);
}

/* Returns the state of the feed that is furthest behind. */
static enum feed_state advance_feeds(struct sampler *s)
{
	enum feed_state least = FEED_ENDED;

	VEC_EACH (feed, &s->library.feeds) {
		code_feed_advance(*feed);
		least = MIN(least, (*feed)->state);
	}
	return least;
}

static enum feed_state advance_all(struct sampler *s)
{
	enum feed_state companions = companions_advance(s), feeds = advance_feeds(s);

	return MIN(companions, feeds);
}

/* Each step has its deadline, and an interrupt ends the wait. */
static void await_feeds(struct sampler *s, enum feed_state wanted)
{
	unsigned interrupts = wait_interrupts();
	poll_list fds = { 0 };

	while (advance_all(s) < wanted && wait_interrupts() == interrupts) {
		if (wanted == FEED_ENDED)
			companions_stop(&s->companions);
		VEC_EACH (feed, &s->library.feeds)
			if (wanted == FEED_ENDED)
				code_feed_stop(*feed);
		fds.count = 0;
		uint64_t due_ns = watch_feeds(s, &fds, FEED_TICK_NS);

		wait_poll(fds.items, fds.count, due_ns);
	}
	free(fds.items);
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
	await_feeds(sampler, FEED_LIVE);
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

/* CoreCLR starts a thread to stream each session. Those of other tools are the process's own cost.
 */
static bool serves_us(const struct sampler *s, const struct sampled_thread *thread)
{
	return thread->process->feed && !thread->predates_us && !s->recording->is_snapshot &&
	       !strcmp(thread->name, ".NET EventPipe");
}

static void write_stack(struct sampler *s, struct sampled_thread *thread, uint64_t time_ns,
			const id_list *frames, enum standard_event kind, uint64_t value)
{
	struct sampled_process *process = thread->process;
	const char *name = NULL;

	if (serves_us(s, thread))
		return;
	VEC_EACH (runtime, &process->unwinder.runtimes)
		if (!name && (*runtime)->thread_name)
			name = (*runtime)->thread_name(*runtime, (uint32_t)thread->file.tid,
						       thread->name);
	sample_file_name_thread(&s->file, &thread->file, name ?: thread->name);
	if (!process->is_named)
		sample_file_name_process(&s->file, &thread->file, process->name);
	process->is_named = true;
	if (s->recording->kind == SAMPLE_NATIVEMEM)
		sample_file_allocation(&s->file, &thread->file, time_ns, frames, value,
				       s->first->block);
	else if (sample_kind_is_perf_event(s->recording->kind))
		sample_file_own_sample(&s->file, &thread->file, time_ns, frames, s->recording->kind,
				       value);
	else
		sample_file_sample(&s->file, &thread->file, time_ns, frames, kind, value);
}

/* Write the thread's wait up to @time_ns. It @goes_on, or is over. */
static void write_wait(struct sampler *s, struct sampled_thread *thread, uint64_t time_ns,
		       bool goes_on)
{
	if (thread->waiting_since_ns && time_ns > thread->waiting_since_ns) {
		write_stack(s, thread, time_ns, &thread->wait_frames, STANDARD_SWITCH,
			    time_ns - thread->waiting_since_ns);
		thread->waiting_since_ns = time_ns;
	}
	if (!goes_on)
		thread->waiting_since_ns = 0;
}

static enum unwind_result unwind(struct sampler *s, struct unwinder *unwinder,
				 const struct capture *capture, bool may_wait)
{
	enum unwind_result result = unwinder_run(unwinder, capture, may_wait);

	if ((result == UNWIND_BROKEN || unwinder->walk.met_unmapped) && s->find_new_code &&
	    s->find_new_code(s->context, &unwinder->space, capture->time_ns))
		return unwinder_run(unwinder, capture, may_wait);
	return result;
}

static bool take_capture(struct sampler *s, const struct pending_event *news, bool may_wait)
{
	struct sampled_thread *thread = news->thread;
	struct unwinder *unwinder = &thread->process->unwinder;
	const struct capture *capture = news->capture;
	const struct walk *walk = &unwinder->walk;
	struct copy_stats *stats = news->kind == NEWS_RAN ? &s->running : &s->waiting;
	enum unwind_result result = unwind(s, unwinder, capture, may_wait);

	if (result == UNWIND_PREMATURE)
		return false;
	stats->count++;
	stats->too_short += result == UNWIND_SHORT;
	stats->copied += capture->stack_size;
	if (walk->highest)
		stats->most_needed =
			MAX(stats->most_needed, walk->highest - capture->registers.value[CPU_SP]);
	if (news->kind == NEWS_RAN) {
		/* If its return to a processor was lost, the wait is over by now. */
		write_wait(s, thread, news->time_ns, false);
		if (news->wait_ns)
			write_stack(s, thread, news->time_ns, &walk->frames, STANDARD_SWITCH,
				    news->wait_ns);
		write_stack(s, thread, news->time_ns, &walk->frames, STANDARD_CPU, news->intervals);
		return true;
	}
	thread->wait_frames.count = 0;
	VEC_EACH (frame, &walk->frames)
		VEC_PUSH(&thread->wait_frames, *frame);
	return true;
}

/* Returns false if it must wait for names. */
static bool take_first(struct sampler *s, bool may_wait)
{
	const struct pending_event *news = s->first;
	struct sampled_thread *thread = news->thread;

	companions_write(&s->companions, news->time_ns);
	wait_looks_write(s->looks, news->time_ns);
	if (news->capture && !take_capture(s, news, may_wait))
		return false;
	if (news->kind == NEWS_WAITED)
		write_stack(s, thread, news->time_ns, &thread->wait_frames, STANDARD_SWITCH,
			    news->wait_ns);
	if (news->kind == NEWS_FREED)
		sample_file_free(&s->file, news->time_ns, news->block);
	if (news->kind == NEWS_OUT && !thread->waiting_since_ns)
		thread->waiting_since_ns = news->time_ns;
	if (news->kind == NEWS_IN || news->kind == NEWS_ENDED)
		write_wait(s, thread, news->time_ns, false);
	if (news->kind == NEWS_ENDED) {
		sample_file_end_thread(&s->file, &thread->file);
		if (thread->process->users == 1) {
			companions_leave(&s->companions, thread->process);
			gaps_ask_process(&s->gaps, &s->file, thread->process);
		}
	}
	drop_first(s);
	return true;
}

static void make_room(struct sampler *s)
{
	while (s->queued_bytes > MAX_QUEUED_BYTES) {
		if (take_first(s, true))
			continue;
		if (!s->gaps.runtime_problem)
			s->gaps.runtime_problem = mem_strdup(
				"samples came too fast to wait for the names of newly compiled code; "
				"use a longer --interval");
		take_first(s, false);
	}
}

static struct pending_event *add_capture(struct sampler *s, enum news_kind kind,
					 struct sampled_thread *thread,
					 const struct capture *capture)
{
	size_t user = capture->user_depth * sizeof(uint64_t);
	size_t kernel = capture->kernel_depth * sizeof(uint64_t);

	make_room(s);
	struct pending_event *news = add_news(s, kind, thread, capture->time_ns,
					      sizeof(*capture) + capture->objects_size + user +
						      kernel + capture->stack_size);
	struct capture *copy = news->capture = (struct capture *)(news + 1);
	uint8_t *data = (uint8_t *)(copy + 1);

	*copy = *capture;
	copy->tid = (uint32_t)thread->file.tid;
	if (user)
		copy->user_chain = memcpy(data, capture->user_chain, user);
	if (kernel)
		copy->kernel_chain = memcpy(data + user, capture->kernel_chain, kernel);
	data += user + kernel;
	if (capture->objects)
		copy->objects = memcpy(data, capture->objects, capture->objects_size);
	if (capture->stack_size)
		copy->stack =
			memcpy(data + capture->objects_size, capture->stack, capture->stack_size);
	return news;
}

void sampler_ran(struct sampler *sampler, struct sampled_thread *thread,
		 const struct capture *capture)
{
	sampler_ran_for(sampler, thread, capture, 1, 0);
}

void sampler_ran_for(struct sampler *sampler, struct sampled_thread *thread,
		     const struct capture *capture, uint64_t intervals, uint64_t queued_ns)
{
	struct pending_event *news = add_capture(sampler, NEWS_RAN, thread, capture);

	thread->has_run = true;
	thread->process->missed.intervals += intervals;
	news->intervals = intervals;
	news->wait_ns = queued_ns;
}

void sampler_allocated(struct sampler *sampler, struct sampled_thread *thread,
		       const struct capture *capture, uint64_t bytes, uint32_t block)
{
	struct pending_event *news = add_capture(sampler, NEWS_RAN, thread, capture);

	news->intervals = bytes;
	news->block = block;
	/* Its sample is left out, but must still end the earlier block of that number. */
	if (block && serves_us(sampler, thread))
		sampler_freed(sampler, thread, capture->time_ns, block);
}

void sampler_freed(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		   uint32_t block)
{
	make_room(sampler);
	add_news(sampler, NEWS_FREED, thread, time_ns, 0)->block = block;
}

void sampler_waited(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		    uint64_t wait_ns)
{
	make_room(sampler);
	add_news(sampler, NEWS_WAITED, thread, time_ns, 0)->wait_ns = wait_ns;
}

void sampler_will_wait(struct sampler *sampler, struct sampled_thread *thread,
		       const struct capture *capture)
{
	add_capture(sampler, NEWS_WILL_WAIT, thread, capture);
	thread->has_fresh_stack = true;
}

void sampler_switched(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		      bool is_out)
{
	make_room(sampler);
	add_news(sampler, is_out ? NEWS_OUT : NEWS_IN, thread, time_ns, 0);
	thread->blind_since_ns = is_out && !thread->has_fresh_stack ? time_ns : 0;
	thread->has_fresh_stack &= is_out;
}

static void look_at_sleeper(struct sampler *s, struct sampled_thread *thread, uint64_t time_ns)
{
	struct capture capture = { .time_ns = time_ns };

	thread->blind_since_ns = 0;
	/* No stack is better than that of an earlier wait. */
	if (!sleeper_capture(thread->process, thread->tid, SLEEPER_COPY, &s->scratch, &capture))
		capture = (struct capture){ .time_ns = time_ns };
	add_capture(s, NEWS_WILL_WAIT, thread, &capture);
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
		char *name = mem_printf(".NET %s", (*feed)->client.greeting.version);

		sample_file_property(&s->file, OWN_KEY_RUNTIME, name);
		s->knows_runtime = true;
	}
}

static void review(struct sampler *s)
{
	s->review_due_ns = s->written_ns + REVIEW_NS;
	VEC_EACH (thread, &s->thread_table.threads)
		if (*thread && (*thread)->waiting_since_ns + REVIEW_NS <= s->written_ns)
			write_wait(s, *thread, s->written_ns, true);
	VEC_EACH (process, &s->thread_table.processes)
		if (*process)
			gaps_ask_process(&s->gaps, &s->file, *process);
	gaps_explain_unnamed(&s->gaps, &s->file, &s->library);
}

static void review_missed_time(struct sampler *s, uint64_t now_ns)
{
	s->missed_due_ns = now_ns + MISSED_REVIEW_NS;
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
	for (const struct pending_event *news = s->first; news; news = news->next)
		forget_thread(news->thread);
	return NULL;
}

struct error *sampler_advance(struct sampler *sampler, uint64_t now_ns)
{
	const struct segments *segments = sampler->recording->segments;

	companions_advance(sampler);
	bool is_fed = advance_feeds(sampler) != FEED_ENDED ||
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

		if (!take_first(sampler, sampler->first->time_ns + MAX_DELAY_NS > now_ns ||
						 (feed && feed->state < FEED_LIVE)))
			ready_ns = sampler->first->time_ns - 1;
	}
	companions_write(&sampler->companions, ready_ns);
	wait_looks_write(sampler->looks, ready_ns);
	sampler->written_ns = MAX(sampler->written_ns, ready_ns);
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

void sampler_settle(struct sampler *sampler, uint64_t end_ns)
{
	sampler->companions.end_ns = end_ns;
	review_missed_time(sampler, end_ns);
	wait_looks_read_locks(sampler->looks, end_ns, true);
	wait_looks_read_awaits(sampler->looks);
	await_feeds(sampler, FEED_ENDED);
	tell_runtime(sampler);
	while (sampler->first)
		take_first(sampler, false);
	wait_looks_write(sampler->looks, WAIT_FOREVER);
	thread_table_end_all(&sampler->thread_table, end_ns);
	while (sampler->first)
		take_first(sampler, false);
	gaps_explain_unnamed(&sampler->gaps, &sampler->file, &sampler->library);
}

struct error *sampler_finish(struct sampler *sampler)
{
	v6_finish(&sampler->file.writer);
	return write_out(sampler);
}

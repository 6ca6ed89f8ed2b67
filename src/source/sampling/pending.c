#include "source/sampling/pending.h"

#define MAX_QUEUED_BYTES (16 * MIB)

static struct pending_event *add_event(struct sampler *s, enum pending_kind kind,
				       struct sampled_thread *thread, uint64_t time_ns,
				       size_t extra)
{
	struct pending_event *event = mem_resize(NULL, 1, sizeof(*event) + extra);

	*event =
		(struct pending_event){ NULL, kind, time_ns, thread, sizeof(*event) + extra, NULL };
	*s->last = event;
	s->last = &event->next;
	s->queued_bytes += event->size;
	return event;
}

void pending_retire(void *sampler, struct sampled_thread *thread, uint64_t time_ns)
{
	add_event(sampler, PENDING_ENDED, thread, time_ns, 0);
}

void pending_drop_first(struct sampler *s)
{
	struct pending_event *event = s->first;

	s->first = event->next;
	s->last = s->first ? s->last : &s->first;
	s->queued_bytes -= event->size;
	if (event->kind == PENDING_ENDED)
		thread_table_release(event->thread);
	free(event);
}

/*
 * CoreCLR starts a thread to stream each session. Those of other tools are the process's own cost.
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

void pending_write_wait(struct sampler *s, struct sampled_thread *thread, uint64_t time_ns,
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

static bool take_capture(struct sampler *s, const struct pending_event *event, bool may_wait)
{
	struct sampled_thread *thread = event->thread;
	struct unwinder *unwinder = &thread->process->unwinder;
	const struct capture *capture = event->capture;
	const struct walk *walk = &unwinder->walk;
	struct copy_stats *stats = event->kind == PENDING_RAN ? &s->running : &s->waiting;
	enum unwind_result result = unwind(s, unwinder, capture, may_wait);

	if (result == UNWIND_PREMATURE)
		return false;
	stats->count++;
	stats->too_short += result == UNWIND_SHORT;
	stats->copied += capture->stack_size;
	if (result == UNWIND_SHORT)
		stats->most_needed = MAX(stats->most_needed, capture->stack_size);
	if (walk->highest)
		stats->most_needed =
			MAX(stats->most_needed, walk->highest - capture->registers.value[CPU_SP]);
	if (event->kind == PENDING_RAN) {
		/* If its return to a processor was lost, the wait is over by now. */
		pending_write_wait(s, thread, event->time_ns, false);
		if (event->wait_ns)
			write_stack(s, thread, event->time_ns, &walk->frames, STANDARD_SWITCH,
				    event->wait_ns);
		write_stack(s, thread, event->time_ns, &walk->frames, STANDARD_CPU,
			    event->intervals);
		return true;
	}
	thread->wait_frames.count = 0;
	VEC_EACH (frame, &walk->frames)
		VEC_PUSH(&thread->wait_frames, *frame);
	return true;
}

bool pending_write_first(struct sampler *s, bool may_wait)
{
	const struct pending_event *event = s->first;
	struct sampled_thread *thread = event->thread;

	companions_write(&s->companions, event->time_ns);
	wait_looks_write(s->looks, event->time_ns);
	if (event->capture && !take_capture(s, event, may_wait))
		return false;
	if (event->kind == PENDING_WAITED)
		write_stack(s, thread, event->time_ns, &thread->wait_frames, STANDARD_SWITCH,
			    event->wait_ns);
	if (event->kind == PENDING_FREED)
		sample_file_free(&s->file, event->time_ns, event->block);
	if (event->kind == PENDING_OUT && !thread->waiting_since_ns)
		thread->waiting_since_ns = event->time_ns;
	if (event->kind == PENDING_IN || event->kind == PENDING_ENDED)
		pending_write_wait(s, thread, event->time_ns, false);
	if (event->kind == PENDING_ENDED) {
		sample_file_end_thread(&s->file, &thread->file);
		if (thread->process->users == 1) {
			companions_leave(&s->companions, thread->process);
			gaps_ask_process(&s->gaps, &s->file, thread->process);
		}
	}
	pending_drop_first(s);
	return true;
}

static void make_room(struct sampler *s)
{
	while (s->queued_bytes > MAX_QUEUED_BYTES) {
		if (pending_write_first(s, true))
			continue;
		if (!s->gaps.runtime_problem)
			s->gaps.runtime_problem = mem_strdup(
				"samples came too fast to wait for the names of newly compiled code; "
				"use a longer --interval");
		pending_write_first(s, false);
	}
}

struct pending_event *pending_add_capture(struct sampler *s, enum pending_kind kind,
					  struct sampled_thread *thread,
					  const struct capture *capture)
{
	size_t user = capture->user_depth * sizeof(uint64_t);
	size_t kernel = capture->kernel_depth * sizeof(uint64_t);

	make_room(s);
	struct pending_event *event = add_event(s, kind, thread, capture->time_ns,
						sizeof(*capture) + capture->objects_size + user +
							kernel + capture->stack_size);
	struct capture *copy = event->capture = (struct capture *)(event + 1);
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
	return event;
}

void sampler_ran(struct sampler *sampler, struct sampled_thread *thread,
		 const struct capture *capture)
{
	sampler_ran_for(sampler, thread, capture, 1, 0);
}

void sampler_ran_for(struct sampler *sampler, struct sampled_thread *thread,
		     const struct capture *capture, uint64_t intervals, uint64_t queued_ns)
{
	struct pending_event *event = pending_add_capture(sampler, PENDING_RAN, thread, capture);

	thread->has_run = true;
	thread->process->missed.intervals += intervals;
	event->intervals = intervals;
	event->wait_ns = queued_ns;
}

void sampler_allocated(struct sampler *sampler, struct sampled_thread *thread,
		       const struct capture *capture, uint64_t bytes, uint32_t block)
{
	struct pending_event *event = pending_add_capture(sampler, PENDING_RAN, thread, capture);

	event->intervals = bytes;
	event->block = block;
	/* Its sample is left out, but must still end the earlier block of that number. */
	if (block && serves_us(sampler, thread))
		sampler_freed(sampler, thread, capture->time_ns, block);
}

void sampler_freed(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		   uint32_t block)
{
	make_room(sampler);
	add_event(sampler, PENDING_FREED, thread, time_ns, 0)->block = block;
}

void sampler_waited(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		    uint64_t wait_ns)
{
	make_room(sampler);
	add_event(sampler, PENDING_WAITED, thread, time_ns, 0)->wait_ns = wait_ns;
}

void sampler_will_wait(struct sampler *sampler, struct sampled_thread *thread,
		       const struct capture *capture)
{
	pending_add_capture(sampler, PENDING_WILL_WAIT, thread, capture);
	thread->has_fresh_stack = true;
}

void sampler_switched(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		      bool is_out)
{
	make_room(sampler);
	add_event(sampler, is_out ? PENDING_OUT : PENDING_IN, thread, time_ns, 0);
	thread->blind_since_ns = is_out && !thread->has_fresh_stack ? time_ns : 0;
	thread->has_fresh_stack &= is_out;
}

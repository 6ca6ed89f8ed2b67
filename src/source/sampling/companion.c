#include "source/sampling/companion.h"

#include "base/wait.h"
#include "source/sampling/sampler.h"

#define MAX_THREADS 4096
#define CATCH_UP_NS (2 * NS_PER_S)

static void forget_threads(struct companion *companion, bool is_written)
{
	VEC_EACH (thread, &companion->threads)
		if (is_written)
			sample_file_end_thread(&companion->sampler->file, thread);
	companion->threads.count = 0;
	idmap_deinit(&companion->tids);
}

static void destroy(struct companion *companion)
{
	forget_threads(companion, false);
	free(companion->threads.items);
	companion->kind->destroy(companion);
}

void companions_deinit(struct companions *all)
{
	VEC_EACH (companion, &all->list)
		destroy(*companion);
	free(all->list.items);
	*all = (struct companions){ 0 };
}

static const char *kernel_name(const struct companion *companion, uint64_t tid)
{
	VEC_EACH (thread, &companion->sampler->thread_table.threads)
		if (*thread && (*thread)->process == companion->process &&
		    (*thread)->file.tid == tid)
			return (*thread)->name;
	return "";
}

const struct file_thread *companion_thread(struct companion *companion, uint64_t tid,
					   const char *name)
{
	if (companion->threads.count >= MAX_THREADS)
		forget_threads(companion, true);
	struct file_thread *thread = IDMAP_ITEM(&companion->tids, &companion->threads, tid);

	thread->pid = companion->pid;
	thread->tid = tid;
	if (name || !thread->index)
		sample_file_name_thread(&companion->sampler->file, thread,
					name ?: kernel_name(companion, tid));
	return thread;
}

void companion_caveat(struct companion *companion, const char *text)
{
	struct sampler *sampler = companion->sampler;

	if (!sampler->companions.end_ns)
		recording_notice(sampler->recording, true, "%s", text);
	gaps_caveat(&sampler->gaps, &sampler->file, text);
}

void companion_complain(struct companion *companion, const char *problem)
{
	SCOPED(mem_drop)
	char *text = mem_printf("what %s records (allocations, locks, exceptions) is missing, or "
				"some of it: %s",
				companion->kind->source, problem);

	companion_caveat(companion, text);
}

static struct companion *create(struct sampler *sampler, struct sampled_process *process)
{
	VEC_EACH (runtime, &process->runtimes) {
		if ((*runtime)->has_eventpipe)
			return companion_create_dotnet(sampler, process);
		if ((*runtime)->has_jvm_attach)
			return companion_create_jvm(sampler, process);
	}
	return NULL;
}

static void take_up(struct sampler *sampler)
{
	VEC_EACH (each, &sampler->thread_table.processes) {
		struct sampled_process *process = *each;
		struct companion *companion = process && process->target &&
							      !process->has_companion ?
						      create(sampler, process) :
						      NULL;

		if (!companion)
			continue;
		companion->sampler = sampler;
		companion->process = process;
		companion->pid = (uint64_t)process->inner_pid;
		process->has_companion = true;
		VEC_PUSH(&sampler->companions.list, companion);
	}
}

enum feed_state companions_advance(struct sampler *sampler)
{
	struct companions *all = &sampler->companions;
	enum feed_state least = FEED_ENDED;

	/*
	 * Pauses alone are not worth it: Flight Recorder takes seconds to start, and each busy
	 * EventPipe session costs the runtime memory that it keeps, and can crash .NET Core 3.1.
	 */
	if (!all->end_ns && recording_wants_events(sampler->recording))
		take_up(sampler);
	VEC_EACH (companion, &all->list) {
		(*companion)->kind->advance(*companion);
		least = MIN(least, (*companion)->state);
	}
	/* At the end nothing else takes from them, and they must not pile up. */
	if (all->end_ns)
		companions_write(all, 0);
	return least;
}

bool companions_are_prompt(const struct companions *all)
{
	VEC_EACH (companion, &all->list)
		if ((*companion)->kind->is_prompt && (*companion)->state != FEED_ENDED)
			return true;
	return false;
}

bool companions_watch(const struct companions *all, poll_list *fds)
{
	bool is_connecting = false;

	VEC_EACH (companion, &all->list) {
		(*companion)->kind->watch(*companion, fds);
		is_connecting |= (*companion)->state == FEED_CONNECTING;
	}
	return is_connecting;
}

static void write_one(const struct companions *all, struct companion *companion, uint64_t time_ns)
{
	companion->kind->write(companion, time_ns, all->end_ns ?: WAIT_FOREVER);
}

void companions_write(struct companions *all, uint64_t time_ns)
{
	VEC_EACH (companion, &all->list)
		write_one(all, *companion, time_ns);
}

bool companions_catch_up(struct companions *all, uint64_t cut_ns)
{
	bool have_all = true;

	VEC_EACH (companion, &all->list)
		if ((*companion)->kind->catch_up && (*companion)->state == FEED_LIVE)
			have_all &= (*companion)->kind->catch_up(*companion, cut_ns);
	return have_all || wait_now_ns() >= cut_ns + CATCH_UP_NS;
}

void companions_forget_file(struct companions *all)
{
	VEC_EACH (companion, &all->list) {
		forget_threads(*companion, false);
		if ((*companion)->kind->forget_file)
			(*companion)->kind->forget_file(*companion);
	}
}

void companions_stop(struct companions *all)
{
	VEC_EACH (companion, &all->list)
		(*companion)->kind->stop(*companion);
}

void companions_leave(struct companions *all, const struct sampled_process *process)
{
	for (size_t i = 0; i < all->list.count; i++) {
		struct companion *companion = all->list.items[i];

		if (companion->process != process)
			continue;
		write_one(all, companion, WAIT_FOREVER);
		/* What a JVM wrote on its way out may still be coming, and needs no process. */
		if (!companion->kind->is_prompt && companion->state != FEED_ENDED) {
			companion->process = NULL;
			return;
		}
		forget_threads(companion, true);
		destroy(companion);
		all->list.items[i] = all->list.items[--all->list.count];
		return;
	}
}

#include "source/sampling/census.h"

#include "base/text.h"
#include "target/threads.h"

#include <stdio.h>

#define MIN_ENDINGS_TO_TIDY 1024

/* Drop the keys of @map whose pointers in @vec are NULL. */
#define TIDY(map, vec) \
	do { \
		struct idmap kept_ = { 0 }; \
		for (size_t i_ = 0; i_ < (vec)->count; i_++) \
			if ((vec)->items[i_]) \
				(vec)->items[idmap_add(&kept_, (map)->keys.items[i_])] = \
					(vec)->items[i_]; \
		(vec)->count = kept_.keys.count; \
		idmap_deinit(map); \
		*(map) = kept_; \
	} while (0)

void census_deinit(struct census *census)
{
	idmap_deinit(&census->tids);
	idmap_deinit(&census->pids);
	free(census->threads.items);
	free(census->processes.items);
}

struct sampled_process *census_process(const struct census *census, pid_t pid)
{
	uint32_t index = idmap_find(&census->pids, (uint64_t)pid);

	return index == IDMAP_NONE ? NULL : census->processes.items[index];
}

struct sampled_thread *census_find(const struct census *census, pid_t tid)
{
	uint32_t index = idmap_find(&census->tids, (uint64_t)tid);

	return index == IDMAP_NONE ? NULL : census->threads.items[index];
}

static struct sampled_process *add_process(struct census *census, pid_t pid)
{
	struct sampled_process *process = sampled_process_create(census->library, pid);

	*IDMAP_ITEM(&census->pids, &census->processes, (uint64_t)pid) = process;
	return process;
}

static struct sampled_thread *add_thread(struct census *census, struct sampled_process *process,
					 pid_t tid, const char *name)
{
	struct sampled_thread *thread = NEW(struct sampled_thread);
	bool is_nested = process->target && process->inner_pid != process->pid;

	*thread = (struct sampled_thread){
		.process = process,
		.tid = tid,
		.file = { (uint64_t)process->inner_pid,
			  (uint64_t)(is_nested ? thread_inner_id(process->target, tid) : tid) },
	};
	snprintf(thread->name, sizeof(thread->name), "%s", name);
	process->users++;
	process->living++;
	*IDMAP_ITEM(&census->tids, &census->threads, (uint64_t)tid) = thread;
	return thread;
}

struct sampled_thread *census_thread(struct census *census, pid_t pid, pid_t tid)
{
	struct sampled_thread *thread = census_find(census, tid);

	if (thread)
		return thread;
	struct sampled_process *process = census_process(census, pid);
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	bool is_new = !process;

	if (is_new)
		process = add_process(census, pid);
	if (process->target)
		thread_read_file(process->target, tid, "comm", &name);
	thread = add_thread(census, process, tid, text_trim(buffer_text(&name)));
	if (is_new)
		sampled_process_read_maps(process);
	return thread;
}

static void end_thread(struct census *census, struct sampled_thread *thread, uint64_t time_ns)
{
	struct sampled_process *process = thread->process;

	*IDMAP_ITEM(&census->tids, &census->threads, (uint64_t)thread->tid) = NULL;
	if (!--process->living && census_process(census, process->pid) == process)
		*IDMAP_ITEM(&census->pids, &census->processes, (uint64_t)process->pid) = NULL;
	census->endings++;
	census->retire(census->context, thread, time_ns);
}

void census_exited(struct census *census, pid_t tid, uint64_t time_ns)
{
	struct sampled_thread *thread = census_find(census, tid);

	if (thread)
		end_thread(census, thread, time_ns);
	if (census->endings < MAX(census->threads.count / 2, MIN_ENDINGS_TO_TIDY))
		return;
	TIDY(&census->tids, &census->threads);
	TIDY(&census->pids, &census->processes);
	census->endings = 0;
}

void census_end_all(struct census *census, uint64_t time_ns)
{
	VEC_EACH (thread, &census->threads)
		if (*thread)
			end_thread(census, *thread, time_ns);
}

void census_forked(struct census *census, pid_t pid, pid_t tid, pid_t parent_tid, uint64_t time_ns)
{
	const struct sampled_thread *known = census_find(census, tid);

	if (known && known->process->pid == pid)
		return;
	census_exited(census, tid, time_ns);
	const struct sampled_thread *parent = census_find(census, parent_tid);
	struct sampled_process *process = census_process(census, pid);

	if (!parent || (!process && pid != tid)) {
		census_thread(census, pid, tid);
		return;
	}
	if (!process) {
		process = add_process(census, pid);
		memcpy(process->name, parent->name, sizeof(process->name));
		VEC_EACH (region, &parent->process->unwinder.space.regions)
			code_space_add(&process->unwinder.space, *region);
	}
	add_thread(census, process, tid, parent->name);
}

void census_executed(struct census *census, pid_t pid, uint64_t time_ns)
{
	const struct sampled_process *old = census_process(census, pid);

	for (size_t i = 0; old && census_process(census, pid) && i < census->threads.count; i++)
		if (census->threads.items[i] && census->threads.items[i]->process == old)
			end_thread(census, census->threads.items[i], time_ns);
	census_exited(census, pid, time_ns);
	add_thread(census, add_process(census, pid), pid, "");
}

void census_named(struct census *census, pid_t pid, pid_t tid, const char *name)
{
	struct sampled_thread *thread = census_thread(census, pid, tid);

	snprintf(thread->name, sizeof(thread->name), "%s", name);
	if (pid == tid)
		memcpy(thread->process->name, thread->name, sizeof(thread->name));
}

void census_release(struct sampled_thread *thread)
{
	if (!--thread->process->users)
		sampled_process_destroy(thread->process);
	id_list_deinit(&thread->wait_frames);
	free(thread);
}

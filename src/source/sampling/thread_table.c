#include "source/sampling/thread_table.h"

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

void thread_table_deinit(struct thread_table *table)
{
	idmap_deinit(&table->tids);
	idmap_deinit(&table->pids);
	free(table->threads.items);
	free(table->processes.items);
}

struct sampled_process *thread_table_process(const struct thread_table *table, pid_t pid)
{
	uint32_t index = idmap_find(&table->pids, (uint64_t)pid);

	return index == IDMAP_NONE ? NULL : table->processes.items[index];
}

struct sampled_thread *thread_table_find(const struct thread_table *table, pid_t tid)
{
	uint32_t index = idmap_find(&table->tids, (uint64_t)tid);

	return index == IDMAP_NONE ? NULL : table->threads.items[index];
}

static struct sampled_process *add_process(struct thread_table *table, pid_t pid)
{
	struct sampled_process *process = sampled_process_create(table->library, pid);

	*IDMAP_ITEM(&table->pids, &table->processes, (uint64_t)pid) = process;
	return process;
}

static struct sampled_thread *add_thread(struct thread_table *table,
					 struct sampled_process *process, pid_t tid,
					 const char *name)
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
	*IDMAP_ITEM(&table->tids, &table->threads, (uint64_t)tid) = thread;
	return thread;
}

struct sampled_thread *thread_table_thread(struct thread_table *table, pid_t pid, pid_t tid)
{
	struct sampled_thread *thread = thread_table_find(table, tid);

	if (thread)
		return thread;
	struct sampled_process *process = thread_table_process(table, pid);
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	bool is_new = !process;

	if (is_new)
		process = add_process(table, pid);
	if (process->target)
		thread_read_file(process->target, tid, "comm", &name);
	thread = add_thread(table, process, tid, text_trim(buffer_text(&name)));
	if (is_new)
		sampled_process_read_maps(process);
	return thread;
}

static void end_thread(struct thread_table *table, struct sampled_thread *thread, uint64_t time_ns)
{
	struct sampled_process *process = thread->process;

	*IDMAP_ITEM(&table->tids, &table->threads, (uint64_t)thread->tid) = NULL;
	if (!--process->living && thread_table_process(table, process->pid) == process)
		*IDMAP_ITEM(&table->pids, &table->processes, (uint64_t)process->pid) = NULL;
	table->endings++;
	table->retire(table->context, thread, time_ns);
}

void thread_table_exited(struct thread_table *table, pid_t tid, uint64_t time_ns)
{
	struct sampled_thread *thread = thread_table_find(table, tid);

	if (thread)
		end_thread(table, thread, time_ns);
	if (table->endings < MAX(table->threads.count / 2, MIN_ENDINGS_TO_TIDY))
		return;
	TIDY(&table->tids, &table->threads);
	TIDY(&table->pids, &table->processes);
	table->endings = 0;
}

void thread_table_end_all(struct thread_table *table, uint64_t time_ns)
{
	VEC_EACH (thread, &table->threads)
		if (*thread)
			end_thread(table, *thread, time_ns);
}

void thread_table_forked(struct thread_table *table, pid_t pid, pid_t tid, pid_t parent_tid,
			 uint64_t time_ns)
{
	const struct sampled_thread *known = thread_table_find(table, tid);

	if (known && known->process->pid == pid)
		return;
	thread_table_exited(table, tid, time_ns);
	const struct sampled_thread *parent = thread_table_find(table, parent_tid);
	struct sampled_process *process = thread_table_process(table, pid);

	if (!parent || (!process && pid != tid)) {
		thread_table_thread(table, pid, tid);
		return;
	}
	if (!process) {
		process = add_process(table, pid);
		memcpy(process->name, parent->name, sizeof(process->name));
		VEC_EACH (region, &parent->process->unwinder.space.regions)
			code_space_add(&process->unwinder.space, *region);
	}
	add_thread(table, process, tid, parent->name);
}

void thread_table_executed(struct thread_table *table, pid_t pid, uint64_t time_ns)
{
	const struct sampled_process *old = thread_table_process(table, pid);

	for (size_t i = 0; old && thread_table_process(table, pid) && i < table->threads.count; i++)
		if (table->threads.items[i] && table->threads.items[i]->process == old)
			end_thread(table, table->threads.items[i], time_ns);
	thread_table_exited(table, pid, time_ns);
	add_thread(table, add_process(table, pid), pid, "");
}

void thread_table_named(struct thread_table *table, pid_t pid, pid_t tid, const char *name)
{
	struct sampled_thread *thread = thread_table_thread(table, pid, tid);

	snprintf(thread->name, sizeof(thread->name), "%s", name);
	if (pid == tid)
		memcpy(thread->process->name, thread->name, sizeof(thread->name));
}

void thread_table_release(struct sampled_thread *thread)
{
	if (!--thread->process->users)
		sampled_process_destroy(thread->process);
	id_list_deinit(&thread->wait_frames);
	free(thread);
}

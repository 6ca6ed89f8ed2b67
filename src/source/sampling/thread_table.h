/* thread_table.h: the processes and threads that are being sampled, as the kernel tells of them. */
#pragma once

#include "source/sampling/process.h"
#include "source/sampling/sample_file.h"

struct sampled_thread {
	struct sampled_process *process;
	pid_t tid;
	char name[16];
	struct file_thread file;
	bool predates_us; /* it was there before any session of ours */

	/* As of the latest news. */
	uint64_t blind_since_ns; /* it has waited since then at a stack that is unknown; or 0 */
	bool has_fresh_stack; /* one was captured for the wait that is about to begin */
	bool has_run; /* it has been sampled doing so */

	/* As of the samples that have been written, which lag behind. */
	uint64_t waiting_since_ns; /* or 0 */
	id_list wait_frames;
};

/** Set the first three members; the rest is zeroes. */
struct thread_table {
	struct code_library *library;

	/** A thread is no more. The callee gives it to thread_table_release() when it has done with
	 * it.
	 */
	void (*retire)(void *context, struct sampled_thread *thread, uint64_t time_ns);
	void *context;

	struct idmap tids, pids;
	VEC(struct sampled_thread *) threads; /* by ->tids; NULL where one has ended */
	VEC(struct sampled_process *) processes; /* likewise */
	size_t endings; /* since the two were last tidied */
};

/** Retire every thread. */
void thread_table_end_all(struct thread_table *table, uint64_t time_ns);
void thread_table_deinit(struct thread_table *table);

/** The living process @pid, or NULL. */
struct sampled_process *thread_table_process(const struct thread_table *table, pid_t pid);

/** The living thread @tid, or NULL. */
struct sampled_thread *thread_table_find(const struct thread_table *table, pid_t tid);

/** The same; but one that is not known yet is added, and its process too, from /proc. */
struct sampled_thread *thread_table_thread(struct thread_table *table, pid_t pid, pid_t tid);

void thread_table_forked(struct thread_table *table, pid_t pid, pid_t tid, pid_t parent_tid,
			 uint64_t time_ns);
void thread_table_executed(struct thread_table *table, pid_t pid, uint64_t time_ns);
void thread_table_named(struct thread_table *table, pid_t pid, pid_t tid, const char *name);
void thread_table_exited(struct thread_table *table, pid_t tid, uint64_t time_ns);

/** Free a retired thread, and its process with the last of them. */
void thread_table_release(struct sampled_thread *thread);

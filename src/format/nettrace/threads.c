#include "format/nettrace/threads.h"

#include "format/nettrace/framer.h"

/* Up to half of the table can be removed threads. */
#define MAX_TABLE_SIZE 2000000

enum thread_info { THREAD_NAME = 1, THREAD_PID, THREAD_TID, THREAD_KEY_VALUE };

void nettrace_threads_deinit(struct nettrace_threads *threads)
{
	idmap_deinit(&threads->indexes);
	free(threads->list.items);
	*threads = (struct nettrace_threads){ 0 };
}

static void parse_info(struct cursor *row, struct profile *profile, struct nettrace_thread *thread)
{
	while (cursor_left(row)) {
		uint8_t kind = cursor_u8(row);

		if (kind == THREAD_NAME) {
			struct slice text = nettrace_string(row);
			SCOPED(mem_drop) char *name = mem_strndup(text.text, text.size);

			thread->name = profile_string(profile, name);
		} else if (kind == THREAD_PID) {
			thread->pid = cursor_varint(row);
		} else if (kind == THREAD_TID) {
			thread->tid = cursor_varint(row);
		} else if (kind == THREAD_KEY_VALUE) {
			nettrace_string(row);
			nettrace_string(row);
		} else {
			return; /* of a later version, and of unknown size */
		}
	}
}

void nettrace_threads_read(struct nettrace_threads *threads, struct cursor *c,
			   struct profile *profile)
{
	while (cursor_left(c)) {
		struct cursor row = cursor_sub(c, cursor_u16(c));
		uint64_t index = cursor_varint(&row);
		struct nettrace_thread *slot = IDMAP_ITEM(&threads->indexes, &threads->list, index);
		/* A thread of the format need not be one of the system, with ids. */
		struct nettrace_thread thread = { .pid = profile->info.pid, .tid = index };

		parse_info(&row, profile, &thread);
		if (!slot->is_removed && slot->tid == thread.tid)
			thread.sequence = slot->sequence;
		*slot = thread;
		if (row.problem)
			cursor_fail(c, "a thread's description ends early");
		if (threads->list.count > MAX_TABLE_SIZE)
			cursor_fail(c, "there are more threads than the limit of a million");
	}
}

void nettrace_threads_remove(struct nettrace_threads *threads, uint64_t index)
{
	struct nettrace_thread *thread = nettrace_threads_find(threads, index);
	struct nettrace_threads kept = { 0 };

	if (!thread)
		return;
	thread->is_removed = true;
	if (++threads->removals <= threads->list.count / 2)
		return;
	for (size_t i = 0; i < threads->list.count; i++)
		if (!threads->list.items[i].is_removed)
			*IDMAP_ITEM(&kept.indexes, &kept.list, threads->indexes.keys.items[i]) =
				threads->list.items[i];
	nettrace_threads_deinit(threads);
	*threads = kept;
}

#include "source/metrics/queue_time.h"

#include "target/threads.h"

#include <stdio.h>

void queue_time_deinit(struct queue_time *queue)
{
	VEC_EACH (thread, &queue->threads)
		kept_file_close(&thread->schedstat);
	free(queue->threads.items);
	buffer_deinit(&queue->text);
}

/* Add what @thread has waited since, and append it to the list unless it has ended. */
static void follow(struct queue_time *queue, const struct target *target,
		   struct queued_thread thread)
{
	char path[64];

	snprintf(path, sizeof(path), "task/%d/schedstat", thread.tid);
	if (thread.schedstat.is_open || queue->threads.count < queue->max_open ?
		    !kept_file_read(&thread.schedstat, target->proc_fd, path, &queue->text) :
		    !fd_read_file(target->proc_fd, path, &queue->text))
		return;
	uint64_t queued_ns = thread_parse_schedstat(queue->text.data).queued_ns;

	/* A clock that went back belongs to a new thread with an old id. */
	queue->total_ns += queued_ns - (thread.queued_ns <= queued_ns ? thread.queued_ns : 0);
	thread.queued_ns = queued_ns;
	VEC_PUSH(&queue->threads, thread);
}

static void meet(void *context, const struct target *target, pid_t tid)
{
	struct queue_time *queue = context;

	if (idmap_find(&queue->listed, (uint64_t)tid) == IDMAP_NONE)
		follow(queue, target, (struct queued_thread){ tid });
}

uint64_t queue_time_read(struct queue_time *queue, const struct target *target, size_t thread_count)
{
	size_t known = queue->threads.count;

	queue->threads.count = 0;
	for (size_t i = 0; i < known; i++)
		follow(queue, target, queue->threads.items[i]);
	if (queue->threads.count >= thread_count)
		return queue->total_ns;
	VEC_EACH (thread, &queue->threads)
		idmap_add(&queue->listed, (uint64_t)thread->tid);
	threads_each(target, meet, queue);
	idmap_deinit(&queue->listed);
	return queue->total_ns;
}

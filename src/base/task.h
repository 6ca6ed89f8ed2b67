/* task.h: a piece of work on a thread of its own, for which its starter must wait. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct task {
	void (*run)(void *context);
	void *context;
	bool has_thread;
	pthread_t thread;
};

/** Begin @run(@context) beside the caller. It takes no signals. */
void task_start(struct task *task, void (*run)(void *context), void *context);

/** Wait for the task's end. If the system refused it a thread, it is run here. */
void task_wait(struct task *task);

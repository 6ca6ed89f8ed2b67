#include "base/task.h"

#include <signal.h>

static void *enter(void *context)
{
	const struct task *task = context;

	task->run(task->context);
	return NULL;
}

void task_start(struct task *task, void (*run)(void *context), void *context)
{
	sigset_t all, before;

	*task = (struct task){ run, context };
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	task->has_thread = !pthread_create(&task->thread, NULL, enter, task);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void task_wait(struct task *task)
{
	if (task->has_thread)
		pthread_join(task->thread, NULL);
	else
		task->run(task->context);
}

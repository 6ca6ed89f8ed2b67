#include "base/task.h"
#include "unit.h"

#include <signal.h>

struct witness {
	int runs;
	pthread_t thread;
	bool blocks_interrupts;
};

static bool blocks_interrupts(void)
{
	sigset_t blocked;

	pthread_sigmask(SIG_SETMASK, NULL, &blocked);
	return sigismember(&blocked, SIGINT);
}

static void look_around(void *context)
{
	struct witness *witness = context;

	witness->runs++;
	witness->thread = pthread_self();
	witness->blocks_interrupts = blocks_interrupts();
}

static struct witness run_task(void)
{
	struct witness witness = { 0 };
	struct task task;

	task_start(&task, look_around, &witness);
	assert_false(blocks_interrupts());
	task_wait(&task);
	assert_int_equal(witness.runs, 1);
	return witness;
}

TEST(a_task_has_a_thread_that_takes_no_signals)
{
	struct witness witness = run_task();

	assert_false(pthread_equal(witness.thread, pthread_self()));
	assert_true(witness.blocks_interrupts);
}

TEST(a_task_that_gets_no_thread_is_run_by_its_starter)
{
	pthread_attr_t before, impossible;

	assert_int_equal(pthread_getattr_default_np(&before), 0);
	pthread_attr_init(&impossible);
	pthread_attr_setstacksize(&impossible, SIZE_MAX / 4);
	assert_int_equal(pthread_setattr_default_np(&impossible), 0);
	struct witness witness = run_task();

	pthread_setattr_default_np(&before);
	assert_true(pthread_equal(witness.thread, pthread_self()));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_task_has_a_thread_that_takes_no_signals),
		cmocka_unit_test(a_task_that_gets_no_thread_is_run_by_its_starter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

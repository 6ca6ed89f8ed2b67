#include "faults.h"

#include "kernel.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#define PAGE 4096UL
#define ROOMY_STACK (8 * PAGE)

static void (*runtime_handler)(int number, siginfo_t *info, void *context);

/* It stays so if a later handler passes faults on to ours; stepping in again would make a loop. */
static bool is_in_chain;

static void make_room(int number, siginfo_t *info, void *context)
{
	const stack_t *stack = &((ucontext_t *)context)->uc_stack;

	if (stack->ss_size >= PAGE && stack->ss_size < ROOMY_STACK &&
	    !((uintptr_t)stack->ss_sp % PAGE))
		KERNEL(mprotect, stack->ss_sp, PAGE, PROT_READ | PROT_WRITE);
	runtime_handler(number, info, context);
}

void faults_begin(void)
{
	struct sigaction action;

	if (is_in_chain || sigaction(SIGSEGV, NULL, &action) || !(action.sa_flags & SA_ONSTACK) ||
	    !(action.sa_flags & SA_SIGINFO) || action.sa_handler == SIG_DFL ||
	    action.sa_handler == SIG_IGN)
		return;
	runtime_handler = action.sa_sigaction;
	action.sa_sigaction = make_room;
	is_in_chain = !sigaction(SIGSEGV, &action, NULL);
}

void faults_end(void)
{
	struct sigaction action;

	if (sigaction(SIGSEGV, NULL, &action) || action.sa_sigaction != make_room)
		return;
	action.sa_sigaction = runtime_handler;
	is_in_chain = sigaction(SIGSEGV, &action, NULL);
}

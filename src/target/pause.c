#include "target/pause.h"

#include "base/idmap.h"
#include "base/wait.h"
#include "target/threads.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define RECHECK_NS (NS_PER_MS / 10)

/* Shared with the holder. */
struct pause_state {
	uint64_t start_ns, end_ns;
	atomic_bool is_over;
	int os_errno;
	size_t count;
	struct paused_thread threads[PAUSE_MAX_THREADS];
};

struct holder {
	struct pause_state *state;
	struct idmap tids;
	int os_errno;
};

static void seize(void *context, const struct target *target, pid_t tid)
{
	struct holder *h = context;

	if (h->os_errno || idmap_find(&h->tids, (uint64_t)tid) != IDMAP_NONE)
		return;
	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL)) {
		int os_errno = errno;
		char state = thread_state(target, tid);

		if (os_errno != ESRCH && state != 'X' && state != 'Z')
			h->os_errno = os_errno;
		return;
	}
	if (idmap_add(&h->tids, (uint64_t)tid) == PAUSE_MAX_THREADS)
		h->os_errno = E2BIG;
	else
		ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
}

static void save_registers(struct pause_state *state, pid_t tid)
{
	struct user_regs_struct registers;
	struct iovec place = { &registers, sizeof(registers) };
	struct paused_thread *thread = &state->threads[state->count];

	_Static_assert(sizeof(registers) <= sizeof(thread->registers), "too many registers");
	if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &place))
		return;
	memcpy(thread->registers, &registers, sizeof(registers));
#ifdef __x86_64__
	thread->stack_pointer = registers.rsp;
#else
	thread->stack_pointer = registers.sp;
#endif
	state->count++;
}

/* A stop is only looked at. If it were collected, a signal that caused it would end with us. */
static bool await_stop(struct holder *h, const struct target *target, pid_t tid,
		       uint64_t deadline_ns)
{
	for (;;) {
		siginfo_t info = { 0 };

		if (waitid(P_PID, (id_t)tid, &info,
			   WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) ||
		    info.si_pid) {
			save_registers(h->state, tid);
			return true;
		}
		/* One that waits for a disk stops before it runs any code of its own. */
		char state = thread_state(target, tid);

		if (state == 'D' || state == 'Z' || state == 'X')
			return true;
		if (wait_now_ns() >= deadline_ns)
			return false;
		nanosleep(&(struct timespec){ .tv_nsec = RECHECK_NS }, NULL);
	}
}

/* A thread that still runs can start another. */
static int stop_all(struct holder *h, const struct target *target, uint64_t deadline_ns)
{
	for (size_t stopped = 0;;) {
		threads_each(target, seize, h);
		if (h->os_errno || stopped == h->tids.keys.count)
			return h->os_errno ?: stopped ? 0 : ESRCH;
		for (; stopped < h->tids.keys.count; stopped++)
			if (!await_stop(h, target, (pid_t)h->tids.keys.items[stopped], deadline_ns))
				return ETIMEDOUT;
	}
}

static void hold(struct pause_state *state, const struct target *target, uint64_t limit_ns,
		 int channel)
{
	struct holder h = { state };

	state->start_ns = wait_now_ns();
	uint64_t deadline_ns = state->start_ns + MIN(limit_ns, UINT64_MAX / 2);

	state->os_errno = stop_all(&h, target, deadline_ns);
	if (!state->os_errno && write(channel, "", 1) == 1)
		wait_for(channel, POLLIN, deadline_ns);
	state->is_over = true;
	/* An exit would do, but frees all our memory first. */
	VEC_EACH (tid, &h.tids.keys) {
		siginfo_t info = { 0 };

		ptrace(PTRACE_GETSIGINFO, (pid_t)*tid, NULL, &info);
		intptr_t pending = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;

		ptrace(PTRACE_DETACH, (pid_t)*tid, NULL, pending);
	}
	state->end_ns = h.tids.keys.count ? wait_now_ns() : state->start_ns;
}

struct error *pause_prepare(struct pause *pause, const struct target *target, uint64_t limit_ns)
{
	const struct child_policy policy = {
		.name = "sideflame-pause",
		.group = CHILD_OWN_SESSION,
		.death_signal = SIGKILL,
		.channel = CHILD_STREAM,
		CHILD_KEEPS(target->proc_fd),
	};
	void *state = mmap(NULL, sizeof(*pause->state), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char byte;

	*pause = (struct pause){ 0 };
	if (state == MAP_FAILED)
		return error_os(errno, "cannot share memory with a child process");
	pause->state = state;
	pause->state->os_errno = ECANCELED;
	TRY(child_start(&policy, &pause->holder));
	if (!pause->holder.pid) {
		if (read(pause->holder.channel, &byte, 1) == 1)
			hold(pause->state, target, limit_ns, pause->holder.channel);
		_exit(0);
	}
	return NULL;
}

struct error *pause_begin(struct pause *pause)
{
	char byte;

	if (send(pause->holder.channel, "", 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(read(pause->holder.channel, &byte, 1)) == 1)
		return NULL;
	if (pause->state->os_errno == ETIMEDOUT)
		return error_create(ERROR_TIMEOUT,
				    "the process's threads did not all stop in time");
	return error_os(pause->state->os_errno, "cannot stop the process");
}

const struct paused_thread *pause_threads(const struct pause *pause, size_t *count_out)
{
	*count_out = pause->state ? pause->state->count : 0;
	return pause->state ? pause->state->threads : NULL;
}

bool pause_holds(const struct pause *pause)
{
	/* The channel also ends if the holder is killed. */
	return pause->holder.pid && !pause->state->is_over &&
	       !poll(&(struct pollfd){ pause->holder.channel, POLLIN }, 1, 0);
}

uint64_t pause_end(struct pause *pause)
{
	if (!pause->state)
		return 0;
	child_finish(&pause->holder);
	uint64_t start_ns = pause->state->start_ns, end_ns = pause->state->end_ns ?: wait_now_ns();

	munmap(pause->state, sizeof(*pause->state));
	*pause = (struct pause){ 0 };
	return start_ns ? end_ns - start_ns : 0;
}

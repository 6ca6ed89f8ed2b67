#include "capture.h"

#include "objects.h"
#include "stack_room.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <ucontext.h>

int capture_stopped_timer;

static struct agent_ring *ring;
static int memory_fd;
static uint64_t main_stack_top, head;
static bool is_open;
static unsigned users; /* threads between capture_enter() and capture_leave() */
static struct sigaction previous;

/* glibc and musl keep a thread's control block just above its stack. */
static uint64_t stack_size(uint64_t sp, uint64_t control_block)
{
	uint64_t size = AGENT_MAX_STACK;

	if (control_block > sp)
		size = MIN(size, control_block - sp);
	if (main_stack_top > sp)
		size = MIN(size, main_stack_top - sp);
	return sp ? size & ~7ULL : 0;
}

struct agent_record *capture_reserve(uint64_t sp, uint64_t control_block)
{
	uint64_t stack = stack_size(sp, control_block), position;
	uint32_t room = sp ? __atomic_load_n(&ring->plan.room, __ATOMIC_ACQUIRE) & ~7U : 0;
	uint64_t size = sizeof(struct agent_record) + stack + MIN(room, HEAP_MAX_COPIES);

	do {
		/* In this order, the tail cannot be past the head. */
		uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);

		position = __atomic_load_n(&head, __ATOMIC_RELAXED);
		if (position + size - tail > AGENT_RING_SIZE) {
			__atomic_add_fetch(&ring->lost, 1, __ATOMIC_RELAXED);
			return NULL;
		}
	} while (!__atomic_compare_exchange_n(&head, &position, position + size, false,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	struct agent_record *record = (void *)(ring->data + position % AGENT_RING_SIZE);

	record->seal = position;
	record->size = (uint32_t)size;
	record->time_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	record->name[0] = '\0';
	/* The kernel copies, and stops where we would fault. */
	long copied = sp ? KERNEL(pread64, memory_fd, record + 1, stack, sp) : 0;

	record->stack_size = (uint32_t)MAX(copied, 0) & ~7U;
	record->objects_size = 0;
	record->unsearched = room ? record->stack_size : AGENT_NOT_PLANNED;
	return record;
}

void capture_objects(struct agent_record *record, bool has_registers)
{
	if (record->unsearched != AGENT_NOT_PLANNED)
		objects_copy(&ring->plan, memory_fd, record, has_registers);
}

void capture_commit(struct agent_record *record, enum agent_record_kind kind, int tid,
		    uint64_t weight)
{
	record->kind = kind;
	record->tid = (uint32_t)tid;
	record->weight = weight;
	__atomic_store_n(&record->seal, record->seal + 1, __ATOMIC_RELEASE);
}

bool capture_is_crowded(void)
{
	uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);

	return __atomic_load_n(&head, __ATOMIC_RELAXED) - tail > AGENT_RING_SIZE / 2;
}

void capture_leave(void)
{
	__atomic_sub_fetch(&users, 1, __ATOMIC_SEQ_CST);
}

bool capture_enter(void)
{
	__atomic_add_fetch(&users, 1, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&is_open, __ATOMIC_SEQ_CST))
		return true;
	capture_leave();
	return false;
}

static void capture(const mcontext_t *context, uint64_t intervals)
{
	struct agent_record *record =
		capture_reserve(machine_register(context, AGENT_SP), machine_control_block());

	if (!record)
		return;
	for (size_t i = 0; i <= AGENT_IP; i++)
		record->registers[i] = machine_register(context, i);
	capture_objects(record, true);
	KERNEL(prctl, PR_GET_NAME, record->name);
	capture_commit(record, AGENT_RAN, (int)KERNEL(gettid), intervals);
}

static void handle(int number, siginfo_t *info, void *context)
{
	const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	uint64_t value = (uintptr_t)info->si_value.sival_ptr;

	(void)number;
	if (info->si_code != SI_TIMER || (value & ~CAPTURE_FLOOR_BITS) != CAPTURE_COOKIE)
		return;
	/* The next signal might not fit. */
	if (machine_register(machine, AGENT_SP) - (value & CAPTURE_FLOOR_BITS) < STACK_MARGIN) {
		static const struct itimerspec never;

		KERNEL(timer_settime, info->si_timerid, 0, &never, NULL);
		__atomic_store_n(&capture_stopped_timer, info->si_timerid + 1, __ATOMIC_RELAXED);
	}
	if (!capture_enter())
		return;
	/* CPU timers expire only at the kernel's ticks, and count what they have missed. */
	capture(machine, 1 + (uint64_t)MAX(info->si_overrun, 0));
	capture_leave();
}

bool capture_has_signal(void)
{
	struct sigaction action;

	return !sigaction(CAPTURE_SIGNAL, NULL, &action) && action.sa_sigaction == handle;
}

/* Ours may be there again, if what displaced it has put it back. */
bool capture_signal_is_free(void)
{
	struct sigaction action;

	return !sigaction(CAPTURE_SIGNAL, NULL, &action) &&
	       (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
		action.sa_sigaction == handle);
}

void capture_begin(struct agent_ring *new_ring, int new_memory_fd, uint64_t new_main_stack_top)
{
	ring = new_ring;
	memory_fd = new_memory_fd;
	main_stack_top = new_main_stack_top;
	head = 0;
	__atomic_store_n(&is_open, true, __ATOMIC_SEQ_CST);
}

void capture_take_signal(void)
{
	/*
	 * Not SA_ONSTACK: .NET leaves live frames on its alternate stack while it runs elsewhere.
	 */
	struct sigaction action = { .sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_RESTART };

	/* A runtime that stops threads by signal must not find one in here. */
	sigfillset(&action.sa_mask);
	sigaction(CAPTURE_SIGNAL, &action, capture_has_signal() ? NULL : &previous);
}

void capture_end(void)
{
	__atomic_store_n(&is_open, false, __ATOMIC_SEQ_CST);
	if (capture_has_signal())
		sigaction(CAPTURE_SIGNAL, &previous, NULL);
	while (__atomic_load_n(&users, __ATOMIC_SEQ_CST))
		kernel_sleep(NS_PER_MS);
}
